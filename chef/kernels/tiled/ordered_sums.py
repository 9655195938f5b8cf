"""Sums of floats that add each window's cells in row order. Each gives a view of the sums."""

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.windows import Geometry
from chef.kernels.tiled.staging import Fold, stage_by_phase
from chef.kernels.tiled.streaming import stream
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import View

# With fewer sums side by side than this, one scalar loop for each beats a vector loop a cell.
_FEW_CHANNELS = 4
_ZERO = np.zeros((), np.float32)
# Rough costs in nanoseconds.
_CALL, _VECTOR_CELL, _SCALAR_CELL, _LOOP_START, _TILE = 600, 0.12, 1.0, 4, 6000


def one_by_one_is_faster(geometry: Geometry, outputs_a_tile: int) -> bool:
    """Compares what one cell of one sum costs in `fold_one_window` and in `fold_by_taps`."""
    channels = geometry.channels
    by_taps = 2 * _VECTOR_CELL + _CALL / outputs_a_tile
    loop = _SCALAR_CELL if channels < _FEW_CHANNELS else _VECTOR_CELL + _LOOP_START / channels
    return loop + _TILE / (geometry.most_cells * channels * geometry.planes) < by_taps


def fold_by_taps(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Adds each cell of the window in turn, for all windows at once."""
    staged = stage_by_phase(tape, fold, source, tile)
    itemsize = fold.dtype.itemsize
    row_phase, column_phase, plane, row, column, _ = (s // itemsize for s in staged.strides)
    rows, columns = tile.rows, tile.columns
    row_starts = [k % rows.stride * row_phase + k // rows.stride * row for k in range(rows.filter)]
    column_starts = [
        k % columns.stride * column_phase + k // columns.stride * column
        for k in range(columns.filter)
    ]
    last = (tile.planes - 1) * plane + (rows.outputs - 1) * row + (columns.outputs - 1) * column
    sums = tape.scratch((last + tile.channels,), fold.dtype, staged)
    tape.call(_add_taps, staged.flat(), row_starts, column_starts, out=sums)
    return sums.laid_out(tile.output_shape, staged.strides[2:])


def fold_one_window(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Runs through the cells of a tile that has one window a plane."""
    sums = tape.scratch(tile.output_shape, fold.dtype)
    stream(tape, fold, _add_in_order, source, sums)
    return sums


def _add_in_order(cells: Array, out: Array) -> None:
    """Sums [plane, cell, 1, channel] from +0.0, one cell at a time."""
    if out.shape[3] >= _FEW_CHANNELS:
        np.einsum("pnwc->pwc", cells, out=out[:, 0])
        return
    # NumPy adds a run of floats pairwise, but it subtracts them in order: 0 - (0 - a - b - c).
    for channel in range(out.shape[3]):
        np.subtract.reduce(cells[:, :, 0, channel], 1, out=out[:, 0, 0, channel], initial=0)
    np.subtract(_ZERO, out, out=out)


def _add_taps(cells: Array, row_starts: list[int], column_starts: list[int], out: Array) -> None:
    add, count, sums = np.add, out.size, _ZERO
    for row in row_starts:
        for column in column_starts:
            start = row + column
            sums = add(sums, cells[start : start + count], out)
