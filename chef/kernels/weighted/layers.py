"""A product with weights, then a bias and an activation: in floats, in integers, or hybrid."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import fixed_point
from chef.kernels.numerics.activation import real_bounds
from chef.kernels.numerics.fixed_point import round_half_away
from chef.kernels.weighted.products import Contraction, Finish

Layer = Callable[[Array], Array]

# Up to here, float32 holds every whole number.
_EXACT_IN_FLOAT32 = 1 << 24


class Requantization(NamedTuple):
    """How sums become stored values: `zero_point + sum * multiplier`, kept within `bounds`.

    `rounding` is "twice" for the 32-bit fixed-point form, "wide" for the 64-bit one, and "float"
    for one rounding of a float64 product. There is one multiplier, or one for each channel.
    """

    multipliers: Array
    zero_point: int
    bounds: tuple[int, int]
    dtype: np.dtype[Any]
    rounding: str = "twice"


def clamp(low: float, high: float) -> Finish:
    lowest, highest = np.float32(low), np.float32(high)
    return lambda values: values.clip(lowest, highest, out=values)


def vector_activation(name: str | int) -> Finish:
    """As recurrent and hybrid layers apply it: TANH and SIGN_BIT count, and infinities stay."""
    if name == "TANH":
        return np.tanh
    if name == "SIGN_BIT":
        return lambda values: np.signbit(values).astype(np.float32)
    low, high = real_bounds(name)
    if low is None:
        return lambda values: values
    return clamp(low, np.inf if high is None else high)


def float_layer(
    contraction: Contraction, weights: Array, bias: Array | None, activate: Finish
) -> Layer:
    product = contraction.bind(weights)
    offsets = None if bias is None else np.tile(bias.reshape(-1), contraction.repeats)

    def finish(sums: Array) -> Array:
        if offsets is not None:
            runs = sums.reshape(-1, offsets.size)
            runs += offsets
        return activate(sums)

    return lambda x: product(x, 0, finish)


def hybrid_layer(
    contraction: Contraction,
    weights: Array,
    scales: Array,
    bias: Array | None,
    activate: Finish,
    *,
    asymmetric: bool,
    sample_axes: tuple[int, ...] = (-1,),
) -> Layer:
    """Float inputs with integer weights: each sample is quantized to eight bits of its own."""
    product = contraction.bind(_exact_floats(weights, 0, contraction, 255))
    quantize = _quantize_asymmetric if asymmetric else _quantize_symmetric

    def layer(x: Array) -> Array:
        steps, step_sizes = quantize(x, sample_axes)
        result = product(steps, 0, lambda sums: sums.astype(np.float32, copy=False))
        result *= step_sizes * scales
        if bias is not None:
            result += bias.reshape(-1)
        return activate(result)

    return layer


def integer_layer(
    contraction: Contraction,
    weights: Array,
    bias: Array | None,
    requantization: Requantization,
    *,
    input_dtype: np.dtype[Any],
    zero_points: tuple[int, int],
) -> Layer:
    """`zero_points` are the input's and the weights'."""
    limits, (input_zero, weights_zero) = np.iinfo(input_dtype), zero_points
    largest = max(limits.max - input_zero, input_zero - limits.min)
    product = contraction.bind(_exact_floats(weights, weights_zero, contraction, largest))
    finish = requantizer(requantization, bias, contraction.repeats)
    return lambda x: product(x, input_zero, finish)


def requantizer(requantization: Requantization, bias: Array | None, repeats: int = 1) -> Finish:
    """Adds the bias to exact sums whose last axis is the channel, and makes stored values."""
    reals, zero_point, (low, high), dtype, rounding = requantization

    def laid_out(constants: Array) -> Array:
        return constants.reshape(()) if constants.size == 1 else np.tile(constants, repeats)

    register: Any = np.int32 if rounding == "twice" else np.int64
    offsets = None if bias is None else laid_out(bias.reshape(-1).astype(register))
    channels = max(reals.size, 1 if bias is None else bias.size)
    lowest, highest = register(low - zero_point), register(high - zero_point)
    # Results wrap into the stored type, where adding the zero point brings them back.
    stored_zero = np.array(zero_point).astype(dtype)
    multipliers, shifts = map(laid_out, fixed_point.quantize_multipliers(reals))
    factors = laid_out(reals)
    rescale = fixed_point.rescaler(multipliers, shifts, negatives_matter=low < zero_point)

    def finish(sums: Array) -> Array:
        runs = sums.reshape(-1, channels * repeats) if channels > 1 else sums
        # Only float64 sums can overflow 32 bits, and C wraps those as integers do.
        totals = (runs.astype(np.int64) if runs.dtype == np.float64 else runs).astype(register)
        if offsets is not None:
            totals += offsets
        scaled: Array
        if rounding == "twice":
            scaled = rescale(totals).astype(np.int32)
        elif rounding == "wide":
            scaled = fixed_point.multiply_by_quantized_multiplier_64(totals, multipliers, shifts)
        else:
            scaled = fixed_point.saturate(round_half_away(totals * factors), np.int32)
        stored: Array = scaled.clip(lowest, highest, out=scaled).astype(dtype)
        stored += stored_zero
        return stored.reshape(sums.shape)

    return finish


def _exact_floats(weights: Array, zero_point: int, contraction: Contraction, largest: int) -> Array:
    """Integer weights in the narrowest float type in which no partial sum can be rounded."""
    values = weights.astype(np.float32)
    values -= zero_point
    worst = np.abs(values).sum(contraction.summed_axes, np.float64).max(initial=0) * largest
    return values if worst <= _EXACT_IN_FLOAT32 else values.astype(np.float64)


def _quantize_symmetric(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Each sample in steps from -127 to 127, and the size of its step."""
    span, most = np.abs(x).max(axes, keepdims=True, initial=0), np.float32(127)
    span[span == 0] = most
    return round_half_away(x * (most / span)).clip(-most, most), span / most


def _quantize_asymmetric(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Each sample in 256 steps that cover its values and zero, and the size of its step."""
    low = x.min(axes, keepdims=True, initial=0).astype(np.float64)
    high = x.max(axes, keepdims=True, initial=0).astype(np.float64)
    step = np.where(low == high, 1.0, (high - low) / 255)
    below, above = -low / step, high / step
    zero = np.where(128 + below < 127 + above, below - 128, 127 - above)
    offset, size = round_half_away(zero.clip(-128, 127)).astype(np.float32), step.astype(np.float32)
    return round_half_away(offset + x * (1 / size)).clip(-128, 127) - offset, size
