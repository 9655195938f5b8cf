"""Functions of one number at a time, as C computes them on floats.

NumPy's float32 routines vary with the processor. Rounding its float64 result does not, and it
equals a good C library's, which matters where a quantized table is built from the function.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.fixed_point import round_half_away

_ERFC_STEPS = 1024
_ERFC_REACH = 11  # Beyond it, erfc is 0 or 2 in float32.


def rounded(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` computed in float64, and rounded to the type of its first argument."""
    return lambda x, *rest: np.asarray(function(x.astype(np.float64), *rest)).astype(x.dtype)


exp, log, tanh = rounded(np.exp), rounded(np.log), rounded(np.tanh)


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def logistic(x: Array) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def elu(x: Array) -> Array:
    return np.where(x < 0, rounded(np.expm1)(x), x)


def elu_by_exp(x: Array) -> Array:
    return np.where(x < 0, exp(x) - 1, x)


def leaky_relu(x: Array, alpha: Array | float) -> Array:
    return np.asarray(np.maximum(x, 0) + np.minimum(x, 0) * alpha)


def hard_swish(x: Array) -> Array:
    return np.asarray(x * np.clip(x + 3, 0, 6) / 6)


def gelu(x: Array, approximate: bool) -> Array:
    if approximate:
        gate = 1 + tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))
    else:
        gate = rounded(_erfc)(x * -math.sqrt(0.5))
    return np.asarray(0.5 * x * gate)


def erf(x: Array) -> Array:
    # Near zero, the difference from 1 would lose the digits that the series keeps.
    series = 2 / math.sqrt(math.pi) * x * (1 - x * x / 3)
    return np.where(np.abs(x) > 0.01, 1 - _erfc(x), series)


def select(condition: Array, a: Array, b: Array) -> Array:
    """`np.where` by arithmetic on the bits, since it mispredicts a branch for every other value."""
    bits = np.dtype(f"u{a.itemsize}")
    first, second = a.view(bits), b.view(bits)
    return np.asarray((first ^ second) * condition ^ second).view(a.dtype)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """Floats saturate on their way to an integer type, where NaN becomes the highest value."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if x.dtype.kind in "iub" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, wide = np.iinfo(dtype), x.astype(np.float64)
    fits = wide < float(limits.max)
    whole = np.where(fits, np.maximum(wide, float(limits.min)), 0).astype(dtype)
    return np.where(fits, whole, dtype.type(limits.max))


def fake_quantize(x: Array, low: float, high: float, bits: int) -> Array:
    """`x` on a grid of `2**bits` values that is moved so as to hold zero."""
    steps = np.float32(2**bits - 1)
    scale = (np.float32(high) - np.float32(low)) / steps
    zero_point = np.float32(np.clip(round_half_away(-np.float32(low) / scale), 0, steps))
    first, last = -zero_point * scale, (steps - zero_point) * scale
    levels = round_half_away((np.clip(x, first, last) - first) * (np.float32(1) / scale))
    return np.asarray(levels * scale + first)


def _erfc(x: Array) -> Array:
    """NumPy has none: start at the nearest tabulated point, and integrate the short way left."""
    x = np.fmin(np.fmax(x, -_ERFC_REACH), _ERFC_REACH)
    steps = np.rint(x * _ERFC_STEPS)
    point = steps / _ERFC_STEPS
    known = _erfc_table().take(steps.astype(np.intp) + _ERFC_REACH * _ERFC_STEPS)
    slope = 2 / math.sqrt(math.pi) * np.exp(np.square(x + point) / -4)
    return np.asarray(known - slope * (x - point))


@functools.cache
def _erfc_table() -> Array:
    last = _ERFC_REACH * _ERFC_STEPS
    return np.array([math.erfc(step / _ERFC_STEPS) for step in range(-last, last + 1)])
