"""Elementwise work a band at a time, so that its temporaries stay small and in the cache."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from chef.arrays import Array, DType, Shape

_Result = TypeVar("_Result")

# NumPy is slow along shorter runs of values than this.
_LEAST_RUN = 1 << 11


def with_small_buffer(call: Callable[..., _Result], items: int = 1024) -> Callable[..., _Result]:
    """A ufunc copies runs that are shorter than NumPy's buffer, which by default is long."""

    def unbuffered(*arguments: Any) -> _Result:
        before = np.setbufsize(items)
        try:
            return call(*arguments)
        finally:
            np.setbufsize(before)

    return unbuffered


def in_bands(
    function: Callable[..., Array], shape: Shape, dtype: DType, band: int = 1 << 16
) -> Callable[..., Array]:
    """`function` takes arrays that broadcast to `shape`, and gives one value for each place."""
    if math.prod(shape) <= 2 * band:
        return function
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= band)
    step = band // math.prod(shape[axis + 1 :])

    def banded(*arrays: Array) -> Array:
        result = np.empty(shape, dtype)
        operands = [x.reshape((1,) * (len(shape) - x.ndim) + x.shape) for x in arrays]
        for outer in np.ndindex(*shape[:axis]):
            rows = [x[tuple(i % size for i, size in zip(outer, x.shape))] for x in operands]
            for start in range(0, shape[axis], step):
                part = slice(start, start + step)
                result[(*outer, part)] = function(*(x[part] if len(x) > 1 else x for x in rows))
        return result

    return banded


def in_long_runs(
    function: Callable[..., Array], shapes: Sequence[Shape], shape: Shape, dtype: DType, band: int
) -> Callable[..., Array]:
    """`in_bands`, for operands of these shapes. A short row that one of them repeats is tiled."""
    size = math.prod(shape)
    if size >= 8 * _LEAST_RUN and len(shapes) == 2 and shape in shapes:
        side = int(shapes[0] == shape)
        width = shape[-1]
        if 1 < width == math.prod(shapes[side]) == shapes[side][-1] < _LEAST_RUN:
            repeats = pixels_a_run(size // width, width)
            runs = (size // width // repeats, width * repeats)
            banded = in_bands(function, runs, dtype, band)

            def tiled(*arrays: Array) -> Array:
                row, whole = in_runs(arrays[side].ravel(), repeats), arrays[1 - side].reshape(runs)
                return (banded(whole, row) if side else banded(row, whole)).reshape(shape)

            return tiled
    return in_bands(function, shape, dtype, band)


@functools.lru_cache(1024)
def pixels_a_run(count: int, channels: int) -> int:
    """The fewest that divide `count` evenly and make a long run; or else all of them."""
    least = -(-_LEAST_RUN // max(channels, 1))
    return next((n for n in range(least, min(count, 64 * least)) if count % n == 0), max(count, 1))


def in_runs(row: Array, repeats: int) -> Array:
    """A value for each channel, as a matrix of one run."""
    return row[None] if repeats == 1 else row[None].repeat(repeats, 0).reshape(1, -1)
