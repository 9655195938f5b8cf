"""From the exact sums of an integer layer to its stored results."""

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import UnsupportedError
from chef.kernels.numerics import fixed_point
from chef.kernels.numerics.fixed_point import INT32_MAX, INT32_MIN
from chef.kernels.weighted.products import Finish

Rounding = Literal["twice", "once", "wide", "float"]
"""The 32-bit fixed-point form, its single-rounding build, the 64-bit form, or a float64 product."""

# A result below this leaves room for any zero point.
_LARGEST_RESULT = 2**31 - 2**17
# The 64-bit form multiplies by 16 bits.
_LARGEST_SUM = {32: INT32_MAX, 64: 2**47}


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


def requantizer(
    requantization: Requantization,
    bias: Array | None,
    repeats: int = 1,
    largest_sums: Array | float = math.inf,
) -> Finish:
    """Adds the bias to exact sums whose last axis is the channel, and makes stored values.

    If `largest_sums` leaves room for an overflow, it refuses the sums that one would spoil.
    """
    reals, zero_point, (low, high), dtype, rounding, sum_bits = requantization

    def laid_out(constants: Array) -> Array:
        return constants.reshape(()) if constants.size == 1 else np.tile(constants, repeats)

    register: Any = np.int32 if sum_bits == 32 else np.int64
    biases = np.zeros(1, np.int64) if bias is None else bias.reshape(-1).astype(np.int64)
    channels = max(reals.size, biases.size)
    multipliers, shifts = fixed_point.quantize_multipliers(reals)
    safe = np.minimum(_LARGEST_SUM[sum_bits], _LARGEST_RESULT / np.exp2(shifts))
    may_overflow = not np.all(largest_sums + np.abs(biases.astype(np.float64)) <= safe)
    reals, biases, safe = laid_out(reals), laid_out(biases), laid_out(safe)
    offsets = biases.astype(register)
    rescale = _rescaler(rounding, reals, laid_out(multipliers), laid_out(shifts), low < zero_point)
    lowest, highest = np.int32(low - zero_point), np.int32(high - zero_point)
    # Results wrap into the stored type, where adding the zero point brings them back.
    stored_zero = np.array(zero_point).astype(dtype)

    def checked(scaled: Array, totals: Array) -> Array:
        """Real networks have dead channels that overflow to no effect, so only harm counts."""
        overflows = np.abs(totals) > safe
        if not overflows.any():
            return scaled
        scaled += np.int32(zero_point)
        scaled.clip(low, high, out=scaled)
        scaled -= np.int32(zero_point)
        harmed = overflows & (np.abs(scaled - (totals * reals).clip(lowest, highest)) > 1.5)
        if harmed.any():
            total = totals[harmed][0]
            cause = "" if abs(total) > _LARGEST_SUM[sum_bits] else " as it is rescaled"
            raise UnsupportedError(
                f"the sum {total:,.0f} overflows the runtime's integers{cause}, "
                "which leaves its result undefined"
            )
        return scaled

    def finish(sums: Array) -> Array:
        runs = sums.reshape(-1, channels * repeats) if channels > 1 else sums
        # Only float64 sums can exceed 32 bits, and C wraps those as integers do.
        totals = (runs.astype(np.int64) if runs.dtype == np.float64 else runs).astype(register)
        if bias is not None:
            totals += offsets
        scaled = rescale(totals).astype(np.int32)
        if may_overflow:
            scaled = checked(scaled, np.add(runs, biases, dtype=np.float64))
        stored: Array = scaled.clip(lowest, highest, out=scaled).astype(dtype)
        stored += stored_zero
        return stored.reshape(sums.shape)

    return finish


def _rescaler(
    rounding: Rounding, reals: Array, multipliers: Array, shifts: Array, negatives_matter: bool
) -> Callable[[Array], Array]:
    if rounding == "wide":
        return lambda x: fixed_point.multiply_by_quantized_multiplier_64(x, multipliers, shifts)
    if rounding == "float":
        return lambda x: _truncated(fixed_point.round_half_away(x * reals))
    return fixed_point.rescaler(
        multipliers, shifts, single_rounding=rounding == "once", negatives_matter=negatives_matter
    )


def _truncated(values: Array) -> Array:
    """As x86 converts to 32 bits: what does not fit becomes the lowest value."""
    values[np.abs(values) > INT32_MAX] = INT32_MIN
    return values
