"""FarmHash's 64-bit fingerprint, of many byte strings of one length at once."""

import numpy as np

from chef.arrays import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81


def fingerprints(strings: Array) -> Array:
    """`strings` has a row of at least four bytes for each string."""
    length = strings.shape[1]

    def word(start: int, dtype: str = "<u8") -> Array:
        """A negative start counts from the end."""
        chosen = strings[:, start:][:, : np.dtype(dtype).itemsize]
        return np.ascontiguousarray(chosen).view(dtype)[:, 0].astype(np.uint64)

    def number(value: int) -> Array:
        return np.array([value % 2**64], np.uint64)

    k0, k1, k2, factor = map(number, (_K0, _K1, _K2, _K2 + 2 * length))
    if length < 8:
        return _pair(number(length) + (word(0, "<u4") << 3), word(-4, "<u4"), factor)
    if length <= 16:
        a, b = word(0) + k2, word(-8)
        return _pair(_rotated(b, 37) * factor + a, (_rotated(a, 25) + b) * factor, factor)
    if length <= 64:
        a, b, c = word(0) * (k1 if length <= 32 else k2), word(8), word(-8) * factor
        y = _rotated(a + b, 43) + _rotated(c, 30) + word(-16) * k2
        z = _pair(y, a + _rotated(b + k2, 18) + c, factor)
        if length <= 32:
            return z
        e, f, g = word(16) * factor, word(24), (y + word(-32)) * factor
        first = _rotated(e + f, 43) + _rotated(g, 30) + (z + word(-24)) * factor
        return _pair(first, e + _rotated(f + a, 18) + g, factor)

    def four_words(start: int, a: Array, b: Array) -> tuple[Array, Array]:
        a, last = a + word(start), word(start + 24)
        total = a + word(start + 8) + word(start + 16)
        return total + last, _rotated(b + a + last, 21) + _rotated(total, 44) + a

    x, y = number(_SEED * _K2) + word(0), number(_SEED * _K1 + 113)
    z = _mixed(y * k2 + 113) * k2
    v0 = v1 = w0 = w1 = number(0)
    whole_blocks = range(0, (length - 1) // 64 * 64, 64)
    factor, weight = k1, 1
    for turn, start in enumerate((*whole_blocks, length - 64)):
        if turn == len(whole_blocks):
            factor, weight = k1 + ((z & 0xFF) << 1), 9
            v0 = v0 + w0 + (length - 1) % 64
            w0 = w0 + (length - 1) % 64 + v0
        x = _rotated(x + y + v0 + word(start + 8), 37) * factor ^ w1 * weight
        y = _rotated(y + v1 + word(start + 48), 42) * factor + v0 * weight + word(start + 40)
        z = _rotated(z + w0, 33) * factor
        v0, v1 = four_words(start, v1 * factor, x + w0)
        w0, w1 = four_words(start + 32, z + w1, y + word(start + 16))
        x, z = z, x
    return _pair(_pair(v0, w0, factor) + _mixed(y) * k0 + z, _pair(v1, w1, factor) + x, factor)


def _rotated(x: Array, bits: int) -> Array:
    return x >> bits | x << 64 - bits


def _mixed(x: Array) -> Array:
    return np.asarray(x ^ x >> 47)


def _pair(u: Array, v: Array, factor: Array) -> Array:
    return np.asarray(_mixed((v ^ _mixed((u ^ v) * factor)) * factor) * factor)
