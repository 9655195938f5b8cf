"""Reductions whose integer arithmetic is more than one NumPy call."""

import math

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.fixed_point import (
    multiply_by_quantized_multiplier,
    multiply_by_quantized_multiplier_64,
    quantize_multiplier,
    saturate,
    wrap_int32,
)
from chef.kernels.numerics.tables import Affine

Axes = tuple[int, ...]


def mean(x: Array, axes: Axes) -> Array:
    """Integers are summed in 64 bits, and the quotient is cut toward zero."""
    count = _count(x, axes)
    if x.dtype.kind == "f":
        return np.asarray(x.sum(axes) / np.float32(count))
    return truncating_divide(x.sum(axes, np.int64), np.array(max(count, 1))).astype(x.dtype)


def truncating_divide(a: Array, b: Array) -> Array:
    """Integer division as in C."""
    return np.asarray((a - np.fmod(a, b)) // b)


def quantized_sum(x: Array, axes: Axes, source: Affine, out: Affine, average: bool) -> Array:
    count = _count(x, axes)
    total = wrap_int32(x.sum(axes, np.int64) - source.zero_point * count)
    if count == 0:
        return total.astype(out.dtype)
    multiplier, shift = quantize_multiplier(float(source.scale) / float(out.scale))
    if average:
        places = min(count.bit_length() - 1, 32, 31 + shift)
        multiplier, shift = (multiplier << places) // count, shift - places
    scaled = multiply_by_quantized_multiplier(total, multiplier, shift)
    return saturate(scaled + out.zero_point, out.dtype)


def quantized_product(x: Array, axes: Axes, source: Affine, out: Affine) -> Array:
    """Each factor carries its share of the rescaling, so that the running product stays small."""
    count = _count(x, axes)
    factors = np.moveaxis(x, axes, range(len(axes))).reshape(count, -1).astype(np.int64)
    factors -= source.zero_point
    scaling = quantize_multiplier(float(source.scale) / float(out.scale) ** (1 / count))
    product = factors[0]
    for factor in (*factors[1:], 1):
        product = multiply_by_quantized_multiplier_64(product * factor, *scaling)
    return saturate(product + out.zero_point, out.dtype)


def cumulative_sum(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    result = np.zeros_like(x)
    terms, sums = np.moveaxis(x, axis, 0), np.moveaxis(result, axis, 0)
    if reverse:
        terms, sums = terms[::-1], sums[::-1]
    if exclusive:
        terms, sums = terms[:-1], sums[1:]
    np.cumsum(terms, 0, x.dtype, sums)
    return result


def _count(x: Array, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)
