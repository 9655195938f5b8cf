"""MAX_POOL_2D, AVERAGE_POOL_2D, L2_POOL_2D and the custom MaxPoolWithArgmax."""

import functools
import math
from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import numpy as np

from chef.errors import InvalidError, quoted
from chef.kernels.argmax_pool import ARGMAX_DTYPES, argmax_pool, require_indices_fit
from chef.kernels.geometry.pools import POOL_DTYPES, Pair, place_pool, require_average_fits
from chef.kernels.geometry.windows import Geometry
from chef.kernels.numerics.activation import clamp_bounds
from chef.model import flex
from chef.model.dtypes import TypeName
from chef.ops import drawing, following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import output_coded_like
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import kept_output
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.specification import KEPT, scale_and_zero_point
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type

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


def _infer(node: Node, averages: bool = False) -> Spec:
    image, geometry = node.input(0), _read(node)[0]
    if averages and image.type in _DTYPES:
        require_average_fits(geometry, _DTYPES[image.type])
    return Spec(image.type, geometry.output_shape, image.quant)


def _prepare(node: Node, planner: str) -> Kernel:
    # Imported here, so that checking a model does not load the machinery that runs one.
    from chef.kernels.tiled import pooling

    geometry, bounds = _read(node)
    dtype, threads = _DTYPES[node.input(0).type], node.settings.threads
    kernel: Kernel = getattr(pooling, planner)(geometry, dtype, bounds, threads)
    return kernel


@ranked(4, 4)
def _draw(dice: Random, x: Flow) -> Drawn:
    options = drawing.activation(dice) | {"padding": dice.choice(("SAME", "VALID"))}
    for axis, size in zip(("height", "width"), x.shape[1:]):
        options[f"filter_{axis}"] = dice.randint(1, min(size, 4))
        options[f"stride_{axis[0]}"] = dice.choice((1, 1, 2, 2, 3))
    return Drawn([x], options)


def _numbers(node: Node) -> dict[str, int | float]:
    geometry, bounds = _read(node)
    rows, columns = geometry.rows, geometry.columns
    numbers = (rows.before, rows.after, columns.before, columns.after, *(bounds or ()))
    names = "pad_top", "pad_bottom", "pad_left", "pad_right", "activation_min", "activation_max"
    return dict(zip(names, numbers))


def _pool(name: str, planner: str, types: tuple[str, ...], averages: bool = False) -> Definition:
    definition = Definition(
        name,
        lambda node: _infer(node, averages),
        lambda node: _prepare(node, planner),
        types,
        quantizing=KEPT if "INT8" in types else None,
        follow=following.whole_image,
        version=FOR_INT8_AND_INT16 if "INT8" in types else by_type(),
        draw=_draw,
        micro=Support(
            tuple(type for type in types if type != "UINT8"), (output_coded_like(slack=1e-6),)
        ),
        kernel_numbers=_numbers,
        exact=True,
    )
    return with_real_form(definition)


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


def _prepare_argmax(node: Node) -> Kernel:
    geometry, span, index_type = _read_argmax(node)
    index_dtype = np.dtype(index_type.lower())
    return lambda image: argmax_pool(image, geometry, span, index_dtype)


DEFINITIONS = [
    _pool("MAX_POOL_2D", "plan_max", _POOL_TYPES),
    _pool("AVERAGE_POOL_2D", "plan_average", _POOL_TYPES, averages=True),
    _pool("L2_POOL_2D", "plan_l2", ("FLOAT32",)),
    Definition(
        "MaxPoolWithArgmax",
        _infer_argmax,
        _prepare_argmax,
        _ARGMAX_TYPES,
        outputs=2,
        quantizing=KEPT,
        litert=None,
        custom_options=("ksize", "strides", "padding", "Targmax", "include_batch_in_index", "T"),
        jumps=True,
    ),
]
