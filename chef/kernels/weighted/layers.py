"""A product with weights, then a bias and an activation: in floats, in integers, or hybrid."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.activation import real_bounds
from chef.kernels.numerics.fixed_point import round_half_away
from chef.kernels.weighted.products import Contraction, Finish
from chef.kernels.weighted.rescaling import Requantization, requantizer

Layer = Callable[[Array], Array]

# Up to here, float32 holds every whole number.
_EXACT_IN_FLOAT32 = 1 << 24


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
    """Float inputs with quantized weights: each sample is quantized to eight bits of its own.

    The weights are integers, or floats where they have scales that `scales` cannot express.
    """
    whole = weights.dtype.kind != "f"
    product = contraction.bind(_exact_floats(weights, 0, contraction, 255)[0] if whole else weights)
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
    zero_points: tuple[int, Array | int],
) -> Layer:
    """`zero_points` are the input's, and those of the weights, with which they broadcast."""
    limits, (input_zero, weights_zero) = np.iinfo(input_dtype), zero_points
    largest = max(limits.max - input_zero, input_zero - limits.min)
    factors, largest_sums = _exact_floats(weights, weights_zero, contraction, largest)
    product = contraction.bind(factors)
    finish = requantizer(requantization, bias, contraction.repeats, largest_sums)
    return lambda x: product(x, input_zero, finish)


def _exact_floats(
    weights: Array, zero_points: Array | int, contraction: Contraction, largest: int
) -> tuple[Array, float]:
    """Weights in the narrowest float type that rounds no partial sum, and the largest sum."""
    values = weights.astype(np.float32)
    if np.any(zero_points):
        values -= zero_points
    worst = np.abs(values).sum(contraction.summed_axes, np.float64).max(initial=0) * largest
    return values if worst <= _EXACT_IN_FLOAT32 else values.astype(np.float64), worst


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
