"""Exponential, logarithm, reciprocal and inverse root in fixed point.

These are the approximations of gemmlowp and LiteRT, so that results agree to the last bit.
Qm.n has m integer bits and n fractional ones; numbers are held in int64 arrays.
"""

import math
from typing import Any

import numpy as np

from chef.kernels.numerics.fixed_point import INT32_MAX, INT32_MIN, Integers, rounding_right_shift
from chef.kernels.numerics.fixed_point import rounding_doubling_high_multiply as multiply


def leading_zeros(x: Integers) -> Integers:
    """Of a non-negative number in a 32-bit register."""
    zeros: Integers = 32 - np.frexp(x)[1].astype(np.int64)
    return zeros


def exp_of_negative(x: Integers, integer_bits: int = 5, bits: int = 32) -> Integers:
    """`exp(x)` with no integer bits, for `x <= 0`, in registers of 32 or 16 bits."""

    def times(a: Integers, real: float) -> Integers:
        return _product(a, _fixed(real, 0, bits), bits)

    fraction_bits, one = bits - 1 - integer_bits, (1 << (bits - 1)) - 1
    quarter = 1 << (fraction_bits - 2)
    fraction = (x & (quarter - 1)) - quarter
    # A Taylor series around -1/8 covers the fraction; each bit of the rest is one more factor.
    t = (fraction << integer_bits) + _fixed(1 / 8, 0, bits)
    square = _product(t, t, bits)
    tail = rounding_right_shift(_product(square, square, bits), 2) + _product(square, t, bits)
    series = t + rounding_right_shift(times(tail, 1 / 3) + square, 1)
    centre = math.exp(-1 / 8)
    result = np.minimum(_fixed(centre, 0, bits) + times(series, centre), one)
    for power in range(-2, integer_bits):
        scaled = times(result, math.exp(-(2.0**power)))
        result = np.where((fraction - x) & (1 << (fraction_bits + power)), scaled, result)
    return np.where(x == 0, one, result)


def two_over_one_plus(x: Integers, bits: int = 32) -> Integers:
    """For `0 <= x < 1` with no integer bits, by three Newton steps; the result has two."""
    half = (x + (1 << (bits - 1))) >> 1
    guess = _fixed(48 / 17, 2, bits) + _product(half, _fixed(-32 / 17, 2, bits), bits)
    for _ in range(3):
        error = _fixed(1, 2, bits) - _product(half, guess, bits)
        guess = guess + (_product(guess, error, bits) << 2)
    return guess


def reciprocal(x: Integers, integer_bits: int) -> tuple[Integers, Integers]:
    """`1 / x` for a positive int32: a Q0.31 number, and how far to shift it to the right."""
    zeros = leading_zeros(x)
    return _one_over_one_plus((x << zeros) - 2**31), integer_bits - zeros


def inverse_sqrt(x: Integers) -> tuple[Integers, Integers]:
    """The multiplier and shift of `1 / sqrt(x)` for a whole number; 0 counts as 1."""
    x = np.maximum(x, 1)
    pairs = (leading_zeros(x) - 1) // 2 - 1
    normalized = (x << np.maximum(2 * pairs, 0)) >> np.maximum(-2 * pairs, 0)
    half = ((normalized >> 1) + 1) >> 1
    root: Any = _fixed(1, 3)
    for _ in range(5):
        cube = np.minimum(_product(_product(root, root), root) << 6, INT32_MAX)
        root = (_product(root, _fixed(1.5, 3)) - _product(half, cube)) << 3
    shift = pairs - 11
    root = multiply(root, _fixed(0.5**0.5)) << np.maximum(shift, 0)
    return np.where(x > 1, root, INT32_MAX), np.where(x > 1, np.minimum(shift, 0), 0)


def log_of_at_least_one(x: Integers) -> Integers:
    """`log(x)` in Q5.26, for `x >= 1` in Q12.19."""
    root_half, centre = _fixed(0.5**0.5), _fixed(0.5**0.25)
    # Split x into a power of sqrt(2), kept in Q6.25, and a rest near the centre.
    upper, lower = leading_zeros(x), leading_zeros(multiply(x, root_half)) - 1
    rest = np.minimum(
        _shift_left(multiply(_shift_left(x, upper - 1), root_half), 1), _shift_left(x, lower)
    )
    power = np.maximum(((12 - upper) << 25) + (1 << 23), ((12 - lower) << 25) - (1 << 23))
    # The rest's logarithm is a rational function.
    mean, gap = (rest + centre + 1) >> 1, 2 * (rest - centre)
    square = multiply(gap, gap)
    numerator = multiply(gap, rest) + multiply(multiply(gap, square), 117049297)
    polynomial = 1057819769 + gap + multiply(127690142, square)
    denominator = multiply(mean, polynomial) + multiply(638450708, gap)
    ratio = multiply(rounding_right_shift(numerator, 6), _one_over_one_plus(denominator))
    return _shift_left(multiply(power, _fixed(math.log(2))) + ratio, 1)


def _one_over_one_plus(x: Integers) -> Integers:
    return _shift_left(two_over_one_plus(x), 1)


def _product(a: Integers, b: Integers | int, bits: int = 32) -> Integers:
    """Of two numbers with no integer bits, which are not both -1."""
    return (a * b + (1 << (bits - 2))) >> (bits - 1)


def _fixed(real: float, integer_bits: int = 0, bits: int = 32) -> int:
    return round(math.ldexp(real, bits - 1 - integer_bits))


def _shift_left(x: Integers, places: Integers | int) -> Integers:
    return np.asarray(np.minimum(np.maximum(x << places, INT32_MIN), INT32_MAX))
