"""Converting and ordering 16-bit floats, which NumPy does one value at a time, with branches."""

import functools
from typing import Any

import numpy as np

from chef.arrays import Array

_MANY = 1 << 12
_EXPONENT, _SIGN = 0x7F800000, 0x8000
# The bits of float32's 2**-14, below which float16 has fixed steps, and of what rounds to infinity.
_LEAST_NORMAL, _OVERFLOW = 113 << 23, 0x477FF000


def widened(x: Array) -> Array:
    """Any floats as float32."""
    if x.itemsize != 2 or x.size < _MANY:
        return x.astype(np.float32, copy=False)
    if x.dtype == np.float16:
        return _every_half().take(x.view(np.uint16))
    bits = x.view(np.uint16).astype(np.uint32)
    bits <<= 16  # a bfloat16 is the upper half of a float32
    return bits.view(np.float32)


@functools.cache
def _every_half() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def narrowed(x: Array, dtype: np.dtype[Any]) -> Array:
    """As `dtype`."""
    if dtype != np.float16 or x.dtype != np.float32 or x.size < _MANY:
        return np.asarray(x, dtype)
    magnitudes = np.abs(x)
    if magnitudes.view(np.int32).max() >= _OVERFLOW:
        return x.astype(dtype)
    # Adding a power of two that is 13 bits larger rounds a value, and leaves it in the low bits.
    powers = magnitudes.view(np.int32) & _EXPONENT
    powers.clip(_LEAST_NORMAL, _OVERFLOW, powers)
    powers += 13 << 23
    magnitudes += powers.view(np.float32)
    powers >>= 13
    powers += magnitudes.view(np.int32)
    bits: Array = powers.astype(np.uint16)
    bits -= np.uint16(126 << 10 & 0xFFFF)
    bits += np.signbit(x) * np.uint16(_SIGN)
    return bits.view(dtype)


def ordered(a: Array, b: Array) -> list[Array]:
    """Values that compare as these 16-bit floats do: integers, unless there is a NaN."""
    infinity, keys = np.array(np.inf, a.dtype).view(np.int16), []
    for bits in a.view(np.int16), b.view(np.int16):
        magnitudes, signs = bits & np.int16(_SIGN - 1), bits >> np.int16(15)
        if magnitudes.max() > infinity:
            return [widened(a), widened(b)]
        magnitudes ^= signs
        magnitudes -= signs
        keys.append(magnitudes)
    return keys
