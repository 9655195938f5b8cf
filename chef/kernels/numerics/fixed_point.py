"""The fixed-point arithmetic of quantized kernels.

A real multiplier is held as `multiplier * 2**(shift - 31)`, where `multiplier` has 31 bits.
Functions take integers or arrays that broadcast together, and give new int64 arrays.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from chef.errors import InvalidError

Integers = NDArray[np.int64]

INT32_MIN = -(2**31)
INT32_MAX = 2**31 - 1

# Shifting further right changes no 32-bit value any more.
_LEAST_SHIFT = -32
_SIGN_PLACE = np.array(63, np.int64)


def round_half_away(x: ArrayLike) -> NDArray[Any]:
    """C's `round`: to the nearest whole number, ties away from zero, in the same float type."""
    result = _nudged(np.asarray(x))
    np.trunc(result, result)
    return result


def nearest_integers(x: NDArray[Any]) -> Integers:
    """`round_half_away`, for floats that fit."""
    return _nudged(x).astype(np.int64)


def _nudged(x: NDArray[Any]) -> NDArray[Any]:
    """Half a step further from zero."""
    low, high = _almost_halves(x.dtype)
    # `clip` is the faster loop, but is slower to call.
    result = np.asarray(x.clip(low, high) if x.size > 256 else np.copysign(high, x))
    result += x
    return result


@functools.cache
def _almost_halves(dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Adding 0.5 itself would carry the largest value below a half up to 1."""
    almost = np.nextafter(dtype.type(0.5), dtype.type(0))
    return np.array(-almost), np.array(almost)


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
    """`quantize_multiplier` of each channel: the multipliers, and the shifts.

    The numbers are finite, and not negative.
    """
    values = np.asarray(reals, np.float64).reshape(-1)
    # A fraction that rounds up to 1 belongs to the next power of two.
    exponents = np.frexp(values * (1 + 2**-32))[1]
    multipliers = (np.ldexp(values, 31 - exponents) + 0.5).astype(np.int64)
    shifts = exponents.astype(np.int64)
    if shifts.size and shifts.item(shifts.argmin()) < -31:
        multipliers[exponents < -31] = shifts[exponents < -31] = 0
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


class Rescaler(NamedTuple):
    """A multiplication by quantized multipliers, with its constants worked out once."""

    factor: Any
    # What is added to a product before it is shifted right, and what more to one below zero.
    half: Any
    right: Any
    below_zero: Any = None
    # The shift that comes first.
    left: Any = None

    def __call__(self, x: NDArray[Any]) -> Integers:
        """`x` has the type of the register in which it is shifted left."""
        factor, half, right, below_zero, left = self
        if left is not None:
            x = (x << left).astype(x.dtype, copy=False)
        product = np.asarray(x.astype(np.int64, copy=False) * factor)
        if below_zero is not None:
            signs = product >> _SIGN_PLACE
            signs &= below_zero
            product += signs
        product += half
        product >>= right
        return product


def rescaler(multiplier: Any, shift: Any, *, single_rounding: bool = False) -> Rescaler:
    """For 32-bit values. It rounds after the product and again after the shift.

    With `single_rounding`, it rounds only at the end, ties up.
    """
    factor, places = np.asarray(multiplier, np.int64), np.asarray(shift, np.int64)
    if single_rounding:
        # Such builds have no larger multiplier than 2**30.
        return _rounding_once(np.where(places > 30, INT32_MAX, factor), 31 - places.clip(-31, 30))
    half, right, below_zero, left = _rounding_twice().take(places - _LEAST_SHIFT, 1, mode="clip")
    return Rescaler(factor, half, right, below_zero, left if np.count_nonzero(left) else None)


@functools.cache
def _rounding_twice() -> Integers:
    """A Rescaler's fields but for the factor, with a column for each shift."""
    places = np.arange(_LEAST_SHIFT, 65, dtype=np.int64)
    left, right = np.maximum(places, 0), np.maximum(-places, 0)
    # Both roundings add a half and round down, so one sum and one shift do for the two.
    half = (1 << 30) + (1 << right >> 1 << 31)
    return np.array([half, right + 31, np.minimum(right, 1) * INT32_MIN, left])


def wide_rescaler(multiplier: Any, shift: Any) -> Rescaler:
    """For 64-bit sums. It cuts the multiplier to 16 bits and rounds once, ties up."""
    reduced = np.minimum((np.asarray(multiplier, np.int64) + (1 << 15)) >> 16, 0x7FFF)
    return _rounding_once(reduced, 15 - np.asarray(shift, np.int64))


def shift_rescaler(places: int, *, ties_away: bool = True) -> Rescaler:
    """Only a rounding shift to the right."""
    return Rescaler(*map(np.array, (1, 1 << places >> 1, places, *[-1] * ties_away)))


def _rounding_once(factor: Integers, right: Integers) -> Rescaler:
    return Rescaler(factor, np.int64(1) << (right - 1), right)


def multiply_by_quantized_multiplier(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike, *, single_rounding: bool = False
) -> Integers:
    return rescaler(multiplier, shift, single_rounding=single_rounding)(
        np.asarray(x).astype(np.int32)
    )


def multiply_by_quantized_multiplier_64(
    x: ArrayLike, multiplier: ArrayLike, shift: ArrayLike
) -> Integers:
    return wrap_int32(wide_rescaler(multiplier, shift)(np.asarray(x, np.int64)))
