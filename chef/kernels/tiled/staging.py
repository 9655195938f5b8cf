"""Bringing a tile's input into scratch memory: padded, widened and ready to be combined."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.kernels.geometry.pools import magnitude
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import LONG_RUN_BYTES, View


class Fold(NamedTuple):
    """How a window's cells are combined.

    They are cast to `dtype`, padded with `padding`, mapped by `lift(cells, out=)` if there is one,
    and combined by `operation`, which is `np.maximum` or `np.add`.
    """

    operation: np.ufunc
    dtype: np.dtype[Any]
    padding: float
    lift: Callable[..., object] | None = None

    @property
    def is_ordered(self) -> bool:
        """Whether the result depends on the order of the cells, as a sum of floats does."""
        return self.operation is np.add and self.dtype.kind == "f"

    def narrowed(self, cell_dtype: np.dtype[Any], cells: int) -> "Fold":
        """A sum of so few integers that int16 holds it moves half the bytes."""
        is_integer_sum = self.operation is np.add and self.dtype.kind == "i"
        if is_integer_sum and cells * magnitude(cell_dtype) <= 1 << 15:
            return self._replace(dtype=np.dtype(np.int16))
        return self

    def reads_in_place(self, source: View) -> bool:
        return self.lift is None and self.dtype == source.dtype


class _Blocks(NamedTuple):
    """A padded axis in blocks of `period` cells, of which the first `phases` are needed."""

    period: int
    phases: int
    total: int
    # The blocks that hold no padding.
    whole: range
    # Each stretch of input cells as its first cell, its phases and its blocks.
    stretches: list[tuple[int, range, range]]


def stage(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """The tile's padded input, contiguous."""
    rows, columns = tile.rows._replace(stride=1), tile.columns._replace(stride=1)
    staged = stage_by_phase(tape, fold, source, tile._replace(rows=rows, columns=columns))
    return staged.laid_out(staged.shape[2:], staged.strides[2:])


def stage_by_phase(tape: Tape, fold: Fold, source: View, tile: Geometry) -> View:
    """The tile's padded input, in which cells that lie one stride apart are neighbours.

    Its axes are row phase, column phase, plane, row, column and channel.
    """
    rows, columns = _blocks(tile.rows), _blocks(tile.columns)
    shape = rows.phases, columns.phases, tile.planes, rows.total, columns.total, tile.channels
    staged = tape.scratch(shape, fold.dtype)
    margins = [
        staged.cut(axis, start, stop - start)
        for axis, blocks in ((3, rows), (4, columns))
        for start, stop in ((0, blocks.whole.start), (blocks.whole.stop, blocks.total))
        if start < stop
    ]
    for margin in [staged] if margins and staged.strides[3] < LONG_RUN_BYTES // 2 else margins:
        tape.fill(np.array(fold.padding, fold.dtype), margin)
    plane, row, column, channel = source.strides
    strides = row, column, plane, row * rows.period, column * columns.period, channel
    for top, row_phases, row_blocks in rows.stretches:
        for left, column_phases, column_blocks in columns.stretches:
            out = staged
            for axis, span in zip(
                (0, 1, 3, 4), (row_phases, column_phases, row_blocks, column_blocks)
            ):
                out = out.cut(axis, span.start, len(span))
            tape.copy(source.cut(1, top, 1).cut(2, left, 1).laid_out(out.shape, strides), out)
    if fold.lift is not None:
        tape.call(fold.lift, staged.flat(), out=staged.flat())
    return staged


def _blocks(window: Window) -> _Blocks:
    period = window.stride
    phases = min(period, window.filter)
    start, stop = window.before, window.before + window.length
    first = -(-start // period)
    whole = range(first, max(first, (stop - phases) // period + 1))
    stretches = []
    for blocks in (range(start // period, first), whole, range(whole.stop, whole.stop + 1)):
        origin = blocks.start * period
        present = range(max(0, start - origin), min(phases, stop - origin))
        if blocks and present:
            stretches.append((origin + present.start - start, present, blocks))
    return _Blocks(period, phases, -(-(stop + window.after) // period), whole, stretches)
