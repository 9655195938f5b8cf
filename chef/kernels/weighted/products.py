"""Convolutions and matrix products, as sums of floats.

Integer layers use them too: floats hold whole numbers exactly, and only floats reach BLAS.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.windows import Geometry, Window

Finish = Callable[[Array], Array]
"""Turns new, contiguous sums into results. It may overwrite them."""

Product = Callable[[Array, int, Finish], Array]
"""Multiplies an input, less its zero point, with the weights that it was made for."""

# The sums of a block, and all that is made of them, should stay in the second-level cache.
_BLOCK_SUMS = 1 << 15
# With fewer rows than this, BLAS spends its time on repacking the weights.
_LEAST_PIXELS = 192
_MOST_PATCH_VALUES = 1 << 22
_LONGEST_RUN = 1 << 12


class Contraction(NamedTuple):
    """A way to multiply by weights.

    `bind` takes them as floats of the type to sum in; each result adds up their `summed_axes`.
    Sums come in runs of `repeats` pixels, so per-channel constants can be laid out that long:
    NumPy is slow along short axes.
    """

    bind: Callable[[Array], Product]
    summed_axes: tuple[int, ...]
    repeats: int = 1


def centered(x: Array, zero_point: int, dtype: Any) -> Array:
    """`x - zero_point` as contiguous floats."""
    if not zero_point:
        return np.ascontiguousarray(x, dtype)
    values = x.astype(dtype, order="C")
    values -= zero_point
    return values


def matrix_product(*, transposed: bool) -> Contraction:
    """`x @ weights`, with broadcasting. Transposed weights have a row for each output."""

    def bind(weights: Array) -> Product:
        right = weights.swapaxes(-1, -2) if transposed else weights

        def product(x: Array, zero_point: int, finish: Finish) -> Array:
            return finish(centered(x, zero_point, right.dtype) @ right)

        return product

    return Contraction(bind, (-1 if transposed else -2,))


def convolution(geometry: Geometry, groups: int) -> Contraction:
    """For NHWC inputs, and weights of the shape [channels, height, width, depth of a group]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry

    def bind(weights: Array) -> Product:
        weights = weights[live_taps]
        depth, taps = weights.shape[3], weights[0].size
        right = weights.reshape(groups, channels // groups, taps).swapaxes(1, 2)
        pixels = max(_BLOCK_SUMS // channels, _LEAST_PIXELS)
        pixels = min(pixels, _MOST_PATCH_VALUES // (taps * groups))

        def sums(block: Array, images: int, height: int) -> Array:
            image, row, column, item = block.strides
            patches = _view(
                block,
                (groups, images, height, columns.outputs, rows.filter, columns.filter, depth),
                (
                    *(item * depth, image, row * rows.stride, column * columns.stride),
                    *(row * rows.dilation, column * columns.dilation, item),
                ),
            )
            by_group: Array = np.ascontiguousarray(patches).reshape(groups, -1, taps) @ right
            return np.ascontiguousarray(by_group.swapaxes(0, 1))

        return _in_blocks(geometry, pixels, weights.dtype, sums)

    return Contraction(bind, (1, 2, 3), _run_length(columns.outputs, channels))


def depthwise_convolution(geometry: Geometry) -> Contraction:
    """For weights of the shape [1, height, width, channels]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    repeats = _run_length(columns.outputs, channels)

    def bind(weights: Array) -> Product:
        tiled = np.tile(weights[live_taps][0], repeats)

        def sums(block: Array, images: int, height: int) -> Array:
            if block.shape[3] != channels:
                block = block.repeat(channels // block.shape[3], axis=3)
            image, row, column, item = block.strides
            tap = column * columns.dilation
            if columns.stride > 1:
                # Put the pixels that one column of the filter meets next to each other.
                shape = (*block.shape[:2], columns.filter, columns.outputs, channels)
                block = _view(block, shape, (image, row, tap, column * columns.stride, item)).copy()
                image, row, tap = block.strides[:3]
            runs = (columns.outputs // repeats, repeats * channels)
            patches = _view(
                block,
                (images, height, rows.filter, columns.filter, *runs),
                (image, row * rows.stride, row * rows.dilation, tap, item * runs[1], item),
            )
            result: Array = np.einsum("nhijwc,ijc->nhwc", patches, tiled)
            return np.ascontiguousarray(result)

        return _in_blocks(geometry, _BLOCK_SUMS // channels, weights.dtype, sums)

    return Contraction(bind, (0, 1, 2), repeats)


def transposed_convolution(geometry: Geometry) -> Contraction:
    """The geometry is that of the convolution which leads from the output back to the input."""
    _, rows, columns, channels = geometry

    def bind(weights: Array) -> Product:
        by_tap = np.ascontiguousarray(weights.transpose(1, 2, 3, 0))

        def product(x: Array, zero_point: int, finish: Finish) -> Array:
            values = centered(x, zero_point, weights.dtype)
            flat = values.reshape(-1, x.shape[3])
            sums = np.zeros((len(x), rows.length, columns.length, channels), weights.dtype)
            # Backwards, so that each output adds its inputs in ascending order, as LiteRT does.
            across = columns._replace(outputs=x.shape[2]).landings()[::-1]
            for i, from_rows, to_rows in rows._replace(outputs=x.shape[1]).landings()[::-1]:
                for j, from_columns, to_columns in across:
                    spread = (flat @ by_tap[i, j]).reshape(*x.shape[:3], channels)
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
    shape: tuple[int, ...],
) -> Contraction:
    """Each of the `landings` is a plane of the filter, the planes it reads and those it adds to."""

    def bind(weights: Array) -> Product:
        products = [
            (planar.bind(np.ascontiguousarray(weights[tap].transpose(filter_axes))), source, target)
            for tap, source, target in landings
        ]

        def product(x: Array, zero_point: int, finish: Finish) -> Array:
            sums = np.zeros((len(x), *shape), weights.dtype)
            for multiply, source, target in products:
                images = x[:, source].reshape(-1, *x.shape[2:])
                added = multiply(images, zero_point, np.asarray)
                sums[:, target] += added.reshape(len(x), -1, *shape[1:])
            return finish(sums)

        return product

    return Contraction(bind, (0, *(axis + 1 for axis in filter_axes[1:])), planar.repeats)


def _without_idle_taps(geometry: Geometry) -> tuple[Geometry, tuple[slice, ...]]:
    """A wide dilation would otherwise make the padded input far larger than the input."""
    (rows, down), (columns, across) = (w.without_idle_taps() for w in geometry[1:3])
    return geometry._replace(rows=rows, columns=columns), (slice(None), down, across)


def _in_blocks(
    geometry: Geometry,
    pixels: int,
    dtype: Any,
    sums: Callable[[Array, int, int], Array],
) -> Product:
    """A product that takes about `pixels` outputs at a time: some rows, or some small images."""
    _, rows, columns, channels = geometry
    blocks_per_image = -(-rows.outputs // max(1, pixels // columns.outputs))
    height = -(-rows.outputs // blocks_per_image)
    images = max(1, pixels // (rows.outputs * columns.outputs))
    reach = (rows.filter - 1) * rows.dilation + 1

    def product(x: Array, zero_point: int, finish: Finish) -> Array:
        padded, parts = _padded(x, rows, columns, zero_point), []
        for first in range(0, len(x), images):
            for top in range(0, rows.outputs, height):
                count, start = min(height, rows.outputs - top), top * rows.stride
                end = start + (count - 1) * rows.stride + reach
                block = centered(padded[first : first + images, start:end], zero_point, dtype)
                parts.append(finish(sums(block, len(block), count)).reshape(-1))
        whole = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return whole.reshape(len(x), rows.outputs, columns.outputs, channels)

    return product


def _padded(x: Array, rows: Window, columns: Window, fill: int) -> Array:
    shape = (len(x), _padded_length(rows), _padded_length(columns), x.shape[3])
    if not (rows.before or rows.after or columns.before or columns.after):
        return x
    padded = np.full(shape, fill, x.dtype)
    # Where the first tap that counts lies inside the input, the front is cut instead.
    x = x[:, max(-rows.before, 0) :, max(-columns.before, 0) :]
    top, left = max(rows.before, 0), max(columns.before, 0)
    padded[:, top : top + x.shape[1], left : left + x.shape[2]] = x
    return padded


def _padded_length(window: Window) -> int:
    return window.before + window.length + window.after


def _view(block: Array, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    """Like `as_strided`, but with its bounds checked and at a fifth of the cost."""
    return np.ndarray(shape, block.dtype, block, 0, strides)


def _run_length(width: int, channels: int) -> int:
    """The most pixels that divide a row evenly and stay within the longest run."""
    fitting = max(1, min(width, _LONGEST_RUN // max(channels, 1)))
    count = next(count for count in range(fitting, 0, -1) if width % count == 0)
    # A width such as 257 has no useful divisor, and a long run costs less than a very short one.
    awkward = count * channels < _LONGEST_RUN // 16 and width * channels <= _LONGEST_RUN * 16
    return width if awkward else count
