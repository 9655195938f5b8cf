"""The sigmoid and tanh of integer LSTM gates, as tables of Q0.15 values.

A 16-bit value is its own index, so the negative ones count from the end.
"""

import functools
from typing import NamedTuple

import numpy as np

from chef.kernels.numerics import sigmoids
from chef.kernels.numerics.fixed_functions import exp_of_negative, two_over_one_plus
from chef.kernels.numerics.fixed_point import Integers
from chef.kernels.numerics.scaling import Scaling

_BITS = 16
_GATE_BITS = 3
ONE = 32767
"""The nearest that Q0.15 comes to 1."""


class Tables(NamedTuple):
    """Both functions of a gate, which is Q3.12; and tanh of the cell."""

    sigmoid: Integers
    tanh: Integers
    cell: Integers


def gemmlowp_tables(integer_bits: int) -> Tables:
    """LiteRT's, for a cell with so many integer bits."""
    return Tables(_sigmoid_table(), _tanh_table(_GATE_BITS), _tanh_table(integer_bits))


@functools.cache
def interpolated_tables(integer_bits: int) -> Tables:
    """TFLite Micro's."""
    x = np.arange(1 << _BITS).astype(np.int16).astype(np.int64)
    gate, cell = (Scaling(2.0 ** (bits - 15), 0, 0, _BITS) for bits in (_GATE_BITS, integer_bits))
    curves = (sigmoids.tanh_16_bit(x, scaling) for scaling in (gate, cell))
    return Tables(sigmoids.logistic_16_bit(x, gate), *curves)


@functools.cache
def _sigmoid_table() -> Integers:
    return _mirrored(_ratios(_GATE_BITS) << 1, 1 << 14, ONE)


@functools.cache
def _tanh_table(integer_bits: int) -> Integers:
    # Reading the same bits with one more integer bit doubles the number.
    return _mirrored((_ratios(integer_bits + 1) - (1 << 13)) << 2, 0, 0)


def _ratios(integer_bits: int) -> Integers:
    """`2 / (1 + exp(-x))` for each magnitude from 1 up."""
    x = np.arange(1, ONE + 2, dtype=np.int64)
    return two_over_one_plus(exp_of_negative(-x, integer_bits, _BITS), _BITS)


def _mirrored(upper: Integers, middle: int, total: int) -> Integers:
    """The table of a function whose values at `x` and `-x` add up to `total`."""
    upper = np.minimum(upper, ONE)
    return np.concatenate([[middle], upper[:-1], total - upper[::-1]])
