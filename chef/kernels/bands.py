"""Elementwise work a band at a time, so that its temporaries stay small and in the cache."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from chef.arrays import Array, DType, Shape

_Result = TypeVar("_Result")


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
