"""Shapes and kernels of operators that compute each value from the values at its place."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chef.arrays import Array, DType
from chef.kernels.bands import in_bands
from chef.kernels.numerics.activation import float_bounds, quantized_bounds, real_bounds
from chef.kernels.numerics.tables import tabulated, through_floats
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import affine, broadcast, dtype, same_typed
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    UNARY,
    Operand,
)
from chef.ops.specification import CALIBRATED
from chef.ops.support import Kernel, Prepare

Function = Callable[..., Array]


def broadcast_output(node: Node) -> Spec:
    specs = same_typed(node)
    return Spec(specs[0].type, broadcast(*(spec.shape for spec in specs)))


def elementwise(
    name: str,
    prepare: Prepare,
    types: tuple[str, ...],
    inputs: Sequence[Operand] = UNARY,
    **others: Any,
) -> Definition:
    """A definition whose inputs broadcast together, and whose 8-bit form has scales of its own."""
    usual: dict[str, Any] = {
        "infer": broadcast_output,
        "quantizing": CALIBRATED if "INT8" in types else None,
        "draw": drawing.alone if len(inputs) == 1 else drawing.broadcasting,
    }
    return Definition(name, prepare=prepare, types=types, inputs=inputs, **usual | others)


def plain(node: Node, function: Function, activation: str | int | None = None) -> Kernel:
    """`function` of the stored values, then the clamp of a fused activation, if there is one."""
    result_type = dtype(node.output())
    if activation is None:
        return _banded(node, lambda *arrays: np.asarray(function(*arrays), result_type))
    low, high = _plain_bounds(activation, result_type)

    def kernel(*arrays: Array) -> Array:
        result = np.asarray(function(*arrays), result_type)
        return result.clip(low, high, out=result)

    return _banded(node, kernel)


def stored(function: Function) -> Prepare:
    return lambda node: plain(node, function)


def _plain_bounds(activation: str | int, result_type: DType) -> Array:
    if result_type.kind != "f":
        return np.array(quantized_bounds(activation, result_type, 1, 0), result_type)
    largest = float(np.finfo(result_type).max)
    return np.clip(float_bounds(activation), -largest, largest).astype(result_type)


def _banded(node: Node, kernel: Function) -> Function:
    return in_bands(kernel, node.output().shape, dtype(node.output()))


def quantized(node: Node, function: Function, activation: str | int = "NONE") -> Kernel:
    """A kernel from a function of values less their zero points, followed by their codings."""
    sources = [affine(node.input(position)) for position in range(len(node.inputs))]
    target = affine(node.output())
    low, high = quantized_bounds(activation, target.dtype, target.scale, target.zero_point)

    def kernel(*arrays: Array) -> Array:
        centred = [x.astype(np.int64) - s.zero_point for x, s in zip(arrays, sources)]
        result = function(*centred, *sources, target) + target.zero_point
        return np.asarray(np.minimum(np.maximum(result, low), high)).astype(target.dtype)

    size = math.prod(node.output().shape)
    return _banded(node, tabulated(kernel, [s.dtype for s in sources], size))


def real_function(node: Node, function: Function) -> Kernel:
    """A function of floats, which a quantized input reaches through LiteRT's table."""
    if dtype(node.input(0)).kind == "f":
        return plain(node, lambda x: function(x.astype(np.float32, copy=False)))
    lookup = through_floats(function, affine(node.input(0)), affine(node.output()))
    return quantized(node, lambda x, _source, _target: lookup(x))


def fused_activation(node: Node) -> str | int:
    activation: str | int = node.options.fused_activation_function
    real_bounds(activation)
    return activation
