"""Elementwise arithmetic on quantized values.

Operands are int64 arrays less their zero points. Results lack the output's zero point, and are
not yet clamped. Scales are float32, and each formula keeps the precision that LiteRT uses.
"""

import functools
import math

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import fixed_functions
from chef.kernels.numerics.fixed_point import (
    Integers,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
    rounding_doubling_high_multiply,
    rounding_right_shift,
    saturate,
)
from chef.kernels.numerics.tables import Affine


def rescale(x: Integers, real: float) -> Integers:
    return multiply_by_quantized_multiplier(x, *quantize_multiplier(float(real)))


def add(x: Integers, y: Integers, a: Affine, b: Affine, out: Affine, sign: int = 1) -> Integers:
    """The sum, or with a sign of -1 the difference."""
    x, y, scale = _on_one_scale(x, y, a, b, 15 if out.dtype.itemsize == 2 else 20)
    return rescale(x + sign * y, scale / float(out.scale))


def add_by_shifting(x: Integers, y: Integers, shifts: list[int], sign: int = 1) -> Integers:
    """The int16 sum for scales that lie the given powers of two below the output's."""
    return rounding_right_shift(x, shifts[0]) + sign * rounding_right_shift(y, shifts[1])


def squared_difference(x: Integers, y: Integers, a: Affine, b: Affine, out: Affine) -> Integers:
    x, y, scale = _on_one_scale(x, y, a, b, 7)
    return rescale(np.square(x - y), scale * scale / float(out.scale))


def multiply(x: Integers, y: Integers, a: Affine, b: Affine, out: Affine) -> Integers:
    return rescale(x * y, float(a.scale) * float(b.scale) / float(out.scale))


def divide(x: Integers, y: Integers, a: Affine, b: Affine, out: Affine) -> Integers:
    multiplier, shift = quantize_multiplier(float(a.scale) / (float(b.scale) * float(out.scale)))
    x = x * np.sign(y)
    inverse, places = fixed_functions.reciprocal(np.abs(y), 31)
    headroom = fixed_functions.leading_zeros(np.where(x < 0, ~x, x)) - 1
    quotient = rounding_doubling_high_multiply(x << headroom, inverse)
    scaled = rounding_doubling_high_multiply(quotient, multiplier)
    right = np.clip(places + headroom - shift, -31, 62)
    return rounding_right_shift(scaled << np.maximum(-right, 0), np.maximum(right, 0))


def prelu(x: Integers, alpha: Integers, a: Affine, b: Affine, out: Affine) -> Integers:
    return np.where(x >= 0, requantize(x, a, out), multiply(x, alpha, a, b, out))


def comparable(x: Integers, source: Affine) -> Integers:
    """The real value in 256ths, which is all that comparisons see."""
    return rescale(x << 8, source.scale)


def requantize(x: Integers, source: Affine, out: Affine) -> Integers:
    return rescale(x, float(source.scale) / float(out.scale))


def requantize_in_floats(stored: Array, source: Affine, out: Affine) -> Array:
    """Concatenation's way. Unlike the rest, it takes and gives stored values."""
    scale = source.scale * (np.float32(1) / out.scale)
    steps = round_half_away(
        stored.astype(np.float32) * scale - np.float32(source.zero_point) * scale
    )
    return saturate(steps + out.zero_point, out.dtype)


def leaky_relu(x: Integers, source: Affine, out: Affine, alpha: float) -> Integers:
    below = rescale(x, float(source.scale) * float(np.float32(alpha)) / float(out.scale))
    return np.where(x >= 0, requantize(x, source, out), below)


def sqrt(x: Integers, source: Affine, out: Affine) -> Array:
    root = np.sqrt(source.scale * np.maximum(x, 0).astype(np.float32))
    return np.asarray(np.trunc(root / out.scale))


def rsqrt(x: Integers, source: Affine, out: Affine) -> Integers:
    multiplier, shift = fixed_functions.inverse_sqrt(np.maximum(x, 0))
    root = multiply_by_quantized_multiplier(1, multiplier, shift + 20)
    result = rescale(root, 2.0**-20 / (math.sqrt(source.scale) * float(out.scale)))
    return np.where(x > 0, result, np.iinfo(out.dtype).max - out.zero_point)


def hard_swish(x: Integers, source: Affine, out: Affine) -> Integers:
    """In 16-bit fixed point: `x` on the output's scale, times a gate that rises from -3 to 3."""
    fine, fine_scale = x << 7, source.scale / np.float32(128)
    multiplier, shift = _multiplier_16(fine_scale / np.float32(3 / 32768))
    gate = _multiply_16(saturate(fine << min(max(shift - 1, 0), 16), np.int16), multiplier)
    gate = saturate(gate << 1, np.int16) if shift > 0 else rounding_right_shift(gate, -shift)
    multiplier, shift = _multiplier_16(fine_scale / out.scale)
    product = ((gate.astype(np.int64) + 32768) >> 1) * _multiply_16(fine, multiplier)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return rounding_right_shift(truncated << min(max(shift, 0), 16), max(-shift, 0))


def logistic_16_bit(x: Integers, source: Affine) -> Integers:
    position = _sigmoid_position(x, source.scale, exact_shifts=(0,))
    value = _sigmoid(np.abs(position), 9, ceiling=0x7FFF << 10)
    return np.where(position >= 0, value + 512, (1 << 25) - value + 511) >> 10


def tanh_16_bit(x: Integers, source: Affine) -> Integers:
    """As `2 * logistic(2 * x) - 1`."""
    position = _sigmoid_position(x, source.scale, exact_shifts=(0, 1))
    value = _sigmoid(np.abs(position), 8, ceiling=0xFFFF << 8) - (1 << 23)
    return np.where(position >= 0, value + 128, 127 - value) >> 8


def power_of_two(scale: float) -> int | None:
    """The exponent of a scale that is near enough to a power of two to count as one."""
    exponent = math.log2(scale)
    return round(exponent) if abs(exponent - round(exponent)) < 1e-3 else None


def _on_one_scale(
    x: Integers, y: Integers, a: Affine, b: Affine, extra_bits: int
) -> tuple[Integers, Integers, float]:
    common = 2 * float(max(a.scale, b.scale))
    x = rescale(x << extra_bits, float(a.scale) / common)
    y = rescale(y << extra_bits, float(b.scale) / common)
    return x, y, common / 2**extra_bits


def _multiplier_16(real: float) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(float(real))
    return min((multiplier + 0x8000) >> 16, 0x7FFF), shift


def _multiply_16(x: Array, multiplier: int) -> Integers:
    return rounding_doubling_high_multiply(x, multiplier << 16)


def _sigmoid_position(x: Integers, scale: float, exact_shifts: tuple[int, ...]) -> Integers:
    """The input in steps of 1/12288."""
    exponent = power_of_two(scale)
    if exponent is not None and exponent + 12 in exact_shifts:
        return x * (3 << (exponent + 12))
    multiplier, shift = min(float(scale) * 12288, 2.0**31), 0
    while multiplier <= 32767 / 2 and shift <= 30:
        multiplier, shift = multiplier * 2, shift + 1
    return (x * int(multiplier) + (1 << shift >> 1)) >> shift


def _sigmoid(position: Integers, fraction_bits: int, ceiling: int) -> Integers:
    knots, segment = _sigmoid_knots(), position >> fraction_bits
    base, following = knots.take(segment, mode="clip"), knots.take(segment + 1, mode="clip")
    value = (base << fraction_bits) + (position % (1 << fraction_bits)) * (following - base)
    return np.where(segment < 255, value, ceiling)


@functools.cache
def _sigmoid_knots() -> Integers:
    """`logistic(i / 24)` in Q0.16, raised by half of what a chord would miss; the last is full."""
    curve = 65536 / (1 + np.exp(np.arange(511) / -48))
    start, midway, end = curve[:-1:2], curve[1::2], curve[2::2]
    return np.append(np.rint(start + (midway - (start + end) / 2) / 2), 65535).astype(np.int64)
