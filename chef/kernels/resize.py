"""Resizing of NHWC images."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.fixed_point import round_half_away, shift_right_in_place

_ONE = 1 << 10
# Values in a band of output rows: few enough to stay in the cache through all their passes.
_BAND = 1 << 15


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
            start, step = self._fixed_point_steps()
            one, at = _ONE, np.arange(self.new_size, dtype=np.int64) * step + start
        else:
            one, at = 1, self.positions() - 0.5 * self.half_pixel_centers
        before, after = self._inside(at // one), self._inside(-(-at // one))
        weight = at - one * before.astype(at.dtype)
        return [(before, one - weight), (after, weight)]

    def overshoots(self) -> bool:
        """Whether the rounded step of the fixed-point kernel carries it beyond the last value."""
        start, step = self._fixed_point_steps()
        return start + (self.new_size - 1) * step >= _ONE * self.size

    def _fixed_point_steps(self) -> tuple[int, int]:
        span, new_span = self.ratio()
        step = (_ONE * span + new_span // 2) // new_span
        return step // 2 - _ONE // 2 if self.half_pixel_centers else 0, step

    def _inside(self, indices: Array) -> Array:
        return np.asarray(np.clip(indices, 0, self.size - 1), np.intp)


def nearest_neighbour(rows: Sampling, columns: Sampling) -> Callable[[Array], Array]:
    row_indices, column_indices = rows.nearest(), columns.nearest()
    return lambda x: x.take(column_indices, 2).take(row_indices, 1)


def bilinear(
    rows: Sampling, columns: Sampling, dtype: np.dtype[Any], single_rounding: bool = False
) -> Callable[[Array], Array]:
    """Signed integers have weights of ten bits; uint8 is interpolated in float32."""
    fixed_point = dtype.kind == "i"
    wide = np.float32 if not fixed_point else np.int32 if dtype.itemsize == 1 else np.int64
    down = [
        (at, weights.astype(wide)[:, None, None]) for at, weights in rows.neighbours(fixed_point)
    ]
    across = columns.neighbours(fixed_point)

    def weighted_rows(lines: Array, band: slice) -> Iterator[Array]:
        for indices, weights in down:
            yield _scaled(lines.take(indices[band], 1), weights[band])

    def kernel(x: Array) -> Array:
        # Repeating the weights gives NumPy whole rows to multiply, however few the channels.
        sides = [
            (x.take(at, 2).astype(wide, copy=False), w.astype(wide)[:, None].repeat(x.shape[3], 1))
            for at, w in across
        ]
        if dtype.kind != "u":
            lines = _total(_scaled(*side) for side in sides)
        out = np.empty((x.shape[0], rows.new_size, columns.new_size, x.shape[3]), dtype)
        height = max(1, _BAND // out[:, 0].size)
        for band in (slice(top, top + height) for top in range(0, rows.new_size, height)):
            if dtype.kind == "u":
                # Here rounding errors show, so the four corners are added in LiteRT's order.
                corners = (
                    _scaled(term, weights)
                    for side, weights in sides
                    for term in weighted_rows(side, band)
                )
                out[:, band] = _total(corners) + 0.5
            else:
                total = _total(weighted_rows(lines, band))
                out[:, band] = _rounded(total, single_rounding) if fixed_point else total
        return out

    return kernel


def _rounded(total: Array, single_rounding: bool) -> Array:
    return (total + (1 << 19)) >> 20 if single_rounding else shift_right_in_place(total, 20)


def _scaled(values: Array, weights: Array) -> Array:
    values *= weights
    return values


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.iadd, terms)
