"""Resizing of NHWC images."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chef.kernels.elementary import Array
from chef.kernels.fixed_point import round_half_away, rounding_right_shift

_ONE = 1 << 10


class Sampling(NamedTuple):
    """How one axis of `size` values becomes one of `new_size`."""

    size: int
    new_size: int
    align_corners: bool
    half_pixel_centers: bool

    def ratio(self) -> tuple[int, int]:
        aligned = self.align_corners and self.new_size > 1
        return self.size - aligned, self.new_size - aligned

    def positions(self) -> Array:
        """Where each output lies in the input, counted from the edge."""
        span, new_span = self.ratio()
        centres = np.arange(self.new_size, dtype=np.float32) + 0.5 * self.half_pixel_centers
        return centres * (np.float32(span) / np.float32(new_span))

    def nearest(self) -> Array:
        snap = round_half_away if self.align_corners else np.floor
        return self._inside(snap(self.positions()))

    def neighbours(self, fixed_point: bool) -> list[tuple[Array, Array]]:
        """The index and weight of the value before each output, then of the one after it."""
        at: Array
        if fixed_point:
            span, new_span = self.ratio()
            step = (_ONE * span + new_span // 2) // new_span
            start = step // 2 - _ONE // 2 if self.half_pixel_centers else 0
            one, at = _ONE, np.arange(self.new_size, dtype=np.int64) * step + start
        else:
            one, at = 1, self.positions() - 0.5 * self.half_pixel_centers
        before, after = self._inside(at // one), self._inside(-(-at // one))
        weight = at - one * before.astype(at.dtype)
        return [(before, one - weight), (after, weight)]

    def _inside(self, indices: Array) -> Array:
        return np.asarray(np.clip(indices, 0, self.size - 1), np.intp)


def nearest_neighbour(rows: Sampling, columns: Sampling) -> Callable[[Array], Array]:
    row_indices, column_indices = rows.nearest(), columns.nearest()
    return lambda x: x.take(column_indices, 2).take(row_indices, 1)


def bilinear(rows: Sampling, columns: Sampling, dtype: np.dtype[Any]) -> Callable[[Array], Array]:
    """Signed integers have weights of ten bits; uint8 is interpolated in float32."""
    fixed_point = dtype.kind == "i"
    neighbours = {1: rows.neighbours(fixed_point), 2: columns.neighbours(fixed_point)}
    wide = np.float32 if not fixed_point else np.int32 if dtype.itemsize == 1 else np.int64

    def weighted(x: Array, axis: int) -> Iterator[Array]:
        for indices, weights in neighbours[axis]:
            term = x.take(indices, axis)
            # Repeating the weights gives NumPy whole rows to multiply, however few the channels.
            across = weights[:, None, None] if axis == 1 else weights[:, None].repeat(x.shape[3], 1)
            term *= across.astype(wide)
            yield term

    def kernel(x: Array) -> Array:
        x = x.astype(wide, copy=False)
        if dtype.kind == "u":
            # Here rounding errors show, so the four corners are added in LiteRT's order.
            corners = zip(*(weighted(line, 2) for line in weighted(x, 1)))
            return (_total(itertools.chain(*corners)) + 0.5).astype(dtype)
        total = _total(weighted(_total(weighted(x, 2)), 1))
        return rounding_right_shift(total, 20).astype(dtype) if fixed_point else total

    return kernel


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.iadd, terms)
