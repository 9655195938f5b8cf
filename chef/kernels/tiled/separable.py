"""Maxima and integer sums, whose cells may be combined in any order: one axis at a time."""

import functools

import numpy as np

from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.tiled.staging import Fold, stage
from chef.kernels.tiled.streaming import stream
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import LONG_RUN_BYTES, View

# Starting a loop takes as long as passing over this many bytes.
_STREAMING_BYTES = 512
# Up to so many rows are combined quicker one by one than by a reduction, which copies the first.
_FEW_ROWS = 4


def fold_by_axes(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Down the rows, then along them, in about log2(filter) passes each."""
    rows, columns, itemsize = tile.rows, tile.columns, fold.dtype.itemsize
    long_rows = columns.length * tile.channels * itemsize >= LONG_RUN_BYTES
    few_in_place = rows.filter <= 3 and fold.reads_in_place(source)
    if streams_rows(tile, itemsize):
        down = _stream_rows
    elif long_rows and rows.filter > 1 and (rows.stride > 1 or few_in_place):
        down = _fold_picked_rows
    else:
        down = _fold_all_rows
    lines = down(tape, fold.narrowed(source.dtype, min(rows.filter, rows.length)), source, tile)
    plane, row, column, _ = (stride // lines.dtype.itemsize for stride in lines.strides)
    cells = (tile.planes - 1) * plane + (rows.outputs - 1) * row + lines.shape[2] * column
    flat = lines.laid_out((cells,), (lines.dtype.itemsize,))
    if flat.dtype != fold.dtype:
        flat = tape.converted(flat, fold.dtype)
    folded = _slide(tape, fold.operation, flat, columns.filter, tile.channels)
    steps = plane, row, column * columns.stride, 1
    return folded.laid_out(tile.output_shape, tuple(step * itemsize for step in steps))


def streams_rows(geometry: Geometry, itemsize: int) -> bool:
    """Whether one pass that accumulates every row is the cheaper way down the rows."""
    rows, row_cells = geometry.rows, geometry.columns.length * geometry.channels
    run_bytes = (rows.length if row_cells == 1 else row_cells) * itemsize
    return rows.outputs == 1 and run_bytes * rows.length.bit_length() >= _STREAMING_BYTES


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


def _fold_all_rows(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Combines rows as one flat run at every position, and picks the windows afterwards."""
    rows, cells = tile.rows, source.packed()
    padded = any(window.before or window.after for window in (rows, tile.columns))
    if padded or not (fold.reads_in_place(source) and source.is_contiguous):
        cells = stage(tape, fold, source, tile)
    lines = _slide(tape, fold.operation, cells.flat(), rows.filter, cells.shape[2] * tile.channels)
    return lines.laid_out(cells.shape, cells.strides).cut(1, 0, rows.outputs, rows.stride)


def _fold_picked_rows(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """Combines only the rows that windows need, which pays when rows are long."""
    rows, columns, operation = tile.rows, tile.columns, fold.operation
    cells = source
    if not (fold.reads_in_place(source) and source.suits_vector_loops):
        bare = {"before": 0, "after": 0}
        unpadded = tile._replace(rows=rows._replace(**bare), columns=columns._replace(**bare))
        cells = stage(tape, fold, source, unpadded)

    # Neighbouring windows share whole blocks of `stride` rows, so each is combined only once.
    block_rows = rows.stride if 1 < rows.stride <= rows.filter // 2 else rows.filter
    block_count = rows.filter // block_rows
    blocks = _padded_lines(tape, fold, tile, rows.outputs + block_count - 1, cells)
    block = rows._replace(filter=block_rows, outputs=blocks.shape[1])
    _fold_blocks(tape, fold, cells, block, blocks.cut(2, columns.before, columns.length))
    shift = blocks.shape[2] * tile.channels
    lines = _slide(tape, operation, blocks.flat(), block_count, shift, cells)
    lines = lines.laid_out(blocks.shape, blocks.strides).cut(1, 0, rows.outputs)
    for row in range(block_count * block_rows, rows.filter):
        if span := _inside(rows, row, row):
            out = lines.cut(1, span.start, len(span)).cut(2, columns.before, columns.length)
            top = span.start * rows.stride + row - rows.before
            tape.call(operation, out, cells.cut(1, top, len(span), rows.stride), out=out)
    return lines


def _fold_blocks(tape: Tape, fold: Fold, cells: View, block: Window, out: View) -> None:
    """Combines the rows of each window of `block`, leaving out those that lie in the padding."""
    whole = _inside(block, 0, block.filter - 1) or range(0)
    edges = (range(i, i + 1) for i in (*range(whole.start), *range(whole.stop, block.outputs)))
    for span in filter(None, (whole, *edges)):
        start = span.start * block.stride - block.before
        rows = range(max(start, 0), min(start + block.filter, block.length))
        taps = [cells.cut(1, row, len(span), block.stride) for row in rows[: _FEW_ROWS + 1]]
        lines = out.cut(1, span.start, len(span))
        if not taps:
            tape.fill(np.array(fold.padding, fold.dtype), lines)
        elif 1 < len(taps) <= _FEW_ROWS:
            for number, tap in enumerate(taps[1:]):
                tape.call(fold.operation, lines if number else taps[0], tap, out=lines)
        else:
            shape, strides = taps[0].shape, taps[0].strides
            stacked = taps[0].laid_out((len(rows), *shape), (cells.strides[1], *strides))
            tape.call(fold.operation.reduce, stacked, 0, fold.dtype, out=lines)


def _inside(window: Window, first: int, last: int) -> range:
    """The outputs whose window has its cells from `first` to `last` inside the input."""
    stop = (window.before + window.length - 1 - last) // window.stride + 1
    return range(max(-((first - window.before) // window.stride), 0), min(stop, window.outputs))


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
    reduce = functools.partial(fold.operation.reduce, axis=1, dtype=fold.dtype, keepdims=True)
    stream(tape, fold, reduce, source, lines.cut(2, tile.columns.before, source.shape[2]))
    return lines
