"""QUANTIZE, DEQUANTIZE and DENSIFY: the same numbers in another form."""

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics import fixed_point
from chef.model.dtypes import dtype_of, integer_range, is_float
from chef.ops.definition import Definition
from chef.ops.definitions._codings import per_tensor, scales_of
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    learned,
)
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type, first

_STORED = ("INT8", "UINT8", "INT16", "INT4", "UINT4", "INT2")


def _parameters(spec: Spec, role: str) -> tuple[Array, Array]:
    """Scales and zero points, shaped so that they broadcast along the quantized dimension."""
    quant, rank = spec.quant, len(spec.shape)
    if quant is None or quant.scale.size <= 1:
        scale, zero_point = per_tensor(spec, role)
        return np.array(scale, np.float32), np.array(zero_point, np.float32)
    # Converters leave a filter's dimension on its bias, which has only one.
    axis = 0 if rank == 1 else quant.quantized_dimension
    if not 0 <= axis < rank:
        problem = f"its {role} has rank {rank}, but is quantized along dimension {axis}"
        raise InvalidError(problem, "bad-quantization")
    scales, zero_points = scales_of(spec, role, axis), quant.zero_point.astype(np.float32)
    if zero_points.size not in (0, 1, scales.size):
        problem = f"its {role} has {scales.size} scales, but {zero_points.size} zero points"
        raise InvalidError(problem, "bad-quantization")
    shape = (-1, *[1] * (rank - 1 - axis))
    return scales.reshape(shape), np.resize(zero_points, scales.size).reshape(shape)


def _infer_quantize(node: Node) -> list[Spec]:
    x, output = node.input(0), node.output()
    if output.type in ("FLOAT32", "FLOAT64", "BOOL", "STRING"):
        raise InvalidError(f"its output must be quantized, not {output.type}", "type-mismatch")
    if integer_range(output.type):
        _parameters(output._replace(shape=x.shape), "output")
    return [Spec(output.type, x.shape)]


def _prepare_quantize(node: Node) -> Kernel:
    x, output = node.input(0), node.output()
    limits, dtype = integer_range(output.type), dtype_of(output.type)
    targets = _STORED if x.type == "FLOAT32" else (*_STORED, "INT32")
    if limits is None or output.type not in targets:
        raise UnsupportedError(f"no kernel takes {x.type} to {output.type}")
    if x.type == "FLOAT32":
        scales, zero_points = _parameters(output, "output")
        low, high = np.array(limits, np.float32)

        def quantize(values: Array) -> Array:
            steps = fixed_point.round_half_away(values / scales) + zero_points
            return np.asarray(np.minimum(np.fmax(steps, low), high)).astype(dtype)

        return quantize
    if any(spec.quant is not None and spec.quant.scale.size > 1 for spec in (x, output)):
        raise UnsupportedError("it requantizes with a scale for each channel")
    (scale, zero_point), (new_scale, new_zero_point) = (
        per_tensor(x, "input"),
        per_tensor(output, "output"),
    )
    rescale = fixed_point.rescaler(*fixed_point.quantize_multiplier(scale / new_scale))

    def requantize(values: Array) -> Array:
        steps = rescale(values.astype(np.int32) - np.int32(zero_point)) + new_zero_point
        return np.asarray(np.clip(steps, *limits)).astype(dtype)

    if x.type not in ("INT8", "UINT8"):
        return requantize
    table = requantize(np.arange(256, dtype=np.uint8).astype(dtype_of(x.type)))
    return lambda values: table.take(values.view(np.uint8))


def _infer_dequantize(node: Node) -> list[Spec]:
    x = node.input(0)
    if integer_range(x.type):
        _parameters(x, "input")
    return [Spec("FLOAT32", x.shape)]


def _prepare_dequantize(node: Node) -> Kernel:
    if is_float(node.input(0).type):
        return lambda values: values.astype(np.float32)
    scales, zero_points = _parameters(node.input(0), "input")
    return lambda values: (values.astype(np.float32) - zero_points) * scales


def _infer_densify(node: Node) -> list[Spec]:
    x = node.input(0)
    return [Spec(x.type, x.shape, x.quant)]


def _prepare_densify(node: Node) -> Kernel:
    # The interpreter makes every sparse constant dense as it loads it.
    return lambda values: values


def _has_channel_scales(spec: Spec) -> bool:
    return spec.quant is not None and spec.quant.scale.size > 1


def _quantize_version(node: Node) -> int:
    output = node.output()
    types = node.input(0).type, output.type
    return first(
        ("UINT4" in types, 5),
        ("INT4" in types, 4),
        (_has_channel_scales(output), 3),
        (output.type == "INT16", 2),
    )


def _dequantize_version(node: Node) -> int:
    int8 = 5 if _has_channel_scales(node.input(0)) else 2
    return by_type(FLOAT8=9, UINT4=8, INT2=7, INT4=6, INT16=3, FLOAT16=3, INT8=int8)(node)


QUANTIZE = Definition(
    "QUANTIZE",
    _infer_quantize,
    _prepare_quantize,
    ("FLOAT32", "INT8", "UINT8", "INT16", "INT32"),
    version=_quantize_version,
    micro=Support(),
    scratch=24,
    exact=True,
)
DEQUANTIZE = Definition(
    "DEQUANTIZE",
    _infer_dequantize,
    _prepare_dequantize,
    ("FLOAT16", *_STORED),
    version=_dequantize_version,
    micro=Support(),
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
        exact=True,
    ),
]
