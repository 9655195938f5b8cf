"""Fused activations, which are all a clamp of the result."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, quoted

FLOAT32_MAX = 3.4028234663852886e38
# With fewer, the number of NumPy calls matters more than their speed.
_MANY_VALUES = 1000

# LiteRT's fused TANH and SIGN_BIT do nothing.
_REAL_BOUNDS: dict[str | int, tuple[float | None, float | None]] = {
    "NONE": (None, None),
    "RELU": (0.0, None),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU6": (0.0, 6.0),
    "TANH": (None, None),
    "SIGN_BIT": (None, None),
}
ACTIVATIONS = tuple(map(str, _REAL_BOUNDS))


def real_bounds(activation: str | int) -> tuple[float | None, float | None]:
    """The lowest and highest real value that an activation lets through; None for no limit."""
    if activation not in _REAL_BOUNDS:
        known = ", ".join(ACTIVATIONS)
        raise InvalidError(f"the activation is {quoted(activation)}, but must be one of {known}")
    return _REAL_BOUNDS[activation]


def float_bounds(activation: str | int) -> tuple[float, float]:
    """The clamp of a float32 result. Even without an activation it makes infinities finite."""
    low, high = real_bounds(activation)
    return -FLOAT32_MAX if low is None else low, FLOAT32_MAX if high is None else high


def quantized_bounds(
    activation: str | int, dtype: np.dtype[Any], scale: float, zero_point: int
) -> tuple[int, int]:
    """The clamp of a result in stored values, given the output's quantization."""
    low, high = real_bounds(activation)
    span = 1 << 8 * dtype.itemsize
    lowest = 0 if dtype.kind == "u" else -span // 2
    highest = lowest + span - 1
    if low is not None:
        lowest = max(lowest, int(zero_point) + _steps(low, scale, activation))
    if high is not None:
        highest = min(highest, int(zero_point) + _steps(high, scale, activation))
    if lowest > highest:
        problem = f"the zero point {zero_point} leaves {activation} no {dtype} value to give"
        raise InvalidError(problem, "bad-quantization")
    return lowest, highest


@functools.lru_cache(maxsize=1024)
def clamp_bounds(
    activation: str | int, dtype: np.dtype[Any], scale: float, zero_point: int
) -> tuple[float, float]:
    """The clamp of a float32 or a quantized result; a float32 one ignores the quantization."""
    if dtype.kind == "f":
        return float_bounds(activation)
    return quantized_bounds(activation, dtype, scale, zero_point)


@functools.lru_cache(1024)
def clamper(low: float, high: float, dtype: np.dtype[Any]) -> Callable[[Array], Array]:
    """Limits the values of an array, in place."""
    lowest, highest = np.array(low, dtype), np.array(high, dtype)

    def clamp(values: Array) -> Array:
        # `clip` is the faster loop, but is slower to call.
        if values.size > _MANY_VALUES:
            return values.clip(lowest, highest, out=values)
        np.maximum(values, lowest, out=values)
        np.minimum(values, highest, out=values)
        return values

    def clamp_infinities(values: Array) -> Array:
        # One quicker call shows that there are none.
        return values if math.isfinite(np.vdot(values, values)) else clamp(values)

    only_infinities = dtype == np.float32 and -low == high == FLOAT32_MAX
    return clamp_infinities if only_infinities else clamp


@functools.lru_cache(1024)
def storer(
    zero_point: int, bounds: tuple[int, int], dtype: np.dtype[Any]
) -> Callable[[Array], Array]:
    """From whole numbers of steps to stored values within the bounds."""
    low, high = bounds
    zero, first = np.array(zero_point, np.int64), np.array(low - zero_point, np.int64)
    clamp = clamper(low, high, np.dtype(np.int64))
    values = np.arange(low, high + 1).astype(dtype) if dtype.itemsize == 1 else None

    def store(steps: Array) -> Array:
        if values is None or steps.size > _MANY_VALUES or steps.dtype.kind == "f":
            return clamp(np.asarray(steps + zero)).astype(dtype)
        # One call both limits and converts them.
        places = steps if low == zero_point else steps - first
        return np.asarray(values.take(places, mode="clip"))

    return store


def _steps(bound: float, scale: float, activation: str | int) -> int:
    """`bound / scale` in float32, with ties rounded away from zero."""
    if not 0 < scale < math.inf:
        problem = f"{activation} needs a positive output scale, not {scale:g}"
        raise InvalidError(problem, "bad-quantization")
    if abs(bound) / float(scale) >= 2**31:
        problem = (
            f"the output scale {scale:g} is so small that {activation}'s bound overflows int32"
        )
        raise InvalidError(problem, "bad-quantization")
    if bound == 0:
        return 0
    steps = float(np.float32(bound) / np.float32(scale))
    return int(steps + math.copysign(0.5, steps))
