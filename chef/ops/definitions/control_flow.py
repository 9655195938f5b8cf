"""Operators that run other graphs: branches, loops, initializers and composites."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from chef.arrays import Array
from chef.errors import InvalidError
from chef.model.dtypes import TypeName
from chef.ops.definition import ANY_TYPE, Definition
from chef.ops.definitions._simple import require, require_single, require_type
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role, positions
from chef.ops.support import Kernel, Objection, Prepare, Support, refuses


def _callee(node: Node, number: int, role: str, arguments: Sequence[TypeName]) -> list[Spec]:
    """The declared outputs of a graph, once it is known to take these arguments."""
    graphs = node.model.graphs
    if not 0 <= number < len(graphs):
        raise InvalidError(f"its {role} is graph {number}, but the model has {len(graphs)}")
    graph = graphs[number]
    if not all(0 <= index < len(graph.tensors) for index in (*graph.inputs, *graph.outputs)):
        raise InvalidError(f"its {role}, graph {number}, refers to tensors that it lacks")
    _require_types(f"its {role} takes", [graph.tensors[i].type for i in graph.inputs], arguments)
    return [Spec.of(graph.tensors[index])._replace(load=None) for index in graph.outputs]


def _require_types(what: str, found: Sequence[TypeName], needed: Sequence[TypeName]) -> None:
    if len(found) != len(needed):
        raise InvalidError(f"{what} {len(found)} tensor(s), not {len(needed)}", "operand-count")
    for position, (one, other) in enumerate(zip(found, needed)):
        if one != other:
            raise InvalidError(f"{what} {one} in place {position}, not {other}", "type-mismatch")


def _input_types(node: Node) -> list[TypeName]:
    return [node.input(position).type for position in range(len(node.inputs))]


def _types(specs: Sequence[Spec]) -> list[TypeName]:
    return [spec.type for spec in specs]


def _as_declared(node: Node, specs: Sequence[Spec]) -> list[Spec]:
    """Only a run tells these shapes, so a declared one is as good as any."""
    if len(specs) != len(node.outputs):
        return list(specs)
    return [
        spec if declared is None else Spec(spec.type, declared.shape)
        for spec, declared in zip(specs, node.outputs)
    ]


def _truth(condition: Array) -> bool:
    if condition.size != 1:
        raise InvalidError(f"its condition has {condition.size} values, not one")
    return bool(condition.item())


def _called(node: Node) -> list[int]:
    """The graphs that its options name, in the schema's order."""
    if node.operator.options is not node.options:
        raise InvalidError("it has no options of its own to name a graph")
    return node.operator.called_graphs()


def _infer_if(node: Node) -> list[Spec]:
    require_type(node.input(0), ("BOOL",), "the condition")
    require_single(node.input(0), "the condition")
    arguments = _input_types(node)[1:]
    then, otherwise = (
        _callee(node, number, role, arguments)
        for number, role in zip(_called(node), ("then branch", "else branch"))
    )
    _require_types("its else branch gives", _types(otherwise), _types(then))
    return _as_declared(node, then)


def _prepare_if(node: Node) -> Kernel:
    (then, otherwise), graphs = _called(node), node.settings.shared.graphs
    return lambda condition, *values: graphs[then if _truth(condition) else otherwise](values)


def _infer_case(node: Node) -> list[Spec]:
    require_type(node.input(0), ("INT32",), "the index")
    require_single(node.input(0), "the index")
    require(_called(node), "it needs a branch")
    arguments = _input_types(node)[1:]
    first, *others = (
        _callee(node, number, f"branch {n}", arguments) for n, number in enumerate(_called(node))
    )
    for n, other in enumerate(others, 1):
        _require_types(f"its branch {n} gives", _types(other), _types(first))
    return _as_declared(node, first)


def _prepare_case(node: Node) -> Kernel:
    branches, graphs = _called(node), node.settings.shared.graphs

    def choose(index: Array, *values: Array) -> Sequence[Array]:
        chosen = index.item()
        return graphs[branches[chosen if 0 <= chosen < len(branches) else -1]](values)

    return choose


def _every_graph_a_branch(node: Node) -> Iterator[Objection]:
    """LiteRT prepares all graphs but the first as if this operator called them."""
    counts = len(node.inputs) - 1, len(node.outputs)
    for number, graph in enumerate(node.model.graphs[1:], 1):
        if (len(graph.inputs), len(graph.outputs)) != counts:
            rule = f"needs {counts[0]} input(s) and {counts[1]} output(s) in every called graph"
            yield refuses(node, "operands", f"{rule} of the model, even graph {number}")
            return
    if len(types := {str(spec.type) for spec in node.outputs if spec}) != 1:
        found = " and ".join(sorted(types)) or "none"
        yield refuses(node, "type", f"needs outputs of one type, not {found}")


def _infer_while(node: Node) -> list[Spec]:
    (condition, body), carried = _called(node), _input_types(node)
    answer = _callee(node, condition, "condition", carried)
    _require_types("its condition gives", _types(answer), ["BOOL"])
    _require_types("its body gives", _types(_callee(node, body, "body", carried)), carried)
    return _as_declared(node, [node.input(p)._replace(load=None) for p in range(len(carried))])


def _prepare_while(node: Node) -> Kernel:
    (condition, body), graphs = _called(node), node.settings.shared.graphs

    def loop(*start: Array) -> Sequence[Array]:
        values: Sequence[Array] = start
        while _truth(graphs[condition](values)[0]):
            values = graphs[body](values)
        return values

    return loop


def _litert_loop(node: Node) -> Iterator[Objection]:
    condition = node.model.graphs[_called(node)[0]]
    if len(shape := condition.tensors[condition.outputs[0]].shape or ()) > 1:
        yield refuses(node, "shape", f"needs a condition of shape [] or [1], not {list(shape)}")


def _same_sizes(node: Node) -> Iterator[Objection]:
    """TFLite Micro copies between the declared tensors of two graphs, and resizes none."""
    for number in _called(node):
        graph = node.model.graphs[number]
        pairs = list(zip(graph.inputs[::-1], node.operator.inputs[::-1]))
        # A loop's condition has outputs of its own.
        if number != getattr(node.options, "cond_subgraph_index", None):
            pairs += zip(graph.outputs, node.operator.outputs)
        for inner, outer in pairs:
            found, given = graph.tensors[inner].shape or (), node.graph.tensors[outer].shape or ()
            if math.prod(found) != math.prod(given):
                rule = f"needs the shape {list(given)} in graph {number} too, not {list(found)}"
                yield refuses(node, "operands", rule)
                return


def _infer_call_once(node: Node) -> list[Spec]:
    return _callee(node, _called(node)[0], "initializer", [])


def _prepare_call_once(node: Node) -> Kernel:
    (number,), session = _called(node), node.settings.shared

    def call_once() -> Sequence[Array]:
        if ("initialized", number) not in session.state:
            session.graphs[number]([])
            session.state["initialized", number] = True
        return []

    return call_once


def _infer_composite(node: Node) -> list[Spec]:
    outputs = _callee(node, _called(node)[0], "decomposition", _input_types(node))
    return _as_declared(node, outputs)


def _prepare_composite(node: Node) -> Kernel:
    (number,), graphs = _called(node), node.settings.shared.graphs
    return lambda *values: graphs[number](values)


def _has_an_input(node: Node) -> Iterator[Objection]:
    if not node.inputs:
        yield refuses(node, "operands", "needs at least one input")


def _caller(
    name: str, infer: Callable[[Node], list[Spec]], prepare: Prepare, *own: Operand, **others: Any
) -> Definition:
    """`own` are the inputs that come before those of the graphs that it calls."""
    inputs = *own, Operand("arguments", optional=True, repeated=True)
    return Definition(
        name,
        infer,
        prepare,
        ANY_TYPE,
        inputs,
        outputs=(0, None),
        stateful=True,
        exact=True,
        **others,
    )


_MICRO = Support(checks=(_same_sizes,))

DEFINITIONS = [
    _caller("IF", _infer_if, _prepare_if, Operand("condition", Role.CONDITION), micro=_MICRO),
    _caller(
        "STABLEHLO_CASE",
        _infer_case,
        _prepare_case,
        positions("index", lambda node: len(_called(node))),
        litert=Support(checks=(_every_graph_a_branch,)),
    ),
    _caller(
        "WHILE",
        _infer_while,
        _prepare_while,
        loops=True,
        litert=Support(checks=(_litert_loop,)),
        micro=_MICRO,
    ),
    _caller(
        "STABLEHLO_COMPOSITE",
        _infer_composite,
        _prepare_composite,
        litert=Support(checks=(_has_an_input,)),
    ),
    Definition(
        "CALL_ONCE",
        _infer_call_once,
        _prepare_call_once,
        ANY_TYPE,
        (),
        outputs=0,
        stateful=True,
        micro=Support(),
        exact=True,
    ),
]
