"""The real values that each tensor takes, found by running a model's float twin.

The result must not depend on the processor. So sums of products, whose order BLAS chooses, get
operands of so few bits that every order is exact; and ranges are rounded to a coarse grid, which
hides the last bits of exp, log and their like.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.interpreter.inputs import input_tensors, seeded_inputs
from chef.interpreter.interpreter import Interpreter
from chef.limits import MAX_BYTES
from chef.model import Graph, Model, Operator, Quantization, Tensor, dtypes
from chef.ops.arithmetic import CIRCLE, Arithmetic
from chef.ops.definition import Definition
from chef.ops.definitions.quantize import DEQUANTIZE, QUANTIZE
from chef.ops.node import Node, Spec
from chef.ops.operands import Range, Role
from chef.ops.registry import definition_of
from chef.ops.support import Kernel, Support
from chef.transforms.quantizing.schemes import MASK, blaming, covered_by, span_of
from chef.values.real_units import to_real

_FACTOR_BITS = 6
_RANGE_BITS = 5
# Values such as 1 and 6 are common, and must not lie on a line of the grid.
_OFF_GRID = 1.0137
_ENOUGH_VALUES = 200
_MOST_RUNS = 8


class Calibration(NamedTuple):
    seed: int = 0
    # Of the real values of inputs that state nothing.
    float_range: Range = (-1, 1)
    max_bytes: int = MAX_BYTES
    # Whose rules the result must meet; by default, those of the model's format.
    arithmetic: Arithmetic | None = None


def coarsened(values: Array) -> Array:
    """Floats as small multiples of one power of two."""
    if values.dtype != np.float32:
        return values
    low, high = span_of(values)
    step = np.float32(math.ldexp(1, max(math.frexp(max(-low, high))[1] - _FACTOR_BITS, -100)))
    return np.asarray(np.rint(values / step) * step)


def order_free(definition: Definition, kernel: Kernel) -> Kernel:
    """A kernel near enough to this one, whose sums come out the same in any order."""
    if definition.multiply_adds is None:
        return kernel
    return lambda *arguments: kernel(*(a if a is None else coarsened(a) for a in arguments))


def entry_points(model: Model) -> dict[int, str | None]:
    """The graphs that a user runs, each with a signature that leads to it."""
    graphs = range(len(model.graphs))
    keys = {s.graph: s.key for s in model.signatures if s.graph in graphs and s.key is not None}
    return {number: keys[number] if number else None for number in graphs if number in {0, *keys}}


class Twin:
    """A model with floats in place of quantized values.

    `open` tensors have no coding yet. Float tensors are about to get the type `activations`.
    """

    def __init__(
        self, model: Model, open: frozenset[Tensor] = frozenset(), activations: str | None = None
    ) -> None:
        self._model = model.clone()
        self._spans: dict[tuple[int, int], Range] = {}
        self._smallest = _ENOUGH_VALUES
        for graph, twin in zip(model.graphs, self._model.graphs):
            for operator in twin.operators:
                operator.extra = {"watched": True}  # or like operators would share one kernel
            biases = dict(_unscaled_biases(graph, open))
            for index, (tensor, double) in enumerate(zip(graph.tensors, twin.tensors)):
                quant = biases.get(index) or tensor.scaling
                stored = dtypes.integer_range(tensor.type) is not None
                double.quant = None if tensor in open else _clipping(tensor, activations)
                if stored and quant:
                    double.type, values = "FLOAT32", tensor.data
                    if values is not None:
                        with blaming(model, graph, tensor):
                            double.data = to_real(values, quant)

    def spans(self, coded: Model, settings: Calibration) -> dict[tuple[int, int], Range]:
        """By graph and tensor. The inputs are like the seeded ones of `coded`, which has scales."""
        self._spans = {}
        used = (definition_of(op) for graph in self._model.graphs for op in graph.operators)
        try:
            interpreter = Interpreter(
                self._model,
                1,
                arithmetic=CIRCLE,
                max_bytes=settings.max_bytes,
                definitions=map(self._watched, {d.key: d for d in used if d}.values()),
            )
        except ChefError as error:
            if not any(finding.code == "unsupported" for finding in error.findings):
                raise
            hint = "scales are found by running the model, unless each computed operand has a quant"
            raise ChefError.of(
                [f._replace(message=f"{f.message}; {hint}") for f in error.findings]
            ) from None
        for run in range(_MOST_RUNS):
            for number, signature in entry_points(coded).items():
                graph, key = coded.graphs[number], f"{settings.seed}/calibration/{number}/{run}"
                seeded = seeded_inputs(graph, key, settings.max_bytes, settings.float_range, coded)
                inputs = [
                    *map(functools.partial(_in_floats, coded, graph), input_tensors(graph), seeded)
                ]
                for index, values in zip(graph.inputs, inputs):
                    self._note((number, index), values)
                interpreter.run(inputs, signature)
            if (run + 1) * self._smallest >= _ENOUGH_VALUES:
                break
        return {place: _on_grid(span) for place, span in self._spans.items()}

    def _watched(self, definition: Definition) -> Definition:
        converts = definition.key in (QUANTIZE.key, DEQUANTIZE.key)

        def prepare(node: Node) -> Kernel:
            number = self._model.graphs.index(node.graph)
            kernel = _as_floats if converts else order_free(definition, definition.prepare(node))

            def watched(*arguments: Any) -> list[Array]:
                results = kernel(*arguments)
                listed: list[Any] = (
                    list(results) if isinstance(results, list | tuple) else [results]
                )
                for position, index in enumerate(node.operator.outputs):
                    values = np.asarray(listed[position])
                    if (quant := node.graph.tensors[index].quant) and values.dtype.kind == "f":
                        values = listed[position] = np.clip(values, quant.min[0], quant.max[0])
                    self._note((number, index), values)
                return listed

            return watched

        if converts:
            infer = lambda node: Spec("FLOAT32", node.input(0).shape)  # noqa: E731
            return Definition(definition.name, infer, prepare)
        return dataclasses.replace(definition, prepare=prepare, circle=Support())

    def _note(self, place: tuple[int, int], values: Array) -> None:
        if values.dtype.kind == "f":
            (low, high), known = span_of(values, MASK), self._spans.get(place, (0, 0))
            self._spans[place] = min(low, known[0]), max(high, known[1])
            self._smallest = min(self._smallest, values.size or _ENOUGH_VALUES)


def _as_floats(values: Array) -> Array:
    return values.astype(np.float32)


def _in_floats(model: Model, graph: Graph, tensor: Tensor, values: Array) -> Array:
    if not tensor.scaling or values.dtype.kind not in "iu":
        return values
    with blaming(model, graph, tensor):
        return to_real(values, tensor.scaling)


def _clipping(tensor: Tensor, activations: str | None) -> Quantization | None:
    """The range that a stated coding confines a computed tensor to."""
    quant = tensor.quant
    if quant is None or tensor.buffer:
        return None
    type = activations if activations and tensor.type == "FLOAT32" else tensor.type
    if quant.scale.size == 1 and dtypes.integer_range(type):
        low, high = covered_by(quant, type)
        return Quantization(min=low, max=high)
    return (
        Quantization(min=quant.min, max=quant.max)
        if quant.min.size == quant.max.size == 1
        else None
    )


def _unscaled_biases(graph: Graph, open: frozenset[Tensor]) -> Iterator[tuple[int, Quantization]]:
    """Runtimes take an integer bias to have the scale of the sums, whether it says so or not."""
    for operator in graph.operators:
        definition = definition_of(operator)
        if definition is None or not definition.quantizing:
            continue
        found = {role: graph.tensors[index] for index, role in _roles(operator, definition)}
        bias = found.get(Role.BIAS)
        if bias and not bias.scaling and Role.WEIGHT in found:
            x, weights = graph.tensors[operator.inputs[definition.main_input]], found[Role.WEIGHT]
            if x.scaling and weights.scaling:
                scale = 0 if x in open else x.scaling.scale[0]
                yield graph.tensors.index(bias), Quantization(scale * weights.scaling.scale)


def _roles(operator: Operator, definition: Definition) -> Iterator[tuple[int, Role]]:
    for position, index in enumerate(operator.inputs):
        if index >= 0 and (operand := definition.operand(position)):
            yield index, operand.role


def _on_grid(span: Range) -> Range:
    low, high = -span[0] * _OFF_GRID, span[1] * _OFF_GRID
    step = math.ldexp(1, math.frexp(max(low, high))[1] - _RANGE_BITS)
    # What is zero but for its last bits stays zero.
    return -math.ceil(low / step - 0.01) * step, math.ceil(high / step - 0.01) * step
