"""What depends on what within a graph: which operators are needed, and in which order."""

import itertools
from collections.abc import Collection, Iterable

from chef.errors import ChefError
from chef.model.contents import Contents
from chef.model.graph import Graph, Operator
from chef.model.tables.operator_tables import ControlDependencies


def producers(graph: Graph) -> dict[int, int]:
    """For each tensor that an operator writes, that operator's position."""
    return {i: position for position, op in enumerate(graph.operators) for i in op.outputs}


def sources(graph: Graph, operator: Operator) -> list[int]:
    """The tensors that an operator reads, with those that hold their scales."""
    return with_scales(graph, operator.inputs)


def with_scales(graph: Graph, indices: Iterable[int]) -> list[int]:
    """Those of the tensors that exist, and the tensors that hold their scales; each once."""
    count = len(graph.tensors)
    found = [index for index in dict.fromkeys(indices) if 0 <= index < count]
    seen = set(found)
    for index in found:
        quant = graph.tensors[index].quant
        for other in quant.scale_tensors().values() if quant is not None else ():
            if 0 <= other < count and other not in seen:
                seen.add(other)
                found.append(other)
    return found


def ancestors(graph: Graph, tensors: Iterable[int], given: Collection[int] = ()) -> set[int]:
    """The positions of the operators that these tensors depend on, if `given` are supplied."""
    producer = producers(graph)
    positions: set[int] = set()
    waiting = with_scales(graph, tensors)
    while waiting:
        index = waiting.pop()
        if index in producer and index not in given and producer[index] not in positions:
            positions.add(producer[index])
            waiting += sources(graph, graph.operators[producer[index]])
    return positions


def with_effects(model: Contents, graph: Graph) -> list[int]:
    """The operators that read or change state, so that not only their outputs matter."""

    def acts(owner: Graph, operator: Operator) -> bool:
        operands = (owner.tensors[i] for i in sources(owner, operator))
        return not operator.outputs or any(t.is_variable or t.type == "RESOURCE" for t in operands)

    def calls_one(operator: Operator) -> bool:
        callees = (model.graphs[n] for n in model.reachable(operator.called_graphs()))
        return any(acts(callee, inner) for callee in callees for inner in callee.operators)

    return [at for at, op in enumerate(graph.operators) if acts(graph, op) or calls_one(op)]


def run_order(model: Contents, number: int) -> list[int]:
    """The operators' positions such that each follows what it needs; else as they stand."""
    graph = model.graphs[number]
    count, producer = len(graph.operators), producers(graph)
    edges = [
        (producer[index], position)
        for position, operator in enumerate(graph.operators)
        for index in sources(graph, operator)
        if index in producer and not graph.tensors[index].is_variable
    ]
    edges += itertools.pairwise(with_effects(model, graph))
    if dependencies := ControlDependencies.of(model):
        stated = itertools.chain(*dependencies.edges[number : number + 1])
        edges += (edge for edge in stated if 0 <= min(edge) < max(edge) < count)
    needs: list[list[int]] = [[] for _ in range(count)]
    for first, second in edges:
        needs[second].append(first)
    # Depth first, so that what is needed moves up to its first reader and the rest stays.
    order: dict[int, None] = {}
    entered: set[int] = set()
    stack = list(reversed(range(count)))
    while stack:
        position = stack[-1]
        missing = [n for n in needs[position] if n not in order]
        if not missing:
            order[stack.pop()] = None
        elif position in entered:
            label = graph.operators[position].label
            raise ChefError(f"operator {position} ({label}) would depend on its own output")
        else:
            entered.add(position)
            stack += sorted(missing, reverse=True)
    return list(order)
