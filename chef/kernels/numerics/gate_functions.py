"""The sigmoid and tanh of integer LSTM gates: gemmlowp's, in 16-bit registers, as tables."""

import functools

import numpy as np

from chef.kernels.numerics.fixed_functions import exp_of_negative, two_over_one_plus
from chef.kernels.numerics.fixed_point import Integers, saturate

_BITS = 16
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
    upper = _saturated(two_over_one_plus(exp_of_negative(-np.abs(x), 3, _BITS), _BITS) << 1)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 1 << 14)


@functools.cache
def _tanh_table(integer_bits: int) -> Integers:
    x = np.arange(-32768, 32768, dtype=np.int64)
    # Reading the same bits with one more integer bit doubles the number.
    ratio = two_over_one_plus(exp_of_negative(-np.abs(x), integer_bits + 1, _BITS), _BITS)
    return np.asarray(np.sign(x) * _saturated((ratio - (1 << 13)) << 2))


def _saturated(x: Integers) -> Integers:
    return saturate(x, np.int16).astype(np.int64)
