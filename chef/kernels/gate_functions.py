"""The sigmoid and tanh of integer LSTM gates: gemmlowp's, in 16-bit registers, as tables."""

import functools
import math

import numpy as np

from chef.kernels.fixed_point import (
    Integers,
    rounding_doubling_high_multiply,
    rounding_right_shift,
    saturate,
)

ONE = 32767
"""The nearest that Q0.15 comes to 1."""


def sigmoid(x: Integers) -> Integers:
    """From Q3.12 to Q0.15."""
    return _sigmoid_table()[x + 32768]


def tanh(x: Integers, integer_bits: int) -> Integers:
    """To Q0.15."""
    return _tanh_table(integer_bits)[x + 32768]


@functools.cache
def _sigmoid_table() -> Integers:
    x = np.arange(-32768, 32768, dtype=np.int64)
    upper = _saturated(_two_over_one_plus(_exp_of_negative(-np.abs(x), 3)) << 1)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 14)


@functools.cache
def _tanh_table(integer_bits: int) -> Integers:
    x = np.arange(-32768, 32768, dtype=np.int64)
    # Reading the same bits with one more integer bit doubles the number.
    ratio = _two_over_one_plus(_exp_of_negative(-np.abs(x), integer_bits + 1))
    return np.asarray(np.sign(x) * _saturated((ratio - _fixed(1, 2)) << 2))


def _exp_of_negative(x: Integers, integer_bits: int) -> Integers:
    fraction_bits = 15 - integer_bits
    quarter = 1 << (fraction_bits - 2)
    fraction = (x & (quarter - 1)) - quarter
    t = (fraction << integer_bits) + _fixed(1 / 8)
    square = _multiply(t, t)
    tail = rounding_right_shift(_multiply(square, square), 2) + _multiply(square, t)
    series = t + rounding_right_shift(_multiply(tail, _fixed(1 / 3)) + square, 1)
    centre = _fixed(math.exp(-1 / 8))
    result = _saturated(centre + _multiply(series, centre))
    for power in range(-2, integer_bits):
        scaled = _multiply(result, _fixed(math.exp(-(2.0**power))))
        result = np.where((fraction - x) & (1 << (fraction_bits + power)), scaled, result)
    return np.where(x == 0, ONE, result)


def _two_over_one_plus(x: Integers) -> Integers:
    """In Q2.13, by three Newton steps."""
    half = (x + ONE + 1) >> 1
    guess = _fixed(48 / 17, 2) + _multiply(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        guess = guess + (_multiply(guess, _fixed(1, 2) - _multiply(half, guess)) << 2)
    return guess


def _multiply(a: Integers, b: Integers | int) -> Integers:
    return rounding_doubling_high_multiply(a << 16, b)


def _saturated(x: Integers) -> Integers:
    return saturate(x, np.int16).astype(np.int64)


def _fixed(real: float, integer_bits: int = 0) -> int:
    return round(math.ldexp(real, 15 - integer_bits))
