"""Reductions whose integer arithmetic is more than one NumPy call."""

import itertools
import math
from typing import Any

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.numerics.fixed_point import (
    Integers,
    multiply_by_quantized_multiplier_64,
    quantize_multiplier,
    round_half_away,
    saturate,
)
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import rescaled
from chef.kernels.numerics.tables import Affine

Axes = tuple[int, ...]


def terms_of(x: Array, axes: Axes) -> Array:
    """A matrix with a column for each result, whose terms are in the order that they lie in."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    results = math.prod([x.shape[axis] for axis in kept])
    return x.transpose(*axes, *kept).reshape(count_of(x.shape, axes), results)


def ordered_sum(x: Array, axes: Axes) -> Array:
    """Adds floats one after another, as the runtimes do. Long sums show the order."""
    terms = terms_of(x, axes)
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    # NumPy adds whole rows in order, but the values of one row in pairs.
    if not len(terms) or (terms.shape[1] > 1 and terms.flags.c_contiguous):
        return np.asarray(np.add.reduce(terms, 0)).reshape(shape)
    return np.add.accumulate(terms.T, 1)[:, -1].reshape(shape).copy()


def total(x: Array, axes: Axes) -> Array:
    return ordered_sum(x, axes) if x.dtype.kind == "f" else np.asarray(x.sum(axes))


def mean(x: Array, axes: Axes) -> Array:
    """Integers are summed in 64 bits, and the quotient is cut toward zero."""
    count = count_of(x.shape, axes)
    if x.dtype.kind == "f":
        return np.asarray(ordered_sum(x, axes) / np.float32(count))
    return truncating_divide(x.sum(axes, np.int64), np.array(max(count, 1))).astype(x.dtype)


def truncating_divide(a: Array, b: Array) -> Array:
    """Integer division as in C."""
    return np.asarray((a - np.fmod(a, b)) // b)


def sum_multiplier(source: Affine, out: Affine, divisor: int = 1) -> tuple[int, int]:
    """The multiplier and shift from a sum to the output; for a mean, `divisor` is its count."""
    multiplier, shift = quantize_multiplier(float(source.scale) / float(out.scale))
    places = min(divisor.bit_length() - 1, 32, 31 + shift)
    return (multiplier << places) // divisor, shift - places


def quantized_sum(
    x: Array, axes: Axes, source: Affine, out: Affine, multiplier: tuple[int, int], once: bool
) -> Array:
    sums = _stored_sum(x, axes, source.zero_point)
    return saturate(rescaled(sums, *multiplier, once) + out.zero_point, out.dtype)


def quantized_sum_in_floats(x: Array, axes: Axes, source: Affine, out: Affine) -> Array:
    scale = source.scale / out.scale
    bias = np.float32(-source.zero_point) * scale * np.float32(count_of(x.shape, axes))
    steps = round_half_away(_stored_sum(x, axes, 0).astype(np.float32) * scale + bias)
    require_int32(steps, "a rescaled sum")
    return saturate(steps + out.zero_point, out.dtype)


def _stored_sum(x: Array, axes: Axes, zero_point: int) -> Integers:
    count = count_of(x.shape, axes)
    fits = count << 8 * x.itemsize < 2**31
    sums = np.asarray(x.sum(axes, np.int32 if fits else np.int64) - zero_point * count, np.int64)
    if not fits:
        require_int32(sums, "a sum")
    return sums


def quantized_product(x: Array, axes: Axes, source: Affine, out: Affine) -> Array:
    """Each factor carries its share of the rescaling, so that the running product stays small."""
    factors = terms_of(x, axes).astype(np.int64) - source.zero_point
    real = float(source.scale) / float(out.scale) ** (1 / len(factors))
    multiplier, shift = quantize_multiplier(real)
    if shift > 14:
        raise UndefinedResultError(f"the multiplier {real:g} overflows the runtime's shift")
    product = factors[0]
    for factor in itertools.chain(factors[1:], [1]):
        product = product * factor
        require_int32(product * real, "a running product")
        product = multiply_by_quantized_multiplier_64(product, multiplier, shift)
        if not product.any():
            break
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


def count_of(shape: Shape, axes: Axes) -> int:
    return math.prod([shape[axis] for axis in axes])


def neutral(function: np.ufunc, of: np.dtype[Any]) -> Any:
    """The result of reducing nothing. For floats it is finite."""
    if function.identity is not None:
        return function.identity
    if of.kind == "b":
        return function is np.fmin
    limits = np.finfo(of) if of.kind == "f" else np.iinfo(of)
    return limits.min if function is np.fmax else limits.max
