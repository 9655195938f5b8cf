"""Resizing of NHWC images."""

from collections.abc import Callable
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
    row_pairs, column_pairs = rows.neighbours(fixed_point), columns.neighbours(fixed_point)

    def kernel(x: Array) -> Array:
        lines = [x.take(indices, 1) * weights[:, None, None] for indices, weights in row_pairs]
        total = np.zeros((len(x), rows.new_size, columns.new_size, x.shape[3]), lines[0].dtype)
        for indices, weights in column_pairs:
            for line in lines:
                corner = line.take(indices, 2)
                corner *= weights[:, None]
                total += corner
        if fixed_point:
            return rounding_right_shift(total, 20).astype(dtype)
        return total if dtype.kind == "f" else (total + 0.5).astype(dtype)

    return kernel
