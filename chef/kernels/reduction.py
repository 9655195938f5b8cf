"""Reductions that are more than one NumPy call."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array, DType, Shape
from chef.kernels.numerics.activation import storer
from chef.kernels.numerics.fixed_point import (
    multiply_by_quantized_multiplier_64,
    quantize_multiplier,
    saturate,
)
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import rescaled
from chef.kernels.numerics.tables import Affine
from chef.kernels.rows import compact
from chef.kernels.scans import row_maxima

Axes = tuple[int, ...]
Function = Callable[[Array], Array]
_SHORT_ROW, _MANY_VALUES = 48, 1 << 12
_LONGEST_UNORDERED_SUM = 4096


def as_terms(shape: Shape, axes: Axes) -> Function:
    """Makes a matrix with a column for each result, whose terms keep their order."""
    kept = tuple([axis for axis in range(len(shape)) if axis not in axes])
    order, matrix = axes + kept, (count_of(shape, axes), count_of(shape, kept))
    return lambda x: x.transpose(order).reshape(matrix)


def column_sums(terms: Array) -> Array:
    """Many floats are added one after another, as the runtimes do, since the order then shows."""
    # NumPy adds whole rows in order, but the values of one row in pairs.
    if terms.shape[1] > 1 and terms.flags.c_contiguous:
        return np.asarray(np.add.reduce(terms, 0))
    if len(terms) <= _LONGEST_UNORDERED_SUM:
        return np.asarray(np.einsum("ij->j", terms))
    return np.add.accumulate(terms.T, 1)[:, -1].copy()


def column_maxima(columns: Array) -> Array:
    if columns.size < _MANY_VALUES or columns.flags.c_contiguous:
        return np.asarray(np.maximum.reduce(columns, 0))
    return row_maxima(columns.T)


def in_columns(function: Function, x: Array) -> Array:
    """Applies a function of a matrix's columns to the rows of `x`.

    NumPy reduces short rows slowly, so many of those are really turned into columns.
    """
    columns = x.reshape(-1, x.shape[-1]).T
    if len(columns) <= _SHORT_ROW and columns.shape[1] > 7:
        columns = compact(columns)
    return compact(function(columns).T).reshape(x.shape)


def total(shape: Shape, axes: Axes, dtype: DType) -> Function:
    if dtype.kind != "f":
        return lambda x: np.asarray(x.sum(axes))
    terms = as_terms(shape, axes)
    return lambda x: column_sums(terms(x))


def mean(shape: Shape, axes: Axes, dtype: DType) -> Function:
    """Integers are summed in 64 bits, and the quotient is cut toward zero."""
    count = count_of(shape, axes)
    if dtype.kind != "f":
        return lambda x: truncating_divide(x.sum(axes, np.int64), np.array(max(count, 1)))
    add, divisor = total(shape, axes, dtype), np.array(count, np.float32)
    return lambda x: add(x) / divisor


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
    shape: Shape, axes: Axes, source: Affine, out: Affine, multiplier: tuple[int, int], once: bool
) -> Function:
    """BLAS adds the values, in floats that hold every such sum exactly."""
    count, terms, limits = count_of(shape, axes), as_terms(shape, axes), np.iinfo(out.dtype)
    reach, zeros = count << 8 * source.dtype.itemsize, np.array(source.zero_point * count, np.int64)
    real = np.float32 if reach <= 2**24 else np.float64
    store = storer(out.zero_point, (limits.min, limits.max), out.dtype)

    def add(x: Array) -> Array:
        sums = np.ones(count, real).dot(terms(x).astype(real)).astype(np.int64)
        sums -= zeros
        if reach >= 2**31:
            require_int32(sums, "a sum")
        return store(rescaled(sums, *multiplier, once))

    return add


def quantized_product(x: Array, axes: Axes, source: Affine, out: Affine) -> Array:
    """Each factor carries its share of the rescaling, so that the running product stays small."""
    factors = as_terms(x.shape, axes)(x).astype(np.int64) - source.zero_point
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
