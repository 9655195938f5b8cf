"""Shapes and kernels of operators that compute each value from the values at its place."""

import math
from collections.abc import Callable

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.activation import float_bounds, quantized_bounds, real_bounds
from chef.kernels.numerics.tables import tabulated, through_floats
from chef.ops.definitions._simple import affine, broadcast, dtype, same_typed
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel

Function = Callable[..., Array]


def broadcast_output(node: Node) -> Spec:
    specs = same_typed(node)
    return Spec(specs[0].type, broadcast(*(spec.shape for spec in specs)))


def plain(node: Node, function: Function, activation: str | int | None = None) -> Kernel:
    """`function` of the stored values, then the clamp of a fused activation, if there is one."""
    result_type = dtype(node.output())
    if activation is None:
        return lambda *arrays: np.asarray(function(*arrays), result_type)
    if result_type.kind != "f":
        low, high = quantized_bounds(activation, result_type, 1, 0)
        bounds = np.array([low, high], result_type)
    else:
        largest = float(np.finfo(result_type).max)
        bounds = np.clip(float_bounds(activation), -largest, largest).astype(result_type)

    def kernel(*arrays: Array) -> Array:
        result = np.asarray(function(*arrays), result_type)
        return result.clip(bounds[0], bounds[1], out=result)

    return kernel


def quantized(node: Node, function: Function, activation: str | int = "NONE") -> Kernel:
    """A kernel from a function of values less their zero points, followed by their codings."""
    sources = [affine(node.input(position)) for position in range(len(node.inputs))]
    target = affine(node.output())
    low, high = quantized_bounds(activation, target.dtype, target.scale, target.zero_point)

    def kernel(*arrays: Array) -> Array:
        centred = [x.astype(np.int64) - s.zero_point for x, s in zip(arrays, sources)]
        result = function(*centred, *sources, target) + target.zero_point
        return np.asarray(np.minimum(np.maximum(result, low), high)).astype(target.dtype)

    return tabulated(kernel, [s.dtype for s in sources], math.prod(node.output().shape))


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
