"""The fixed-point arithmetic of quantized kernels.

A real multiplier is held as `multiplier * 2**(shift - 31)`, where `multiplier` has 31 bits.
Functions take integers or arrays that broadcast together, and give new int64 arrays.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chef.errors import InvalidError

Integers = NDArray[np.int64]

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1


def round_half_away(x: ArrayLike) -> NDArray[Any]:
    """C's `round`: to the nearest whole number, ties away from zero, in the same float type."""
    values = np.asarray(x)
    # Adding 0.5 itself would carry the largest value below a half up to 1.
    almost_half = np.nextafter(values.dtype.type(0.5), values.dtype.type(0))
    result = np.asarray(np.copysign(almost_half, values))
    result += values
    np.trunc(result, out=result)
    return result


def quantize_multiplier(real: float) -> tuple[int, int]:
    """The multiplier and shift nearest to `real`. Anything below 2**-32 becomes zero."""
    if not math.isfinite(real):
        raise InvalidError(f"its scales give a multiplier of {real}", "bad-quantization")
    fraction, shift = math.frexp(real)
    multiplier = int(math.copysign(math.floor(abs(fraction) * 2**31 + 0.5), fraction))
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (0, 0) if shift < -31 else (multiplier, shift)


def quantize_multipliers(reals: ArrayLike) -> tuple[Integers, Integers]:
    """`quantize_multiplier` of each channel: the multipliers, and the shifts."""
    pairs = [quantize_multiplier(real) for real in np.ravel(reals).tolist()]
    multipliers, shifts = np.array(pairs, np.int64).reshape(-1, 2).T.copy()
    return multipliers, shifts


def wrap_int32(x: ArrayLike) -> Integers:
    """What is left of `x` in a 32-bit register."""
    return np.asarray(x, np.int64).astype(np.int32).astype(np.int64)


def saturate(x: ArrayLike, dtype: Any) -> NDArray[Any]:
    """`x` limited to an integer type's range, in that type."""
    limits = np.iinfo(dtype)
    return np.asarray(np.minimum(np.maximum(x, limits.min), limits.max)).astype(dtype)


def rounding_doubling_high_multiply(a: ArrayLike, b: ArrayLike) -> Integers:
    """The product of two Q0.31 numbers; ties go up, and -1 times -1 saturates."""
    product = np.asarray(np.multiply(a, b, dtype=np.int64))
    product += 1 << 30
    product >>= 31
    np.minimum(product, INT32_MAX, out=product)
    return product


def rounding_right_shift(x: ArrayLike, exponent: ArrayLike) -> Integers:
    """`x / 2**exponent`, ties away from zero."""
    places = np.asarray(exponent, np.int64)
    return shift_right_in_place(np.asarray(np.asarray(x, np.int64) + 0 * places), places)


def shift_right_in_place(values: NDArray[Any], places: Any) -> NDArray[Any]:
    """`rounding_right_shift` in the array's own type, which must have room for half a step more."""
    values -= (values < 0) if np.all(places) else (values < 0) & (places > 0)
    values += (1 << places) >> 1
    values >>= places
    return values


def rescaler(
    multiplier: ArrayLike,
    shift: ArrayLike,
    *,
    single_rounding: bool = False,
    negatives_matter: bool = True,
) -> Callable[[NDArray[np.int32]], Integers]:
    """`multiply_by_quantized_multiplier`, with its constants worked out once.

    Without `negatives_matter`, a result below zero may come out one too high. That saves half the
    work where a ReLU follows.
    """
    factor, places = np.asarray(multiplier, np.int64), np.asarray(shift, np.int64)
    if single_rounding:
        # Such builds have no larger multiplier than 2**30.
        factor, down = np.where(places > 30, INT32_MAX, factor), 31 - np.clip(places, -31, 30)
        half = np.int64(1) << (down - 1)
        return lambda x: np.asarray((np.asarray(x, np.int64) * factor + half) >> down)
    left, right = np.maximum(places, 0).astype(np.int32), np.minimum(np.maximum(-places, 0), 32)
    shifts_left = bool(left.any())
    # Both roundings add a half and round down, so one sum and one shift do for the two.
    halves, total = (1 << 30) + ((np.int64(1) << right) >> 1 << 31), right + 31
    ties_away = np.where(right > 0, np.int64(-1 << 31), np.int64(0))

    def rescale(x: NDArray[np.int32]) -> Integers:
        product = np.asarray(x << left if shifts_left else x).astype(np.int64)
        product *= factor
        if negatives_matter:
            signs = product >> 63
            signs &= ties_away
            product += signs
        product += halves
        product >>= total
        return product

    return rescale


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, *, single_rounding: bool = False
) -> Integers:
    """The form for 32-bit values. It rounds after the product and again after the shift.

    With `single_rounding`, it rounds only at the end, ties up.
    """
    shape = np.broadcast(x, multiplier, shift).shape
    values = np.empty(shape, np.int32)
    values[...] = np.asarray(x)
    return rescaler(multiplier, shift, single_rounding=single_rounding)(values)


def multiply_by_quantized_multiplier_64(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Integers:
    """The form for 64-bit sums, which cuts the multiplier to 16 bits and rounds once, ties up."""
    reduced = np.minimum((np.asarray(multiplier, np.int64) + (1 << 15)) >> 16, 0x7FFF)
    places = 15 - np.asarray(shift, np.int64)
    return wrap_int32((np.asarray(x, np.int64) * reduced + (np.int64(1) << (places - 1))) >> places)
