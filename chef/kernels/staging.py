"""Bringing a tile's input into scratch memory: padded, widened and ready to be combined."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.kernels.pool_geometry import Geometry
from chef.kernels.tape import Tape
from chef.kernels.views import LONG_RUN_BYTES, View
from chef.kernels.windows import Window


class Fold(NamedTuple):
    """How a window's cells are combined.

    They are cast to `dtype`, padded with `padding`, changed in place by `lift` if there is one,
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


def stage(tape: Tape, fold: Fold, source: View, tile: Geometry, by_phase: bool = False) -> View:
    """The tile's padded input as [row phase, column phase, plane, row, column, channel].

    With `by_phase`, cells that lie one stride apart become neighbours; otherwise there is one
    phase on each axis.
    """
    rows, columns = _blocks(tile.rows, by_phase), _blocks(tile.columns, by_phase)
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
        tape.call(fold.lift, out=staged.flat())
    return staged


def _blocks(window: Window, by_phase: bool) -> _Blocks:
    period = window.stride if by_phase else 1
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
