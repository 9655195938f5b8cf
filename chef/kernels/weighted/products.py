"""Convolutions and matrix products, as sums of floats.

Integer layers use them too: floats hold whole numbers exactly, and only floats reach BLAS.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.geometry.windows import Geometry, Window

Finish = Callable[[Array], Array]
"""Turns new, contiguous sums into results. It may overwrite them."""

Product = Callable[[Array, Array | None, Finish], Array]
"""Multiplies an input, less its zero point if it has one, with the weights it was made for."""

ANY_NUMBER = sys.maxsize

# The sums of a block, and all that is made of them, should stay in the second-level cache.
_BLOCK_SUMS = 1 << 16
# With fewer rows than this, BLAS spends its time on repacking the weights.
_LEAST_PIXELS = 192
_MOST_PATCH_VALUES = 1 << 22
_LONGEST_RUN = 1 << 13


class Contraction(NamedTuple):
    """A way to multiply by weights.

    `bind` takes them as floats, and the number of products that may be added in their type; it
    goes on in float64 from there. Each result adds up their `summed_axes`.
    Sums come in runs of `repeats` pixels, so per-channel constants can be laid out that long:
    NumPy is slow along short axes.
    """

    bind: Callable[[Array, int], Product]
    summed_axes: tuple[int, ...]
    repeats: int = 1


def in_runs(rows: Array, repeats: int) -> Array:
    """Each row of constants for the channels, as a matrix of one run."""
    runs = rows[:, None]
    if repeats == 1 or rows.shape[1] == 1:
        return runs
    return runs.repeat(repeats, 1).reshape(len(rows), 1, -1)


def centered(x: Array, zero_point: Array | None, dtype: Any) -> Array:
    """`x - zero_point` as contiguous floats."""
    if zero_point is None:
        return x.astype(dtype, "C", copy=False)
    values = x.astype(dtype, "C")
    values -= zero_point
    return values


def matrix_product(*, transposed: bool) -> Contraction:
    """`x @ weights`, with broadcasting. Transposed weights have a row for each output."""

    def bind(weights: Array, terms: int) -> Product:
        multiply = _times(weights.swapaxes(-1, -2) if transposed else weights, terms)
        dtype = weights.dtype
        return lambda x, zero_point, finish: finish(multiply(centered(x, zero_point, dtype)))

    return Contraction(bind, (-1 if transposed else -2,))


def _times(right: Array, terms: int) -> Callable[[Array], Array]:
    """`left @ right`, contiguous, of which no more than `terms` products are added in one go."""
    depth = right.shape[-2]
    if depth > terms:
        step = -(-depth // -(-depth // terms))
        spans = [slice(start, start + step) for start in range(0, depth, step)]
        (first, begin), *parts = [(span, _times(right[..., span, :], terms)) for span in spans]

        def in_parts(left: Array) -> Array:
            sums = begin(left[..., first]).astype(np.float64)
            for span, part in parts:
                sums += part(left[..., span])
            return sums

        return in_parts
    # BLAS repacks a wide matrix faster as its left operand, which pays if the rows are few.
    few = depth // 4 if right.ndim == 2 and right.size > _BLOCK_SUMS else 0

    def multiply(left: Array) -> Array:
        if 1 < len(left) <= few and left.ndim == 2:
            return np.ascontiguousarray((right.T @ left.T).T)
        sums: Array = left @ right
        return sums

    return multiply


def convolution(geometry: Geometry, groups: int) -> Contraction:
    """For NHWC inputs, and weights of the shape [channels, height, width, depth of a group]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    # Then an input with no cells to spare is its own list of patches.
    is_plain = groups == 1 and (
        rows.filter == columns.filter == rows.stride == columns.stride == 1
        or rows.outputs == columns.outputs == rows.dilation == columns.dilation == 1
    )

    def bind(weights: Array, terms: int) -> Product:
        weights = weights[live_taps]
        depth, taps = weights.shape[3], weights.size // channels
        right = weights.reshape(groups, channels // groups, taps).swapaxes(1, 2)
        multiply = _times(right[0] if groups == 1 else right, terms)
        pixels = max(_BLOCK_SUMS // channels, _LEAST_PIXELS)
        pixels = min(pixels, _MOST_PATCH_VALUES // (taps * groups))

        def sums(block: Array, height: int) -> Array:
            if is_plain and block.size == len(block) * height * columns.outputs * taps:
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

        return _in_blocks(geometry, pixels, weights.dtype, sums)

    return Contraction(bind, (1, 2, 3), _run_length(columns.outputs, channels))


def depthwise_convolution(geometry: Geometry) -> Contraction:
    """For weights of the shape [1, height, width, channels]."""
    geometry, live_taps = _without_idle_taps(geometry)
    _, rows, columns, channels = geometry
    repeats = _run_length(columns.outputs, channels)
    runs = (columns.outputs // repeats, repeats * channels)

    def bind(weights: Array, terms: int) -> Product:
        taps = weights[live_taps].astype(_sum_type(weights, channels, terms), copy=False)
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

        return _in_blocks(geometry, _BLOCK_SUMS // channels, tiled.dtype, sums)

    return Contraction(bind, (0, 1, 2), repeats)


def transposed_convolution(geometry: Geometry) -> Contraction:
    """The geometry is that of the convolution which leads from the output back to the input."""
    _, rows, columns, channels = geometry

    def bind(weights: Array, terms: int) -> Product:
        by_tap = [
            [_times(weights[:, i, j].T, terms) for j in range(columns.filter)]
            for i in range(rows.filter)
        ]
        dtype = _sum_type(weights, channels, terms)

        def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
            flat = centered(x, zero_point, weights.dtype).reshape(-1, x.shape[3])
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

    def bind(weights: Array, terms: int) -> Product:
        planes = (weights[tap].transpose(filter_axes) for tap, _, _ in landings)
        products = [planar.bind(np.ascontiguousarray(plane), terms) for plane in planes]

        def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
            sums = np.zeros((len(x), *shape), _sum_type(weights, shape[-1], terms))
            for multiply, (_, source, target) in zip(products, landings):
                images = x[:, source].reshape(-1, *x.shape[2:])
                added = multiply(images, zero_point, np.asarray)
                sums[:, target] += added.reshape(len(x), -1, *shape[1:])
            return finish(sums)

        return product

    return Contraction(bind, (0, *(axis + 1 for axis in filter_axes[1:])), planar.repeats)


def _sum_type(weights: Array, channels: int, terms: int) -> Any:
    return weights.dtype if weights.size // channels <= terms else np.float64


def _without_idle_taps(geometry: Geometry) -> tuple[Geometry, tuple[slice, ...]]:
    """A wide dilation would otherwise make the padded input far larger than the input."""
    (rows, down), (columns, across) = (w.without_idle_taps() for w in geometry[1:3])
    return geometry._replace(rows=rows, columns=columns), (slice(None), down, across)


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
    reach = (rows.filter - 1) * rows.dilation + 1
    is_padded = rows.before or rows.after or columns.before or columns.after
    shape = (-1, rows.outputs, columns.outputs, channels)

    def product(x: Array, zero_point: Array | None, finish: Finish) -> Array:
        padded = _padded(x, rows, columns, zero_point) if is_padded else x
        if blocks_per_image == 1 and len(x) <= images:
            return finish(sums(centered(padded, zero_point, dtype), height)).reshape(shape)
        whole = None
        for first in range(0, len(x), images):
            some = slice(first, first + images)
            for top in range(0, rows.outputs, height):
                count, start = min(height, rows.outputs - top), top * rows.stride
                block = padded[some, start : start + (count - 1) * rows.stride + reach]
                part = finish(sums(centered(block, zero_point, dtype), count))
                if whole is None:
                    whole = np.empty((len(x), *shape[1:]), part.dtype)
                whole[some, top : top + count] = part.reshape(-1, count, *shape[2:])
        assert whole is not None
        return whole

    return product


def _padded(x: Array, rows: Window, columns: Window, fill: Array | None) -> Array:
    height, width = (window.before + window.length + window.after for window in (rows, columns))
    padded = np.empty((len(x), height, width, x.shape[3]), x.dtype)
    padded.fill(0 if fill is None else int(fill))
    # Where the first tap that counts lies inside the input, the front is cut instead.
    x = x[:, max(-rows.before, 0) :, max(-columns.before, 0) :]
    top, left = max(rows.before, 0), max(columns.before, 0)
    padded[:, top : top + x.shape[1], left : left + x.shape[2]] = x
    return padded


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
