"""A product with weights, then a bias and an activation: in floats, in integers, or hybrid."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.bands import in_runs
from chef.kernels.numerics.activation import real_bounds
from chef.kernels.numerics.fixed_point import round_half_away
from chef.kernels.weighted.matrices import Contraction, Finish, Reading
from chef.kernels.weighted.matrices import Layer as Layer
from chef.kernels.weighted.rescaling import Requantization, requantizer

Builder = Callable[[Array, Array | None], Layer]
"""Makes a layer from weights and a bias. Each time, they have the same types and shapes."""

# Up to here, float32 holds every whole number.
_EXACT_IN_FLOAT32 = 1 << 24
# If float32 sums fewer products than this exactly, float64 is quicker.
_FEWEST_TERMS = 128
_FLOATS = Reading()
_MOST_STEPS, _LEAST_STEPS = np.array(127, np.float32), np.array(-128, np.float32)


def vector_activation(name: str | int) -> Callable[..., Array]:
    """As recurrent and hybrid layers apply it: TANH and SIGN_BIT count, and infinities stay.

    Like a ufunc it takes a second array for its result, which can only be the first.
    """
    if name == "TANH":
        return np.tanh
    if name == "SIGN_BIT":
        return lambda values, out=None: np.multiply(np.signbit(values), np.float32(1), out)
    low, high = real_bounds(name)
    if low is None:
        return lambda values, out=None: values
    lowest, highest = np.array(low, np.float32), np.array(high or np.inf, np.float32)
    if high is None:
        return lambda values, out=None: np.maximum(values, lowest, out=out)
    return lambda values, out=None: np.minimum(np.maximum(values, lowest), highest, out=out)


def float_layer(
    contraction: Contraction, weights: Array, bias: Array | None, activate: Finish
) -> Layer:
    if bias is None:
        return contraction.bind(weights, _FLOATS, activate)
    offsets = in_runs(bias.ravel().astype(np.float32, copy=False), contraction.repeats)
    run = (-1, offsets.size)

    def finish(sums: Array) -> Array:
        runs = sums.reshape(run)
        runs += offsets
        return activate(sums)

    return contraction.bind(weights, _FLOATS, finish)


def hybrid_layer(
    contraction: Contraction,
    weights: Array,
    scales: Array,
    bias: Array | None,
    activate: Finish,
    asymmetric: bool,
    sample_axes: tuple[int, ...] = (-1,),
) -> Layer:
    """Float inputs with quantized weights: each sample is quantized to eight bits of its own.

    The weights are integers, or floats where they have scales that `scales` cannot express.
    """
    product = contraction.bind(weights, _FLOATS, np.asarray)
    quantize = _quantize_asymmetric if asymmetric else _quantize_symmetric
    offsets = None if bias is None else bias.reshape(-1)

    def layer(x: Array) -> Array:
        steps, step_sizes = quantize(x, sample_axes)
        result = product(steps)
        result *= step_sizes * scales
        if offsets is not None:
            result += offsets
        return activate(result)

    return layer


def integer_layers(
    contraction: Contraction,
    requantization: Requantization,
    input_dtype: np.dtype[Any],
    zero_points: tuple[int, Array | int],
) -> Builder:
    """`zero_points` are the input's, and those of the weights, with which they broadcast."""
    input_zero, weights_zero = zero_points
    # Weights that come with each run have no bias as a rule, and then share this.
    unbiased: Finish | None = None

    def build(weights: Array, bias: Array | None) -> Layer:
        nonlocal unbiased
        largest = _reach(input_dtype, input_zero) * _reach(weights.dtype, weights_zero)
        count = math.prod([weights.shape[axis] for axis in contraction.summed_axes])
        real: Any = np.float32
        if (terms := _EXACT_IN_FLOAT32 // largest) < min(count, _FEWEST_TERMS):
            real, terms = np.float64, count
        finish = unbiased or requantizer(requantization, bias, contraction.repeats, largest * count)
        unbiased = finish if bias is None else None
        if isinstance(weights_zero, np.ndarray) and weights_zero.ndim:
            weights, zero = np.subtract(weights, weights_zero, dtype=real), 0
        else:
            zero = int(weights_zero)
        return contraction.bind(weights, Reading(real, input_zero, zero, terms), finish)

    return build


def _reach(dtype: np.dtype[Any], zero_points: Array | int) -> int:
    """How far a stored value can lie from its zero point."""
    span = 1 << 8 * dtype.itemsize
    if isinstance(zero_points, np.ndarray) and zero_points.ndim:
        return span
    above_lowest = int(zero_points) + (span // 2 if dtype.kind == "i" else 0)
    return max(above_lowest, span - 1 - above_lowest)


def _quantize_symmetric(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Each sample in steps from -127 to 127, and the size of its step."""
    span = np.maximum.reduce(np.abs(x), axes, keepdims=True, initial=0)
    span[span == 0] = _MOST_STEPS
    steps = round_half_away(x * (_MOST_STEPS / span))
    return steps.clip(-_MOST_STEPS, _MOST_STEPS, steps), span / _MOST_STEPS


def _quantize_asymmetric(x: Array, axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Each sample in 256 steps that cover its values and zero, and the size of its step."""
    low = np.minimum.reduce(x, axes, keepdims=True, initial=0)
    high = np.maximum.reduce(x, axes, keepdims=True, initial=0)
    step = (high - low).astype(np.float64) / 255
    step[step == 0] = 1
    below, above = -low / step, high / step
    zero = np.where(128 + below < 127 + above, below - 128, 127 - above)
    offset, size = round_half_away(zero).astype(np.float32), step.astype(np.float32)
    # LiteRT's vector code rounds before it adds the offset, which decides the ties.
    steps = round_half_away(x * np.reciprocal(size))
    steps += offset
    steps.clip(_LEAST_STEPS, _MOST_STEPS, steps)
    steps -= offset
    return steps, size
