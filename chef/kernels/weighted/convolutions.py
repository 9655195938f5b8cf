"""Convolutions of every kind, as sums of floats."""

from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.weighted.matrices import Contraction, Finish, Product, Reading, centered, times

# The sums of a block, and all that is made of them, should stay in the second-level cache.
_BLOCK_SUMS = 1 << 16
# With fewer rows than this, BLAS spends its time on repacking the weights.
_LEAST_PIXELS = 192
_MOST_PATCH_VALUES = 1 << 22
_LONGEST_RUN = 1 << 13


def convolution(geometry: Geometry, groups: int) -> Contraction:
    """For NHWC inputs, and weights of the shape [channels, height, width, depth of a group]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    # Then a block is its own list of patches.
    is_plain = groups == 1 and (
        rows.filter == columns.filter == rows.stride == columns.stride == 1
        or rows.outputs == columns.outputs == rows.dilation == columns.dilation == 1
    )

    def bind(weights: Array, reading: Reading) -> Product:
        weights = weights[live_taps]
        depth, taps = weights.shape[3], weights.size // channels
        right = weights.reshape(groups, channels // groups, taps).swapaxes(1, 2)
        multiply = times(right[0] if groups == 1 else right, reading)
        pixels = max(_BLOCK_SUMS // channels, _LEAST_PIXELS)
        pixels = min(pixels, _MOST_PATCH_VALUES // (taps * groups))

        def sums(block: Array, height: int) -> Array:
            if is_plain:
                return multiply(block.reshape(-1, taps))
            image, row, column, item = block.strides
            shape = (groups, len(block), height, columns.outputs, rows.filter)
            strides: Shape = (item * depth, image, row * rows.stride, column * columns.stride)
            strides += (row * rows.dilation,)
            if groups == columns.dilation == 1:
                patches = _gathered(block, shape, strides, columns.filter * depth)
            else:
                tap = column * columns.dilation
                patches = _gathered(block, (*shape, columns.filter), (*strides, tap), depth)
            if groups == 1:
                return multiply(patches.reshape(-1, taps))
            return np.ascontiguousarray(multiply(patches.reshape(groups, -1, taps)).swapaxes(0, 1))

        return _in_blocks(geometry, pixels, reading.dtype, sums)

    return Contraction(bind, (1, 2, 3), _run_length(columns.outputs, channels))


def depthwise_convolution(geometry: Geometry) -> Contraction:
    """For weights of the shape [1, height, width, channels]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    repeats = _run_length(columns.outputs, channels)
    runs = (columns.outputs // repeats, repeats * channels)

    def bind(weights: Array, reading: Reading) -> Product:
        dtype = reading.sum_type(weights.size // channels)
        taps = centered(weights[live_taps], reading.zero_point, dtype)
        tiled = taps[0, :, :, None].repeat(repeats, 2).reshape(rows.filter, columns.filter, -1)

        def sums(block: Array, height: int) -> Array:
            if block.shape[3] != channels:
                block = block.repeat(channels // block.shape[3], axis=3)
            image, row, column, item = block.strides
            tap = column * columns.dilation
            if columns.stride > 1:
                # Put the pixels that one column of the filter meets next to each other.
                shape = (*block.shape[:2], columns.filter, columns.outputs)
                strides = (image, row, tap, column * columns.stride)
                block = _gathered(block, shape, strides, channels)
                image, row, tap = block.strides[:3]
            patches = np.ndarray(
                (len(block), height, rows.filter, columns.filter, *runs),
                block.dtype,
                block,
                0,
                (image, row * rows.stride, row * rows.dilation, tap, item * runs[1], item),
            )
            return np.ascontiguousarray(np.einsum("nhijwc,ijc->nhwc", patches, tiled))

        return _in_blocks(geometry, _BLOCK_SUMS // channels, dtype, sums)

    return Contraction(bind, (0, 1, 2), repeats)


def transposed_convolution(geometry: Geometry) -> Contraction:
    """The geometry is that of the convolution which leads from the output back to the input."""
    _, rows, columns, channels = geometry

    def bind(weights: Array, reading: Reading) -> Product:
        by_tap = [
            [times(weights[:, i, j].T, reading) for j in range(columns.filter)]
            for i in range(rows.filter)
        ]
        dtype = reading.sum_type(weights.size // channels)

        def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
            flat = centered(x, zero_point, reading.dtype).reshape(-1, x.shape[3])
            sums = np.zeros((len(x), rows.length, columns.length, channels), dtype)
            # Backwards, so that each output adds its inputs in ascending order, as LiteRT does.
            across = columns._replace(outputs=x.shape[2]).landings()[::-1]
            for i, from_rows, to_rows in rows._replace(outputs=x.shape[1]).landings()[::-1]:
                for j, from_columns, to_columns in across:
                    spread = by_tap[i][j](flat).reshape(*x.shape[:3], channels)
                    sums[:, to_rows, to_columns] += spread[:, from_rows, from_columns]
            return finish(sums)

        return product

    return Contraction(bind, (1, 2, 3), _run_length(columns.length, channels))


def volume_convolution(depth: Window, planes: Geometry) -> Contraction:
    """For NDHWC inputs, and weights of the shape [depth, height, width, inputs, channels]."""
    landings = [(tap, cells, outputs) for tap, outputs, cells in depth.landings()]
    shape = (depth.outputs, *planes.output_shape[1:])
    return _plane_by_plane(convolution(planes, 1), (3, 0, 1, 2), landings, shape)


def transposed_volume_convolution(depth: Window, planes: Geometry) -> Contraction:
    """For weights of the shape [depth, height, width, channels, inputs]."""
    shape = (depth.length, *planes.input_shape[1:])
    return _plane_by_plane(transposed_convolution(planes), (2, 0, 1, 3), depth.landings(), shape)


def _plane_by_plane(
    planar: Contraction,
    filter_axes: tuple[int, ...],
    landings: list[tuple[int, slice, slice]],
    shape: Shape,
) -> Contraction:
    """Each of the `landings` is a plane of the filter, the planes it reads and those it adds to."""

    def bind(weights: Array, reading: Reading) -> Product:
        planes = (weights[tap].transpose(filter_axes) for tap, _, _ in landings)
        products = [planar.bind(np.ascontiguousarray(plane), reading) for plane in planes]

        def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
            sums = np.zeros((len(x), *shape), reading.sum_type(weights.size // shape[-1]))
            for multiply, (_, source, target) in zip(products, landings):
                images = x[:, source].reshape(-1, *x.shape[2:])
                added = multiply(images, zero_point, np.asarray)
                sums[:, target] += added.reshape(len(x), -1, *shape[1:])
            return finish(sums)

        return product

    return Contraction(bind, (0, *(axis + 1 for axis in filter_axes[1:])), planar.repeats)


def _without_idle_taps(geometry: Geometry) -> tuple[Geometry, tuple[slice, ...]]:
    """A wide dilation would otherwise make the padded input far larger than the input."""
    planes, rows, columns, channels = geometry
    (rows, down), (columns, across) = rows.without_idle_taps(), columns.without_idle_taps()
    return Geometry(planes, rows, columns, channels), (slice(None), down, across)


def _in_blocks(
    geometry: Geometry, pixels: int, dtype: Any, sums: Callable[[Array, int], Array]
) -> Product:
    """A product that takes about `pixels` outputs at a time: some rows, or some small images.

    `sums` gets a padded block of the input, and the number of output rows that it is for.
    """
    _, rows, columns, channels = geometry
    blocks_per_image = -(-rows.outputs // max(1, pixels // columns.outputs))
    height = -(-rows.outputs // blocks_per_image)
    images = max(1, pixels // (rows.outputs * columns.outputs))
    shape = (-1, rows.outputs, columns.outputs, channels)
    bands = [
        (top, count, _band(rows, columns, top, count, dtype))
        for top in range(0, rows.outputs, height)
        for count in [min(height, rows.outputs - top)]
    ]
    _, _, only_band = bands[0]

    def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
        if blocks_per_image == 1 and len(x) <= images:
            return finish(sums(only_band(x, zero_point), height)).reshape(shape)
        whole = None
        for first in range(0, len(x), images):
            some = slice(first, first + images)
            for top, count, band in bands:
                part = finish(sums(band(x[some], zero_point), count))
                if whole is None:
                    whole = np.empty((len(x), *shape[1:]), part.dtype)
                whole[some, top : top + count] = part.reshape(-1, count, *shape[2:])
        assert whole is not None
        return whole

    return product


def _band(
    rows: Window, columns: Window, first: int, count: int, dtype: Any
) -> Callable[[Array, Array | None], Array]:
    """Takes from some images what `count` rows of outputs read, padded and less the zero point."""
    height, down, row_places = _reach(rows, first, count)
    width, across, column_places = _reach(columns, 0, columns.outputs)
    cells, places = np.s_[:, down, across], np.s_[:, row_places, column_places]
    if (row_places, column_places) == (slice(0, height), slice(0, width)):
        return lambda x, zero_point: centered(x[cells], zero_point, dtype)

    def padded(x: Array, zero_point: Array | None) -> Array:
        block = np.empty((len(x), height, width, x.shape[3]), dtype)
        block.fill(0 if zero_point is None else zero_point)
        block[places] = x[cells]
        if zero_point is not None:
            block -= zero_point
        return block

    return padded


def _reach(window: Window, first: int, count: int) -> tuple[int, slice, slice]:
    """The length that some outputs read, the input's cells within it, and their places there."""
    start = first * window.stride - window.before
    length = (count - 1) * window.stride + (window.filter - 1) * window.dilation + 1
    low = max(start, 0)
    high = max(min(start + length, window.length), low)
    return length, slice(low, high), slice(low - start, high - start)


def _gathered(block: Array, shape: Shape, strides: tuple[int, ...], run: int) -> Array:
    """A copy of `run` adjacent values from each place. NumPy moves them faster as one item."""
    runs = np.ndarray(shape, (np.void, run * block.itemsize), block, 0, strides)
    return runs.copy()[..., None].view(block.dtype)


def _run_length(width: int, channels: int) -> int:
    """The most pixels that divide a row evenly and stay within the longest run."""
    fitting = max(1, min(width, _LONGEST_RUN // max(channels, 1)))
    count = next(count for count in range(fitting, 0, -1) if width % count == 0)
    # A width such as 257 has no useful divisor, and a long run costs less than a very short one.
    awkward = count * channels < _LONGEST_RUN // 32 and width * channels <= _LONGEST_RUN * 8
    return width if awkward else count
