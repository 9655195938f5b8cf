"""LOGISTIC and TANH in integers: by gemmlowp's series for int8, and by a table for int16.

Operands are less their zero points. Results are in 256ths, 128ths or 32768ths.
"""

import functools
import math

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import fixed_functions
from chef.kernels.numerics.fixed_point import Integers, rounding_right_shift
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import Scaling


def logistic_8_bit(x: Integers, scaling: Scaling) -> Integers:
    magnitude, saturated = _in_q4(x, scaling)
    ratio = fixed_functions.two_over_one_plus(fixed_functions.exp_of_negative(-magnitude, 4))
    upper = np.where(magnitude == 0, 1 << 30, np.minimum(ratio << 1, 2**31 - 1))
    steps = rounding_right_shift(np.where(x >= 0, upper, 2**31 - 1 - upper), 23)
    return np.where(saturated, 255 * (x > -_radius(scaling)), steps)


def tanh_8_bit(x: Integers, scaling: Scaling) -> Integers:
    magnitude, saturated = _in_q4(x, scaling)
    # Reading the same bits with one more integer bit doubles the number.
    ratio = fixed_functions.two_over_one_plus(fixed_functions.exp_of_negative(-magnitude, 5))
    steps = rounding_right_shift((ratio - (1 << 29)) << 2, 24) * np.sign(x) * (magnitude > 0)
    return np.where(saturated, np.where(x > -_radius(scaling), 127, -128), steps)


def logistic_16_bit(x: Integers, scaling: Scaling) -> Integers:
    position = _position(x, scaling.first, exact_shifts=(0,))
    value = _interpolated(np.abs(position), 9, ceiling=0x7FFF << 10)
    return np.where(position >= 0, value + 512, (1 << 25) - value + 511) >> 10


def tanh_16_bit(x: Integers, scaling: Scaling) -> Integers:
    """As `2 * logistic(2 * x) - 1`."""
    position = _position(x, scaling.first, exact_shifts=(0, 1))
    value = _interpolated(np.abs(position), 8, ceiling=0xFFFF << 8) - (1 << 23)
    return np.where(position >= 0, value + 128, 127 - value) >> 8


def power_of_two(scale: float) -> int | None:
    """The exponent of a scale that is near enough to a power of two to count as one."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _radius(scaling: Scaling) -> int:
    """From this many steps off zero, the result is taken to be at its limit."""
    shift = math.frexp(float(scaling.first) * 2**27)[1]
    if not 0 <= shift < 63:
        raise UndefinedResultError(f"the scale {scaling.first:g} overflows the runtime's shift")
    return (15 << 27) >> shift


def _in_q4(x: Integers, scaling: Scaling) -> tuple[Integers, Array]:
    """The magnitudes in Q4.27, and where they are beyond that format."""
    saturated = np.abs(x) >= _radius(scaling)
    return np.abs(scaling.rescale(x * ~saturated, float(scaling.first) * 2**27)), saturated


def _position(x: Integers, scale: float, exact_shifts: tuple[int, ...]) -> Integers:
    """The input in steps of 1/12288."""
    exponent = power_of_two(scale)
    if exponent is not None and exponent + 12 in exact_shifts:
        return x * (3 << (exponent + 12))
    multiplier, shift = float(scale) * 12288, 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    if not 1 <= multiplier < 2**31:
        raise UndefinedResultError(f"the scale {scale:g} overflows the runtime's multiplier")
    product = x * int(multiplier) + (1 << shift >> 1)
    require_int32(product, "a rescaled value")
    return product >> shift


def _interpolated(position: Integers, fraction_bits: int, ceiling: int) -> Integers:
    knots, segment = _knots(), position >> fraction_bits
    base, following = knots.take(segment, mode="clip"), knots.take(segment + 1, mode="clip")
    value = (base << fraction_bits) + (position % (1 << fraction_bits)) * (following - base)
    return np.where(segment < 255, value, ceiling)


@functools.cache
def _knots() -> Integers:
    """`logistic(i / 24)` in Q0.16, raised by half of what a chord would miss; the last is full."""
    curve = 65536 / (1 + np.exp(np.arange(511) / -48))
    start, midway, end = curve[:-1:2], curve[1::2], curve[2::2]
    return np.append(np.rint(start + (midway - (start + end) / 2) / 2), 65535).astype(np.int64)
