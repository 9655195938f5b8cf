"""Where the values of a graph's inputs end up, in it and in the graphs that it calls."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from chef.analysis.structure import indices_fit
from chef.limits import MAX_DEPTH
from chef.model import Graph, Model, Operator
from chef.ops.definition import Definition
from chef.ops.operands import Operand, Role
from chef.ops.registry import definition_of

# A graph that is called from many places is followed from so many of them.
_MOST_VISITS = 8
_UNKNOWN = Operand("input")


class Sources(NamedTuple):
    """Sets of graph inputs, with a bit for each one's position."""

    # Those whose values arrive as they are, though perhaps moved, cast or quantized.
    kept: int = 0
    # Those and all others on which the values depend.
    reached: int = 0


class Use(NamedTuple):
    """One operand whose values depend on graph inputs."""

    graph: Graph
    operator: Operator
    position: int
    operand: Operand
    definition: Definition | None
    sources: Sources
    # The operator hands the values on, and computes nothing with them.
    passes_on: bool

    @property
    def tensor_index(self) -> int:
        return self.operator.inputs[self.position]


def members(bits: int) -> Iterator[int]:
    return (position for position in range(bits.bit_length()) if bits >> position & 1)


def existing_inputs(graph: Graph) -> list[int]:
    return [index for index in graph.inputs if 0 <= index < len(graph.tensors)]


def callees(model: Model, operator: Operator, definition: Definition | None) -> list[Graph]:
    """The graphs that get the operator's last inputs as their own."""
    numbers = operator.called_graphs() if definition and definition.stateful else ()
    graphs = (model.graphs[number] for number in numbers if 0 <= number < len(model.graphs))
    return [graph for graph in graphs if 0 < len(graph.inputs) <= len(operator.inputs)]


def input_uses(model: Model, graph: Graph) -> list[Use]:
    tracer = _Tracer(model)
    indices = existing_inputs(graph)
    tracer.trace(graph, {i: Sources(1 << n, 1 << n) for n, i in enumerate(indices)}, 0)
    return tracer.uses


class _Tracer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.uses: list[Use] = []
        self._visits: dict[int, dict[tuple[Sources, ...], list[Sources]]] = {}

    def trace(self, graph: Graph, known: dict[int, Sources], depth: int) -> list[Sources]:
        """The sources of the graph's outputs, given those of its inputs."""
        for operator in graph.operators:
            given = tuple([known.get(index, _NONE) for index in operator.inputs])
            if not any(sources.reached for sources in given) or not indices_fit(graph, operator):
                continue
            definition = definition_of(operator)
            called = callees(self._model, operator, definition)
            results = [self._called(c, given[-len(c.inputs) :], depth) for c in called]
            own = len(given) - max((len(callee.inputs) for callee in called), default=0)
            common = self._record(graph, operator, definition, given[:own])
            # A loop's condition has outputs of its own.
            results = [result for result in results if len(result) == len(operator.outputs)]
            for index, *others in zip(operator.outputs, *results):
                known[index] = _joined([common, *others])
        return [known.get(index, _NONE) for index in graph.outputs]

    def _called(self, graph: Graph, arguments: tuple[Sources, ...], depth: int) -> list[Sources]:
        visits = self._visits.setdefault(id(graph), {})
        if arguments not in visits and len(visits) < _MOST_VISITS and depth < MAX_DEPTH:
            visits[arguments] = []  # for a graph that calls itself
            visits[arguments] = self.trace(graph, dict(zip(graph.inputs, arguments)), depth + 1)
        return visits.get(arguments, [])

    def _record(
        self,
        graph: Graph,
        operator: Operator,
        definition: Definition | None,
        given: Sequence[Sources],
    ) -> Sources:
        """Notes the operator's uses, and gives the sources of its outputs."""
        passed = []
        for position, sources in enumerate(given):
            operand = (definition and definition.operand(position)) or _UNKNOWN
            if not sources.reached or operand.shape_only:
                continue
            passes_on = operand.role is Role.DATA and _only_moves(graph, operator, definition)
            if sources.kept or operand.role is not Role.DATA:
                self.uses.append(
                    Use(graph, operator, position, operand, definition, sources, passes_on)
                )
            passed.append(sources if passes_on else Sources(0, sources.reached))
        return _joined(passed)


_NONE = Sources()


def _joined(several: Iterable[Sources]) -> Sources:
    return functools.reduce(lambda a, b: Sources(a[0] | b[0], a[1] | b[1]), several, _NONE)


def _only_moves(graph: Graph, operator: Operator, definition: Definition | None) -> bool:
    """Whether it picks among its input's values, or gives them in another type."""
    if definition is None or not operator.outputs:
        return False
    if definition.quantizing and definition.quantizing.shared:
        return True
    source, result = (graph.tensors[side[0]] for side in (operator.inputs, operator.outputs))
    alone = len(definition.inputs) == 1 and (source.shape or ()) == (result.shape or ())
    return alone and source.type != result.type
