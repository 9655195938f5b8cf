"""One step of an LSTM, in floats or in integers.

The gates are computed together, as an array of [gate, batch, cell]. Their order is input, forget,
cell and output. Without an input gate, one less the forget gate takes its place.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import gate_functions
from chef.kernels.numerics.fixed_functions import inverse_sqrt
from chef.kernels.numerics.fixed_point import (
    Rescaler,
    multiply_by_quantized_multiplier,
    rounding_right_shift,
    wrap_int32,
)
from chef.kernels.weighted.layers import Layer

Step = Callable[[Array, Array, Array], tuple[Array, Array]]
"""From the input's share of the gates, the last output and the cell to the new output and cell."""

Peephole = Callable[[Array, Array], Array]
"""Adds the cell's share to the gates."""

FORGET, CELL, OUTPUT = -3, -2, -1
_ONE = np.ones((), np.float32)
_LOWEST, _HIGHEST = np.array(-32768, np.int64), np.array(32767, np.int64)


class Arithmetic(NamedTuple):
    """The parts of a step. `open` applies the gates' activations."""

    from_output: Layer
    add: Callable[[Array, Array], Array]
    open: Layer
    one: Array
    # From the forget gate, the cell, the input gate and the cell gate to the new cell.
    update: Callable[[Array, Array, Array, Array], Array]
    # From the output gate and the new cell to what is projected.
    show: Callable[[Array, Array], Array]


def step_of(
    arithmetic: Arithmetic, peephole: Peephole | None, norm: Layer | None, project: Layer | None
) -> Step:
    from_output, add, open, one, update, show = arithmetic

    def refined(totals: Array, cell: Array) -> Array:
        totals = peephole(totals, cell) if peephole else totals
        return norm(totals) if norm else totals

    def step(drive: Array, output: Array, cell: Array) -> tuple[Array, Array]:
        batch, cells = cell.shape
        # NumPy is far quicker on a gate whose values lie together.
        totals = add(drive, from_output(output)).reshape(batch, -1, cells).swapaxes(0, 1).copy()
        gates = open(refined(totals, cell))
        kept = gates[FORGET]
        cell = update(kept, cell, gates[0] if len(gates) > 3 else one - kept, gates[CELL])
        if peephole:
            # The output gate looks at the new cell.
            gates = open(refined(totals, cell))
        shown = show(gates[OUTPUT], cell)
        return project(shown) if project else shown, cell

    return step


def sigmoid(x: Array) -> Array:
    denominators: Array = np.exp(-x)
    denominators += _ONE
    return np.reciprocal(denominators, denominators)


def clipper(limit: float, dtype: Any) -> Layer:
    """Keeps new values within `limit` of zero, if that is positive."""
    low, high = np.array(-limit, dtype), np.array(limit, dtype)
    return (lambda values: values.clip(low, high, values)) if limit > 0 else np.asarray


def in_floats(from_output: Layer, activate: Layer, cell_clip: float) -> Arithmetic:
    """`activate` leaves its argument as it is."""
    clip = clipper(cell_clip, np.float32)

    def open(totals: Array) -> Array:
        gates = sigmoid(totals)
        gates[CELL] = activate(totals[CELL])
        return gates

    return Arithmetic(
        from_output,
        np.add,
        open,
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
    from_output: Layer,
    gate_count: int,
    tables: gate_functions.Tables,
    rounding: Rounding,
    cell_clip: int | None,
) -> Arithmetic:
    """Gates have 12 fractional bits before their activation, and 15 after."""
    curves, cell_tanh = tables
    starts = np.full((gate_count, 1, 1), gate_functions.SIGMOID_CENTRE)
    starts[CELL] = gate_functions.TANH_CENTRE
    limit = None if cell_clip is None else np.array(cell_clip, np.int64)
    least, most = (_LOWEST, _HIGHEST) if limit is None else (np.array(-limit), limit)
    stored = np.iinfo(rounding.dtype)
    offset, low, high = (np.array(n, np.int64) for n in (rounding.offset, stored.min, stored.max))

    def update(kept: Array, cell: Array, taken: Array, news: Array) -> Array:
        total: Array = rounding.kept(kept * cell) + int16(rounding.taken(taken * news))
        return total.clip(least, most, total)

    def show(shown: Array, cell: Array) -> Array:
        result = rounding.shown(shown * cell_tanh.take(cell - _LOWEST)) + offset
        return np.asarray(result.clip(low, high, result).astype(rounding.dtype))

    return Arithmetic(
        from_output,
        lambda drive, recalled: int16(drive + recalled),
        lambda totals: curves.take(totals + starts),
        np.array(gate_functions.ONE),
        update,
        show,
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


def int16(x: Array) -> Array:
    """Limits a new int64 array to 16 bits."""
    return x.clip(_LOWEST, _HIGHEST, x)
