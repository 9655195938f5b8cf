"""MediaPipe's MaxPoolingWithArgmax2D, and MaxUnpooling2D, which puts the maxima back.

Their indices are floats that count through one window, row by row.
"""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.kernels.argmax_pool import argmax_pool
from chef.kernels.geometry.pools import Pair, place_pool, require_image
from chef.kernels.geometry.windows import Geometry
from chef.kernels.numerics.activation import ACTIVATIONS, FLOAT32_MAX, clamper, float_bounds
from chef.ops.definition import Definition
from chef.ops.definitions._simple import FLOAT, require, require_shape, require_type
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, positions
from chef.ops.support import Kernel

# LiteRT's C struct of pooling options. Its last four numbers are for the kernel's own use.
_STRUCT = struct.Struct("<6i16x")
_PADDINGS = {1: "SAME", 2: "VALID"}


class _Options(NamedTuple):
    filter: Pair
    stride: Pair
    padding: str | int
    activation: str


def _options(node: Node) -> _Options:
    content = bytes(node.operator.custom_options or b"")
    problem = f"its custom options must have {_STRUCT.size} bytes, not {len(content)}"
    require(len(content) == _STRUCT.size, problem)
    padding, stride_w, stride_h, width, height, activation = _STRUCT.unpack(content)
    require(min(stride_w, stride_h, width, height) > 0, "its filter and strides must be positive")
    require(activation in range(len(ACTIVATIONS)), f"no activation has the number {activation}")
    named = _PADDINGS.get(padding, padding), ACTIVATIONS[activation]
    return _Options((height, width), (stride_h, stride_w), *named)


def _windows(node: Node) -> Geometry:
    filter, stride, padding, _ = _options(node)
    return place_pool(node.input(0).shape, filter, stride, (padding, padding))


def _infer_pooling(node: Node) -> Sequence[Spec]:
    shape = _windows(node).output_shape
    return [Spec(node.input(0).type, shape), Spec("FLOAT32", shape)]


def _prepare_pooling(node: Node) -> Kernel:
    geometry = _windows(node)
    rows, columns = geometry.rows, geometry.columns
    tops = (np.arange(rows.outputs) * rows.stride - rows.before)[:, None, None]
    lefts = (np.arange(columns.outputs) * columns.stride - columns.before)[:, None]
    activate = clamper(*float_bounds(_options(node).activation), np.dtype(np.float32))

    def kernel(image: Array) -> Sequence[Array]:
        cells = np.fmax(image, np.float32(-FLOAT32_MAX))
        values, places = argmax_pool(cells, geometry, image[0].size, np.dtype(np.int64))
        y, x = np.divmod(places // geometry.channels, columns.length)
        # The tenth keeps an index whole when it is cut back to an integer.
        indices = ((y - tops) * columns.filter + (x - lefts)).astype(np.float32) + np.float32(0.1)
        return activate(values), indices

    return kernel


def _infer_unpooling(node: Node) -> Spec:
    source, (height, width) = node.input(0), _options(node).filter
    require_image(source.shape)
    require_type(node.input(1), FLOAT, "the indices")
    require_shape(node.input(1), source.shape, "the indices")
    batch, rows, columns, channels = source.shape
    return Spec(source.type, (batch, rows * height, columns * width, channels))


def _prepare_unpooling(node: Node) -> Kernel:
    (filter, stride, _, _), shape = _options(node), node.output().shape
    images, rows, columns, channels = np.indices(node.input(0).shape, sparse=True)
    tops, lefts = (
        cells * step - max((cells.size - 1) * (step - size) // 2, 0)
        for cells, size, step in zip((rows, columns), filter, stride)
    )

    def kernel(values: Array, indices: Array) -> Array:
        y, x = np.divmod(indices.astype(np.int64), filter[1])
        result = np.zeros(shape, np.float32)
        try:
            places = np.ravel_multi_index((images, tops + y, lefts + x, channels), shape)
        except ValueError:
            raise ChefError("an index points beyond the edge of the output") from None
        result.put(places, values)
        return result

    return kernel


def _window_size(node: Node) -> int:
    height, width = _options(node).filter
    return height * width


DEFINITIONS = [
    Definition(
        "MaxPoolingWithArgmax2D",
        _infer_pooling,
        _prepare_pooling,
        FLOAT,
        outputs=2,
        litert=None,
        custom_struct_bytes=_STRUCT.size,
        exact=True,
        jumps=True,
        scratch=48,
    ),
    Definition(
        "MaxUnpooling2D",
        _infer_unpooling,
        _prepare_unpooling,
        FLOAT,
        (INPUT, positions("indices", _window_size)),
        litert=None,
        custom_struct_bytes=_STRUCT.size,
        exact=True,
        scratch=48,
    ),
]
