"""QUANTIZE, DEQUANTIZE and DENSIFY: the same numbers in another form."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.bands import in_bands
from chef.kernels.halves import widened
from chef.kernels.numerics.fixed_point import (
    INT32_MIN,
    quantize_multiplier,
    round_half_away,
    wrap_int32,
)
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.kernels.numerics.tables import tabulated
from chef.kernels.weighted.rescaling import Requantization, requantizer
from chef.model.dtypes import integer_range, is_float
from chef.ops.definition import Definition
from chef.ops.definitions._codings import (
    blocks_of,
    channel_codings,
    is_blockwise,
    per_tensor,
    scale_count,
)
from chef.ops.definitions._demands import symmetric_int16
from chef.ops.definitions._simple import dtype
from chef.ops.definitions._weighted import narrow_rounding
from chef.ops.node import Node, Spec
from chef.ops.operands import learned
from chef.ops.specification import QUANTIZED
from chef.ops.support import Check, Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first

_STORED = (*QUANTIZED, "INT4", "UINT4", "INT2")
_LITERT_TARGETS = {
    "FLOAT32": (*QUANTIZED, "INT4", "UINT4"),
    "INT8": QUANTIZED,
    "UINT8": QUANTIZED,
    "INT16": ("INT8", "INT16", "INT32"),
    "INT32": ("INT8", "INT16"),
}
_MICRO_TARGETS = _LITERT_TARGETS | {
    "FLOAT32": ("INT8", "INT16"),
    "INT8": (*QUANTIZED, "INT32"),
    "UINT8": ("INT8",),
}


def _infer_quantize(node: Node) -> list[Spec]:
    x, output = node.input(0), node.output()
    if not integer_range(output.type):
        raise InvalidError(f"its output must be quantized, not {output.type}", "type-mismatch")
    channel_codings(output._replace(shape=x.shape), "output")
    if integer_range(x.type):
        channel_codings(x, "input")
    return [Spec(output.type, x.shape)]


def _prepare_quantize(node: Node) -> Kernel:
    x, output = node.input(0), node.output()
    if output.type not in (*_STORED, *(() if x.type == "FLOAT32" else ("INT32",))):
        raise UnsupportedError(f"no kernel takes {x.type} to {output.type}")
    if x.type == "FLOAT32":
        return _from_floats(node)
    if max(scale_count(x), scale_count(output)) > 1:
        raise UnsupportedError("it requantizes with a scale for each channel")
    zero_point, source = per_tensor(x, "input")[1], dtype(x)
    rescaling, limits = _requantization(node), np.iinfo(source)
    moved = rescaling.zero_point - zero_point
    if rescaling.multipliers == 1 and (limits.min + moved, limits.max + moved) == rescaling.bounds:
        # The same values under another sign, as at the ends of a converted model.
        offset = np.array(moved).astype(rescaling.dtype)
        return lambda values: values.view(rescaling.dtype) + offset
    finish = requantizer(rescaling, np.array([-zero_point]), 1, 256**source.itemsize)
    real = np.float32 if source.itemsize < 4 else np.float64
    kernel = tabulated(
        lambda values: finish(values.astype(real, "C")), [source], math.prod(x.shape)
    )
    return in_bands(kernel, x.shape, dtype(output))


def _requantization(node: Node) -> Requantization:
    output = node.output()
    (scale, _), (new_scale, zero) = per_tensor(node.input(0), "input"), per_tensor(output, "output")
    ratio, bounds = np.array([scale / new_scale]), integer_range(output.type) or (0, 0)
    return Requantization(ratio, zero, bounds, dtype(output), narrow_rounding(node))


def _from_floats(node: Node) -> Kernel:
    output, in_c = node.output(), not node.arithmetic.is_format
    (scales, zero_points), stored = channel_codings(output, "output"), dtype(output)
    low, high = (np.array(limit, np.float32) for limit in integer_range(output.type) or ())

    def quantize(values: Array, scales: Array, zero_points: Array) -> Array:
        steps = round_half_away(values / scales)
        # One quick pass shows that nothing is huge, or not a number.
        if not np.vdot(steps, steps) < 2.0**60:
            _require_defined(values, steps, zero_points, (low, high), in_c)
        steps += zero_points
        return steps.clip(low, high, steps).astype(stored)

    banded = in_bands(quantize, output.shape, stored)
    return lambda values: banded(values, scales, zero_points)


def _require_defined(
    values: Array, steps: Array, zero_points: Array, bounds: tuple[Array, Array], in_c: bool
) -> None:
    """What does not fit 32 bits becomes the lowest integer on x86. That may do no harm."""
    spoiled = np.isnan(steps)
    if in_c:
        held = np.where(np.abs(steps) < 2.0**31, steps, INT32_MIN).astype(np.int64)
        given = wrap_int32(held + zero_points.astype(np.int64)).clip(*bounds)
        spoiled |= given != (steps + zero_points).clip(*bounds)
    for value in values[spoiled][:1]:
        raise UndefinedResultError(f"quantizing {value:g} overflows the runtime's 32-bit integers")


def _targets(types: Mapping[str, tuple[str, ...]], per_channel: tuple[str, ...]) -> Check:
    """For each type of input, those of the output; and those that may have several scales."""

    def check(node: Node) -> Iterator[Objection]:
        x, output = node.input(0), node.output()
        if output.type not in (taken := types[str(x.type)]):
            rule = f"takes {x.type} to {' or '.join(taken)}, not {output.type}"
            yield refuses(node, "type", rule)
        elif scale_count(output) > 1 and output.type not in per_channel:
            rule = f"needs one scale for an output of {output.type}, not {scale_count(output)}"
            yield refuses(node, "quantization", rule)
        elif x.type != "FLOAT32" and max(scale_count(x), scale_count(output)) > 1:
            yield misreads(node, f"takes one scale on each side when the input is {x.type}")

    return check


def _litert_int16(node: Node) -> Iterator[Objection]:
    if node.input(0).type == node.output().type:
        yield from symmetric_int16(node)


def _quantize_numbers(node: Node) -> dict[str, Any]:
    x, output = node.input(0), node.output()
    if x.type == "FLOAT32":
        return _coding_numbers(output, "output", 1)
    rescaling = _requantization(node)
    multiplier, shift = quantize_multiplier(rescaling.multipliers.item())
    offsets = {"input_offset": -per_tensor(x, "input")[1], "output_offset": rescaling.zero_point}
    return offsets | {"multiplier": multiplier, "shift": shift}


def _coding_numbers(spec: Spec, role: str, sign: int) -> dict[str, Any]:
    """Nothing for a tensor with several scales, or none."""
    if scale_count(spec) != 1 or is_float(spec.type):
        return {}
    scale, zero_point = per_tensor(spec, role)
    return {f"{role}_scale": scale, f"{role}_offset": sign * zero_point}


def _infer_dequantize(node: Node) -> list[Spec]:
    x = node.input(0)
    if integer_range(x.type) and not is_blockwise(x):
        channel_codings(x, "input")
    return [Spec("FLOAT32", x.shape)]


def _prepare_dequantize(node: Node) -> Kernel:
    x = node.input(0)
    if is_float(x.type):
        return widened
    if is_blockwise(x):
        return blocks_of(x, node.graph, "input").real
    scales, zero_points = channel_codings(x, "input")
    real, is_centered = np.float32 if dtype(x).itemsize < 4 else np.float64, not zero_points.any()

    def dequantize(values: Array) -> Array:
        result: Array = values.astype(real)
        if not is_centered:
            result -= zero_points
        result *= scales
        return result.astype(np.float32, copy=False)

    return dequantize


def _litert_dequantize(node: Node) -> Iterator[Objection]:
    x = node.input(0)
    if is_blockwise(x):
        yield refuses(node, "quantization", "takes no blockwise input")
    elif x.type in ("INT16", "FLOAT16") and scale_count(x) > 1:
        yield refuses(node, "quantization", f"takes one scale for {x.type}, not {scale_count(x)}")


def _micro_dequantize(node: Node) -> Iterator[Objection]:
    x = node.input(0)
    if is_blockwise(x) or (scale_count(x) > 1 and _differ(x)):
        yield misreads(node, "uses one scale and zero point for all channels")


def _differ(spec: Spec) -> bool:
    return any(np.ptp(values) for values in channel_codings(spec, "input"))


def _infer_densify(node: Node) -> list[Spec]:
    x = node.input(0)
    return [Spec(x.type, x.shape, x.quant)]


def _sparse_constant(node: Node) -> Iterator[Objection]:
    if not node.graph.tensors[node.operator.inputs[0]].sparsity:
        yield refuses(node, "operands", "needs a sparse constant as its input")


def _prepare_densify(node: Node) -> Kernel:
    # The interpreter makes every sparse constant dense as it loads it.
    return lambda values: values


def _quantize_version(node: Node) -> int:
    output = node.output()
    types = node.input(0).type, output.type
    return first(
        ("UINT4" in types, 5),
        ("INT4" in types, 4),
        (scale_count(output) > 1, 3),
        (output.type == "INT16", 2),
    )


def _quantize_version_16x8(node: Node) -> int:
    """Those at a graph's float inputs are added after the quantizer has set its versions."""
    if (version := _quantize_version(node)) > 2:
        return version
    is_edge = node.input(0).type == "FLOAT32" and node.operator.inputs[0] in node.graph.inputs
    return 1 if is_edge else 2


def _dequantize_version(node: Node) -> int:
    int8 = 5 if scale_count(node.input(0)) > 1 else 2
    return by_type(FLOAT8=9, UINT4=8, INT2=7, INT4=6, INT16=3, FLOAT16=3, INT8=int8)(node)


QUANTIZE = Definition(
    "QUANTIZE",
    _infer_quantize,
    _prepare_quantize,
    ("FLOAT32", "INT8", "UINT8", "INT16", "INT32"),
    version=_quantize_version,
    version_16x8=_quantize_version_16x8,
    litert=Support(checks=[_targets(_LITERT_TARGETS, QUANTIZED), _litert_int16]),
    micro=Support(checks=[_targets(_MICRO_TARGETS, ())]),
    kernel_numbers=_quantize_numbers,
    scratch=24,
    exact=True,
)
DEQUANTIZE = Definition(
    "DEQUANTIZE",
    _infer_dequantize,
    _prepare_dequantize,
    ("FLOAT16", *_STORED, "INT32", "INT64", "FLOAT32", "BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2"),
    version=_dequantize_version,
    version_16x8=lambda node: 2 if node.input(0).type == "INT16" else _dequantize_version(node),
    litert=Support(("FLOAT16", *_STORED), [_litert_dequantize, symmetric_int16]),
    micro=Support(QUANTIZED, [_micro_dequantize]),
    kernel_numbers=lambda node: _coding_numbers(node.input(0), "input", -1),
    runs_once=True,
    scratch=4,
    exact=True,
)
DEFINITIONS = [
    QUANTIZE,
    DEQUANTIZE,
    Definition(
        "DENSIFY",
        _infer_densify,
        _prepare_densify,
        ("FLOAT32", "FLOAT16", "INT8"),
        (learned("sparse weights"),),
        litert=Support(checks=(_sparse_constant,), sparse=(0,)),
        exact=True,
    ),
]
