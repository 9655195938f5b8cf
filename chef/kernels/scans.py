"""Walks along an axis: where its extreme lies, its greatest values in order, and its running sums.

NumPy pays for each row that it walks along, so many short rows are turned into columns.
"""

import itertools
import math

import numpy as np

from chef.arrays import Array
from chef.kernels.rows import compact, copy_into

# NumPy's search for an extreme takes the last 256 bytes of a row one value at a time.
_SHORT_ROW, _LONG_ROW_BYTES = 64, 2048
# Bytes that stay in the cache through all their passes.
_BAND = 1 << 20
_FEWEST_GROUPS = 128
# So many running sums repay a call for each step; twice as many also repay moving them.
_MANY_SUMS = 80


def first_extreme(x: Array, axis: int, largest: bool) -> Array:
    """Where the first largest or smallest value lies. NaN counts only if there is nothing else."""
    length, inner = x.shape[axis], math.prod(x.shape[axis + 1 :])
    if length == 1:
        return np.zeros(x.size, np.uint8)
    blocks, is_long = x.reshape(-1, length, inner), length * x.itemsize >= _LONG_ROW_BYTES
    if x.nbytes > 2 * _BAND and len(blocks) > 1 and not is_long:
        step = max(_BAND // blocks[0].nbytes, 1)
        bands = (blocks[start : start + step] for start in range(0, len(blocks), step))
        return np.concatenate([first_extreme(band, 1, largest) for band in bands])
    extreme, in_floats = np.fmax if largest else np.fmin, x.dtype.kind == "f"
    if inner == 1 and (length >= _SHORT_ROW or x.size < 1024):
        rows = blocks[..., 0]
        if x.itemsize < 4 and x.size >= 1024 and not is_long:
            best = extreme.reduceat(rows.ravel(), np.arange(0, x.size, length))
            return np.asarray((rows == best.repeat(length).reshape(rows.shape)).argmax(1))
        if not (in_floats and math.isnan(x.max())):
            return np.asarray(rows.argmax(1) if largest else rows.argmin(1))
    terms = blocks.swapaxes(0, 1).reshape(length, -1)
    terms = compact(terms) if terms.shape[1] > 7 else terms
    countdown = np.arange(length, 0, -1, dtype=np.min_scalar_type(length))[:, None]
    found: Array = ((terms == extreme.reduce(terms, 0)).view(np.uint8) * countdown).max(0)
    return np.asarray((length - found) * (found > 0) if in_floats else length - found)


def row_maxima(x: Array) -> Array:
    """As `max(1)`, which is several times slower on short rows."""
    if x.shape[1] < _SHORT_ROW:
        return np.asarray(compact(x.T).max(0))
    return np.maximum.reduceat(x.ravel(), np.arange(0, x.size, x.shape[1]))


def greatest(x: Array, count: int) -> Array:
    """The columns of each row's greatest values, in order. Of equals the earlier wins."""
    if count == 1:
        return first_extreme(x, 1, largest=True)[:, None]
    if x.shape[1] <= max(_SHORT_ROW, 4 * count):
        return _first_in_order(_opposite(x), count)
    # Only what reaches the `count`th best of some groups' maxima can count, and needs sorting.
    groups = min(max(4 * count, _FEWEST_GROUPS), x.shape[1])
    grouped = x[:, : x.shape[1] // groups * groups].reshape(len(x), -1, groups)
    maxima = np.fmax.reduce(grouped, 1) if grouped.shape[1] > 1 else grouped[:, 0]
    # NumPy partitions narrow integers several times more slowly.
    keys = _opposite(maxima).astype(np.int32 if x.itemsize < 4 else x.dtype, copy=False)
    keys.partition(count - 1)
    worst = keys[:, count - 1, None].astype(x.dtype)
    candidates = np.flatnonzero(~(x < _opposite(worst)))
    starts = np.arange(0, x.size, x.shape[1])[:, None]
    firsts = candidates.searchsorted(starts)
    # A row with fewer candidates than the others repeats the worst key, which then sorts last.
    lengths = candidates.searchsorted(starts + x.shape[1]) - firsts
    steps = np.arange(lengths.max())
    found = _opposite(x.take(candidates.take(firsts + steps, mode="clip")))
    order = _first_in_order(np.where(steps < lengths, found, worst), count)
    return np.asarray(candidates.take(firsts + order) - starts)


def _opposite(x: Array) -> Array:
    """Sorts the other way, with NaN still last. Unlike negation, ~ cannot overflow."""
    return 0 - x if x.dtype.kind == "f" else ~x


def _first_in_order(keys: Array, count: int) -> Array:
    """The columns of each row's least keys. Of equals the earlier wins, and NaN comes last."""
    if keys.itemsize > 4 or keys.size < 1024:
        return keys.argsort(kind="stable")[:, :count]
    if keys.dtype.kind == "f":
        bits = keys.view(np.int32)
        ordered = bits ^ (bits >> 31 & 0x7FFFFFFF)
        ordered[np.isnan(keys)] = 0x7FFFFFFF
        keys = ordered
    # With the column in its low bits no key has an equal, so NumPy's fast sort will do.
    wide, places = (
        (np.int32, 16) if keys.itemsize == 1 and keys.shape[1] <= 2**16 else (np.int64, 32)
    )
    packed: Array = keys.astype(wide)
    packed <<= places
    packed |= np.arange(keys.shape[1], dtype=wide)
    packed.sort()
    return np.asarray(compact(packed[:, :count]) & (1 << places) - 1)


def cumulative_sum(x: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    """Floats are added one after another, as the runtimes do."""
    order, length = slice(None, None, -1 if reverse else 1), x.shape[axis]
    terms = x.swapaxes(0, axis)
    is_quick = x.dtype.kind == "i" and length >= _SHORT_ROW and terms.strides[0] == x.itemsize
    stepwise = not is_quick and x.size >= _MANY_SUMS * length * (2 - terms.flags.c_contiguous)
    result = np.empty_like(terms, order="C" if stepwise else "K")
    terms, sums = terms[order][: length - exclusive], result[order][exclusive:]
    result[order][:exclusive] = 0
    if stepwise:
        copy_into(sums, terms)
        for before, row in itertools.pairwise(sums.reshape(len(sums), x.size // length)):
            row += before
    else:
        np.add.accumulate(terms, 0, x.dtype, sums)
    return compact(result.swapaxes(0, axis))
