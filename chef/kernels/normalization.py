"""Softmax and the other operators that scale values by a statistic of their neighbours.

All but instance normalization work along the last axis, which must not be empty.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import elementary, fixed_functions
from chef.kernels.numerics.fixed_point import (
    INT32_MAX,
    INT32_MIN,
    Integers,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    rounding_doubling_high_multiply,
    rounding_right_shift,
    saturate,
)
from chef.kernels.numerics.quantized_elementwise import rescale
from chef.kernels.numerics.tables import Affine, interpolate, interpolation_knots


def softmax(x: Array, beta: float) -> Array:
    powers = np.exp((x - x.max(-1, keepdims=True)) * np.float32(beta))
    return np.asarray(powers / powers.sum(-1, keepdims=True))


def log_softmax(x: Array) -> Array:
    shifted = x - x.max(-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


class Softmax8Bit:
    """Both softmaxes of 8-bit values. `step` is the input's scale times beta.

    A value lies at most 255 below its row's greatest, so the exponentials are tabulated.
    """

    def __init__(self, step: float) -> None:
        self._multiplier, self._shift = quantize_multiplier(min(step * 2**26, INT32_MAX))
        # Any further below, and the exponent would not fit Q5.26.
        self._reach = min(int(31 * 2.0 ** (26 - self._shift)), 255)
        gaps = np.arange(256)
        self._exponents = multiply_by_quantized_multiplier(
            -np.minimum(gaps, self._reach), self._multiplier, self._shift
        )
        self._powers = fixed_functions.exp_of_negative(self._exponents) * (gaps <= self._reach)
        self._terms = rounding_right_shift(self._powers, 12)

    def probabilities(self, x: Array, dtype: np.dtype[Any]) -> Array:
        """0 to 1, spread over the whole of `dtype`."""
        gaps, total = self._gaps_and_total(x)
        inverse, places = fixed_functions.reciprocal(total, 12)
        shares = rounding_doubling_high_multiply(self._powers.take(gaps), inverse)
        steps = rounding_right_shift(shares, places + 31 - 8 * dtype.itemsize)
        return saturate(steps + np.iinfo(dtype).min, dtype)

    def logarithms(self, x: Array) -> Array:
        """In sixteenths, with 0 at the type's highest value."""
        gaps, total = self._gaps_and_total(x)
        logarithm = fixed_functions.log_of_at_least_one(total)
        gap_per_unit = 2.0 ** (31 - self._shift) / max(self._multiplier, 1)
        underflow = -rescale(logarithm + INT32_MIN, gap_per_unit)
        steps = rounding_right_shift(self._exponents.take(gaps) - logarithm, 22)
        steps = np.where((gaps <= self._reach) & (gaps < underflow), steps, -255)
        return saturate(steps + np.iinfo(x.dtype).max, x.dtype)

    def _gaps_and_total(self, x: Array) -> tuple[Array, Integers]:
        gaps = (x.max(-1, keepdims=True) - x).view(np.uint8)
        return gaps, self._terms.take(gaps).sum(-1, keepdims=True)


def softmax_16_bit(step: float, precision: type) -> Callable[[Array], Array]:
    """A kernel whose exponential, from -10 to 0, and reciprocal are interpolated.

    Their tables are computed in the float type `precision`.
    """

    def coding(width: int, zero_point: int) -> Affine:
        return Affine(np.dtype(np.int16), precision(width / 65535), zero_point)

    exponential = interpolation_knots(elementary.exp, coding(10, 32767), coding(2, 0))
    inverse = interpolation_knots(lambda x: 1 / (1 + x), coding(1, -32768), coding(2, 0))

    def kernel(x: Array) -> Array:
        exponents = rescale(x.astype(np.int64) - x.max(-1, keepdims=True), step / (10 / 65535))
        powers = interpolate(np.clip(exponents + 32767, -32768, 32767), exponential)
        total = powers.sum(-1, keepdims=True)
        zeros = fixed_functions.leading_zeros(total)
        mantissa = rounding_right_shift(total << zeros, 15)
        factor = interpolate(np.clip(mantissa - 3 * 32768, -32768, 32767), inverse)
        return saturate(rounding_right_shift(powers * factor, 31 - zeros), np.int16)

    return kernel


def l2_normalize(x: Array) -> Array:
    norm = np.sqrt(np.square(x).sum(-1, keepdims=True))
    return np.asarray(x / np.maximum(norm, np.float32(1e-6)))


def l2_normalize_8_bit(x: Array, zero_point: int) -> Array:
    """In 128ths, with 0 in the middle of the type."""
    centred = x.astype(np.int64) - zero_point
    multiplier, shift = fixed_functions.inverse_sqrt(np.square(centred).sum(-1, keepdims=True))
    if x.dtype == np.uint8:
        steps = multiply_by_quantized_multiplier(centred << 7, multiplier, shift) + 128
    else:
        steps = multiply_by_quantized_multiplier(centred, multiplier, shift + 7)
    return saturate(steps, x.dtype)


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
