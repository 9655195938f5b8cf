"""Taking images a padded block at a time, so that a layer's temporaries stay in the cache."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.weighted.matrices import Layer, centring

_ALL = slice(None)
# A block of fewer bytes is quicker filled whole than margin by margin.
_WORTH_MARGINS = 1 << 18


class Blocks(NamedTuple):
    """A block has so many images, or else so many rows of outputs from one image."""

    images: int
    height: int
    # For each block of an image: its first row of outputs, their number, and what takes its inputs.
    bands: list[tuple[int, int, Layer]]
    output_shape: Shape

    def layer(self, results: Callable[[Array, int], Array]) -> Layer:
        """`results` gets a block of the input, and the number of output rows that it is for."""
        images, height, bands, shape = self
        _, _, first_band = bands[0]

        def layer(x: Array) -> Array:
            if len(bands) == 1 and len(x) <= images:
                return results(first_band(x), height).reshape(shape)
            whole = None
            for first in range(0, len(x), images):
                some = slice(first, first + images)
                for top, count, band in bands:
                    part = results(band(x[some]), count)
                    if whole is None:
                        whole = np.empty((len(x), *shape[1:]), part.dtype)
                    whole[some, top : top + count] = part.reshape(-1, count, *shape[2:])
            assert whole is not None
            return whole

        return layer


@functools.lru_cache(256)
def image_blocks(geometry: Geometry, pixels: int, dtype: Any, zero_point: int) -> Blocks:
    """Blocks for about so many output pixels, as floats less the zero point."""
    planes, rows, columns, channels = geometry
    blocks_per_image = -(-rows.outputs // max(1, pixels // columns.outputs))
    height = -(-rows.outputs // blocks_per_image)
    images = max(1, min(planes, pixels // (rows.outputs * columns.outputs)))
    bands = []
    for top in range(0, rows.outputs, height):
        count = min(height, rows.outputs - top)
        bands.append((top, count, _band(rows, columns, top, count, dtype, zero_point)))
    return Blocks(images, height, bands, (-1, rows.outputs, columns.outputs, channels))


def _band(
    rows: Window, columns: Window, first: int, count: int, dtype: Any, zero_point: int
) -> Layer:
    """Takes from some images what `count` rows of outputs read, padded and less the zero point."""
    centred = centring(dtype, zero_point)
    height, down, row_places = _reach(rows, first, count)
    width, across, column_places = _reach(columns, 0, columns.outputs)
    cells, places = (_ALL, down, across), (_ALL, row_places, column_places)
    if (down.stop - down.start, across.stop - across.start) == (height, width):
        is_whole = (height, width) == (rows.length, columns.length)
        return centred if is_whole else lambda x: centred(x[cells])

    def padded(x: Array) -> Array:
        block = np.empty((len(x), height, width, x.shape[3]), x.dtype)
        if block.nbytes < _WORTH_MARGINS:
            block.fill(zero_point)
        else:
            block[:, : row_places.start] = block[:, row_places.stop :] = zero_point
            block[:, :, : column_places.start] = block[:, :, column_places.stop :] = zero_point
        block[places] = x[cells]
        return centred(block)

    return padded


def _reach(window: Window, first: int, count: int) -> tuple[int, slice, slice]:
    """The length that some outputs read, the input's cells within it, and their places there."""
    start = first * window.stride - window.before
    length = (count - 1) * window.stride + (window.filter - 1) * window.dilation + 1
    low = max(start, 0)
    high = max(min(start + length, window.length), low)
    return length, slice(low, high), slice(low - start, high - start)
