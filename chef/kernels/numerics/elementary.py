"""Functions of one number at a time, as C computes them on floats.

NumPy's float32 routines vary with the processor. Rounding its float64 result does not, and it
equals a good C library's, which matters where a quantized table is built from the function.
"""

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.activation import clamper
from chef.kernels.numerics.fixed_point import INT32_MIN, round_half_away

# Both GELUs are `x * logistic(x * p(x * x))`. These are the polynomials, lowest power first.
# The first is fitted to the normal distribution, and comes within 1e-7 of it.
_NORMAL_LOGIT = (
    *(1.59576898, 0.0726678241, -6.59106794e-05, -0.000110555496),
    *(7.94616713e-06, -2.67289641e-07, 3.61862426e-09),
)
_CUBIC_LOGIT = (math.sqrt(8 / math.pi), math.sqrt(8 / math.pi) * 0.044715)


_THREE, _SIX = np.array(3, np.float32), np.array(6, np.float32)
_BITS_OF_ONE = np.array(1, np.float32).view(np.uint32)
_GATE = clamper(0, 6, _SIX.dtype)
_MANY_VALUES = 1 << 14


def rounded(function: Callable[..., Array]) -> Callable[..., Array]:
    """`function` computed in float64, and rounded to the type of its first argument."""
    return lambda x, *rest: np.asarray(function(x.astype(np.float64), *rest)).astype(x.dtype)


exp, log = rounded(np.exp), rounded(np.log)


@functools.cache
def from_c_library(name: str) -> Callable[[Array], Array]:
    """For tables of functions that C libraries round loosely. The runtimes call the same one."""
    import ctypes

    function = getattr(ctypes.CDLL("ucrtbase" if os.name == "nt" else None), name)
    function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float]
    return lambda x: np.fromiter(map(function, x.ravel().tolist()), np.float32).reshape(x.shape)


def rsqrt(x: Array) -> Array:
    return np.asarray(1 / np.sqrt(x))


def logistic(x: Array, exp: Callable[[Array], Array] = exp) -> Array:
    return np.asarray(1 / (1 + exp(-x)))


def elu(x: Array, expm1: Callable[[Array], Array] = np.expm1) -> Array:
    return np.asarray(np.maximum(x, expm1(x.clip(None, 0))))


def elu_by_exp(x: Array) -> Array:
    return np.where(x < 0, exp(x) - 1, x)


def leaky_relu(x: Array, alpha: float) -> Array:
    return np.asarray((np.fmax if alpha <= 1 else np.fmin)(x, x * np.float32(alpha)))


def prelu(x: Array, alpha: Array) -> Array:
    """The slopes are chosen as in `select`."""
    bits = np.asarray((alpha.view(np.uint32) ^ _BITS_OF_ONE) * (x < 0))
    bits ^= _BITS_OF_ONE
    slopes = bits.view(np.float32)
    slopes *= x
    return slopes


def hard_swish(x: Array) -> Array:
    result = _GATE(np.asarray(x + _THREE))
    result *= x
    result /= _SIX
    return result


def gelu(x: Array, approximate: bool) -> Array:
    gate = _odd_polynomial(x, [-c for c in (_CUBIC_LOGIT if approximate else _NORMAL_LOGIT)])
    np.exp(gate, out=gate)
    gate += 1
    return np.asarray(np.divide(x, gate, out=gate))


def gelu_as_in_c(x: Array, approximate: bool) -> Array:
    if approximate:
        inner = np.float32(math.sqrt(2 / math.pi)) * (x + np.float32(0.044715) * x * x * x)
        gate = np.float32(1) + from_c_library("tanhf")(inner)
    else:
        gate = from_c_library("erfcf")(x * np.float32(-math.sqrt(0.5)))
    return np.asarray(np.float32(0.5) * x * gate)


def erf(x: Array) -> Array:
    return np.asarray(np.tanh(_odd_polynomial(x * math.sqrt(2), _NORMAL_LOGIT) / 2))


def _odd_polynomial(x: Array, coefficients: Sequence[float]) -> Array:
    square = x * x
    result = np.asarray(square * np.float32(coefficients[-1]))
    for power in range(len(coefficients) - 2, -1, -1):
        result += np.float32(coefficients[power])
        result *= square if power else x
    return result


def round_to_even(x: Array) -> Array:
    """The runtimes round a small negative number to +0."""
    whole = np.asarray(np.rint(x))
    whole += np.float32(0)
    # Of all floats, -0 is the lowest integer.
    return select(x == 0, x, whole) if x.view(np.int32).min() == INT32_MIN else whole


def complex_product(a: Array, b: Array) -> Array:
    """NumPy's own fuses a product and a sum on some processors."""
    product = np.array(a.real * b.real - a.imag * b.imag, a.dtype)
    product.imag = a.real * b.imag + a.imag * b.real
    return product


def select(condition: Array, a: Array, b: Array) -> Array:
    """`np.where` by arithmetic on the bits, since it mispredicts a branch for every other value."""
    if condition.shape[-1:] in ((), (1,)):  # whole rows go one way
        return _select_rows(condition, a, b)
    bits = np.dtype(f"u{a.itemsize}")
    first, second = a.view(bits), b.view(bits)
    return np.asarray((first ^ second) * condition ^ second).view(a.dtype)


def _select_rows(condition: Array, a: Array, b: Array) -> Array:
    """Rows are faster to look up by number than to choose value by value."""
    if condition.size == 1 and a.shape == b.shape and a.ndim >= condition.ndim:
        return a if condition.item() else b
    (width,) = max(a.shape[-1:], b.shape[-1:], (1,))
    if width == 1 or not a.size * b.size or max(a.size, b.size, condition.size) < _MANY_VALUES:
        return np.where(condition, a, b)
    sides = [np.broadcast_to(side, (*side.shape[:-1], width)).reshape(-1, width) for side in (a, b)]
    rows, count = np.concatenate(sides), len(sides[0])
    first, second = np.arange(count), np.arange(count, len(rows))
    wanted = condition.reshape(condition.shape[:-1])
    return rows.take(np.where(wanted, first.reshape(a.shape[:-1]), second.reshape(b.shape[:-1])), 0)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """Floats saturate on their way to an integer type, where NaN becomes the highest value."""
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = x.real
    if x.dtype.kind in "iub" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    if limits.min < float(x.min()) and float(x.max()) < limits.max:
        return x.astype(dtype)
    wide = x.astype(np.float64)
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
