"""What convolutions of any rank and direction share: where their windows lie."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry, Window, place_window
from chef.kernels.weighted.rescaling import Rounding
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._simple import require_rank, require_shape, require_type
from chef.ops.definitions._weighted import Layout, Parts, Scheme, check_operands, usual_rounding
from chef.ops.definitions._weighted_demands import (
    Pairing,
    Rule,
    bias_scale,
    centered_int16,
    channel_scales,
    ignored_curve,
    layer_check,
    no_blocks,
    paired_types,
    symmetric_weights,
    workable_multipliers,
)
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, sizing, stated_sizes
from chef.ops.specification import QUANTIZED, scale_and_zero_point
from chef.ops.support import Objection, Support, misreads, refuses

_LONGEST_STEP = 32767
_STEPS = ("stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor")
_AXES = [(a, f"stride_{a[0]}", f"dilation_{a[0]}_factor") for a in ("depth", "height", "width")]


def checked_parts(node: Node, layout: Layout, rank: int = 4) -> Parts:
    parts = Parts(node, layout)
    require_rank(parts.x, rank, rank)
    require_rank(parts.weights, rank, rank, "the filter")
    if min(parts.weights.shape) < 1:
        raise InvalidError(f"its filter has the shape {list(parts.weights.shape)}, which is empty")
    check_operands(parts)
    return parts


def windows(options: Mapping[str, Any], sizes: Sequence[int], taps: Sequence[int]) -> list[Window]:
    """Along height and width, or along depth, height and width."""
    padding = options["padding"]
    return [
        _window(size, count, options[stride], padding, options.get(dilation, 1), axis)
        for (axis, stride, dilation), size, count in zip(_AXES[-len(sizes) :], sizes, taps)
    ]


_window = functools.lru_cache(1024)(place_window)


def planar_geometry(options: Mapping[str, Any], image: Shape, filter: Shape, axis: int) -> Geometry:
    """`axis` is the one of the filter that counts output channels."""
    rows, columns = windows(options, image[1:3], filter[1:3])
    return Geometry(image[0], rows, columns, filter[axis])


def requested_shape(parts: Parts) -> Shape:
    """The output's shape, which a transposed convolution takes as its first input."""
    node, x, channels = parts.node, parts.x, parts.weights.shape[parts.layout.axis]
    # These are wrong whatever size a run asks for.
    windows(parts.options, *[[1] * (len(x.shape) - 2)] * 2)
    if declared := node.outputs[0]:
        require_type(declared, (x.type,), "the output, like the input,")
    require_type(node.input(0), ("INT32",), "the output size")
    require_shape(node.input(0), (len(x.shape),), "the output size")
    shape = tuple(node.value(0).tolist())
    if min(shape) < 0 or (shape[0], shape[-1]) != (x.shape[0], channels):
        wanted = f"a batch of {x.shape[0]} and {channels} channels"
        raise InvalidError(f"its output size is {list(shape)}, but it gives {wanted}")
    return shape


def output_size(channel_axis: int, first_tap_axis: int) -> Operand:
    """A transposed convolution's first input. The two axes are its filter's."""

    def example(node: Node, dice: Random) -> list[int]:
        (batch, *cells, _), filter = node.input(2).shape, node.input(1).shape
        options, sizes = node.options.values(), []
        for axis, count, taps in zip("dhw"[-len(cells) :], cells, filter[first_tap_axis:]):
            stride, dilation = options[f"stride_{axis}"], options.get(f"dilation_{axis}_factor", 1)
            reach = 0 if options["padding"] == "SAME" else (taps - 1) * dilation
            sizes.append((count - 1) * stride + reach + dice.randint(1, stride))
        return stated_sizes(node, [batch, *sizes, filter[channel_axis]])

    return sizing("output size", example)


def convolution_scheme(parts: Parts, asymmetric: bool = True) -> Scheme:
    arithmetic = parts.node.arithmetic
    simplest = parts.x.type == "UINT8" and scale_count(parts.weights) == 1
    if arithmetic.is_format:
        in_float32 = _is_transposed(parts) or not simplest
    else:
        in_float32 = simplest and arithmetic.float32_multipliers
    return Scheme(arithmetic.is_format, _rounding(parts), in_float32, asymmetric)


def _is_transposed(parts: Parts) -> bool:
    return parts.layout.input != 0


def _rounding(parts: Parts) -> Rounding:
    in_micro = parts.node.arithmetic.rules == "micro"
    always_wide = in_micro and parts.x.type == "INT16" and _is_transposed(parts)
    return "wide" if always_wide else usual_rounding(parts)


def litert_support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Rule) -> Support:
    """What LiteRT asks of all planar convolutions, and then an operator's `own` rules."""
    return _support(layout, pairings, _litert_demands, centered_int16, *own)


def micro_support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Rule) -> Support:
    return _support(layout, pairings, _micro_demands, symmetric_weights(ignored=QUANTIZED), *own)


def circle_support(layout: Layout) -> Support:
    return Support(checks=[layer_check(layout, workable_multipliers(_rounding))])


def _support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Rule) -> Support:
    shared = paired_types(pairings), channel_scales(), workable_multipliers(_rounding)
    check = layer_check(layout, *shared, no_blocks, ignored_curve, *own)
    return Support(tuple(map(str, pairings)), [check])


def _litert_demands(parts: Parts) -> Iterator[Objection]:
    if parts.x.type == "UINT8":
        yield from bias_scale(parts)
    yield from filled_images(parts)
    for problem in _long_steps(parts):
        yield refuses(parts.node, "options", problem)


def filled_images(parts: Parts) -> Iterator[Objection]:
    if 0 in (shape := parts.x.shape)[1:]:
        yield refuses(parts.node, "shape", f"takes no empty images, and these are {list(shape)}")


def _micro_demands(parts: Parts) -> Iterator[Objection]:
    for problem in _long_steps(parts):
        yield misreads(parts.node, problem)
    if parts.x.type == "INT16":
        for name, spec in (("input", parts.x), ("output", parts.node.output())):
            if zero := scale_and_zero_point(spec)[1]:
                yield misreads(parts.node, f"assumes the zero point 0 for its {name}, not {zero}")


def _long_steps(parts: Parts) -> Iterator[str]:
    for name in _STEPS:
        if (value := parts.options.get(name, 1)) > _LONGEST_STEP:
            yield f"holds {name} in 16 bits, so it may be {_LONGEST_STEP} at most, not {value}"


def padding_numbers(geometry: Geometry) -> dict[str, Any]:
    _, rows, columns, _ = geometry
    return {
        "pad_top": rows.before,
        "pad_bottom": rows.after,
        "pad_left": columns.before,
        "pad_right": columns.after,
    }


def for_each_cell(image: Callable[[Node], Spec]) -> Callable[[Node], int]:
    """The multiply-adds of an operator that applies its whole filter at each cell of an image."""
    return lambda node: math.prod(image(node).shape[:-1]) * math.prod(node.input(1).shape)


def draw_windows(dice: Random, sizes: Shape) -> tuple[Shape, dict[str, Any]]:
    """A filter's sizes, and options with which it fits an image of these."""
    options = drawing.activation(dice) | {"padding": dice.choice(("SAME", "VALID"))}
    filter = []
    for axis, size in zip("dhw"[-len(sizes) :], sizes):
        dilation, stride = dice.choice(((1, 1), (1, 1), (1, 2), (1, 3), (2, 1)))
        most = 5 if options["padding"] == "SAME" else (size - 1) // dilation + 1
        filter.append(min(dice.choice((1, 1, 2, 3, 3, 5)), most))
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    return tuple(filter), options


def draw_transposed_windows(dice: Random, sizes: Shape) -> tuple[Shape, Shape, dict[str, Any]]:
    """A filter's sizes, those of the output, and options that lead there from an input's."""
    padding, strides = dice.choice(("SAME", "VALID")), [dice.randint(1, 2) for _ in sizes]
    filter = tuple(dice.randint(stride, 3) for stride in strides)
    outputs = tuple(
        size * stride + (0 if padding == "SAME" else taps - stride)
        for size, stride, taps in zip(sizes, strides, filter)
    )
    options = {f"stride_{axis}": stride for axis, stride in zip("dhw"[-len(sizes) :], strides)}
    return filter, outputs, {"padding": padding, **options, **drawing.activation(dice)}
