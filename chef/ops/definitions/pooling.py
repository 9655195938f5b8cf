"""MAX_POOL_2D, AVERAGE_POOL_2D, L2_POOL_2D and the custom MaxPoolWithArgmax."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from chef.errors import InvalidError, quoted
from chef.kernels.argmax_pool import ARGMAX_DTYPES, argmax_pool, require_indices_fit
from chef.kernels.geometry.pools import (
    POOL_DTYPES,
    Geometry,
    Pair,
    place_pool,
    require_average_fits,
)
from chef.kernels.numerics.activation import clamp_bounds
from chef.model import flex
from chef.model.dtypes import TypeName
from chef.ops.definitions._operands import kept_output, require_kernel, scale_and_zero_point
from chef.ops.node import Node, Settings, Spec
from chef.ops.registry import Kernel, Rule

_POOL_TYPES = tuple(name.upper() for name in POOL_DTYPES)
_ARGMAX_TYPES = tuple(name.upper() for name in ARGMAX_DTYPES)
_DTYPES: dict[TypeName, np.dtype[Any]] = {name: np.dtype(name.lower()) for name in _POOL_TYPES}
_INDEX_TYPES = {2: "INT32", 4: "INT64"}
_MOST_FRONT_PADDING = 32767


@functools.lru_cache(maxsize=1024)
def _geometry(shape: tuple[int, ...], filter: Pair, stride: Pair, padding: str | int) -> Geometry:
    geometry = place_pool(shape, filter, stride, (padding, padding))
    if (front := max(geometry.rows.before, geometry.columns.before)) > _MOST_FRONT_PADDING:
        raise InvalidError(
            f"the filter needs {front} cells of padding in front, "
            f"which overflows LiteRT's limit of {_MOST_FRONT_PADDING}"
        )
    return geometry


def _read(node: Node) -> tuple[Geometry, tuple[float, float] | None]:
    """The windows, and the clamp of the result if the type has a kernel."""
    image, options = node.input(0), node.options
    filter = options.filter_height, options.filter_width
    geometry = _geometry(image.shape, filter, (options.stride_h, options.stride_w), options.padding)
    output, activation = kept_output(node), options.fused_activation_function
    if image.type not in _DTYPES:
        return geometry, None
    mapping = (0.0, 0) if activation == "NONE" else scale_and_zero_point(output)
    return geometry, clamp_bounds(activation, _DTYPES[image.type], *mapping)


def _infer(node: Node) -> Sequence[Spec]:
    image, geometry = node.input(0), _read(node)[0]
    if image.type in _DTYPES and node.operator.type == "AVERAGE_POOL_2D":
        require_average_fits(geometry, _DTYPES[image.type])
    return [Spec(image.type, geometry.output_shape, image.quant)]


def _prepare(node: Node, settings: Settings) -> Kernel:
    # Imported here, so that checking a model does not load the machinery that runs one.
    from chef.kernels.tiled.pooling import plan_average, plan_l2, plan_max

    name = str(node.operator.type)
    plan = {"MAX_POOL_2D": plan_max, "AVERAGE_POOL_2D": plan_average, "L2_POOL_2D": plan_l2}[name]
    dtype = require_kernel(node, RULES[name].types)
    geometry, bounds = _read(node)
    assert bounds is not None
    return plan(geometry, dtype, bounds, settings.threads)


class _ArgmaxOptions(NamedTuple):
    filter: Pair
    stride: Pair
    padding: str
    include_batch: bool
    index_type: str | None


@functools.lru_cache(maxsize=256)
def _argmax_options(content: bytes) -> _ArgmaxOptions:
    values = flex.read_map(content)
    if values is None:
        raise InvalidError("its custom options are not a FlexBuffer map")
    for name in ("ksize", "strides", "padding"):
        if values.get(name) is None:
            raise InvalidError(f"its custom options have no usable {name!r}")
    for name in ("ksize", "strides"):
        sizes = values[name]
        whole = isinstance(sizes, list) and all(type(size) is int for size in sizes)
        if not whole or len(sizes) != 4 or sizes[0] != 1 or sizes[3] != 1:
            raise InvalidError(f"{name} is {quoted(sizes)}, but must be [1, height, width, 1]")
    index_type = values.get("Targmax")
    if index_type is not None and index_type not in tuple(_INDEX_TYPES):
        problem = f"Targmax is {quoted(index_type)}, but must be 2 (INT32) or 4 (INT64)"
        raise InvalidError(problem, "type-mismatch")
    return _ArgmaxOptions(
        (values["ksize"][1], values["ksize"][2]),
        (values["strides"][1], values["strides"][2]),
        str(values["padding"]),
        bool(values.get("include_batch_in_index")),
        None if index_type is None else _INDEX_TYPES[index_type],
    )


def _read_argmax(node: Node) -> tuple[Geometry, int, str]:
    """The windows, how many input cells the indices count through, and their type."""
    options = _argmax_options(bytes(node.operator.custom_options or b""))
    padding = options.padding, options.padding
    geometry = place_pool(node.input(0).shape, options.filter, options.stride, padding)
    declared = node.outputs[1] and node.outputs[1].type
    allowed = [options.index_type] if options.index_type else [*_INDEX_TYPES.values()]
    if declared is not None and declared not in allowed:
        problem = f"its indices are {' or '.join(allowed)}, but output 1 is {declared}"
        raise InvalidError(problem, "type-mismatch")
    index_type = str(declared or allowed[-1])
    span = math.prod(geometry.input_shape[0 if options.include_batch else 1 :])
    require_indices_fit(span, 4 if index_type == "INT32" else 8)
    return geometry, span, index_type


def _infer_argmax(node: Node) -> Sequence[Spec]:
    image = node.input(0)
    geometry, _, index_type = _read_argmax(node)
    kept_output(node)
    shape = geometry.output_shape
    return [Spec(image.type, shape, image.quant), Spec(index_type, shape)]


def _prepare_argmax(node: Node, settings: Settings) -> Kernel:
    require_kernel(node, _ARGMAX_TYPES)
    geometry, span, index_type = _read_argmax(node)
    index_dtype = np.dtype(index_type.lower())
    return lambda image: argmax_pool(image, geometry, span, index_dtype)


RULES = {
    "MAX_POOL_2D": Rule(_infer, _prepare, _POOL_TYPES),
    "AVERAGE_POOL_2D": Rule(_infer, _prepare, _POOL_TYPES),
    "L2_POOL_2D": Rule(_infer, _prepare, ("FLOAT32",)),
    "CUSTOM:MaxPoolWithArgmax": Rule(_infer_argmax, _prepare_argmax, _ARGMAX_TYPES, outputs=2),
}
