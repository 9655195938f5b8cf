"""Reductions whose integer arithmetic is more than one NumPy call."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.numerics.fixed_point import (
    multiply_by_quantized_multiplier_64,
    quantize_multiplier,
    saturate,
)
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import rescaled
from chef.kernels.numerics.tables import Affine
from chef.kernels.rows import compact

Axes = tuple[int, ...]
_SHORT_ROW = 48
_LONGEST_UNORDERED_SUM = 4096


def terms_of(x: Array, axes: Axes) -> Array:
    """A matrix with a column for each result, whose terms are in the order that they lie in."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    results = math.prod([x.shape[axis] for axis in kept])
    return x.transpose(*axes, *kept).reshape(count_of(x.shape, axes), results)


def column_sums(terms: Array) -> Array:
    """Many floats are added one after another, as the runtimes do, since the order then shows."""
    # NumPy adds whole rows in order, but the values of one row in pairs.
    if terms.shape[1] > 1 and terms.flags.c_contiguous:
        return np.asarray(np.add.reduce(terms, 0))
    if len(terms) <= _LONGEST_UNORDERED_SUM:
        return np.asarray(np.einsum("ij->j", terms))
    return np.add.accumulate(terms.T, 1)[:, -1].copy()


def in_columns(function: Callable[[Array], Array], x: Array) -> Array:
    """Applies a function of a matrix's columns to the rows of `x`.

    NumPy reduces short rows slowly, so many of those are really turned into columns.
    """
    columns = x.reshape(-1, x.shape[-1]).T
    if len(columns) <= _SHORT_ROW and columns.shape[1] > 7:
        columns = compact(columns)
    return compact(function(columns).T).reshape(x.shape)


def total(x: Array, axes: Axes) -> Array:
    return column_sums(terms_of(x, axes)) if x.dtype.kind == "f" else np.asarray(x.sum(axes))


def mean(x: Array, axes: Axes) -> Array:
    """Integers are summed in 64 bits, and the quotient is cut toward zero."""
    count = count_of(x.shape, axes)
    if x.dtype.kind == "f":
        return np.asarray(total(x, axes) / np.float32(count))
    return truncating_divide(x.sum(axes, np.int64), np.array(max(count, 1))).astype(x.dtype)


def truncating_divide(a: Array, b: Array) -> Array:
    """Integer division as in C."""
    if a.itemsize < 8:  # floats divide faster, and hold these quotients well enough
        return np.asarray(a / b).astype(a.dtype)
    return np.asarray((a - np.fmod(a, b)) // b)


def sum_multiplier(source: Affine, out: Affine, divisor: int = 1) -> tuple[int, int]:
    """The multiplier and shift from a sum to the output; for a mean, `divisor` is its count."""
    multiplier, shift = quantize_multiplier(float(source.scale) / float(out.scale))
    places = min(divisor.bit_length() - 1, 32, 31 + shift)
    return (multiplier << places) // divisor, shift - places


def quantized_sum(
    x: Array, axes: Axes, source: Affine, out: Affine, multiplier: tuple[int, int], once: bool
) -> Array:
    count = count_of(x.shape, axes)
    fits = count << 8 * x.itemsize < 2**31
    sums = np.asarray(x.sum(axes, np.int32 if fits else np.int64), np.int64)
    sums -= source.zero_point * count
    if not fits:
        require_int32(sums, "a sum")
    return saturate(rescaled(sums, *multiplier, once) + out.zero_point, out.dtype)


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
