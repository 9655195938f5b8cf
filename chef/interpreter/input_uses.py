"""Where the values of a graph's inputs end up, in it and in the graphs that it calls."""

from collections.abc import Iterator, Sequence
from operator import or_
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


_NONE = Sources()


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
    while bits:
        yield (bits & -bits).bit_length() - 1
        bits &= bits - 1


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
        known = {index: sources for index, sources in known.items() if sources.reached}
        for operator in graph.operators:
            if known.keys().isdisjoint(operator.inputs) or not indices_fit(graph, operator):
                continue
            given = [known.get(index, _NONE) for index in operator.inputs]
            definition = definition_of(operator)
            results = []
            if called := callees(self._model, operator, definition):
                results = [self._called(c, tuple(given[-len(c.inputs) :]), depth) for c in called]
                del given[-max(len(callee.inputs) for callee in called) :]
            common = self._record(graph, operator, definition, given)
            for slot, index in enumerate(operator.outputs):
                sources = common
                for result in results:
                    # A loop's condition has outputs of its own.
                    if len(result) == len(operator.outputs):
                        sources = Sources(*map(or_, sources, result[slot]))
                if sources.reached:
                    known[index] = sources
                else:
                    known.pop(index, None)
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
        kept = reached = 0
        for position, sources in enumerate(given):
            if not sources.reached:
                continue
            operand = (definition and definition.operand(position)) or _UNKNOWN
            if operand.shape_only:
                continue
            reached |= sources.reached
            is_data = operand.role is Role.DATA
            if sources.kept or not is_data:
                passes_on = is_data and _only_moves(graph, operator, definition)
                kept |= sources.kept if passes_on else 0
                self.uses.append(
                    Use(graph, operator, position, operand, definition, sources, passes_on)
                )
        return Sources(kept, reached)


def _only_moves(graph: Graph, operator: Operator, definition: Definition | None) -> bool:
    """Whether it picks among its input's values, or gives them in another type."""
    if definition is None or not operator.outputs:
        return False
    if definition.quantizing and definition.quantizing.shared:
        return True
    source, result = (graph.tensors[side[0]] for side in (operator.inputs, operator.outputs))
    alone = len(definition.inputs) == 1 and (source.shape or ()) == (result.shape or ())
    return alone and source.type != result.type
