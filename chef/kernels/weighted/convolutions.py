"""Convolutions of every kind, as sums of floats."""

import functools

import numpy as np

from chef.arrays import Array, DType, Shape
from chef.kernels.bands import pixels_a_run
from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.weighted.image_blocks import image_blocks
from chef.kernels.weighted.matrices import (
    Contraction,
    Finish,
    Layer,
    Reading,
    centring,
    times,
)

# The sums of a block, and all that is made of them, should stay in the cache.
_BLOCK_SUMS = 1 << 18
# With fewer rows than this, BLAS spends its time on repacking the weights.
_LEAST_PIXELS = 192
_MOST_PATCH_VALUES = 1 << 22


@functools.lru_cache(256)
def convolution(geometry: Geometry, groups: int) -> Contraction:
    """For NHWC inputs, and weights of the shape [channels, height, width, depth of a group]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    is_pointwise = rows.filter == columns.filter == rows.stride == columns.stride == 1
    # Then a block is its own list of patches.
    is_plain = groups == 1 and (is_pointwise or _has_one_window(geometry))

    def bind(weights: Array, reading: Reading, finish: Finish) -> Layer:
        weights = weights[live_taps]
        depth, taps = weights.shape[3], weights.size // channels
        pixels = max(_block_sums(weights) // channels, _LEAST_PIXELS)
        pixels = min(pixels, _MOST_PATCH_VALUES // (taps * groups))
        blocks = image_blocks(geometry, pixels, reading.dtype, reading.input_zero)
        if groups == 1:
            patch_count = blocks.images * blocks.height * columns.outputs
            multiply = times(weights.reshape(channels, taps).T, reading, patch_count)
        else:
            multiply = times(weights.reshape(groups, -1, taps).swapaxes(1, 2), reading)

        def results(block: Array, height: int) -> Array:
            if is_plain:
                return finish(multiply(block.reshape(-1, taps)))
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
                return finish(multiply(patches.reshape(-1, taps)))
            by_group = multiply(patches.reshape(groups, -1, taps))
            return finish(np.ascontiguousarray(by_group.swapaxes(0, 1)))

        return blocks.layer(results)

    return Contraction(bind, (1, 2, 3), pixels_a_run(columns.outputs, channels))


@functools.lru_cache(256)
def depthwise_convolution(geometry: Geometry) -> Contraction:
    """For weights of the shape [1, height, width, channels]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    repeats = pixels_a_run(columns.outputs, channels)
    # Streaming networks have one window at a time, and then einsum is slow to start.
    is_single = geometry.planes == 1 and _has_one_window(geometry)

    def bind(weights: Array, reading: Reading, finish: Finish) -> Layer:
        dtype = reading.sum_type(weights.size // channels)
        taps = centring(dtype, reading.weights_zero)(weights[live_taps][0])
        if repeats > 1:
            taps = taps[:, :, None].repeat(repeats, 2).reshape(rows.filter, columns.filter, -1)
        ones = np.ones(rows.filter * columns.filter, dtype) if is_single else None

        def results(block: Array, height: int) -> Array:
            if block.shape[3] != channels:
                block = block.repeat(channels // block.shape[3], axis=3)
            if ones is not None:
                return finish(ones.dot((block[0] * taps).reshape(-1, channels)))
            image, row, column, item = block.strides
            tap, step = column * columns.dilation, column * columns.stride * repeats
            if columns.stride > 1 and repeats > 1:
                # Put the pixels that one column of the filter meets next to each other.
                shape = (*block.shape[:2], columns.filter, columns.outputs)
                block = _gathered(block, shape, (image, row, tap, step // repeats), channels)
                (image, row, tap), step = block.strides[:3], column * repeats
            patches = np.ndarray(
                (len(block), height, columns.outputs // repeats, *taps.shape),
                dtype,
                block,
                0,
                (image, row * rows.stride, step, row * rows.dilation, tap, item),
            )
            return finish(np.ascontiguousarray(np.einsum("nhwijc,ijc->nhwc", patches, taps)))

        pixels = _block_sums(weights) // channels
        return image_blocks(geometry, pixels, dtype, reading.input_zero).layer(results)

    return Contraction(bind, (0, 1, 2), repeats)


def transposed_convolution(geometry: Geometry) -> Contraction:
    """The geometry is that of the convolution which leads from the output back to the input."""
    _, rows, columns, channels = geometry

    def bind(weights: Array, reading: Reading, finish: Finish) -> Layer:
        by_tap = [
            [times(weights[:, i, j].T, reading) for j in range(columns.filter)]
            for i in range(rows.filter)
        ]
        dtype = reading.sum_type(weights.size // channels)
        centred = centring(reading.dtype, reading.input_zero)

        def layer(x: Array) -> Array:
            flat = centred(x).reshape(-1, x.shape[3])
            sums = np.zeros((len(x), rows.length, columns.length, channels), dtype)
            # Backwards, so that each output adds its inputs in ascending order, as LiteRT does.
            across = columns._replace(outputs=x.shape[2]).landings()[::-1]
            for i, from_rows, to_rows in rows._replace(outputs=x.shape[1]).landings()[::-1]:
                for j, from_columns, to_columns in across:
                    spread = by_tap[i][j](flat).reshape(*x.shape[:3], channels)
                    sums[:, to_rows, to_columns] += spread[:, from_rows, from_columns]
            return finish(sums)

        return layer

    return Contraction(bind, (1, 2, 3), pixels_a_run(columns.length, channels))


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

    def bind(weights: Array, reading: Reading, finish: Finish) -> Layer:
        planes = (weights[tap].transpose(filter_axes) for tap, _, _ in landings)
        products = [planar.bind(np.ascontiguousarray(p), reading, np.asarray) for p in planes]

        def layer(x: Array) -> Array:
            sums = np.zeros((len(x), *shape), reading.sum_type(weights.size // shape[-1]))
            for multiply, (_, source, target) in zip(products, landings):
                added = multiply(x[:, source].reshape(-1, *x.shape[2:]))
                sums[:, target] += added.reshape(len(x), -1, *shape[1:])
            return finish(sums)

        return layer

    return Contraction(bind, (0, *(axis + 1 for axis in filter_axes[1:])), planar.repeats)


def _block_sums(weights: Array) -> int:
    """Float layers finish their sums in place, and so have room for more."""
    return 2 * _BLOCK_SUMS if weights.dtype.kind == "f" else _BLOCK_SUMS


def _has_one_window(geometry: Geometry) -> bool:
    _, rows, columns, _ = geometry
    return rows.outputs == columns.outputs == rows.dilation == columns.dilation == 1


def _without_idle_taps(geometry: Geometry) -> tuple[Geometry, tuple[slice, ...]]:
    """A wide dilation would otherwise make the padded input far larger than the input."""
    planes, rows, columns, channels = geometry
    (rows, down), (columns, across) = rows.without_idle_taps(), columns.without_idle_taps()
    return Geometry(planes, rows, columns, channels), (slice(None), down, across)


def _gathered(block: Array, shape: Shape, strides: tuple[int, ...], run: int) -> Array:
    """A copy of `run` adjacent values from each place. NumPy moves them faster as one item."""
    runs = np.ndarray(shape, _item_of(run * block.itemsize), block, 0, strides)
    return np.ndarray((*shape, run), block.dtype, runs.copy())


@functools.lru_cache(256)
def _item_of(size: int) -> DType:
    return np.dtype((np.void, size))
