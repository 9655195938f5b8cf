"""Inputs that must fit the graph as a whole: shapes, axes and the like, and sizes left open.

Values are guessed from each operand's role or example, and the definitions judge the guesses.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from chef.analysis.inference import GraphShapes
from chef.analysis.structure import indices_fit, unranked_inputs
from chef.arrays import Array, Shape
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.interpreter.input_ranges import suitable_ranges
from chef.interpreter.input_uses import Use, callees, existing_inputs, members
from chef.interpreter.program import accepted_shape
from chef.limits import MAX_DEPTH
from chef.model import Graph, Model, Operator, dtypes
from chef.ops.definition import KERNEL_ERRORS, Definition
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role, stated_sizes
from chef.ops.registry import definition_of

# Longer inputs are data.
_MOST_VALUES = 4096
_GUESSES_AN_OPERATOR, _NUDGES, _TRIALS_A_SHAPE = 40, 200, 8
_OPEN_SIZES = (2, 3, 4, 8, 16, 32, 64, 128, 256)
_OPEN_SHAPES = ((4,), (2, 4), (2, 3, 4), (1, 8, 8, 3), (1, 4, 4, 4, 3))
_SMALL_RANGES = ((1, 4), (1, 4), (1, 2), (0, 2), (0, 2), (0, 1))
# How far a guess falls short.
_EMPTY, _UNLIKE_DECLARED, _REFUSED, _INVALID = 1, 2, 4, 100


class Fit(NamedTuple):
    """The shape of every input, and the values of some, by position."""

    shapes: Sequence[Shape]
    values: dict[int, Array]
    # Each operator with the shapes that follow, by its id.
    nodes: dict[int, Node]


class _Guess(NamedTuple):
    """Values by graph input, and the operator with them as its operands."""

    shortfall: float
    node: Node
    values: dict[int, Any]


class Steering(NamedTuple):
    """The inputs whose values decide shapes, or have to be like an example."""

    # By an operator's id and an operand's position, the input that is that operand.
    direct: dict[int, dict[int, int]]
    # Those from which such an operand is computed.
    indirect: set[int]

    @property
    def inputs(self) -> set[int]:
        return self.indirect.union(*(operands.values() for operands in self.direct.values()))

    @classmethod
    def of(cls, graph: Graph, uses: Sequence[Use]) -> "Steering":
        tensors = [graph.tensors[index] for index in existing_inputs(graph)]
        counts = [math.prod(tensor.shape or ()) for tensor in tensors]
        free = {n for n, t in enumerate(tensors) if not t.buffer and 0 < counts[n] <= _MOST_VALUES}
        steering = cls({}, set())
        for use in uses:
            sizes = use.operand.role in (Role.SHAPE, Role.AXIS)
            if not (sizes or use.operand.example):
                continue
            kept, reached = ([n for n in members(bits) if n in free] for bits in use.sources)
            count = math.prod(use.graph.tensors[use.tensor_index].shape or ())
            if len(reached) == 1 and kept and counts[kept[0]] == count:
                steering.direct.setdefault(id(use.operator), {})[use.position] = kept[0]
            elif sizes:
                steering.indirect.update(
                    n for n in reached if tensors[n].type in ("INT32", "INT64")
                )
                steering.indirect.update(n for n in kept if dtypes.is_float(tensors[n].type))
        # An input is chosen before any operator sees it, if one computes a size from it.
        computed = {n for use in uses if _computes_sizes(use) for n in members(use.sources.reached)}
        steering.indirect.update(computed & steering.inputs)
        return steering


def _computes_sizes(use: Use) -> bool:
    return use.operand.role in (Role.SHAPE, Role.AXIS) and not use.sources.kept


def fitted(model: Model, graph: Graph, uses: Sequence[Use], key: object) -> Fit:
    """The first fit that nothing is held against, or else the best one."""
    steering, choices = Steering.of(graph, uses), list(_shape_choices(graph, uses))
    if len(choices) == 1 and not steering.inputs:
        return Fit(choices[0], {}, {})
    dice = Random(f"{key}/fit".encode("utf-8", "surrogatepass"))
    trials = []
    for shapes in choices:
        for _ in range(_TRIALS_A_SHAPE if steering.inputs else 1):
            trials.append(trial := _Trial(model, graph, uses, steering, shapes, dice))
            if not trial.shortfall:
                return trial.fit
    return min(trials, key=lambda trial: trial.shortfall).fit


def _shape_choices(graph: Graph, uses: Sequence[Use]) -> Iterator[list[Shape]]:
    """The declared shapes; then others, where the graph leaves a size or a rank open."""
    indices = existing_inputs(graph)
    tensors = [graph.tensors[index] for index in indices]
    declared = [tuple(tensor.shape or ()) for tensor in tensors]
    yield declared
    accepted = [t.shape or () if t.buffer else accepted_shape(t) for t in tensors]
    if any(-1 in shape for shape in accepted):
        for size in _OPEN_SIZES:
            yield [tuple(size if n < 0 else n for n in shape) for shape in accepted]
    unranked = unranked_inputs(Model([graph]), 0)
    # Converters give no rank to a scalar setting either.
    settings = {n for u in uses if u.operand.role is not Role.DATA for n in members(u.sources.kept)}
    open_ranks = {n for n, i in enumerate(indices) if i in unranked and not tensors[n].buffer}
    if open_ranks := open_ranks - settings:
        beside = [
            use.graph.tensors[index].shape
            for use in uses
            if not open_ranks.isdisjoint(members(use.sources.kept))
            for index in use.operator.inputs
            if index >= 0
        ]
        rows = dict.fromkeys((2, shape[-1]) for shape in beside if shape and shape[-1] > 0)
        for other in (*list(rows)[:4], *_OPEN_SHAPES):
            yield [other if n in open_ranks else shape for n, shape in enumerate(declared)]


class _Trial:
    """One pass of shape inference, which chooses the steering inputs as it meets them."""

    def __init__(
        self,
        model: Model,
        graph: Graph,
        uses: Sequence[Use],
        steering: Steering,
        shapes: Sequence[Shape],
        dice: Random,
    ) -> None:
        self._model, self._steering, self._dice = model, steering, dice
        self._tensors = tensors = [graph.tensors[index] for index in existing_inputs(graph)]
        self._walked: set[int] = set()
        self.fit, self.shortfall = Fit(shapes, {}, {}), 0.0
        specs = [Spec.of(tensor)._replace(shape=shape) for tensor, shape in zip(tensors, shapes)]
        ranges = suitable_ranges(model, graph, uses, (0, 1), {}) if steering.indirect else []
        indexing = {n for use in uses if use.operand.domain for n in members(use.sources.kept)}
        for n in sorted(steering.indirect):
            low, high = ranges[n] if n in indexing else dice.choice(_SMALL_RANGES)
            count = math.prod(shapes[n])
            self._choose(n, [dice.randint(math.ceil(low), math.ceil(high)) for _ in range(count)])
            specs[n] = _holding(specs[n], self.fit.values[n])
        self._walk(graph, dict(zip(existing_inputs(graph), specs)), set(), 0)

    def _choose(self, position: int, values: Any) -> None:
        dtype, shape = self._tensors[position].dtype, self.fit.shapes[position]
        self.fit.values[position] = np.resize(np.asarray(values).astype(dtype), shape)

    def _walk(self, graph: Graph, given: dict[int, Spec], unsure: set[int], depth: int) -> None:
        """`unsure` are the tensors whose shapes only a run tells, and that prove no guess wrong."""
        self._walked.add(id(graph))
        shapes = GraphShapes(self._model, graph)
        shapes.signatures.clear()
        for index, spec in given.items():
            shapes.learn(index, spec, None)
        for operator in graph.operators:
            definition = definition_of(operator)
            if definition is None or not indices_fit(graph, operator):
                unsure.update(operator.outputs)
                continue
            self._steer(shapes, operator, definition)
            sure = unsure.isdisjoint(operator.inputs)
            if not self._infer(graph, shapes, operator, sure) or not sure or definition.stateful:
                unsure.update(operator.outputs)
            self.fit.nodes[id(operator)] = shapes.node(operator)
            for callee in callees(self._model, operator, definition):
                if id(callee) not in self._walked and depth < MAX_DEPTH:
                    pairs = list(zip(existing_inputs(callee)[::-1], operator.inputs[::-1]))
                    specs = {own: s for own, index in pairs if (s := shapes.specs[index])}
                    self._walk(callee, specs, {own for own, i in pairs if i in unsure}, depth + 1)

    def _infer(self, graph: Graph, shapes: GraphShapes, operator: Operator, sure: bool) -> bool:
        try:
            results = shapes.outputs(operator)
        except ChefError as error:
            self.shortfall += _INVALID * (sure and isinstance(error, InvalidError))
            return False
        for index, (spec, _) in zip(operator.outputs, results):
            tensor = graph.tensors[index]
            self.shortfall += _EMPTY * (sure and 0 in spec.shape and all(tensor.shape or ()))
            shapes.learn(index, spec._replace(quant=tensor.quant), None)
        return True

    def _steer(self, shapes: GraphShapes, operator: Operator, definition: Definition) -> None:
        sources = self._steering.direct.get(id(operator))
        if not sources:
            return

        def judged(values: dict[int, Any]) -> _Guess:
            node = shapes.node(operator)
            node.inputs = [
                _holding(node.input(n), values[sources[n]]) if n in sources else spec
                for n, spec in enumerate(node.inputs)
            ]
            return _Guess(_shortfall(definition, node), node, values)

        free = [source for source in sources.values() if source not in self.fit.values]
        guesses = []
        for _ in range(_GUESSES_AN_OPERATOR if free else 1):
            guesses.append(judged(self._guess(shapes.node(operator), definition, sources)))
            if not guesses[-1].shortfall:
                break
        best = min(guesses, key=lambda guess: guess.shortfall)
        # A valid guess is nudged towards the declared shape, one value at a time.
        free = [source for source in free if best.values[source].dtype.kind in "iuf"]
        for _ in range(_NUDGES if free else 0):
            if not _UNLIKE_DECLARED <= best.shortfall < _REFUSED:
                break
            nudged = judged(self._nudged(best.values, self._dice.choice(free)))
            best = min(nudged, best, key=lambda guess: guess.shortfall)
        shortfall, node, values = best
        self.shortfall += shortfall
        for position, source in sources.items():
            self._choose(source, values[source])
            shapes.learn(operator.inputs[position], node.input(position), None)

    def _guess(self, node: Node, definition: Definition, sources: dict[int, int]) -> dict[int, Any]:
        """Values for these operands, by graph input."""
        values: dict[int, Any] = dict(self.fit.values)
        node.inputs = inputs = list(node.inputs)
        for position, source in sources.items():
            spec, operand = node.input(position), definition.operand(position)
            if source not in values and operand:
                count = math.prod(spec.shape)
                guess = _example(node, definition, operand, count, self._dice)
                values[source] = np.resize(guess, count)
            inputs[position] = _holding(spec, values[source])
        return values

    def _nudged(self, values: dict[int, Any], source: int) -> dict[int, Any]:
        changed = values[source].copy()
        place = self._dice.randrange(changed.size)
        step = self._dice.choice((1, 1, 2, abs(changed[place])))
        changed[place] += step * self._dice.choice((1, -1))
        return values | {source: changed}


def _holding(spec: Spec, values: Any) -> Spec:
    array = np.resize(np.asarray(values).astype(dtypes.dtype_of(spec.type)), spec.shape)
    return spec._replace(load=lambda: array)


def _example(node: Node, definition: Definition, operand: Operand, count: int, dice: Random) -> Any:
    with contextlib.suppress(*KERNEL_ERRORS):  # An invalid operator is for a run to report.
        if operand.example:
            return operand.example(node, dice)
        if operand.role is Role.AXIS:
            axes = range(len(node.input(definition.main_input).shape))
            return dice.sample(axes, count) if count <= len(axes) else dice.choices(axes, k=count)
        if dice.random() < 0.5:
            return stated_sizes(node, [dice.randint(1, 4) for _ in range(count)])
    low, high = dice.choice(_SMALL_RANGES)
    return [dice.randint(low, high) for _ in range(count)]


def _shortfall(definition: Definition, node: Node) -> float:
    try:
        specs = definition.output_specs(node)
        shortfall: float = _EMPTY * any(0 in spec.shape for spec in specs)
        shape = specs[0].shape if specs else ()
        if shape and (gap := sum(abs(a - b) for a, b in zip(stated_sizes(node, shape), shape))):
            shortfall += _UNLIKE_DECLARED + gap / (gap + 1)
        node.outputs = [d and d._replace(shape=s.shape) for d, s in zip(node.outputs, specs)]
        return shortfall + _REFUSED * sum(
            o.severity == "error" for o in definition.objections(node)
        )
    except UnsupportedError:
        return 0
    except KERNEL_ERRORS:
        return _INVALID
