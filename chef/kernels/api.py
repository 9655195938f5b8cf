"""The array API: pools and padding on NumPy arrays, as the interpreter runs them."""

import contextlib
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError, quoted
from chef.kernels import arguments
from chef.kernels.argmax_pool import ARGMAX_DTYPES, argmax_pool, require_indices_fit
from chef.kernels.geometry.pads import MIRROR_SKIPS, padded_shape
from chef.kernels.geometry.pools import POOL_DTYPES, place_pool, require_image
from chef.kernels.geometry.windows import Geometry
from chef.kernels.numerics.activation import ACTIVATIONS, clamp_bounds, real_bounds
from chef.kernels.numerics.fixed_point import INT32_MAX
from chef.kernels.tiled import Pool, pooling
from chef.kernels.tiled.padding import plan_pad

Size = int | Sequence[int]
Padding = str | int | Sequence[int | Sequence[int]]
Quant = tuple[float, int]
_Result = TypeVar("_Result")

_LAYOUTS = ("NHWC", "NCHW")
_PAD_MODES = ("CONSTANT", *MIRROR_SKIPS)
_WIDEST_ITEM = 32


def max_pool(
    x: ArrayLike,
    filter: Size,
    stride: Size = 1,
    padding: Padding = "VALID",
    *,
    layout: str = "NHWC",
    activation: str = "NONE",
    quant: Quant | None = None,
    threads: int | None = None,
) -> Array:
    """Each window's largest value, as MAX_POOL_2D gives it.

    `filter` and `stride` are (height, width), or one number for both. `padding` is "SAME",
    "VALID" or ((top, bottom), (left, right)). `quant` is (scale, zero_point), which integers
    need only for an activation. `threads` defaults to the cores that the process may use.
    """
    image = _Image(x, POOL_DTYPES, filter, stride, padding, layout)
    return image.pooled(pooling.plan_max, activation, quant, threads)


def average_pool(
    x: ArrayLike,
    filter: Size,
    stride: Size = 1,
    padding: Padding = "VALID",
    *,
    layout: str = "NHWC",
    activation: str = "NONE",
    quant: Quant | None = None,
    output_quant: Quant | None = None,
    count_padding: bool = False,
    threads: int | None = None,
) -> Array:
    """The mean of each window's input cells, as AVERAGE_POOL_2D gives it. See `max_pool`.

    With `output_quant` it is ONNX's QLinearAveragePool instead, which rescales from `quant` and
    rounds ties to even; `count_padding` is that operator's `count_include_pad`.
    """
    image = _Image(x, POOL_DTYPES, filter, stride, padding, layout)
    count_padding = arguments.flag("count_padding", count_padding)
    if output_quant is None:
        if count_padding:
            raise InvalidError("count_padding is an option of ONNX's average: give output_quant")
        return image.pooled(pooling.plan_average, activation, quant, threads)
    mappings = (
        arguments.mapping("quant", quant, image.data.dtype),
        arguments.mapping("output_quant", output_quant, image.data.dtype),
    )
    plan = pooling.plan_rescaled_average
    return image.pooled(plan, activation, output_quant, threads, mappings, count_padding)


def global_average_pool(
    x: ArrayLike,
    *,
    layout: str = "NHWC",
    activation: str = "NONE",
    quant: Quant | None = None,
    output_quant: Quant | None = None,
    threads: int | None = None,
) -> Array:
    """`average_pool` with the whole image as its window; the result keeps all four axes.

    With `output_quant` it is ONNX's QLinearGlobalAveragePool.
    """
    data = arguments.array("the input", x)
    require_image(data.shape)
    first = 1 + _is_channels_first(layout)
    return average_pool(
        data,
        [max(1, length) for length in data.shape[first : first + 2]],
        layout=layout,
        activation=activation,
        quant=quant,
        output_quant=output_quant,
        threads=threads,
    )


def l2_pool(
    x: ArrayLike,
    filter: Size,
    stride: Size = 1,
    padding: Padding = "VALID",
    *,
    layout: str = "NHWC",
    activation: str = "NONE",
    threads: int | None = None,
) -> Array:
    """The root mean square of each float32 window, as L2_POOL_2D gives it. See `max_pool`."""
    image = _Image(x, ("float32",), filter, stride, padding, layout)
    return image.pooled(pooling.plan_l2, activation, None, threads)


def max_pool_with_argmax(
    x: ArrayLike,
    filter: Size,
    stride: Size = 1,
    padding: Padding = "VALID",
    *,
    layout: str = "NHWC",
    include_batch_in_index: bool = False,
    index_dtype: DTypeLike = np.int64,
) -> tuple[Array, Array]:
    """TensorFlow's MaxPoolWithArgmax: the maxima, and their positions in the flattened image.

    With `include_batch_in_index`, positions are in the whole flattened input.
    """
    image = _Image(x, ARGMAX_DTYPES, filter, stride, padding, layout)
    if not any(index_dtype is t or str(index_dtype) == t.__name__ for t in (np.int32, np.int64)):
        problem = f"index_dtype is {quoted(index_dtype)}, but must be int32 or int64"
        raise InvalidError(problem, "type-mismatch")
    dtype = np.dtype(index_dtype)
    whole = arguments.flag("include_batch_in_index", include_batch_in_index)
    span = math.prod(image.data.shape[0 if whole else 1 :])
    require_indices_fit(span, dtype.itemsize)
    values, indices = _run(
        image.output_shape, lambda: argmax_pool(image.planes(), image.geometry, span, dtype)
    )
    return values.reshape(image.output_shape), indices.reshape(image.output_shape)


def pad(
    x: ArrayLike,
    paddings: ArrayLike,
    mode: str = "CONSTANT",
    value: Any = None,
    *,
    quant: Quant | None = None,
    threads: int | None = None,
) -> Array:
    """`x` with `paddings[axis] = (before, after)` cells added, as PAD, PADV2 and MIRROR_PAD do.

    `mode` is CONSTANT, REFLECT or SYMMETRIC. A constant padding holds the stored `value`; without
    one, the zero point of `quant`, or else zero.
    """
    data, mode = arguments.array("the input", x), arguments.choice("mode", mode, _PAD_MODES)
    margins = arguments.margins(paddings, data.ndim)
    zero_point = 0 if quant is None else arguments.mapping("quant", quant, data.dtype)[1]
    fill = None
    if mode == "CONSTANT":
        fill = arguments.fill_value(zero_point if value is None else value, data.dtype)
    elif value is not None:
        raise InvalidError(f"{mode} takes no pad value")
    planned = plan_pad(data.shape, data.dtype, margins, mode, arguments.thread_count(threads))
    return _run(padded_shape(data.shape, margins, mode), lambda: planned(data, fill))


def pool_shape(
    shape: Sequence[int],
    filter: Size,
    stride: Size = 1,
    padding: Padding = "VALID",
    *,
    layout: str = "NHWC",
) -> tuple[int, ...]:
    """The shape that any pool gives, or the error that its windows cause. Nothing is run."""
    return _place(arguments.dimensions(shape), filter, stride, padding, layout)[1]


def pool_padding(
    size: Size, filter: Size, stride: Size = 1, padding: Padding = "SAME"
) -> tuple[tuple[int, int], ...]:
    """((top, bottom), (left, right)) for an image of `size`, which is (height, width)."""
    shape = arguments.dimensions((1, *arguments.pair("size", size), 1))
    geometry = _place(shape, filter, stride, padding, "NHWC")[0]
    return tuple((window.before, window.after) for window in (geometry.rows, geometry.columns))


def pad_shape(shape: Sequence[int], paddings: ArrayLike, mode: str = "CONSTANT") -> tuple[int, ...]:
    """The shape that `pad` gives, or the error that its paddings cause. Nothing is run."""
    shape = arguments.dimensions(shape)
    margins = arguments.margins(paddings, len(shape))
    return padded_shape(shape, margins, arguments.choice("mode", mode, _PAD_MODES))


class _Image:
    """A pool's input and its windows, both checked."""

    def __init__(
        self,
        x: ArrayLike,
        dtypes: Sequence[str],
        filter: Size,
        stride: Size,
        padding: Padding,
        layout: str,
    ) -> None:
        self.data = data = arguments.array("the input", x)
        self.geometry, self.output_shape = _place(data.shape, filter, stride, padding, layout)
        if data.dtype.name not in dtypes:
            raise UnsupportedError(f"this pool takes {', '.join(dtypes)}, but not {data.dtype}")

    def planes(self) -> Array:
        return self.data.reshape(self.geometry.input_shape)

    def pooled(
        self,
        plan: Callable[..., Pool],
        activation: str,
        quant: Quant | None,
        threads: int | None,
        *options: object,
    ) -> Array:
        dtype = self.data.dtype
        activation = arguments.choice("activation", activation, ACTIVATIONS)
        if quant is None and dtype.kind != "f" and real_bounds(activation) != (None, None):
            problem = f"{activation} on {dtype} needs quant=(scale, zero_point)"
            raise InvalidError(problem, "bad-quantization")
        mapping = (0.0, 0) if quant is None else arguments.mapping("quant", quant, dtype)
        bounds = clamp_bounds(activation, dtype, *mapping)
        pool = plan(self.geometry, dtype, bounds, arguments.thread_count(threads), *options)
        return _run(self.output_shape, lambda: pool(self.planes())).reshape(self.output_shape)


def _is_channels_first(layout: str) -> bool:
    return arguments.choice("layout", layout, _LAYOUTS) == "NCHW"


def _place(
    shape: tuple[int, ...], filter: Size, stride: Size, padding: Padding, layout: str
) -> tuple[Geometry, tuple[int, ...]]:
    """The geometry, and the output's shape in the caller's layout."""
    require_image(shape)
    filters, strides = arguments.pair("filter", filter), arguments.pair("stride", stride)
    if (largest := max(*filters, *strides)) > INT32_MAX:
        raise InvalidError(f"a filter or stride of {quoted(largest)} overflows int32")
    windows = filters, strides, arguments.pool_padding(padding)
    if not _is_channels_first(layout):
        geometry = place_pool(shape, *windows)
        return geometry, geometry.output_shape
    geometry = place_pool((shape[0] * shape[1], shape[2], shape[3], 1), *windows)
    return geometry, (*shape[:2], *geometry.output_shape[1:3])


def _run(shape: tuple[int, ...], compute: Callable[[], _Result]) -> _Result:
    # NumPy refuses a shape that no address can span with a ValueError, even if it is empty.
    if math.prod(length or 1 for length in shape) <= sys.maxsize // _WIDEST_ITEM:
        with contextlib.suppress(MemoryError), np.errstate(all="ignore"):
            return compute()
    raise InvalidError(f"a result of shape {quoted(shape)} does not fit in memory", "too-large")
