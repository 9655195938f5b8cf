"""From the exact sums of an integer layer to its stored results.

A result is the sum times a real number, rounded. A float product settles that unless it lies very
near a tie, so of many sums only those few go through the runtime's own integer arithmetic.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.bands import in_runs
from chef.kernels.numerics import fixed_point
from chef.kernels.numerics.activation import storer
from chef.kernels.numerics.fixed_point import INT32_MAX, INT32_MIN, Rescaler
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.kernels.weighted.matrices import Finish

Rounding = Literal["twice", "twice upward", "once", "wide", "float"]
"""The 32-bit fixed-point form, the same with all ties going up, its single-rounding build, the
64-bit form, or a float64 product."""

# A result below this leaves room for any zero point.
_LARGEST_RESULT = 2**31 - 2**17
# The 64-bit form multiplies by 16 bits.
_LARGEST_SUM = {32: INT32_MAX, 64: 2**47}
# Any sum but 0 overflows long before this, and float32 has room for it times any bias.
_LARGEST_GAIN = 2.0**32
# Just under a whole step, and exact in float32 beside an 8-bit number.
_NEARLY_ONE = 1 - 2**-8
# Estimates do not repay their calls for so few sums.
_FEW_SUMS = 1 << 10
# While no bias is worth more steps than this, one margin of error serves all channels.
_USUAL_OFFSET = 1 << 11

_Columns = tuple[Array, Callable[[Array], Array]]
"""For some sums: their biases, and what takes their totals to steps as the runtime does."""


class Requantization(NamedTuple):
    """How sums become stored values: `zero_point + sum * multiplier`, kept within `bounds`.

    There is one multiplier, or one for each channel.
    """

    multipliers: Array
    zero_point: int
    bounds: tuple[int, int]
    dtype: np.dtype[Any]
    rounding: Rounding = "twice"
    sum_bits: int = 32
    # Sums wrap around in their register, and that is no fault.
    wraps: bool = False
    # CMSIS-NN holds a result with one bit more until it has rounded it once.
    guard_bits: int = 0


def requantizer(
    requantization: Requantization,
    bias: Array | None,
    repeats: int = 1,
    largest_sum: float = math.inf,
) -> Finish:
    """Adds the bias to exact float sums whose last axis is the channel, and makes stored values.

    If `largest_sum` leaves room for an overflow, it refuses the sums that one would spoil.
    """
    reals = requantization.multipliers
    table = _channel_table(requantization, bias)
    biases, channels = table[0], table.shape[1]
    store = storer(requantization.zero_point, requantization.bounds, requantization.dtype)
    estimate: Callable[[Array], tuple[Array, Array]] | None = None
    # While few sums come, in one shape, the table is kept spread to that shape.
    few_shape: Shape | None = None
    few: _Columns

    def finish(sums: Array) -> Array:
        nonlocal estimate, few_shape, few
        if sums.shape != few_shape:
            if sums.size > _FEW_SUMS:
                estimate = estimate or _estimator(requantization, table, repeats)
                stored, unsure = estimate(sums)
                if unsure.size:
                    columns = _columns(table.take(unsure % channels, 1))
                    stored[unsure] = store(_steps(sums.take(unsure), *columns))
                return stored.reshape(sums.shape)
            spread = table[:, None].repeat(sums.size // channels, 1)
            few_shape, few = sums.shape, _columns(spread.reshape(len(table), *sums.shape))
        return store(_steps(sums, *few))

    largest_sum += max(biases.item(biases.argmax()), -biases.item(biases.argmin()))
    steepest = reals.item(reals.argmax())
    if largest_sum * max(2 * steepest, _least_growth(requantization)) <= _LARGEST_RESULT:
        return finish
    return _minding_overflows(finish, requantization, table)


def _channel_table(requantization: Requantization, bias: Array | None) -> Array:
    """A column for each channel: its bias, then a Rescaler's fields or the bits of a float."""
    reals = requantization.multipliers
    if requantization.rounding == "float":
        rows = [reals.astype(np.float64).view(np.int64)]
    else:
        rows = [row for row in _rescaler(requantization) if row is not None]
    table = np.empty((1 + len(rows), max(reals.size, 1 if bias is None else bias.size)), np.int64)
    for position, row in enumerate((0 if bias is None else bias.ravel(), *rows)):
        table[position] = row
    return table


def _rescaler(requantization: Requantization) -> Rescaler:
    reals, zero_point, (low, _), _, rounding = requantization[:5]
    multipliers, shifts = fixed_point.quantize_multipliers(reals)
    if rounding == "wide":
        return fixed_point.wide_rescaler(multipliers, shifts)
    rescale = fixed_point.rescaler(multipliers, shifts, single_rounding=rounding == "once")
    # How ties below zero are rounded does not show where the activation cuts them off.
    if rounding == "twice upward" or low >= zero_point:
        return Rescaler(*rescale[:3], None if rescale.left is None else 0, rescale.left)
    return rescale


def _columns(table: Array) -> _Columns:
    if len(table) > 2:
        return table[0], Rescaler(*table[1:]).__call__
    reals = table[1].view(np.float64)
    return table[0], lambda totals: fixed_point.nearest_integers(totals.astype(np.float64) * reals)


def _steps(sums: Array, biases: Array, rescale: Callable[[Array], Array]) -> Array:
    totals = sums.astype(np.int64)
    totals += biases
    return rescale(totals)


def _estimator(
    requantization: Requantization, table: Array, repeats: int
) -> Callable[[Array], tuple[Array, Array]]:
    """From sums to stored values in a flat array, and the places where those may be wrong."""
    _, zero_point, (low, high), dtype = requantization[:4]
    real, error = (np.float32, 2**-22) if dtype.itemsize == 1 else (np.float64, 2**-50)
    gains, nudges, swings = _as_floats(table)
    offsets = table[0] * gains
    largest = max(offsets.item(offsets.argmax()), -offsets.item(offsets.argmin()))
    # Five roundings spoil an estimate: of the sum, gain, product, offset and total.
    reach = abs(zero_point) + max(-low, high) + 2
    doubt = ((largest if largest <= _USUAL_OFFSET else np.abs(offsets)) + reach) * error
    offsets += nudges
    offsets += zero_point + doubt
    gain, offset, band = [
        _laid_out(row, real, repeats) for row in (gains, offsets, 2 * doubt - swings)
    ]
    lowest, highest = _limits(low, high, real)
    run = (-1, gain.size) if gain.ndim else (-1,)

    def estimate(sums: Array) -> tuple[Array, Array]:
        # The highest that the runtime's number can be, before it is rounded down.
        estimates = np.multiply(sums.reshape(run), gain, dtype=real)
        estimates += offset
        estimates.clip(lowest, highest, estimates)
        floors = np.floor(estimates)
        estimates -= floors
        return floors.astype(dtype).ravel(), (estimates < band).ravel().nonzero()[0]

    return estimate


def _laid_out(numbers: Any, real: Any, repeats: int) -> Array:
    """One number for all, or one for each channel in a run."""
    row = np.array(numbers, real)
    return in_runs(row, repeats) if row.size > 1 else row.reshape(())


@functools.lru_cache(256)
def _limits(low: int, high: int, real: Any) -> tuple[Array, Array]:
    return np.array(low + _NEARLY_ONE, real), np.array(high + _NEARLY_ONE, real)


def _as_floats(table: Array) -> tuple[Array, Any, Any]:
    """The factor, what is added before rounding down, and what more is added below zero."""
    if len(table) == 2:
        return np.minimum(table[1].view(np.float64), _LARGEST_GAIN), 0.5, 0
    rescale = Rescaler(*table[1:])
    unit = np.exp2(rescale.right * -1.0)
    gains = rescale.factor * unit
    if rescale.left is not None:
        gains *= np.exp2(rescale.left)
    swings = 0 if rescale.below_zero is None else rescale.below_zero * unit
    return np.minimum(gains, _LARGEST_GAIN), rescale.half * unit, swings


def _least_growth(requantization: Requantization) -> float:
    """A shift to the left is by less than twice the multiplier. This is for the sum's register."""
    return _LARGEST_RESULT / _LARGEST_SUM[requantization.sum_bits]


def _minding_overflows(finish: Finish, requantization: Requantization, table: Array) -> Finish:
    """`finish`, but sums that may overflow get what the runtime's registers make of them."""
    biases, channels = table[0].astype(np.float64), table.shape[1]
    reals = np.resize(requantization.multipliers, channels)
    safe = _LARGEST_RESULT / np.maximum(2 * reals, _least_growth(requantization))

    def minding(sums: Array) -> Array:
        stored, totals = finish(sums), sums.reshape(-1, channels) + biases
        (places,) = (np.abs(totals) > safe).ravel().nonzero()
        if places.size:
            columns = places % channels
            results = _in_registers(requantization, sums.take(places), table.take(columns, 1))
            if not requantization.wraps:
                _require_unharmed(requantization, results, totals.take(places), reals[columns])
            stored.put(places, results)
        return stored

    return minding


def _in_registers(requantization: Requantization, sums: Array, numbers: Array) -> Array:
    register = np.int32 if requantization.sum_bits == 32 else np.int64
    biases, rescale = _columns(numbers)
    scaled = _steps(sums, biases, lambda totals: rescale(totals.astype(register)))
    if requantization.rounding == "float":
        # So x86 converts what does not fit.
        scaled[scaled != scaled.astype(np.int32)] = INT32_MIN
    if guard_bits := requantization.guard_bits:
        scaled = (scaled << guard_bits).astype(np.int32) >> guard_bits
    moved = scaled.astype(np.int32) + np.array(requantization.zero_point, np.int32)
    return np.asarray(moved.clip(*requantization.bounds))


def _require_unharmed(
    requantization: Requantization, results: Array, totals: Array, reals: Array
) -> None:
    """Real networks have dead channels that overflow to no effect, so only harm counts."""
    meant = (totals * reals + requantization.zero_point).clip(*requantization.bounds)
    for total in totals[np.abs(results - meant) > 1.5][:1]:
        cause = "" if abs(total) > _LARGEST_SUM[requantization.sum_bits] else " as it is rescaled"
        raise UndefinedResultError(
            f"the sum {total:,.0f} overflows the runtime's integers{cause}, "
            "which leaves its result undefined"
        )
