"""From a pool's geometry and arithmetic to a function that runs it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.kernels import folding
from chef.kernels.pool_geometry import Geometry, trimmed
from chef.kernels.pool_tiling import choose_extent, cut_tiles
from chef.kernels.staging import Fold
from chef.kernels.tape import Tape
from chef.kernels.tiles import Tile, play, tile_bytes, useful_threads
from chef.kernels.views import SOURCE, TARGET, View
from chef.kernels.windows import Window

Array = NDArray[Any]
Pool = Callable[[Array], Array]
Finish = Callable[[Tape, View, Geometry, View], None]
"""Records the way from a tile's folded windows to its results, which are contiguous."""

# Rough costs in nanoseconds, to choose between the two ways of adding in order.
_CALL, _VECTOR_CELL, _SCALAR_CELL, _LOOP_START, _TILE = 600, 0.12, 1.0, 20, 6000
_WHOLE_IMAGE_ROW_CELLS = 8192
_STREAMED_ROWS = 4


def plan_pool(
    geometry: Geometry, dtype: np.dtype[Any], fold: Fold, finish: Finish, threads: int
) -> Pool:
    shape = geometry.output_shape
    if 0 in shape:
        return lambda x: np.empty(shape, dtype)
    geometry = _simplified(geometry)
    passes = geometry.most_cells // (geometry.rows.stride * geometry.columns.stride)
    work = math.prod(geometry.input_shape) * fold.dtype.itemsize
    threads = useful_threads(threads, work * max(1, passes // 8 if fold.is_ordered else 1))
    # Recorded only once the output is known to fit in memory.
    tiles = functools.cache(
        lambda: _record_tiles(geometry, dtype, fold, finish, tile_bytes(threads))
    )

    def pool(x: Array) -> Array:
        out = np.empty(shape, dtype)
        play(tiles(), (np.ascontiguousarray(x), out), threads)
        return out

    return pool


def _record_tiles(
    geometry: Geometry, dtype: np.dtype[Any], fold: Fold, finish: Finish, budget: int
) -> list[Tile]:
    itemsize, held = fold.dtype.itemsize, geometry
    if not fold.is_ordered and folding.streams_rows(geometry, itemsize):
        held = geometry._replace(rows=_one_window(min(geometry.rows.length, _STREAMED_ROWS)))
    extent = choose_extent(held, itemsize, budget)
    combine = folding.fold_by_taps if fold.is_ordered else folding.fold_by_axes
    if fold.is_ordered and _one_by_one_is_faster(geometry, math.prod(extent)):
        planes = max(1, budget // (geometry.most_cells * geometry.channels * itemsize))
        combine, extent = folding.fold_one_window, (planes, 1, 1, geometry.channels)

    def record(source: View, tile: Geometry, target: View) -> Tape:
        tape = Tape()
        folded = combine(tape, fold, source, tile)
        out = target if target.is_contiguous else tape.scratch(target.shape, dtype, folded)
        finish(tape, folded, tile, out)
        if out is not target:
            tape.copy(out, target)
        return tape

    source = View.whole(SOURCE, dtype, geometry.input_shape)
    target = View.whole(TARGET, dtype, geometry.output_shape)
    return cut_tiles(geometry, extent, source, target, record)


def _one_by_one_is_faster(geometry: Geometry, outputs_a_tile: int) -> bool:
    """Compares the cost for one cell of one window's sum."""
    channels = geometry.channels
    by_taps = 2 * _VECTOR_CELL + _CALL / outputs_a_tile
    loop = _SCALAR_CELL if channels < folding.FEW_LANES else _VECTOR_CELL + _LOOP_START / channels
    return loop + _TILE / (geometry.most_cells * channels * geometry.planes) < by_taps


def _simplified(geometry: Geometry) -> Geometry:
    """The same pool without needless padding, and a whole-image window cut into handy rows."""
    rows, columns = trimmed(geometry.rows), trimmed(geometry.columns)
    if rows == _one_window(rows.length) and columns == _one_window(columns.length):
        cells = rows.length * columns.length
        ideal = max(1, min(_WHOLE_IMAGE_ROW_CELLS // geometry.channels, math.isqrt(cells) * 4))
        width = next(width for width in range(ideal, 0, -1) if cells % width == 0)
        if 8 * width >= ideal:
            rows, columns = _one_window(cells // width), _one_window(width)
    return geometry._replace(rows=rows, columns=columns)


def _one_window(length: int) -> Window:
    return Window(length, length, length, 0, 0, 1)
