"""Elementwise arithmetic on quantized values.

Operands are int64 arrays less their zero points. Results lack the output's zero point, and are
not yet clamped.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import fixed_functions
from chef.kernels.numerics.fixed_point import (
    INT32_MAX,
    Integers,
    multiply_by_quantized_multiplier,
    quantize_multiplier,
    round_half_away,
    rounding_doubling_high_multiply,
    rounding_right_shift,
    saturate,
)
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32
from chef.kernels.numerics.scaling import Scaling
from chef.kernels.numerics.tables import Affine


class CommonScale(NamedTuple):
    """How two operands come onto one finer scale, and what leads from there to the output's."""

    left_shift: int
    first: float
    second: float
    out: float

    def operands(self, x: Integers, y: Integers, scaling: Scaling) -> tuple[Integers, Integers]:
        return self.operand(x, self.first, scaling), self.operand(y, self.second, scaling)

    def operand(self, x: Integers, ratio: float, scaling: Scaling) -> Integers:
        if ratio == 0.5 and self.left_shift:  # as for the wider operand, and nothing is rounded
            return x << (self.left_shift - 1)
        return scaling.rescale(x << self.left_shift, ratio)


def sum_scale(scaling: Scaling) -> CommonScale:
    shift, wider = 15 if scaling.bits == 16 else 20, max(scaling.first, scaling.second)
    halves = (float(scale / wider) / 2 for scale in (scaling.first, scaling.second))
    return CommonScale(shift, next(halves), next(halves), float(wider / scaling.out) * 2 / 2**shift)


def square_scale(scaling: Scaling) -> CommonScale:
    shift, common = 0 if scaling.bits == 16 else 7, 2 * float(max(scaling.first, scaling.second))
    out = common * common / float(scaling.out) / 4**shift
    return sum_scale(scaling)._replace(left_shift=shift, out=out)


def ratio(scaling: Scaling) -> float:
    return float(scaling.first / scaling.out)


def product_ratio(scaling: Scaling) -> float:
    return float(scaling.first * scaling.second / scaling.out)


def add(x: Integers, y: Integers, scaling: Scaling, sign: int = 1) -> Integers:
    """The sum, or with a sign of -1 the difference."""
    common = sum_scale(scaling)
    x, y = common.operands(x, y, scaling)
    return scaling.rescale(x + y if sign > 0 else x - y, common.out)


def add_by_shifting(x: Integers, y: Integers, shifts: Sequence[int], sign: int = 1) -> Integers:
    """The int16 sum for scales that lie the given powers of two below the output's."""
    return _shift_16(x, shifts[0]) + sign * _shift_16(y, shifts[1])


def rescaled_total(total: Integers, scaling: Scaling) -> Integers:
    """A sum of many values of one scale, each of which was widened as for `add`."""
    common = sum_scale(scaling)
    require_int32(total, "a sum", common.left_shift - 1)
    return scaling.rescale(total << (common.left_shift - 1), common.out)


def squared_difference(x: Integers, y: Integers, scaling: Scaling) -> Integers:
    common = square_scale(scaling)
    x, y = common.operands(x, y, scaling)
    return scaling.rescale(np.square(x - y), common.out)


def multiply(x: Integers, y: Integers, scaling: Scaling) -> Integers:
    return scaling.rescale(x * y, product_ratio(scaling))


def multiply_into_8_bits(x: Integers, y: Integers, _scaling: Scaling) -> Integers:
    """Two Q0.15 numbers give one in Q0.7."""
    return rounding_right_shift(np.minimum((x * y + (1 << 14)) >> 15, 32767), 8)


def divide(x: Integers, y: Integers, scaling: Scaling, small_quotients: bool) -> Integers:
    multiplier, shift = quantize_multiplier(float(scaling.first / (scaling.second * scaling.out)))
    x = x * np.sign(y)
    inverse, places = (table.take(np.abs(y)) for table in _reciprocals(scaling.bits))
    headroom = fixed_functions.leading_zeros(x ^ (x >> 63)) - 1
    quotient = rounding_doubling_high_multiply(x << headroom, inverse)
    right = places + headroom - shift
    if ((x != 0) & (right < 0)).any():
        raise UndefinedResultError("a quotient of over 2**30 steps overflows the runtime's shift")
    if not small_quotients and ((x != 0) & (right > 31)).any():
        problem = "a quotient of about one step or less overflows the runtime's shift"
        raise UndefinedResultError(f"{problem}, and it gives noise; a finer output scale would fit")
    once, within = scaling.single_rounding, np.clip(right, 0, 32 if small_quotients else 31)
    steps = multiply_by_quantized_multiplier(quotient, multiplier, -within, single_rounding=once)
    # Shifting zero too far does no more harm than to round it up.
    return steps if once or small_quotients else steps + (right != within)


@functools.cache
def _reciprocals(bits: int) -> tuple[Integers, Integers]:
    return fixed_functions.reciprocal(np.maximum(np.arange(1 << bits), 1), 31)


def prelu(x: Integers, alpha: Integers, scaling: Scaling) -> Integers:
    return requantize(np.maximum(x, 0), scaling) + multiply(np.minimum(x, 0), alpha, scaling)


def leaky_relu(x: Integers, scaling: Scaling) -> Integers:
    """Alpha is the second scale. Its sign is applied last, which decides how ties are rounded."""
    slope = product_ratio(scaling)
    sloped = scaling.rescale(np.minimum(x, 0), abs(slope))
    return requantize(np.maximum(x, 0), scaling) + (-sloped if slope < 0 else sloped)


def comparable(x: Integers, y: Integers, scaling: Scaling, relative: bool) -> tuple[Array, Array]:
    """What comparisons see: real values in 256ths, or else on a scale relative to the wider one."""
    if relative:
        return sum_scale(scaling)._replace(left_shift=14).operands(x, y, scaling)
    return CommonScale(8, scaling.first, scaling.second, 1).operands(x, y, scaling)


def requantize(x: Integers, scaling: Scaling) -> Integers:
    return scaling.rescale(x, ratio(scaling))


def requantize_in_floats(stored: Array, source: Affine, out: Affine) -> Array:
    """Concatenation's way. Unlike the rest, it takes and gives stored values."""
    scale = source.scale * (np.float32(1) / out.scale)
    steps = round_half_away(
        stored.astype(np.float32) * scale - np.float32(source.zero_point) * scale
    )
    return saturate(steps + out.zero_point, out.dtype)


def sqrt(x: Integers, scaling: Scaling) -> Array:
    steps = np.trunc(np.sqrt(scaling.first * np.maximum(x, 0).astype(np.float32)) / scaling.out)
    require_int32(steps, "a root")
    return np.asarray(steps)


def rsqrt(x: Integers, scaling: Scaling) -> Integers:
    multipliers, shifts = fixed_functions.inverse_sqrt(np.maximum(x, 0))
    once = scaling.single_rounding
    root = multiply_by_quantized_multiplier(1, multipliers, shifts + 20, single_rounding=once)
    multiplier, shift = quantize_multiplier(1 / float(np.sqrt(scaling.first) * scaling.out))
    if shift - 20 < -31:
        raise UndefinedResultError("a result far below one step overflows the runtime's shift")
    return np.where(x > 0, scaling.multiply(root * (x > 0), multiplier, shift - 20), INT32_MAX)


def hard_swish(x: Integers, scaling: Scaling) -> Integers:
    """In 16-bit fixed point: `x` on the output's scale, times a gate that rises from -3 to 3."""
    fine, fine_scale = x << 7, scaling.first / np.float32(128)
    multiplier, shift = _multiplier_16(fine_scale / np.float32(3 / 32768))
    if shift > 31:
        raise UndefinedResultError(f"the scale {scaling.first:g} overflows the runtime's shift")
    gate = _multiply_16(saturate(fine << min(max(shift - 1, 0), 16), np.int16), multiplier)
    gate = saturate(gate << 1, np.int16) if shift > 0 else _shift_16(gate, -shift)
    multiplier, shift = _multiplier_16(fine_scale / scaling.out)
    product = ((gate.astype(np.int64) + 32768) >> 1) * _multiply_16(fine, multiplier)
    return _shift_16(np.sign(product) * (np.abs(product) >> 15), -shift)


def _shift_16(x: Array, places: int) -> Integers:
    """Shifted beyond its 16-bit register, every value is rounded away from zero."""
    return rounding_right_shift(x, places) if places < 16 else np.where(x < 0, -1, 1)


def _multiplier_16(real: float) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(float(real))
    return min((multiplier + 0x8000) >> 16, 0x7FFF), shift


def _multiply_16(x: Array, multiplier: int) -> Integers:
    return rounding_doubling_high_multiply(x, multiplier << 16)
