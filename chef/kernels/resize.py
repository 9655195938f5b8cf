"""Resizing of NHWC images."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chef.arrays import Array, DType, Shape
from chef.kernels.numerics.fixed_point import round_half_away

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
    rows: Sampling, columns: Sampling, shape: Shape, dtype: DType, single_rounding: bool = False
) -> Callable[[Array], Array]:
    """For an output of `shape`. Signed integers have weights of ten bits; uint8 has float32."""
    fixed_point = dtype.kind == "i"
    wide = np.float32 if not fixed_point else np.int32 if dtype.itemsize == 1 else np.int64
    # Repeating the weights gives NumPy whole rows to multiply, however few the channels.
    across = [
        (at, weights.astype(wide)[:, None].repeat(shape[3], 1))
        for at, weights in columns.neighbours(fixed_point)
    ]
    down = rows.neighbours(fixed_point)
    # In uint8 rounding errors show, so the corners are added in LiteRT's order, unless the weights
    # have so few bits that there are none.
    by_corners = dtype.kind == "u" and any((w * 128 % 1).any() for _, w in (*across, *down))
    height = max(1, _BAND // (shape[0] * shape[2] * shape[3]))
    bands = [_band(down, slice(top, top + height), wide) for top in range(0, shape[1], height)]

    def interpolate(lines: Array, band: _Band) -> Array:
        sides = [(lines.take(at, 2), weights) for at, weights in across]
        if by_corners:
            corners = (_scaled(term, w) for side, w in sides for term in band.weighted(side))
            return _total(corners) + np.float32(0.5)
        total = _total(band.weighted(_total(_scaled(*side) for side in sides)))
        if not fixed_point:
            return total + np.float32(0.5) if dtype.kind == "u" else total
        total += (1 << 19) if single_rounding else (total >> 8 * total.itemsize - 1) + (1 << 19)
        return total >> 20

    def kernel(x: Array) -> Array:
        out = np.empty(shape, dtype)
        for band in bands:
            out[:, band.outputs] = interpolate(x[:, band.inputs].astype(wide, copy=False), band)
        return out

    return kernel


class _Band(NamedTuple):
    """Some output rows, the input rows that they need, and how they mix those."""

    outputs: slice
    inputs: slice | Array
    neighbours: list[tuple[Array, Array]]

    def weighted(self, lines: Array) -> Iterator[Array]:
        return (_scaled(lines.take(at, 1), weights) for at, weights in self.neighbours)


def _band(neighbours: list[tuple[Array, Array]], outputs: slice, wide: type) -> _Band:
    needed = np.union1d(*(at[outputs] for at, _ in neighbours))
    run = slice(needed[0], needed[-1] + 1)
    mixes: list[tuple[Array, Array]] = [
        (needed.searchsorted(at[outputs]), weights[outputs, None, None].astype(wide))
        for at, weights in neighbours
    ]
    return _Band(outputs, run if run.stop - run.start == len(needed) else needed, mixes)


def _scaled(values: Array, weights: Array) -> Array:
    values *= weights
    return values


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.iadd, terms)
