"""Softmax and the other operators that scale values by a statistic of their neighbours.

All but instance normalization work along the last axis, which must not be empty. The quantized
ones take a matrix with a column for each such row.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.bands import in_bands
from chef.kernels.halves import narrowed, widened
from chef.kernels.numerics import elementary, fixed_functions
from chef.kernels.numerics.activation import storer
from chef.kernels.numerics.fixed_point import (
    INT32_MIN,
    Integers,
    quantize_multiplier,
    rescaler,
)
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import rescaled
from chef.kernels.numerics.tables import Affine, interpolate, interpolation_knots, tabulated
from chef.kernels.reduction import column_maxima, column_sums, in_columns

_INT16_EXPONENT_STEP = 10 / 65535


def softmax(x: Array, beta: float) -> Array:
    def shares(columns: Array) -> Array:
        powers = columns - column_maxima(columns)
        if beta != 1:
            powers *= np.float32(beta)
        np.exp(powers, out=powers)
        total = column_sums(powers)
        if x.dtype != powers.dtype:  # narrower floats are stored before they are divided
            powers = widened(narrowed(powers, x.dtype))
        powers /= total
        return np.asarray(powers)

    return narrowed(in_columns(shares, widened(x)), x.dtype)


def log_softmax(x: Array) -> Array:
    def logarithms(columns: Array) -> Array:
        shifted = columns - column_maxima(columns)
        shifted -= np.log(column_sums(np.exp(shifted)))
        return np.asarray(shifted)

    return in_columns(logarithms, x)


class Softmax8Bit:
    """Both softmaxes of the columns of an 8-bit matrix. `step` is the input's scale times beta.

    A value lies at most 255 below its row's greatest, so the exponentials are tabulated.
    """

    def __init__(self, step: float, single_rounding: bool = False) -> None:
        self._once = single_rounding
        most = 2 ** (30 if single_rounding else 31) - 1
        self.multiplier, self.shift = quantize_multiplier(min(step * 2**26, most))
        # Any further below, and the exponent would not fit Q5.26.
        self.reach = int(31 * 2.0 ** (26 - self.shift))
        gaps = np.arange(256)
        within = np.minimum(gaps, self.reach)
        self._exponents = rescaled(-within, self.multiplier, self.shift, single_rounding)
        self._powers = fixed_functions.exp_of_negative(self._exponents) * (gaps == within)
        self._terms = (self._powers + (1 << 11)) >> 12

    def probabilities(self, x: Array, dtype: np.dtype[Any]) -> Array:
        """0 to 1, spread over the whole of `dtype`."""
        gaps, total = self._gaps_and_total(x)
        bits = 8 * dtype.itemsize
        inverse, places = fixed_functions.reciprocal(total, 12)
        if np.count_nonzero(places > bits):
            problem = "a row whose greatest share is 1/512 or less"
            hint = "the `circle` arithmetic gives the intended shares"
            raise UndefinedResultError(f"{problem} makes the runtime abort; {hint}")
        # Nothing is negative, so the roundings of the product and of the shift are one sum.
        places = places + (62 - bits)
        steps = _looked_up(self._powers, gaps)
        steps *= inverse
        steps += (1 << (places - 1)) + (1 << 30)
        steps >>= places
        lowest = -(1 << bits - 1) if dtype.kind == "i" else 0
        return storer(lowest, (lowest, lowest + (1 << bits) - 1), dtype)(steps)

    def logarithms(self, x: Array) -> Array:
        """In sixteenths, with 0 at the type's highest value."""
        gaps, total = self._gaps_and_total(x)
        logarithm = fixed_functions.log_of_at_least_one(total)
        gap_per_unit = quantize_multiplier(2.0 ** (31 - self.shift) / self.multiplier)
        underflow = -rescaled(logarithm + INT32_MIN, *gap_per_unit, self._once)
        within = gaps < np.minimum(underflow, self.reach + 1)
        # How far below 0 each result lies fits 32 unsigned bits.
        depths = _looked_up((-self._exponents).astype(np.uint32), gaps)
        depths += (logarithm + (1 << 21)).astype(np.uint32)
        depths >>= 22
        heights = (255 - depths.clip(None, 255).astype(np.uint8)) * within
        return np.asarray(heights ^ 128 * (x.dtype.kind == "i"), np.uint8).view(x.dtype)

    def _gaps_and_total(self, x: Array) -> tuple[Array, Integers]:
        gaps = (column_maxima(x) - x).view(np.uint8).astype(np.intp)
        total = np.add.reduce(_looked_up(self._terms, gaps), 0)
        if len(x) >= 4096:
            require_int32(total, "the sum of a row's exponentials")
        # What follows takes a tenth of the time on a scalar.
        return gaps, total[0] if total.size == 1 else total


def _looked_up(table: Array, places: Array) -> Array:
    """`take` is quicker than an index, but does not keep the layout by itself."""
    return table.take(places) if places.flags.c_contiguous else table.take(places.T).T


softmax_8_bit = functools.lru_cache(maxsize=64)(Softmax8Bit)


@functools.cache
def softmax_16_bit_tables(precision: type) -> tuple[Integers, Integers]:
    """The exponential from -10 to 0, and `1 / (1 + x)`, computed in the float type `precision`."""

    def coding(width: int, zero_point: int) -> Affine:
        return Affine(np.dtype(np.int16), precision(width / 65535), zero_point)

    return (
        interpolation_knots(elementary.exp, coding(10, 32767), coding(2, 0)),
        interpolation_knots(lambda x: 1 / (1 + x), coding(1, -32768), coding(2, 0)),
    )


def softmax_16_bit_multiplier(step: float) -> tuple[int, int]:
    return quantize_multiplier(step / _INT16_EXPONENT_STEP)


def softmax_16_bit(
    step: float, precision: type, single_rounding: bool, size: int
) -> Callable[[Array], Array]:
    """A function of the columns of a matrix, for `size` values a run."""
    exponential, inverse = softmax_16_bit_tables(precision)
    multiplier = softmax_16_bit_multiplier(step)

    def power(gaps: Array) -> Array:
        exponents = rescaled(-gaps.astype(np.int64), *multiplier, single_rounding)
        return interpolate(np.maximum(exponents + 32767, -32768), exponential).astype(np.int32)

    powers_of = tabulated(power, [np.dtype(np.uint16)], size)

    def kernel(x: Array) -> Array:
        powers = powers_of((column_maxima(x) - x).view(np.uint16))
        total = powers.sum(0, np.int64)
        require_int32(total, "the sum of a row's exponentials")
        zeros = fixed_functions.leading_zeros(total)
        mantissa = ((total << zeros) + (1 << 14)) >> 15
        factor = interpolate(np.minimum(mantissa - 3 * 32768, 32767), inverse)
        places = (31 - zeros).astype(np.int32)
        shares = powers * factor.astype(np.int32) + (1 << (places - 1)) >> places
        return np.asarray(shares.clip(0, 32767), np.int16)

    return kernel


def l2_normalize(x: Array) -> Array:
    norms = np.sqrt(column_sums(np.square(x).reshape(-1, x.shape[-1]).T))
    return np.asarray(x / np.maximum(norms, np.float32(1e-6)).reshape(*x.shape[:-1], 1))


def l2_normalize_8_bit(x: Array, zero_point: int, single_rounding: bool) -> Array:
    """The columns of a matrix in 128ths, with 0 in the middle of the type."""
    centred = x.astype(np.int32)
    centred -= zero_point
    total = np.einsum("ij,ij->j", centred, centred, dtype=np.int32 if len(x) < 2**15 else np.int64)
    require_int32(total, "the sum of a row's squares")
    multiplier, shift = fixed_functions.inverse_sqrt(total.astype(np.int64))
    if x.dtype == np.uint8:
        centred <<= 7
        rescale = rescaler(multiplier, shift)
    else:
        rescale = rescaler(multiplier, shift + 7, single_rounding=single_rounding)
    if rescale.left is not None:  # no value is large enough for that shift to overflow
        rescale = rescale._replace(factor=rescale.factor << rescale.left, left=None)
    band = max(x.shape[1], 1 << 14)
    steps = in_bands(rescale.__call__, x.shape, np.dtype(np.int16), band)(centred)
    steps.clip(-128, 127, steps)
    return np.asarray(steps + 128 * (x.dtype == np.uint8), x.dtype)


def local_response_normalize(
    x: Array, radius: int, bias: float, alpha: float, beta: float
) -> Array:
    """As in LiteRT's reference kernel, the window ends one channel short of `radius` ahead."""
    squares, total, depth = np.square(x), np.zeros_like(x), x.shape[-1]
    for offset in range(-min(radius, depth), min(radius, depth)):
        behind, ahead = max(-offset, 0), max(offset, 0)
        total[..., behind : depth - ahead] += squares[..., ahead : depth - behind]
    return np.asarray(x * np.power(bias + alpha * total, -beta))


def instance_normalize(x: Array, axes: tuple[int, ...], epsilon: float) -> Array:
    """With mean 0 and variance 1 over `axes`."""
    centred = x - x.mean(axes, np.float64, keepdims=True)
    return rms_normalize(centred, epsilon, axes).astype(x.dtype)


def rms_normalize(x: Array, epsilon: float, axes: tuple[int, ...] = (-1,)) -> Array:
    return np.asarray(x * elementary.rsqrt(np.square(x).mean(axes, keepdims=True) + epsilon))


def rotate_pairs(x: Array, sines: Array, cosines: Array, interleaved: bool) -> Array:
    """Rotary position embedding. A value's partner is next to it, or else half a row away."""
    half = x.shape[-1] // 2
    first, second = (np.s_[::2], np.s_[1::2]) if interleaved else (np.s_[:half], np.s_[half:])
    turned = np.empty_like(x)
    turned[..., first], turned[..., second] = -x[..., second], x[..., first]
    return np.asarray(x * cosines + turned * sines)
