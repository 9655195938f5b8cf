"""The steps of an LSTM, in floats or in integers.

The gates are computed together, as an array of [gate, batch, cell]. Their order is input, forget,
cell and output. Without an input gate, one less the forget gate takes its place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import gate_functions
from chef.kernels.numerics.activation import clamper, storer
from chef.kernels.numerics.fixed_functions import inverse_sqrt
from chef.kernels.numerics.fixed_point import (
    Rescaler,
    multiply_by_quantized_multiplier,
    rounding_right_shift,
    wrap_int32,
)
from chef.kernels.weighted.layers import Layer
from chef.kernels.weighted.recurrence import Walk, stepwise

Peephole = Callable[[Array, Array], Array]
"""Adds the cell's share to the gates."""

FORGET, CELL, OUTPUT = -3, -2, -1
_ONE = np.ones((), np.float32)

int16 = clamper(-32768, 32767, np.dtype(np.int64))
"""Limits a new int64 array to 16 bits."""


class Arithmetic(NamedTuple):
    """The parts of a step. The cell gate goes through `curve`, and the others through `open`."""

    # From the input's share of the gates and the last output to their totals.
    total: Callable[[Array, Array], Array]
    open: Layer
    curve: Layer
    one: Array
    # From the forget gate, the cell, the input gate and the cell gate to the new cell.
    update: Callable[[Array, Array, Array, Array], Array]
    # From the output gate and the new cell to what is projected.
    show: Callable[[Array, Array], Array]


def walk_of(
    arithmetic: Arithmetic, peephole: Peephole | None, norm: Layer | None, project: Layer | None
) -> Walk:
    """Its states are the last output and the cell."""
    total, open, curve, one, update, show = arithmetic

    def refined(totals: Array, cell: Array) -> Array:
        totals = peephole(totals, cell) if peephole else totals
        return norm(totals) if norm else totals

    def step(drive: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        batch, cells = cell.shape
        # NumPy is far quicker on a gate whose values lie together.
        totals = np.ascontiguousarray(total(drive, output).reshape(batch, -1, cells).swapaxes(0, 1))
        ready = refined(totals, cell)
        gates = open(ready)
        kept = gates[FORGET]
        cell = update(kept, cell, gates[0] if len(gates) > 3 else one - kept, curve(ready[CELL]))
        # With peepholes, the output gate looks at the new cell.
        shown = show(open(refined(totals, cell)[OUTPUT]) if peephole else gates[OUTPUT], cell)
        return project(shown) if project else shown, cell

    return stepwise(step)


def sigmoid(x: Array) -> Array:
    denominators: Array = np.exp(-x)
    denominators += _ONE
    return np.reciprocal(denominators, denominators)


def clipper(limit: float, dtype: Any) -> Layer:
    """Keeps new values within `limit` of zero, if that is positive."""
    return clamper(-limit, limit, np.dtype(dtype)) if limit > 0 else np.asarray


def in_floats(from_output: Layer, activate: Layer, cell_clip: float) -> Arithmetic:
    """`activate` leaves its argument as it is."""
    clip = clipper(cell_clip, np.float32)
    return Arithmetic(
        lambda drive, output: drive + from_output(output),
        sigmoid,
        activate,
        _ONE,
        lambda kept, cell, taken, news: clip(kept * cell + taken * news),
        lambda shown, cell: shown * activate(cell),
    )


def float_norm(factors: Array, bias: Array) -> Layer:
    def norm(totals: Array) -> Array:
        centred: Array = totals - totals.mean(-1, keepdims=True)
        centred *= factors / np.sqrt(np.square(centred).mean(-1, keepdims=True) + np.float32(1e-8))
        centred += bias
        return centred

    return norm


class Rounding(NamedTuple):
    """How an integer LSTM's products are brought to the scale of the cell, and of the output."""

    kept: Rescaler
    taken: Rescaler
    shown: Rescaler
    offset: int
    dtype: np.dtype[np.integer]


def in_integers(
    from_output: Layer, tables: gate_functions.Tables, rounding: Rounding, cell_clip: int | None
) -> Arithmetic:
    """Gates have 12 fractional bits before their activation, and 15 after."""
    of_kept, of_taken, of_shown, offset, dtype = rounding
    clip = int16 if cell_clip is None else clamper(-cell_clip, cell_clip, np.dtype(np.int64))
    store = storer(offset, (np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
    squash = tables.cell.take
    return Arithmetic(
        lambda drive, output: int16(drive + from_output(output)),
        tables.sigmoid.take,
        tables.tanh.take,
        np.array(gate_functions.ONE),
        lambda kept, cell, taken, news: clip(of_kept(kept * cell) + int16(of_taken(taken * news))),
        lambda shown, cell: store(of_shown(shown * squash(cell))),
    )


def integer_norm(factors: Array, bias: Array, scales: Array, rescale: Rescaler) -> Layer:
    """Layer normalization, with ten more bits of precision while it lasts."""
    count = factors.shape[-1]
    floor = np.maximum((np.float32(10000) * scales).astype(np.int64), 1)

    def norm(x: Array) -> Array:
        mean = _divided(x.sum(-1, keepdims=True) << 10, count)
        squares = np.square(x).sum(-1, keepdims=True) * ((1 << 20) // count)
        variance = _divided(squares - mean * mean, 1 << 20)
        variance = np.where(variance < 1, floor, variance)
        unit = multiply_by_quantized_multiplier((x << 10) - mean, *inverse_sqrt(variance))
        weighted = rounding_right_shift(wrap_int32(unit * factors + bias), 10)
        return int16(rescale(weighted.astype(np.int32)))

    return norm


def _divided(x: Array, divisor: int) -> Array:
    """As C divides: toward zero."""
    return np.asarray(np.sign(x) * (np.abs(x) // divisor))
