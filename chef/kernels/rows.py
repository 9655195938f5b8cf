"""Moving and adding whole rows, which NumPy does far faster than short strided runs."""

import math
from collections.abc import Callable

import numpy as np

from chef.arrays import Array, Shape

# Fewer values than this, or shorter rows, are added faster one by one.
_LEAST_PASS, _SHORTEST_ROW = 1024, 8


def by_rows(
    arrange: Callable[[Array], Array], shape: Shape, axes: int, fill: int = 0
) -> Callable[..., Array]:
    """Moves an array as `arrange` moves the numbers of its rows, where -1 stands for `fill`.

    A row is all that lies beyond the first `axes` axes.
    """
    count, length = math.prod(shape[:axes]), math.prod(shape[axes:])
    numbers = arrange(np.arange(count).reshape(shape[:axes]))
    sources, result_shape = numbers.ravel(), (*numbers.shape, *shape[axes:])
    filled = np.flatnonzero(sources < 0)

    def move(x: Array, *_: Array) -> Array:
        if not count:
            return np.full(result_shape, fill, x.dtype)
        rows = x.reshape(count, length).take(sources, 0)
        if filled.size:
            rows[filled] = fill
        return rows.reshape(result_shape)

    return move


def summed_rows(count: int, places: Array, rows: Array) -> Array:
    """For each of `count` places the sum of its rows, added in their order as floats need."""
    sums, length = np.zeros((count, rows.shape[1]), rows.dtype), rows.shape[1]
    pending, earliest = np.arange(len(places)), np.empty(count, np.intp)
    while pending.size and length >= _SHORTEST_ROW:
        # Each pass takes the earliest row that is left for each place.
        earliest[places[::-1]] = pending[::-1]
        now = earliest[places] == pending
        chosen, targets = pending[now], places[now]
        if chosen.size * length < max(_LEAST_PASS, _SHORTEST_ROW * pending.size):
            break
        if chosen.size * _LEAST_PASS <= length:
            for target, row in zip(targets.tolist(), chosen.tolist()):
                sums[target] += rows[row]
        else:
            part = sums.take(targets, 0)
            part += rows if chosen.size == len(rows) else rows.take(chosen, 0)
            sums[targets] = part
        pending, places = pending[~now], places[~now]
    if pending.size:
        cells = places if length == 1 else places[:, None] * length + np.arange(length)
        rest = rows if pending.size == len(rows) else rows.take(pending, 0)
        np.add.at(sums.reshape(-1), cells.ravel(), rest.ravel())
    return sums
