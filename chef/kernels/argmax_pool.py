"""TensorFlow's MaxPoolWithArgmax: each window's maximum, and where in the input it lies."""

from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.geometry.pools import POOL_DTYPES, trimmed
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.numerics.fixed_point import INT32_MAX

ARGMAX_DTYPES = (*POOL_DTYPES, "float16", "float64", "uint16", "int32", "int64")
_BAND_CELLS = 1 << 16


def require_indices_fit(cells: int, index_bytes: int) -> None:
    if index_bytes == 4 and cells - 1 > INT32_MAX:
        raise InvalidError(f"int32 indices cannot address {cells} input cells")


def argmax_pool(
    x: Array, geometry: Geometry, span: int, index_dtype: np.dtype[Any]
) -> tuple[Array, Array]:
    """The first of equal maxima wins, in row order. NaN wins only as a window's first cell.

    Positions start again from 0 after `span` input cells: one image's, or all of them.
    """
    values = np.empty(geometry.output_shape, x.dtype)
    indices = np.empty(geometry.output_shape, index_dtype)
    if not values.size:
        return values, indices
    rows, columns = trimmed(geometry.rows), trimmed(geometry.columns)
    row_cells = columns.length * geometry.channels
    band = max(1, max(_BAND_CELLS // row_cells, rows.filter) // rows.stride)
    for plane, image in enumerate(x):
        for first in range(0, rows.outputs, band):
            start = first * rows.stride - rows.before
            count = min(band, rows.outputs - first)
            top = max(start, 0)
            cells = image[top : start + (count - 1) * rows.stride + rows.filter]
            part = rows._replace(length=len(cells), before=top - start, outputs=count)
            found = _positions(cells, part, columns)
            values[plane, first : first + count] = cells.take(found)
            origin = top * row_cells + plane * image.size % span
            indices[plane, first : first + count] = found + origin
    return values, indices


def _positions(cells: Array, rows: Window, columns: Window) -> Array:
    """The flat position in HWC `cells` of each window's winner."""
    positions = np.arange(cells.size).reshape(cells.shape)
    corners = positions[_first_cells(rows)][:, _first_cells(columns)]
    missing = cells != cells
    best = np.where(missing, -np.inf, cells) if missing.any() else cells
    # Within rows first, so that an earlier row beats an earlier column.
    best, positions = _slide(best.swapaxes(0, 1), positions.swapaxes(0, 1), columns)
    best, positions = _slide(best.swapaxes(0, 1), positions.swapaxes(0, 1), rows)
    return np.where(missing.take(corners), corners, positions)


def _first_cells(window: Window) -> Array:
    return np.maximum(np.arange(window.outputs) * window.stride - window.before, 0)


def _slide(values: Array, positions: Array, window: Window) -> tuple[Array, Array]:
    """The first maximum of each window along axis 0, with its position."""
    first = _first_cells(window)
    best, winners = values[first], positions[first]
    for _, outputs, cells in window.landings():
        rivals = values[cells]
        better = rivals > best[outputs]
        np.maximum(best[outputs], rivals, out=best[outputs])
        # Arithmetic, because a masked copy mispredicts a branch for every other cell.
        winners[outputs] += better * (positions[cells] - winners[outputs])
    return best, winners
