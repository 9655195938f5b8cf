"""The ways to combine the cells of a tile's windows. Each gives a view of one value a window."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.kernels.pool_geometry import Geometry
from chef.kernels.staging import Fold, stage
from chef.kernels.tape import Tape
from chef.kernels.views import LONG_RUN_BYTES, View

Array = NDArray[Any]

_CHUNK_BYTES = 256 << 10
# With fewer sums side by side than this, one scalar loop for each beats a vector loop a cell.
FEW_LANES = 16
_ZERO = np.zeros((), np.float32)


def fold_by_axes(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Down the rows, then along them, in about log2(filter) passes each. For unordered folds."""
    columns, itemsize = tile.columns, fold.dtype.itemsize
    down = _stream_rows if streams_rows(tile, itemsize) else _fold_rows
    lines = down(tape, fold, source, tile)
    plane, row, column, _ = lines.strides
    cells = ((tile.planes - 1) * plane + (tile.rows.outputs - 1) * row) // itemsize
    flat = lines.laid_out((cells + lines.shape[2] * tile.channels,), (itemsize,))
    folded = _slide(tape, fold.operation, flat, columns.filter, tile.channels)
    return folded.laid_out(tile.output_shape, (plane, row, column * columns.stride, itemsize))


def streams_rows(geometry: Geometry, itemsize: int) -> bool:
    """Whether one pass that accumulates every row is the cheaper way down the rows."""
    rows = geometry.rows
    row_bytes = geometry.columns.length * geometry.channels * itemsize
    return rows.outputs == 1 and row_bytes * rows.length.bit_length() >= LONG_RUN_BYTES


def fold_by_taps(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Adds each cell of the window in turn, for all windows at once. For ordered folds."""
    staged = stage(tape, fold, source, tile, by_phase=True)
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
    """Runs through the cells of a tile that has one window a plane. For ordered folds."""
    sums = tape.scratch(tile.output_shape, fold.dtype)
    # NumPy adds a run of floats pairwise, but it subtracts them in order: 0 - (0 - a - b - c).
    _stream(tape, fold, np.subtract, source, sums)
    tape.call(np.subtract, _ZERO, sums, out=sums)
    return sums


def _add_taps(cells: Array, row_starts: list[int], column_starts: list[int], out: Array) -> None:
    add, count, sums = np.add, out.size, _ZERO
    for row in row_starts:
        for column in column_starts:
            start = row + column
            sums = add(sums, cells[start : start + count], out)


def _slide(
    tape: Tape, operation: np.ufunc, cells: View, count: int, shift: int, *live: View
) -> View:
    """Each cell of a flat view, combined with the next `count - 1` that lie `shift` apart."""
    if count == 1:
        return cells
    # Halves may overlap in a maximum; in a sum, an odd cell is added afterwards.
    half = count // 2 if operation is np.add else count - count // 2
    odd = count > 2 * half
    kept = (*live, cells) if odd else live
    halves = _slide(tape, operation, cells, half, shift, *kept)
    length = cells.shape[0] - (count - 1) * shift
    out = tape.scratch((length,), cells.dtype, halves, *kept)
    second = halves.cut(0, count // 2 * shift, length)
    tape.call(operation, halves.cut(0, 0, length), second, out=out)
    if odd:
        tape.call(operation, out, cells.cut(0, (count - 1) * shift, length), out=out)
    return out


def _fold_rows(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Each window's rows combined, as [plane, output row, padded column, channel]."""
    rows, columns, operation = tile.rows, tile.columns, fold.operation
    long_rows = columns.length * tile.channels * fold.dtype.itemsize >= LONG_RUN_BYTES
    in_place = fold.reads_in_place(source) and rows.before == rows.after == 0
    # Long rows are picked by stride as they are combined. Short ones are all combined as one
    # flat run, and picked later.
    picks = long_rows and rows.filter > 1 and (rows.stride > 1 or (in_place and rows.filter <= 3))
    if picks:
        in_place = in_place and source.suits_vector_loops
    else:
        in_place = in_place and source.is_contiguous and columns.before == columns.after == 0
    if in_place:
        cells = source if picks else source.packed()
    else:
        staged = stage(tape, fold, source, tile)
        cells = staged.laid_out(staged.shape[2:], staged.strides[2:])
    if not picks:
        lines = _slide(tape, operation, cells.flat(), rows.filter, cells.shape[2] * tile.channels)
        return lines.laid_out(cells.shape, cells.strides).cut(1, 0, rows.outputs, rows.stride)

    # Neighbouring windows share whole blocks of `stride` rows, so each is combined only once.
    shares = rows.stride > 1 and rows.filter >= 2 * rows.stride
    block_rows = rows.stride if shares else rows.filter
    block_count = rows.filter // block_rows
    height = rows.outputs + block_count - 1
    blocks = _padded_lines(tape, fold, tile, height, cells)
    left, width = columns.before if in_place else 0, cells.shape[2]
    out, total = blocks.cut(2, left, width), cells.cut(1, 0, height, rows.stride)
    for row in range(1, block_rows):
        tape.call(operation, total, cells.cut(1, row, height, rows.stride), out=out)
        total = out
    flat = _slide(
        tape, operation, blocks.flat(), block_count, blocks.shape[2] * tile.channels, cells
    )
    lines = flat.laid_out(blocks.shape, blocks.strides).cut(1, 0, rows.outputs)
    out = lines.cut(2, left, width)
    for row in range(block_count * block_rows, rows.filter):
        tape.call(operation, out, cells.cut(1, row, rows.outputs, rows.stride), out=out)
    return lines


def _padded_lines(tape: Tape, fold: Fold, tile: Geometry, height: int, *live: View) -> View:
    """Scratch rows of the tile's padded width, with the padding filled in."""
    columns = tile.columns
    stop = columns.before + columns.length
    shape = tile.planes, height, stop + columns.after, tile.channels
    lines = tape.scratch(shape, fold.dtype, *live)
    padding = np.array(fold.padding, fold.dtype)
    tape.fill(padding, lines.cut(2, 0, columns.before))
    tape.fill(padding, lines.cut(2, stop, columns.after))
    return lines


def _stream_rows(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    lines = _padded_lines(tape, fold, tile, 1)
    _stream(tape, fold, fold.operation, source, lines.cut(2, tile.columns.before, source.shape[2]))
    return lines


def _stream(tape: Tape, fold: Fold, operation: np.ufunc, source: View, out: View) -> None:
    """Reduces `source` over the axes on which `out` has one entry, rows before columns."""
    planes, height, width, channels = source.shape
    lanes = out.shape[2]
    first = fold.dtype.type(0 if fold.operation is np.add else fold.padding)

    def reduce(cells: View, **start: Any) -> None:
        if lanes < width:
            plane, _, column, channel = cells.strides
            shape = planes, cells.shape[1] * cells.shape[2], 1, channels
            cells = cells.laid_out(shape, (plane, column, column, channel))
        step = 1 if lanes * channels < FEW_LANES else channels
        call = functools.partial(operation.reduce, axis=1, dtype=fold.dtype, keepdims=True, **start)
        for channel in range(0, channels, step):
            tape.call(call, cells.cut(3, channel, step), out=out.cut(3, channel, step))

    if fold.reads_in_place(source) and (lanes == width or source.cut(0, 0, 1).is_contiguous):
        reduce(source, initial=first)
        return
    chunk = max(1, _CHUNK_BYTES // (planes * width * channels * fold.dtype.itemsize))
    for top in range(0, height, chunk):
        part = source.cut(1, top, min(chunk, height - top))
        # One entry in front of the chunk carries the result so far.
        entries = part.shape[1] * width // lanes
        staged = tape.scratch((planes, 1 + entries, lanes, channels), fold.dtype, out)
        cells = staged.cut(1, 1, entries)
        strides = staged.strides[0], *cells._replace(shape=part.shape).packed().strides[1:]
        tape.copy(part, cells.laid_out(part.shape, strides))
        if fold.lift is not None:
            tape.call(fold.lift, out=cells)
        if top:
            tape.copy(out, staged.cut(1, 0, 1))
        else:
            tape.fill(first, staged.cut(1, 0, 1))
        reduce(staged)
