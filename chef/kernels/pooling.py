"""Pools, prepared for one shape and type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.kernels.pool_geometry import Geometry, trimmed

Array = NDArray[Any]
Bounds = tuple[float, float]
Pool = Callable[[Array], Array]


def _fold(x: Array, geometry: Geometry, operation: np.ufunc, start: Any) -> Array:
    total = np.full(geometry.output_shape, start, x.dtype)
    if total.size:
        rows, columns = trimmed(geometry.rows), trimmed(geometry.columns)
        margins = [(0, 0), (rows.before, rows.after), (columns.before, columns.after), (0, 0)]
        padded = np.pad(x, margins, constant_values=start)
        for row, column in np.ndindex(rows.filter, columns.filter):
            taps = padded[:, row :: rows.stride, column :: columns.stride]
            operation(total, taps[:, : rows.outputs, : columns.outputs], out=total)
    return total


def plan_max(geometry: Geometry, dtype: np.dtype[Any], bounds: Bounds, threads: int) -> Pool:
    return lambda x: _fold(x, geometry, np.fmax, bounds[0]).clip(*bounds)


def plan_average(geometry: Geometry, dtype: np.dtype[Any], bounds: Bounds, threads: int) -> Pool:
    def average(x: Array) -> Array:
        wide = x if dtype.kind == "f" else x.astype(np.int64)
        with np.errstate(all="ignore"):
            total = _fold(wide, geometry, np.add, 0)
            count = _fold(np.ones_like(wide), geometry, np.add, 0)
            rounded = np.sign(total) * ((abs(total) + count // 2) // count)
            mean: Array = total / count if dtype.kind == "f" else rounded
        return mean.clip(*bounds).astype(dtype)

    return average


def plan_l2(geometry: Geometry, dtype: np.dtype[Any], bounds: Bounds, threads: int) -> Pool:
    average = plan_average(geometry, dtype, (0, np.inf), threads)
    return lambda x: np.sqrt(average(x * x)).clip(*bounds)
