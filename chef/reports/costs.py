"""What a model costs to store and to run, from its declared shapes."""

import contextlib
import itertools
import math

from chef.analysis.structure import indices_fit
from chef.model import Graph, Model, Operator, Tensor, dtypes
from chef.ops.definition import KERNEL_ERRORS
from chef.ops.node import Node
from chef.ops.operands import Role
from chef.ops.registry import definition_of

_STRUCTURAL = (Role.SHAPE, Role.AXIS, Role.INDEX, Role.SETTING, Role.CONDITION)


def parameters(model: Model) -> int:
    """The values of the constants that operators compute with. Shared ones count once."""
    counts = {}
    for graph in model.graphs:
        constants = {index: t for index, t in enumerate(graph.tensors) if t.buffer}
        for operator in graph.operators if constants else ():
            for position, index in enumerate(operator.inputs):
                if tensor := constants.get(index):
                    definition = definition_of(operator)
                    operand = definition and definition.operand(position)
                    if not operand or operand.role not in _STRUCTURAL:
                        counts[id(tensor.buffer)] = _count(tensor)
    return sum(counts.values())


def multiply_adds(model: Model, graph: Graph, operator: Operator) -> int:
    """Those of convolutions, matrix products and recurrent layers; others have none."""
    definition = definition_of(operator)
    if definition and definition.multiply_adds and indices_fit(graph, operator):
        with contextlib.suppress(*KERNEL_ERRORS):
            return max(0, definition.multiply_adds(Node.declared(model, graph, operator)))
    return 0


def graph_costs(model: Model) -> list[tuple[int, int]]:
    """Each graph's multiply-adds and peak activation bytes, with one pass through each call."""
    costs: dict[int, tuple[int, int]] = {}
    entered: set[int] = set()
    waiting = list(range(len(model.graphs)))
    while waiting:
        number = waiting.pop()
        graph = model.graphs[number]
        if number not in entered:
            entered.add(number)
            called = (n for operator in graph.operators for n in operator.called_graphs())
            waiting += [
                number,
                *(n for n in called if 0 <= n < len(model.graphs) and n not in entered),
            ]
        elif number not in costs:
            costs[number] = _costs(model, graph, costs)
    return [costs[number] for number in range(len(model.graphs))]


def _costs(model: Model, graph: Graph, known: dict[int, tuple[int, int]]) -> tuple[int, int]:
    end = len(graph.operators)
    first, last = dict.fromkeys(graph.inputs, 0), dict.fromkeys(graph.inputs, 0)
    work, calls = 0, [0] * (end + 1)
    for at, operator in enumerate(graph.operators):
        work += multiply_adds(model, graph, operator)
        for index in operator.outputs:
            first.setdefault(index, at)
        last.update(dict.fromkeys((*operator.inputs, *operator.outputs), at))
        for inner_work, inner_peak in (known.get(n, (0, 0)) for n in operator.called_graphs()):
            work, calls[at] = work + inner_work, max(calls[at], inner_peak)
    last.update(dict.fromkeys(graph.outputs, end))
    changes = [0] * (end + 2)
    for index, tensor in enumerate(graph.tensors):
        if tensor.is_variable or (index in first and not tensor.buffer):
            start, stop = (0, end) if tensor.is_variable else (first[index], last[index])
            size = dtypes.byte_size(tensor.type, _count(tensor)) or 0
            changes[start] += size
            changes[stop + 1] -= size
    return work, max(map(sum, zip(itertools.accumulate(changes), calls)))


def _count(tensor: Tensor) -> int:
    return abs(math.prod(tensor.shape or ()))
