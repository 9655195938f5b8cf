"""From a pool's geometry and arithmetic to a function that runs it."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.pools import trimmed
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.tiled import Pool
from chef.kernels.tiled.ordered_sums import fold_by_taps, fold_one_window, one_by_one_is_faster
from chef.kernels.tiled.pool_tiling import choose_extent, cut_tiles
from chef.kernels.tiled.separable import fold_by_axes, streams_rows
from chef.kernels.tiled.staging import Fold
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.tiles import Tile, play, tile_bytes, useful_threads
from chef.kernels.tiled.views import SOURCE, TARGET, View

Finish = Callable[[Tape, View, Geometry, View], None]
"""Records the way from a tile's folded windows to its results, which are contiguous."""

_ROW_TO_COLUMN_COST = 64
_LEAST_CHUNK_ROWS = 4


def plan_pool(
    geometry: Geometry, dtype: np.dtype[Any], fold: Fold, finish: Finish, threads: int
) -> Pool:
    shape = geometry.output_shape
    if 0 in shape:
        return lambda x: np.empty(shape, dtype)
    geometry = _simplified(geometry, fold.dtype.itemsize)
    stride_area = geometry.rows.stride * geometry.columns.stride
    passes = geometry.most_cells // stride_area
    work = math.prod(geometry.input_shape) * fold.dtype.itemsize
    threads = useful_threads(threads, work * max(1, passes // 8 if fold.is_ordered else 1))
    budget = tile_bytes(threads)
    if threads > 1 and stride_area > 1 and work >= 2 * threads * budget:
        # Strides shorten each call, and threads queue for the interpreter lock between calls.
        budget *= 2
    # Recorded only once the output is known to fit in memory.
    tiles = functools.cache(lambda: _record_tiles(geometry, dtype, fold, finish, budget))

    def pool(x: Array) -> Array:
        out = np.empty(shape, dtype)
        play(tiles(), (np.ascontiguousarray(x), out), threads)
        return out

    return pool


def _record_tiles(
    geometry: Geometry, dtype: np.dtype[Any], fold: Fold, finish: Finish, budget: int
) -> list[Tile]:
    itemsize, held = fold.dtype.itemsize, geometry
    if not fold.is_ordered and streams_rows(geometry, itemsize):
        # Rows are taken a chunk at a time, so the tile need not hold them all.
        row_bytes = geometry.columns.length * geometry.channels * itemsize
        chunk = min(geometry.rows.length, max(_LEAST_CHUNK_ROWS, budget // row_bytes))
        held = geometry._replace(rows=_one_window(chunk))
    extent = choose_extent(held, itemsize, budget)
    combine = fold_by_taps if fold.is_ordered else fold_by_axes
    if fold.is_ordered and one_by_one_is_faster(geometry, math.prod(extent)):
        planes = max(1, budget // (geometry.most_cells * geometry.channels * itemsize))
        combine, extent = fold_one_window, (planes, 1, 1, geometry.channels)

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


def _simplified(geometry: Geometry, itemsize: int) -> Geometry:
    """The same pool without needless padding, and a whole-image window cut into handy rows."""
    rows, columns = trimmed(geometry.rows), trimmed(geometry.columns)
    if rows == _one_window(rows.length) and columns == _one_window(columns.length):
        cells = rows.length * columns.length
        width = _handy_width(cells, geometry.channels, itemsize) or columns.length
        rows, columns = _one_window(cells // width), _one_window(width)
    return geometry._replace(rows=rows, columns=columns)


def _handy_width(cells: int, channels: int, itemsize: int) -> int | None:
    if channels == 1:
        # The cells of a plane are then one run, which a single vector loop reduces.
        return 1
    # Each row costs the start of a loop, and each column some ten passes along the row.
    ideal = min(math.isqrt(_ROW_TO_COLUMN_COST * cells // (channels * itemsize)) + 1, cells)
    return next((width for width in range(ideal, ideal // 4, -1) if cells % width == 0), None)


def _one_window(length: int) -> Window:
    return Window(length, length, length, 0, 0, 1)
