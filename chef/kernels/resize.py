"""Resizing of NHWC images."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from chef.arrays import Array, DType, Shape
from chef.kernels.numerics.fixed_point import round_half_away

_ONE, _HALF = 1 << 10, 1 << 19
# Values in a band of output rows: few enough to stay in the cache through all their passes.
_BAND = 1 << 15


class _Neighbours(NamedTuple):
    """A row for each output: the value before it and the one after it, and their weights."""

    places: Array
    weights: Array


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

    def neighbours(self, fixed_point: bool, dtype: type) -> _Neighbours:
        at: Array
        if fixed_point:
            start, step = self._fixed_point_steps()
            one, at = _ONE, np.arange(self.new_size, dtype=np.int64) * step + start
        else:
            one, at = 1, self.positions() - 0.5 * self.half_pixel_centers
        before, after = self._inside(at // one), self._inside(-(-at // one))
        weight = at - one * before.astype(at.dtype)
        weights: Array = np.array([one - weight, weight], dtype)
        return _Neighbours(np.array([before, after]).T.copy(), weights.T.copy())

    def overshoots(self) -> bool:
        """Whether the rounded step of the fixed-point kernel carries it beyond the last value."""
        start, step = self._fixed_point_steps()
        return start + (self.new_size - 1) * step >= _ONE * self.size

    def _fixed_point_steps(self) -> tuple[int, int]:
        span, new_span = self.ratio()
        step = (_ONE * span + new_span // 2) // new_span
        return step // 2 - _ONE // 2 if self.half_pixel_centers else 0, step

    def _inside(self, indices: Array) -> Array:
        return np.minimum(np.maximum(indices.astype(np.intp), 0), self.size - 1)


def nearest_neighbour(rows: Sampling, columns: Sampling) -> Callable[[Array], Array]:
    """Columns are the dearer to pick, so that is done where there are fewer rows."""
    down, across = rows.nearest(), columns.nearest()
    if rows.new_size < rows.size:
        return lambda x: x.take(down, 1).take(across, 2)
    return lambda x: x.take(across, 2).take(down, 1)


def bilinear(
    rows: Sampling,
    columns: Sampling,
    shape: Shape,
    dtype: DType,
    *,
    single_rounding: bool = False,
    repeatable: bool = False,
) -> Callable[[Array], Array]:
    """For an output of `shape`. Signed integers have weights of ten bits; uint8 has float32.

    `repeatable` floats have the same last bits on every processor, so they keep away from BLAS.
    """
    if rows.size == columns.size == 1 and dtype.kind != "f":
        return nearest_neighbour(rows, columns)
    (batch, height, width, channels), fixed_point = shape, dtype.kind == "i"
    wide = np.float32 if not fixed_point else np.int32 if dtype.itemsize == 1 else np.int64
    down, across = (axis.neighbours(fixed_point, wide) for axis in (rows, columns))
    # In uint8 rounding errors show, so the corners are added in LiteRT's order, unless the weights
    # have so few bits that there are none.
    by_corners = dtype.kind == "u" and any((n.weights * 128 % 1).any() for n in (down, across))
    # Columns are the dearer to mix, so that is done where there are fewer rows.
    columns_first = height > rows.size and not by_corners
    rows_first = not (columns_first or by_corners or repeatable) and columns.size <= 4 * width
    mix_rows = _sum_of_rows if fixed_point or repeatable else _product_with_rows
    step = max(_BAND // (batch * width * channels), 1)
    bands = [_Band.of(down, slice(top, top + step)) for top in range(0, height, step)]
    # Repeating the weights gives NumPy whole rows to multiply, however few the channels.
    sides = [*zip(across.places.T.copy(), across.weights.T[..., None].repeat(channels, 2))]

    def mix_columns(lines: Array, out: Array | None = None) -> Array:
        left, right = (_scaled(lines.take(at, 2), weights) for at, weights in sides)
        return np.add(left, right, left if out is None else out)

    def corners(lines: Array, mix: _Neighbours) -> Iterator[Array]:
        for column, sideways in sides:
            for term in _weighted_rows(lines.take(column, 2).astype(wide), mix):
                yield _scaled(term, sideways)

    def interpolate(lines: Array, mix: _Neighbours, out: Array | None) -> Array:
        if by_corners:
            return functools.reduce(operator.iadd, corners(lines, mix))
        if rows_first:
            return mix_columns(mix_rows(lines, mix, None), out)
        return mix_rows(lines if columns_first else mix_columns(lines), mix, out)

    def kernel(x: Array) -> Array:
        result = np.empty(shape, dtype)
        if columns_first:
            given, x = x, np.empty((batch, rows.size, width, channels), wide)
            for top in range(0, rows.size, step):
                mix_columns(given[:, top : top + step], x[:, top : top + step])
        for outputs, inputs, mix in bands:
            out = result[:, outputs]
            total = interpolate(x[:, inputs], mix, out if dtype.kind == "f" else None)
            if fixed_point:
                total += _HALF if single_rounding else (total >> 8 * total.itemsize - 1) + _HALF
                out[...] = np.right_shift(total, 20, total)
            elif dtype.kind == "u":
                out[...] = np.add(total, np.float32(0.5), total)
        return result

    return kernel


class _Band(NamedTuple):
    """Some output rows, the input rows that they need, and how they mix those."""

    outputs: slice
    inputs: slice | Array
    mix: _Neighbours

    @classmethod
    def of(cls, down: _Neighbours, outputs: slice) -> "_Band":
        places, weights = down.places[outputs], down.weights[outputs]
        first, stop = places.item(0), places.item(-1) + 1
        if stop - first > places.size:
            pairs = np.arange(places.size).reshape(-1, 2)
            return cls(outputs, places.ravel(), _Neighbours(pairs, weights))
        return cls(outputs, slice(first, stop), _Neighbours(places - first, weights))


def _weighted_rows(image: Array, mix: _Neighbours) -> Iterator[Array]:
    for rows, weights in zip(mix.places.T, mix.weights.T):
        yield _scaled(image.take(rows, 1), weights[:, None, None])


def _sum_of_rows(image: Array, mix: _Neighbours, out: Array | None) -> Array:
    upper, lower = _weighted_rows(image, mix)
    return np.add(upper, lower, upper if out is None else out)


def _product_with_rows(image: Array, mix: _Neighbours, out: Array | None) -> Array:
    """BLAS takes one pass for both products and their sum."""
    batch, count = len(image), len(mix.places)
    pairs = image.take(mix.places, 1).reshape(batch, count, 2, -1).astype(np.float32, copy=False)
    out = np.empty((batch, count, *image.shape[2:]), np.float32) if out is None else out
    np.matmul(mix.weights[:, None], pairs, out.reshape(batch, count, 1, -1))
    return out


def _scaled(values: Array, weights: Array) -> Array:
    """In place, if the values have the weights' type."""
    values = values.astype(weights.dtype, copy=False)
    values *= weights
    return values
