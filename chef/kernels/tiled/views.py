"""Strided regions of arrays that do not exist yet, so that slicing is paid for once."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

SOURCE, TARGET, EXTRA = range(3)
"""The arrays that each run brings. Every higher number is a slot of scratch memory."""
FIRST_SLOT = 3

LONG_RUN_BYTES = 1024
"""From here on, starting one of NumPy's vector loops costs less than running it."""


class View(NamedTuple):
    """A region of the array numbered `home`. Offset and strides are in bytes."""

    home: int
    dtype: np.dtype[Any]
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def whole(cls, home: int, dtype: np.dtype[Any], shape: tuple[int, ...]) -> "View":
        strides, step = [], dtype.itemsize
        for length in reversed(shape):
            strides.append(step)
            step *= length
        return cls(home, dtype, 0, shape, tuple(reversed(strides)))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def run_bytes(self) -> int:
        """The length of the unbroken stretches of memory that it consists of."""
        run = self.dtype.itemsize
        for length, stride in zip(reversed(self.shape), reversed(self.strides)):
            if length > 1 and stride != run:
                break
            run *= length
        return run

    @property
    def is_contiguous(self) -> bool:
        return self.run_bytes == self.size * self.dtype.itemsize

    @property
    def suits_vector_loops(self) -> bool:
        return self.run_bytes >= min(LONG_RUN_BYTES, self.size * self.dtype.itemsize)

    def distance(self, index: tuple[int, ...]) -> int:
        """The bytes from the first cell to another. The index may leave out the last axes."""
        return sum(map(operator.mul, index, self.strides))

    def cut(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        """`count` entries along an axis, `step` apart."""
        shape, strides = list(self.shape), list(self.strides)
        offset = self.offset + start * strides[axis]
        shape[axis] = count
        strides[axis] *= step
        return View(self.home, self.dtype, offset, tuple(shape), tuple(strides))

    def laid_out(self, shape: tuple[int, ...], strides: tuple[int, ...]) -> "View":
        """Another region with the same first cell."""
        return View(self.home, self.dtype, self.offset, shape, strides)

    def packed(self) -> "View":
        """The contiguous region with the same first cell and shape."""
        return self.laid_out(self.shape, View.whole(self.home, self.dtype, self.shape).strides)

    def flat(self) -> "View":
        """A contiguous region as one axis."""
        return self.laid_out((self.size,), (self.dtype.itemsize,))


def bits_dtype(size: int) -> np.dtype[Any]:
    """The dtype in which NumPy moves items of this many bytes quickest."""
    return np.dtype(f"u{size}" if size in (1, 2, 4, 8) else f"V{size}")


def merged(first: View, second: View) -> tuple[View, View]:
    """Two regions of one shape, with as few axes as both allow."""
    axes: list[tuple[int, int, int]] = []
    for length, one, other in zip(first.shape, first.strides, second.strides):
        if axes and axes[-1][1:] == (one * length, other * length):
            axes[-1] = (axes[-1][0] * length, one, other)
        elif length > 1:
            axes.append((length, one, other))
    shape, ones, others = zip(*axes or [(1, first.dtype.itemsize, second.dtype.itemsize)])
    return first.laid_out(shape, ones), second.laid_out(shape, others)
