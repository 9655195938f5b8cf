"""FarmHash's 64-bit fingerprint, of many byte strings of one length at once."""

import numpy as np

from chef.arrays import Array

_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
# NumPy takes an array faster than a number of Python's.
_BITS = [np.array(bits, np.uint64) for bits in range(64)]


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

    # The last block ends with the string, and so may overlap the one before.
    covered = (length - 1) // 64 * 64
    blocks = np.concatenate([strings[:, :covered], strings[:, -64:]], 1).view("<u8")
    x, y = number(_SEED * _K2) + word(0), number(_SEED * _K1 + 113)
    z = _mixed(y * k2 + 113) * k2
    v0 = v1 = w0 = w1 = number(0)
    factor, weight = k1, number(1)
    for turn, words in enumerate(blocks.T.copy().reshape(-1, 8, len(strings))):
        if 64 * turn == covered:
            factor, weight = k1 + ((z & 0xFF) << 1), number(9)
            v0 = v0 + w0 + (length - 1) % 64
            w0 = w0 + (length - 1) % 64 + v0
        x = _rotated(x + y + v0 + words[1], 37) * factor ^ w1 * weight
        y = _rotated(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
        z = _rotated(z + w0, 33) * factor
        v0, v1 = _four_words(words[:4], v1 * factor, x + w0)
        w0, w1 = _four_words(words[4:], z + w1, y + words[2])
        x, z = z, x
    return _pair(_pair(v0, w0, factor) + _mixed(y) * k0 + z, _pair(v1, w1, factor) + x, factor)


def _four_words(words: Array, a: Array, b: Array) -> tuple[Array, Array]:
    a, last = a + words[0], words[3]
    total = a + words[1] + words[2]
    return total + last, _rotated(b + a + last, 21) + _rotated(total, 44) + a


def _rotated(x: Array, bits: int) -> Array:
    return x >> _BITS[bits] | x << _BITS[64 - bits]


def _mixed(x: Array) -> Array:
    return np.asarray(x ^ x >> 47)


def _pair(u: Array, v: Array, factor: Array) -> Array:
    return np.asarray(_mixed((v ^ _mixed((u ^ v) * factor)) * factor) * factor)
