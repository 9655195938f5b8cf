"""The shape of a pooling, and what makes one invalid. Nothing here touches data."""

from typing import Any

import numpy as np

from chef.errors import InvalidError
from chef.kernels.geometry.windows import AxisPadding, Geometry, Window, place_window
from chef.kernels.numerics.fixed_point import INT32_MAX

Pair = tuple[int, int]
_MOST_FLOAT_COUNT = 2**24
POOL_DTYPES = ("float32", "uint8", "int8", "int16")


def place_pool(
    shape: tuple[int, ...], filter: Pair, stride: Pair, padding: tuple[AxisPadding, AxisPadding]
) -> Geometry:
    """The windows of a pool over an NHWC shape. Pairs give the height first."""
    require_image(shape)
    rows = place_window(shape[1], filter[0], stride[0], padding[0], axis="height")
    columns = place_window(shape[2], filter[1], stride[1], padding[1], axis="width")
    for window in rows, columns:
        if (widest := max(window.before, window.after)) >= window.filter:
            raise InvalidError(
                f"a padding of {widest} leaves a window of {window.filter} without input cells"
            )
    return Geometry(shape[0], rows, columns, shape[3])


def require_image(shape: tuple[int, ...]) -> None:
    if len(shape) != 4 or min(shape) < 0:
        raise InvalidError(f"a pool's input needs four dimensions, but has the shape {list(shape)}")


def magnitude(dtype: np.dtype[Any]) -> int:
    """The largest absolute value of an integer type."""
    bits = 8 * dtype.itemsize
    return (1 << bits) - 1 if dtype.kind == "u" else 1 << bits - 1


def require_average_fits(geometry: Geometry, dtype: np.dtype[Any]) -> None:
    cells = geometry.most_cells
    if dtype.kind != "f":
        require_sum_fits(cells, magnitude(dtype))
    elif cells > _MOST_FLOAT_COUNT:
        raise InvalidError(
            f"a window of {cells} cells overflows the float32 accumulator "
            f"in which LiteRT counts them; it stops at {_MOST_FLOAT_COUNT}"
        )


def require_sum_fits(cells: int, largest: int) -> None:
    """Refuses windows whose sum can leave int32, when each cell adds up to `largest`."""
    if cells * largest > INT32_MAX + 1:
        raise InvalidError(
            f"the sum over a window of {cells} cells can overflow the int32 accumulator; "
            f"this type allows {(INT32_MAX + 1) // largest} cells"
        )


def trimmed(window: Window) -> Window:
    """A window that covers the same input cells, without padding that no output needs."""
    last_start = (window.outputs - 1) * window.stride
    before = min(window.before, last_start)
    filter = before + min(window.filter - window.before, window.length)
    stride = window.stride if window.outputs > 1 else filter
    after = max(0, last_start + filter - before - window.length)
    return Window(window.length, filter, stride, before, after, window.outputs)
