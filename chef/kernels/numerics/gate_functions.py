"""The sigmoid and tanh of integer LSTM gates, as tables over all 16-bit values, in Q0.15."""

import functools
from typing import NamedTuple

import numpy as np

from chef.kernels.numerics import sigmoids
from chef.kernels.numerics.fixed_functions import exp_of_negative, two_over_one_plus
from chef.kernels.numerics.fixed_point import Integers, saturate
from chef.kernels.numerics.scaling import Scaling

_BITS = 16
ONE = 32767
"""The nearest that Q0.15 comes to 1."""

SIGMOID_CENTRE, TANH_CENTRE = 1 << 15, 3 << 15


class Tables(NamedTuple):
    """Both functions of Q3.12, each around its centre; and tanh of the cell, from -32768 up."""

    gates: Integers
    cell: Integers


@functools.cache
def gemmlowp_tables(integer_bits: int) -> Tables:
    """LiteRT's, for a cell with so many integer bits."""
    return Tables(np.concatenate([_sigmoid_table(), _tanh_table(3)]), _tanh_table(integer_bits))


@functools.cache
def interpolated_tables(integer_bits: int) -> Tables:
    """TFLite Micro's."""
    x = np.arange(-32768, 32768, dtype=np.int64)
    gate, cell = (Scaling(2.0 ** (bits - 15), 0, 0, _BITS) for bits in (3, integer_bits))
    gates = sigmoids.logistic_16_bit(x, gate), sigmoids.tanh_16_bit(x, gate)
    return Tables(np.concatenate(gates), sigmoids.tanh_16_bit(x, cell))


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
