"""Counter-based random bits (Philox and Threefry), and the numbers that runtimes make of them."""

from collections.abc import Callable

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import elementary
from chef.kernels.scans import cumulative_sum, row_maxima

_WORD = (1 << 32) - 1
_BLOCKS_AT_ONCE = 1 << 13
_PHILOX_FACTORS = np.array([[0xD2511F53], [0xCD9E8D57]], np.uint64)
_PHILOX_KEY_STEPS = np.array([[0x9E3779B9], [0xBB67AE85]], np.uint64)
_THREEFRY_PARITY = 0x1BD11BDA
_THREEFRY_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def philox(key: int, counter: int, upper_counter: int, blocks: int) -> Array:
    """Four 32-bit words for each value of a 64-bit counter. The other two numbers stay fixed."""
    rounds = np.arange(10, dtype=np.uint64)[:, None, None]
    keys, word, half = _column(key) + rounds * _PHILOX_KEY_STEPS, np.uint64(_WORD), np.uint64(32)

    def encrypt(low: Array, high: Array) -> list[Array]:
        # A block's words 0 and 2 are multiplied; 1 and 3 are mixed into the products. Only the
        # lower half of each number counts.
        even, odd, products = np.empty((3, 2, len(low)), np.uint64)
        even[0], odd[0] = low, high
        even[1], odd[1] = _column(upper_counter)
        for round_key in keys:
            np.multiply(even[::-1], _PHILOX_FACTORS[::-1], out=products)
            np.right_shift(products, half, out=even)
            even ^= odd
            even ^= round_key
            even &= word
            odd, products = products, odd
        return [even[0], odd[0], even[1], odd[1]]

    return _stream(encrypt, counter, blocks, 4)


def threefry(key: int, counter: int, blocks: int) -> Array:
    """Two 32-bit words for each value of a 64-bit counter."""
    keys = [key & _WORD, key >> 32, (key ^ key >> 32 ^ _THREEFRY_PARITY) & _WORD]

    def encrypt(a: Array, b: Array) -> list[Array]:
        for group in range(6):
            a += np.uint32(keys[group % 3])
            b += np.uint32(keys[(group + 1) % 3] + group & _WORD)
            for bits in _THREEFRY_ROTATIONS[group % 2] if group < 5 else ():
                a += b
                spilled = b >> 32 - bits
                b <<= bits
                b |= spilled
                b ^= a
        return [a, b]

    return _stream(encrypt, counter, blocks, 2)


def _column(number: int) -> Array:
    return np.array([[number & _WORD], [number >> 32 & _WORD]], np.uint64)


def _stream(
    encrypt: Callable[[Array, Array], list[Array]], counter: int, blocks: int, width: int
) -> Array:
    words = np.empty((blocks, width), np.uint32)
    for start in range(0, blocks, _BLOCKS_AT_ONCE):
        part = words[start : start + _BLOCKS_AT_ONCE]
        counters = np.arange(len(part), dtype=np.uint64) + np.uint64((counter + start) % 2**64)
        halves = counters.astype(np.uint32), (counters >> np.uint64(32)).astype(np.uint32)
        for column, values in enumerate(encrypt(*halves)):
            part[:, column] = values
    return words.reshape(-1)


def uniform(words: Array) -> Array:
    """From 0 up to 1: each word's low bits become the fraction of a float32."""
    fractions: Array = (words & 0x7FFFFF | 0x3F800000).view(np.float32)
    return np.subtract(fractions, 1, out=fractions)


def normal(words: Array) -> Array:
    """The Box-Muller transform of each pair of words."""
    values = uniform(words)
    radii = np.sqrt(-2 * elementary.log(np.maximum(values[::2], np.float32(1e-7))))
    angles = (values[1::2].astype(np.float64) * (2 * np.pi)).astype(np.float32)
    values[::2], values[1::2] = np.sin(angles) * radii, np.cos(angles) * radii
    return values


def categories(logits: Array, words: Array) -> Array:
    """For each row of logits, a class for each pair of words in that row of `words`."""
    bits = (words[:, ::2].astype(np.uint64) & np.uint64(0xFFFFF)) << np.uint64(32) | words[:, 1::2]
    totals = logits.astype(np.float64)
    totals[~np.isfinite(logits)] = -np.inf
    totals -= np.maximum(row_maxima(totals), np.finfo(np.float32).min)[:, None]
    totals = cumulative_sum(np.exp(totals, out=totals), 1, exclusive=False, reverse=False)
    targets = bits * 2.0**-52 * totals[:, -1:]
    # All rows are searched by halves at once.
    found, classes = np.zeros(targets.shape, np.intp), totals.shape[1]
    befores = np.arange(-1, totals.size - 1, classes).repeat(targets.shape[1]).reshape(found.shape)
    for bit in reversed(range(classes.bit_length())):
        tried = np.minimum(found + (1 << bit), classes)
        np.maximum(found, tried * (totals.take(befores + tried) <= targets), out=found)
    return found
