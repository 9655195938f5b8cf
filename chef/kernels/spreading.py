"""Spreading a tensor out with a fill value, and combining its values over sliding windows."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chef.arrays import Array, Shape
from chef.kernels.rows import compact

_BAND = 1 << 17


class Spread(NamedTuple):
    """Along one axis: the distance between values, and the margins. A negative one cuts off."""

    step: int = 1
    before: int = 0
    after: int = 0

    def size(self, count: int) -> int:
        return max(count - 1, 0) * self.step + min(count, 1) + self.before + self.after


class Window(NamedTuple):
    """Along one axis."""

    length: int
    stride: int
    dilation: int

    @property
    def reach(self) -> int:
        return (self.length - 1) * self.dilation + 1

    def count(self, size: int) -> int:
        return max((size - self.reach) // self.stride + 1, 0)


def spread_shape(shape: Shape, spreads: Sequence[Spread]) -> Shape:
    return tuple([axis.size(count) for axis, count in zip(spreads, shape)])


def spread(x: Array, spreads: Sequence[Spread], fill: Array) -> Array:
    if all(axis == Spread() for axis in spreads):
        return x
    result = np.full(spread_shape(x.shape, spreads), fill.reshape(()), x.dtype)
    sources, targets = [], []
    for (step, before, _), count, size in zip(spreads, x.shape, result.shape):
        first, stop = max(-(before // step), 0), min(-((before - size) // step), count)
        if first >= stop:
            return result
        sources.append(slice(first, stop))
        targets.append(slice(before + first * step, before + (stop - 1) * step + 1, step))
    result[tuple(targets)] = x[tuple(sources)]
    return result


def reduce_windows(x: Array, windows: Sequence[Window], start: Array, combine: np.ufunc) -> Array:
    """Combines each window's values in their stored order, since float sums depend on it."""
    counts, lengths = tuple(map(Window.count, windows, x.shape)), [w.length for w in windows]
    steps = [w.stride for w in windows] + [w.dilation for w in windows]
    # An axis of one value is never stepped along, however far that would lead.
    sizes = (*counts, *lengths)
    view = as_strided(x, sizes, [a * b * (n > 1) for a, b, n in zip(steps, x.strides * 2, sizes)])
    result = np.full(counts, start.reshape(()), x.dtype)
    if math.prod(lengths) <= 16 or result.size >= 2048:
        for offset in itertools.product(*map(range, lengths)):
            index: Any = (..., *offset)
            combine(result, view[index], out=result, casting="unsafe")
        return result
    dtype = bool if combine in (np.logical_and, np.logical_or) else x.dtype
    if x.dtype.kind != "f":
        axes = tuple(range(x.ndim, view.ndim))
        return np.asarray(combine.reduce(view, axes, dtype, initial=start.item()), x.dtype)
    # Few results have long windows, so these are laid out as columns, a band at a time.
    flat, step = result.reshape(-1), max(_BAND // math.prod(lengths), 1)
    for first in range(0, flat.size, step):
        band = flat[first : first + step]
        places = np.unravel_index(np.arange(first, first + len(band)), counts)
        rows = view[places].reshape(len(band), -1)
        if len(band) > 1:
            band[:] = combine.reduce(compact(rows.T), 0, dtype, initial=start.item())
        else:  # NumPy would add a lone column in pairs
            band[:] = combine.accumulate(np.concatenate([band, rows[0]]), 0, dtype)[-1]
    return result
