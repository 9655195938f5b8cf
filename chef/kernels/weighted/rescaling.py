"""From the exact sums of an integer layer to its stored results.

A result is the sum times a real number, rounded. A float product settles that unless it lies very
near a tie, so only those few sums go through the runtime's own integer arithmetic.
"""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import fixed_point
from chef.kernels.numerics.fixed_point import INT32_MAX, INT32_MIN, Rescaler
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.kernels.weighted.matrices import Finish, in_runs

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
    reals, zero_point, (low, high), dtype = requantization[:4]
    biases = np.zeros(1, np.int64) if bias is None else bias.reshape(-1).astype(np.int64)
    channels = max(reals.size, biases.size)
    rescale = _rescaler(requantization)
    exact: Callable[[Array, Array], Array] | None = None
    gains, nudges, swings = _as_floats(requantization, rescale)
    largest_sum += max(biases.item(biases.argmax()), -biases.item(biases.argmin()))
    may_overflow = largest_sum > _safe_sums(requantization, gains.item(gains.argmax()))
    safe = _safe_sums(requantization, gains) if may_overflow else None

    real = np.dtype(np.float32 if dtype.itemsize == 1 else np.float64)
    offsets = biases * gains + zero_point
    # Five roundings spoil an estimate: of the sum, gain, product, offset and total.
    doubt = (np.abs(offsets) + (max(-low, high) + 2)) * (2**-22 if real.itemsize == 4 else 2**-50)
    constants = np.empty((3, channels), real)
    constants[0], constants[1], constants[2] = gains, offsets + nudges + doubt, 2 * doubt + swings
    gain, offset, band = in_runs(constants, repeats)
    lowest, highest = np.array(low + _NEARLY_ONE, real), np.array(high + _NEARLY_ONE, real)
    run = (-1, gain.size)

    def finish(sums: Array) -> Array:
        nonlocal exact
        # The highest that the runtime's number can be, before it is rounded down.
        estimates = np.multiply(sums.reshape(run), gain, dtype=real)
        estimates += offset
        estimates.clip(lowest, highest, estimates)
        floors = np.floor(estimates)
        estimates -= floors
        unsure = (estimates < band).ravel()
        stored: Array = floors.astype(dtype).ravel()
        if safe is not None:
            unsure |= (np.abs(sums.reshape(-1, channels) + biases) > safe).ravel()
        (places,) = unsure.nonzero()
        if places.size:
            exact = exact or _exact(requantization, rescale, biases, channels)
            results = exact(sums.take(places), places % channels)
            if safe is not None and not requantization.wraps:
                _require_unharmed(requantization, results, sums, places, biases, safe)
            stored[places] = results
        return stored.reshape(sums.shape)

    return finish


def _safe_sums(requantization: Requantization, gains: Any) -> Any:
    """Up to these, nothing overflows. A shift to the left is by less than twice the gain."""
    return _LARGEST_RESULT / np.maximum(2 * gains, _LARGEST_RESULT / _largest_sum(requantization))


def _largest_sum(requantization: Requantization) -> int:
    return _LARGEST_SUM[requantization.sum_bits]


def _rescaler(requantization: Requantization) -> Rescaler | None:
    """None where the runtime multiplies in floats."""
    if requantization.rounding == "float":
        return None
    multipliers, shifts = fixed_point.quantize_multipliers(requantization.multipliers)
    if requantization.rounding == "wide":
        return fixed_point.wide_rescaler(multipliers, shifts)
    once = requantization.rounding == "once"
    rescale = fixed_point.rescaler(multipliers, shifts, single_rounding=once)
    return rescale._replace(below_zero=0) if requantization.rounding == "twice upward" else rescale


def _as_floats(requantization: Requantization, rescale: Rescaler | None) -> tuple[Array, Any, Any]:
    """The factor, what is added before rounding down, and how much less that is below zero."""
    if rescale is None:
        return np.minimum(requantization.multipliers, _LARGEST_GAIN), 0.5, 0
    unit = np.exp2(-rescale.right)
    gains = np.minimum(rescale.factor * unit * np.exp2(rescale.left), _LARGEST_GAIN)
    is_clamped = requantization.bounds[0] >= requantization.zero_point
    return gains, rescale.half * unit, 0 if is_clamped else rescale.below_zero * -unit


def _exact(
    requantization: Requantization, rescale: Rescaler | None, biases: Array, count: int
) -> Callable[[Array, Array], Array]:
    """The runtime's arithmetic, overflows included, on some sums and their channels."""
    reals, zero_point, bounds = requantization[:3]
    guard_bits = requantization.guard_bits
    register = np.int32 if requantization.sum_bits == 32 else np.int64
    table = np.empty((6 if rescale else 1, count), np.int64)
    for row, values in zip(table, (biases, *(rescale or ()))):
        row[:] = values
    zero, low, high = (np.array(number, np.int32) for number in (zero_point, *bounds))

    def exact(sums: Array, channels: Array) -> Array:
        bias, *constants = table.take(channels, 1)
        totals = (sums.astype(np.int64) + bias).astype(register)
        if constants:
            scaled = Rescaler(*constants)(totals)
        else:
            scaled = fixed_point.round_half_away(totals * reals.take(channels, mode="clip"))
            # So x86 converts what does not fit.
            scaled[np.abs(scaled) > INT32_MAX] = INT32_MIN
        if guard_bits:
            scaled = (scaled << guard_bits).astype(np.int32) >> guard_bits
        return (scaled.astype(np.int32) + zero).clip(low, high)

    return exact


def _require_unharmed(
    requantization: Requantization,
    results: Array,
    sums: Array,
    places: Array,
    biases: Array,
    safe: Array,
) -> None:
    """Real networks have dead channels that overflow to no effect, so only harm counts."""
    reals, zero_point, bounds = requantization[:3]
    bias, real, limit = (values[places % values.size] for values in (biases, reals, safe))
    totals = sums.take(places) + bias.astype(np.float64)
    errors = np.abs(results - (totals * real + zero_point).clip(*bounds))
    for total in totals[(np.abs(totals) > limit) & (errors > 1.5)][:1]:
        cause = "" if abs(total) > _largest_sum(requantization) else " as it is rescaled"
        raise UndefinedResultError(
            f"the sum {total:,.0f} overflows the runtime's integers{cause}, "
            "which leaves its result undefined"
        )
