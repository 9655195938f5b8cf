"""Shapes and kernels of operators that compute each value from the values at its place."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array, DType
from chef.kernels.bands import in_long_runs
from chef.kernels.halves import narrowed, widened
from chef.kernels.numerics.activation import (
    clamper,
    float_bounds,
    quantized_bounds,
    real_bounds,
    storer,
)
from chef.kernels.numerics.fixed_point import quantize_multiplier
from chef.kernels.numerics.quantized_elementwise import CommonScale, sum_scale
from chef.kernels.numerics.scaling import Scaling
from chef.kernels.numerics.tables import tabulated, through_floats
from chef.model import Quantization
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import name_of, one_scale_each, operands, positive_scales
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    affine,
    broadcast,
    dtype,
    is_quantized,
    require_shape,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.operands import UNARY, Operand
from chef.ops.specification import CALIBRATED, Codings, scale_and_zero_point
from chef.ops.support import Check, Kernel, Objection, Prepare, Support, misreads, refuses

Function = Callable[..., Array]
Numbers = dict[str, int | float]

HALVES = ("FLOAT16", "BFLOAT16")
MICRO_INT8 = ("FLOAT32", "INT8")
MICRO_INT16 = (*MICRO_INT8, "INT16")
# For the tables of all a graph's small operators together.
_TABLE_ENTRIES = 1 << 25


def broadcast_output(node: Node) -> Spec:
    specs = same_typed(node)
    return Spec(specs[0].type, broadcast(*[spec.shape for spec in specs]))


def infer_activated(node: Node) -> Spec:
    fused_activation(node)
    return broadcast_output(node)


def infer_same_shapes(node: Node) -> Spec:
    first, *others = same_typed(node)
    for other in others:
        require_shape(other, first.shape, "every input")
    return Spec(first.type, first.shape)


def broadcasts_widely(node: Node) -> bool:
    """Beyond rank 4, which takes a newer version of some operators."""
    a, b = node.input(0).shape, node.input(1).shape
    return a != b and max(len(a), len(b)) > 4


def draw_partnered(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, drawing.partner(dice, x)])


def draw_activated(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, drawing.partner(dice, x)], drawing.activation(dice))


def coded_output(node: Node, type: TypeName, codings: Codings) -> Spec:
    """An output of the input's shape, whose scale and zero point by default follow its type."""
    quant = _coded(*codings[type]).clone() if type in codings else None
    return Spec(type, node.input(0).shape, quant)


_coded = functools.cache(Quantization)


def elementwise(
    name: str,
    prepare: Prepare,
    types: tuple[str, ...],
    inputs: Sequence[Operand] = UNARY,
    *,
    coarse: Sequence[str] = (),
    **others: Any,
) -> Definition:
    """A definition whose inputs broadcast together. For `coarse`, see `with_real_form`."""
    usual: dict[str, Any] = {
        "infer": broadcast_output,
        "quantizing": CALIBRATED if "INT8" in types else None,
        "draw": drawing.alone if len(inputs) == 1 else drawing.broadcasting,
        "litert": Support(),
    }
    fields = usual | others
    for runtime, check in (("litert", litert_broadcast), ("micro", micro_broadcast)):
        if len(inputs) > 1 and (support := fields.get(runtime)):
            fields[runtime] = support._replace(checks=(*support.checks, check))
    definition = Definition(name, prepare=prepare, types=types, inputs=inputs, **fields)
    return with_real_form(definition, coarse) if "FLOAT32" in types else definition


def litert_broadcast(node: Node) -> Iterator[Objection]:
    rank = len(node.output().shape)
    if rank > 8 and len({spec and spec.shape for spec in node.inputs}) > 1:
        yield refuses(node, "shape", f"broadcasts up to rank 8, not {rank}")


def micro_broadcast(node: Node) -> Iterator[Objection]:
    if (rank := len(node.output().shape)) > 7:
        yield misreads(node, f"has room for shapes up to rank 7, and misreads one of rank {rank}")


def multiplier_below_one(common: Callable[[Scaling], CommonScale], second: int = 1) -> Check:
    """For kernels that bring their operands onto one scale, and can only shift right from it."""

    def check(node: Node) -> Iterator[Objection]:
        specs = node.input(0), node.input(second), node.output()
        if not all(map(is_quantized, specs)):
            return
        if not all(scale > 0 for scale, _ in map(scale_and_zero_point, specs)):
            yield from positive_scales(node)
            return
        scaling = scaling_of(node, second=second)
        if (multiplier := common(scaling).out) >= 1:
            least = f"above {multiplier * scaling.out:.9g}, not {scaling.out:.9g}"
            yield refuses(node, "quantization", f"aborts unless its output scale is {least}")

    return check


def _check_micro_total(node: Node) -> Iterator[Objection]:
    if node.input(0).type == "INT8" and (zero_point := scale_and_zero_point(node.input(0))[1]):
        yield misreads(node, f"subtracts the zero point {zero_point} once too often; 0 would fit")


MICRO_TOTAL = (one_scale_each, multiplier_below_one(sum_scale, second=0), _check_micro_total)
"""What TFLite Micro asks of an int8 sum of many values."""


def unscaled_int32(node: Node) -> Iterator[Objection]:
    for spec in operands(node):
        if spec.type == "INT32" and scale_and_zero_point(spec)[0]:
            rule = f"takes INT32 without a scale, but {name_of(node, spec)} has one"
            yield refuses(node, "quantization", rule)


def demanding(*checks: Check) -> Support:
    return Support(checks=checks)


def plain(node: Node, function: Function, activation: str | int | None = None) -> Kernel:
    """`function` of the stored values, then the clamp of a fused activation, if there is one."""
    output, on_halves = node.output(), node.input(0).type in HALVES
    result_type = dtype(output)
    working = np.dtype(np.float32) if on_halves else result_type
    kernel: Function
    if activation is None:
        kernel = function if on_halves else lambda *x: np.asarray(function(*x), working)
    else:
        clamp = _clamp_of(activation, result_type, working)
        kernel = lambda a, b: clamp(np.asarray(function(a, b), working))  # noqa: E731
    if on_halves:
        return _on_halves(node, kernel)
    return _in_long_runs(node, kernel, result_type, 1 << 17)


@functools.cache
def _clamp_of(activation: str | int, result_type: DType, working: DType) -> Function:
    return clamper(*_plain_bounds(activation, result_type), working)


def _in_long_runs(node: Node, function: Function, result_type: DType, band: int) -> Kernel:
    shapes = [spec.shape for spec in node.inputs if spec]
    return in_long_runs(function, shapes, node.output().shape, result_type, band)


def _on_halves(node: Node, function: Function) -> Kernel:
    """Runtimes compute on 16-bit floats in float32, which is also NumPy's faster way."""
    result_type = dtype(node.output())
    return _tabulated(node, lambda *x: narrowed(function(*map(widened, x)), result_type))


def _tabulated(node: Node, function: Function) -> Kernel:
    """For functions with many temporaries: as a table where that pays, and else in small bands."""
    output, dtypes = node.output(), [dtype(spec) for spec in node.inputs if spec]
    size, room = math.prod(output.shape), _TABLE_ENTRIES // len(node.graph.operators)
    kernel = tabulated(function, dtypes, size, room)
    return _in_long_runs(node, kernel, dtype(output), 1 << (14 if kernel is function else 17))


def activated(node: Node, kernel: Function) -> Kernel:
    """A kernel that gives new floats, followed by the operator's fused activation."""
    low, high = real_bounds(fused_activation(node))
    if low is None:
        return kernel
    clamp = clamper(low, high or math.inf, dtype(node.output()))
    return lambda *arrays: clamp(kernel(*arrays))


def stored(function: Function) -> Prepare:
    return lambda node: plain(node, function)


def _plain_bounds(activation: str | int, result_type: DType) -> tuple[float, float]:
    if result_type.kind != "f":
        return quantized_bounds(activation, result_type, 1, 0)
    (low, high), largest = float_bounds(activation), float(np.finfo(result_type).max)
    return max(low, -largest), min(high, largest)


def scaling_of(node: Node, in_float32: bool = False, second: int = 0) -> Scaling:
    """`in_float32` says whether the runtime works out this operator's multipliers in float32."""
    real = np.float32 if in_float32 else np.float64
    first, other, out = affine(node.input(0)), affine(node.input(second)), affine(node.output())
    bits, once = 8 * out.dtype.itemsize, node.arithmetic.single_rounding
    return Scaling(real(first.scale), real(other.scale), real(out.scale), bits, once)


def quantized(
    node: Node, function: Function, scaling: Scaling | None, activation: str | int = "NONE"
) -> Kernel:
    """A kernel from a function of values less their zero points, followed by `scaling`."""
    target = affine(node.output())
    store = storer(target.zero_point, quantized_bounds(activation, *target), target.dtype)
    return of_centred(node, lambda *centred: store(np.asarray(function(*centred, scaling))))


def of_centred(node: Node, function: Function) -> Kernel:
    """A kernel from a function of int64 values less their zero points."""
    zero_points = [affine(spec).zero_point for spec in node.inputs if spec]

    def kernel(*arrays: Array) -> Array:
        return function(*map(_less_zero_point, arrays, zero_points))

    return _tabulated(node, kernel)


def _less_zero_point(stored: Array, zero_point: int) -> Array:
    values = stored.astype(np.int64)
    if zero_point:
        values -= zero_point
    return values


def real_function(node: Node, function: Function, for_table: Function | None = None) -> Kernel:
    """A function of floats, which a quantized input reaches through LiteRT's table.

    `for_table` is the same function to the last bit, if `function` is only near it.
    """
    if "FLOAT" in str(node.input(0).type):
        return plain(node, function)
    lookup = through_floats(for_table or function, affine(node.input(0)), affine(node.output()))
    return quantized(node, lambda x, _: lookup(x), None)


def fused_activation(node: Node) -> str | int:
    activation: str | int = node.options.fused_activation_function
    real_bounds(activation)
    return activation


def activation_numbers(node: Node, activation: str | int) -> Numbers:
    output = node.output()
    low: float
    high: float
    if output.quant is not None and output.quant.scale.size and "INT" in str(output.type):
        low, high = quantized_bounds(activation, *affine(output))
    else:
        low, high = _plain_bounds(activation, dtype(output))
    return {"activation_min": low, "activation_max": high}


def offset_numbers(node: Node, *inputs: str) -> Numbers:
    """What is added to each of these inputs, and to the output."""
    offsets = {f"{name}_offset": -affine(node.input(n)).zero_point for n, name in enumerate(inputs)}
    return {**offsets, "output_offset": affine(node.output()).zero_point}


def multiplier_numbers(**reals: float) -> Numbers:
    return {
        f"{name}_{part}": number
        for name, real in reals.items()
        for part, number in zip(("multiplier", "shift"), quantize_multiplier(real))
    }
