"""Reducing a window that may be too large to stage, a chunk of its rows at a time."""

from collections.abc import Callable

from chef.kernels.tiled.staging import Fold
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import View

_CHUNK_BYTES = 1 << 20


def stream(tape: Tape, fold: Fold, reduce: Callable[..., object], source: View, out: View) -> None:
    """Reduces the rows of `source`; and its columns too, row by row, if `out` has only one."""
    planes, height, width, channels = source.shape
    entries_a_row = width // out.shape[2]
    if fold.reads_in_place(source) and (entries_a_row == 1 or source.cut(0, 0, 1).is_contiguous):
        plane, row, column, channel = source.strides
        strides = plane, row if entries_a_row == 1 else column, column, channel
        entries = source.laid_out((planes, height * entries_a_row, *out.shape[2:]), strides)
        tape.call(reduce, entries, out=out)
        return
    chunk = max(1, _CHUNK_BYTES // (planes * width * channels * fold.dtype.itemsize))
    for top in range(0, height, chunk):
        part = source.cut(1, top, min(chunk, height - top))
        count = part.shape[1] * entries_a_row
        # From the second chunk on, an entry in front carries the result so far.
        carried = min(top, 1)
        entries = tape.scratch((planes, carried + count, *out.shape[2:]), fold.dtype, out)
        if carried:
            tape.copy(out, entries.cut(1, 0, 1))
        cells = entries.cut(1, carried, count)._replace(shape=part.shape).packed()
        cells = cells.laid_out(part.shape, (entries.strides[0], *cells.strides[1:]))
        if fold.lift is None:
            tape.copy(part, cells)
        else:
            tape.call(fold.lift, part, out=cells)
        tape.call(reduce, entries, out=out)
