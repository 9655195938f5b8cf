"""How many input cells each window has, which is what an average divides by."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import View

# A table of counts up to this size is kept whole, which saves calls.
_SMALL_TABLE = 1 << 15


def record_mean(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
    """Divides float32 sums by their counts."""
    if not sums.suits_vector_loops:
        tape.copy(sums, out)
        sums = out
    for counts, band, out_band in counted_bands(tile, sums, out):
        tape.call(np.divide, band, counts.astype(np.float32), out=out_band)


def counted_bands(tile: Geometry, *views: View) -> Iterator[tuple[Any, ...]]:
    """Bands of output rows: the counts, which broadcast over a band, then each view's band."""
    rows, columns = _axis_counts(tile.rows), _axis_counts(tile.columns)
    edges = [0, rows.size]
    if rows.size * columns.size * tile.channels > _SMALL_TABLE:
        fullest = np.flatnonzero(rows == rows.max())
        edges = sorted({*edges, int(fullest[0]), int(fullest[-1]) + 1})
    for start, stop in itertools.pairwise(edges):
        bands = (view.cut(1, start, stop - start) for view in views)
        yield _table(rows[start:stop], columns, tile.channels), *bands


def _table(rows: Array, columns: Array, channels: int) -> Array:
    if rows.min() == rows.max():
        rows = rows[:1]
        if columns.min() == columns.max():
            return np.array(rows[0] * columns[0])
    # Spelled out along the whole row, or NumPy would loop over a few channels at a time.
    return np.outer(rows, columns)[None, :, :, None].repeat(channels, axis=3)


def _axis_counts(window: Window) -> Array:
    if window.before == window.after == 0:
        return np.full(window.outputs, window.filter, np.int64)
    starts = np.arange(window.outputs, dtype=np.int64) * window.stride - window.before
    counts: Array = np.minimum(starts + window.filter, window.length) - np.maximum(starts, 0)
    return counts
