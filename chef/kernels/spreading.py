"""Spreading a tensor out with a fill value, and combining its values over sliding windows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chef.arrays import Array, Shape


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
    steps = [slice(None, None, w.stride) for w in windows]
    steps += [slice(None, None, w.dilation) for w in windows]
    view = np.asarray(sliding_window_view(x, [window.reach for window in windows])[tuple(steps)])
    counts, lengths = view.shape[: x.ndim], view.shape[x.ndim :]
    result = np.full(counts, start.reshape(()), x.dtype)
    if math.prod(lengths) <= 4 * result.size:
        for offset in np.ndindex(*lengths):
            combine(result, view[(..., *offset)], out=result, casting="unsafe")
        return result
    for place in np.ndindex(*counts):
        values = np.concatenate([start.reshape(1), view[place].ravel()])
        result[place] = combine.accumulate(values, out=values)[-1]
    return result
