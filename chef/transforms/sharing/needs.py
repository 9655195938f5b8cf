"""What a model asks of each of its constants, traced back from the roles of operands."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from chef.model import Model, Operator, Tensor, dtypes, flow
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node
from chef.ops.operands import Operand, Range, Role
from chef.ops.registry import definition_of
from chef.ops.specification import scale_and_zero_point

Place = tuple[int, int]
"""A graph's number, and a tensor's."""

# Fewer values than this tune or choose, and are no table.
_FEW = 4
# Two margins for each of six axes.
_LONGEST_SHAPE = 12
_SHAPES = "fix shapes and axes"


class Need(NamedTuple):
    """`kept_because` says why a constant must stay as it is; else `domain` says what will do."""

    kept_because: str | None = None
    role: Role = Role.DATA
    domain: Range | None = None
    # For quantized weights: the deviation, in real units, at which outputs use their range.
    deviation: float | None = None


def needs_of(model: Model) -> dict[Place, Need]:
    return _Tracer(model).needs()


class _Tracer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._needs: dict[Place, Need] = {}
        self._producers = [flow.producers(graph) for graph in model.graphs]
        self._callers: dict[int, list[tuple[int, Operator]]] = {}
        for number, graph in enumerate(model.graphs):
            for operator in graph.operators:
                for callee in operator.called_graphs():
                    self._callers.setdefault(callee, []).append((number, operator))

    def needs(self) -> dict[Place, Need]:
        by_role: dict[Role, list[Place]] = {role: [] for role in Role}
        for number, operator, operand, index in self._uses():
            place = number, index
            by_role[operand.role].append(place)
            if self._tensor(place).buffer:
                node = Node.declared(self._model, self._model.graphs[number], operator)
                self._ask(place, Need(None, operand.role, _domain(node, operand), _deviation(node)))
        # Weights often reach their operator through a conversion, or a change of shape.
        for role in (Role.WEIGHT, Role.BIAS):
            for place in self._sources(by_role[role], lambda _: True, moves_only=True):
                self._needs.setdefault(place, Need(role=role))
        for place in self._sources(by_role[Role.INDEX], _is_whole):
            if place not in self._needs or self._needs[place].role is not Role.INDEX:
                self._needs[place] = Need(role=Role.INDEX, domain=(0, 0))
            self._keep_if(_is_few, place, "are single indices")
        for place in self._sources(by_role[Role.SETTING], _is_few):
            self._keep_if(_is_few, place, "are settings, such as fill values")
        for place in self._sources(list(self._loop_conditions()), _is_short):
            self._keep_if(_is_few, place, "end loops")
        structural = by_role[Role.SHAPE] + by_role[Role.AXIS]
        for place in self._sources(structural, _is_short):
            self._keep_if(lambda t: _is_few(t) or (_is_short(t) and _is_whole(t)), place, _SHAPES)
        for place in structural:
            self._keep_if(lambda _: True, place, _SHAPES)
        for number, graph in enumerate(self._model.graphs):
            for tensor in graph.tensors:
                for index in tensor.quant.scale_tensors().values() if tensor.quant else ():
                    self._needs[number, index] = Need("hold scales and zero points")
        return self._needs

    def _tensor(self, place: Place) -> Tensor:
        return self._model.graphs[place[0]].tensors[place[1]]

    def _uses(self) -> Iterator[tuple[int, Operator, Operand, int]]:
        for number, graph in enumerate(self._model.graphs):
            for operator in graph.operators:
                definition = definition_of(operator)
                for position, index in enumerate(operator.inputs if definition else ()):
                    operand = definition.operand(position) if definition else None
                    if operand and 0 <= index < len(graph.tensors):
                        yield number, operator, operand, index

    def _ask(self, place: Place, need: Need) -> None:
        """Where a constant has several uses, the narrowest domain counts."""
        earlier = self._needs.get(place, Need()).domain
        if (need.domain and (earlier is None or need.domain[1] < earlier[1])) or (
            earlier is None and need.role is not Role.DATA
        ):
            self._needs[place] = need

    def _keep_if(self, suits: Callable[[Tensor], bool], place: Place, reason: str) -> None:
        need = self._needs.get(place, Need())
        if suits(self._tensor(place)) and (
            reason == _SHAPES or need.role not in (Role.WEIGHT, Role.BIAS)
        ):
            self._needs[place] = need._replace(kept_because=reason)

    def _loop_conditions(self) -> Iterator[Place]:
        for callee, callers in self._callers.items():
            if callee in range(len(self._model.graphs)) and any(_loops(op) for _, op in callers):
                graph = self._model.graphs[callee]
                outputs = (i for i in graph.outputs if i in range(len(graph.tensors)))
                yield from ((callee, i) for i in outputs if graph.tensors[i].type == "BOOL")

    def _sources(
        self, starts: list[Place], passes: Callable[[Tensor], bool], moves_only: bool = False
    ) -> Iterator[Place]:
        """The constants from which these tensors follow, by way of tensors that `passes` takes."""
        waiting, seen = list(starts), set[Place]()
        while waiting:
            number, index = place = waiting.pop()
            graphs = self._model.graphs
            if (
                place in seen
                or number not in range(len(graphs))
                or index not in range(len(graphs[number].tensors))
            ):
                continue
            seen.add(place)
            if self._tensor(place).buffer:
                yield place
            elif passes(self._tensor(place)):
                waiting += self._before(number, index, moves_only)

    def _before(self, number: int, index: int, moves_only: bool) -> Iterator[Place]:
        graphs = self._model.graphs
        if index in self._producers[number]:
            operator = graphs[number].operators[self._producers[number][index]]
            definition = definition_of(operator)
            if operator.called_graphs():
                slot = operator.outputs.index(index)
                for callee in (c for c in operator.called_graphs() if c in range(len(graphs))):
                    yield from ((callee, i) for i in graphs[callee].outputs[slot : slot + 1])
            elif definition and (
                _moves(definition) if moves_only else not definition.multiply_adds
            ):
                for position, source in enumerate(operator.inputs):
                    operand = definition.operand(position)
                    if (
                        operand
                        and not operand.shape_only
                        and not (moves_only and position != definition.main_input)
                    ):
                        yield number, source
        elif number in self._callers and index in graphs[number].inputs:
            # Arguments are the last of a caller's inputs; a loop also takes what its body gives.
            slot = graphs[number].inputs.index(index) - len(graphs[number].inputs)
            for caller, operator in self._callers[number]:
                yield from ((caller, i) for i in operator.inputs[slot:][:1])
                for callee in operator.called_graphs() if _loops(operator) else ():
                    if callee in range(len(graphs)) and len(graphs[callee].outputs) >= -slot:
                        yield callee, graphs[callee].outputs[slot]


def _domain(node: Node, operand: Operand) -> Range | None:
    try:
        return operand.domain(node) if operand.domain else None
    except KERNEL_ERRORS:
        return 0, 0


def _deviation(node: Node) -> float | None:
    """From scales and shapes alone, taking the input to use its own range."""
    definition = definition_of(node.operator)
    if definition is None or definition.multiply_adds is None:
        return None
    try:
        source, result = node.input(definition.main_input), node.output()
        terms = definition.multiply_adds(node) / math.prod(result.shape)
        gain = scale_and_zero_point(result)[0] / scale_and_zero_point(source)[0]
        return gain / math.sqrt(terms)
    except KERNEL_ERRORS:
        return None


def _moves(definition: Definition) -> bool:
    """It passes on the values of one operand, perhaps in another order or type."""
    return definition.exact and sum(o.role is Role.DATA for o in definition.inputs) == 1


def _loops(operator: Operator) -> bool:
    definition = definition_of(operator)
    return bool(definition and definition.loops)


def _is_few(tensor: Tensor) -> bool:
    return math.prod(tensor.shape or ()) < _FEW


def _is_short(tensor: Tensor) -> bool:
    return math.prod(tensor.shape or ()) <= _LONGEST_SHAPE


def _is_whole(tensor: Tensor) -> bool:
    return bool(tensor.type == "BOOL" or (dtypes.integer_range(tensor.type) and not tensor.scaling))
