"""Moving and combining whole rows, which NumPy does far faster than short strided runs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array, Shape

# The size of the nearest cache.
_NEAR_BYTES = 1 << 15
# Longer rows repay a call each, and shorter ones are combined faster a column at a time.
_LONG_ROW, _SHORT_ROW = 1024, 12
# Layers may have so many rows, gaps included, for each that is given.
_MOST_GAPS = 8

Combine = Callable[[Array], Array]


def compact(x: Array) -> Array:
    """`x` if it is contiguous, and else a copy that is."""
    if x.nbytes <= _NEAR_BYTES or x.flags.c_contiguous:
        return np.asarray(x, order="C")
    result = np.empty(x.shape, x.dtype)
    copy_into(result, x)
    return result


def copy_into(target: Array, source: Array) -> None:
    """Between arrays of one shape, in pieces that suit NumPy's loop along the last axis."""
    if source.nbytes > _NEAR_BYTES:
        target, source = target.squeeze(), source.squeeze()
        length, stride = source.shape[-1], source.strides[-1]
        is_short = length <= 4 and any(
            a.strides[-2] != length * a.strides[-1] for a in (target, source)
        )
        if is_short or (length > 512 and stride >= 32):
            step = 1 if is_short else max(_NEAR_BYTES // stride, 16)
            for start in range(0, length, step):
                target[..., start : start + step] = source[..., start : start + step]
            return
    target[...] = source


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


def row_combiner(function: np.ufunc, start: Any, places: Array, shape: tuple[int, int]) -> Combine:
    """Combines row `n` of a matrix into row `places[n]` of a new one of `shape`.

    Each value begins as `start`, and meets its terms in their order, since float sums show it.
    `ufunc.at` does just that, but is many times slower unless it gets a single column.
    """
    places = places.astype(np.intp, copy=False)
    count, width = shape

    def by_row(rows: Array) -> Array:
        result = np.full(shape, start, rows.dtype)
        for place, row in zip(places.tolist(), rows):
            target = result[place]
            function(target, row, out=target)
        return result

    def by_column(rows: Array) -> Array:
        result = np.full(shape, start, rows.dtype)
        for target, column in zip(result.T, rows.T):
            function.at(target, places, column)
        return result

    def at_once(rows: Array) -> Array:
        result = np.full(shape, start, rows.dtype)
        result[places] = function(result[0, 0, ...], rows)
        return result

    if width >= _LONG_ROW or len(places) <= 4:
        return by_row
    if width < _SHORT_ROW:
        return by_column
    sizes = np.bincount(places)
    (used,), depth = sizes.nonzero(), sizes.item(sizes.argmax())
    if depth == 1:
        return at_once
    if depth * len(used) > _MOST_GAPS * len(places):
        return by_column
    sources = _layers(places, sizes.take(used), depth, count)
    (gaps,) = (sources.ravel() < 0).nonzero()

    def by_layer(rows: Array) -> Array:
        terms = rows.take(sources, 0)
        terms.reshape(-1, width)[gaps] = start
        combined: Array = function.reduce(terms, 0, rows.dtype, initial=start)
        if len(used) == count:
            return combined
        result = np.full(shape, start, rows.dtype)
        result[used] = combined
        return result

    return by_layer


def _layers(places: Array, sizes: Array, depth: int, count: int) -> Array:
    """For the places that occur: a row of their first rows, then of their second; -1 for none."""
    # NumPy sorts narrow numbers by their digits.
    order = places.astype(np.min_scalar_type(count)).argsort(kind="stable")
    ranks = np.arange(depth)[:, None]
    sources: Array = order.take(sizes.cumsum() - sizes + ranks, mode="clip")
    sources[ranks >= sizes] = -1
    return sources
