"""What convolutions of any rank and direction share: where their windows lie."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from random import Random
from typing import Any

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry, Window, place_window
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._demands import symmetric_int16
from chef.ops.definitions._simple import require_rank, require_shape, require_type
from chef.ops.definitions._weighted import Layout, Scheme, check_operands, usual_scheme
from chef.ops.definitions._weighted_demands import (
    Pairing,
    bias_scale,
    channel_scales,
    ignored_curve,
    in_turn,
    paired_types,
    symmetric_weights,
    workable_multipliers,
)
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED
from chef.ops.support import Check, Objection, Support, misreads, refuses

_LONGEST_STEP = 32767
_AXES = {"d": "depth", "h": "height", "w": "width"}


def checked_operands(node: Node, layout: Layout, rank: int = 4) -> tuple[Spec, Spec]:
    """The input and the filter."""
    x, weights, _ = layout.operands(node)
    require_rank(x, rank, rank)
    require_rank(weights, rank, rank, "the filter")
    if min(weights.shape) < 1:
        raise InvalidError(f"its filter has the shape {list(weights.shape)}, which is empty")
    check_operands(node, layout)
    return x, weights


def windows(options: Mapping[str, Any], sizes: Sequence[int], taps: Sequence[int]) -> list[Window]:
    """Along height and width, or along depth, height and width."""
    return [
        place_window(
            size,
            count,
            options[f"stride_{axis}"],
            options["padding"],
            options.get(f"dilation_{axis}_factor", 1),
            _AXES[axis],
        )
        for axis, size, count in zip("dhw"[-len(sizes) :], sizes, taps)
    ]


def planar_geometry(options: Mapping[str, Any], image: Shape, filter: Shape, axis: int) -> Geometry:
    """`axis` is the one of the filter that counts output channels."""
    rows, columns = windows(options, image[1:3], filter[1:3])
    return Geometry(image[0], rows, columns, filter[axis])


def requested_shape(node: Node, x: Spec, channels: int) -> Shape:
    """The output's shape, which a transposed convolution takes as its first input."""
    require_type(node.input(0), ("INT32",), "the output size")
    require_shape(node.input(0), (len(x.shape),), "the output size")
    shape = tuple(node.value(0).tolist())
    if min(shape) < 0 or (shape[0], shape[-1]) != (x.shape[0], channels):
        wanted = f"a batch of {x.shape[0]} and {channels} channels"
        raise InvalidError(f"its output size is {list(shape)}, but it gives {wanted}")
    return shape


def convolution_scheme(node: Node, layout: Layout) -> Scheme:
    x, weights, _ = layout.operands(node)
    simplest, transposed = x.type == "UINT8" and scale_count(weights) == 1, layout.input != 0
    if node.arithmetic.rules == "circle":
        in_float32 = transposed or not simplest
    else:
        in_float32 = simplest and node.arithmetic.float32_multipliers
    scheme = usual_scheme(node, layout)._replace(float32_product=in_float32)
    if node.arithmetic.rules == "micro" and x.type == "INT16" and transposed:
        return scheme._replace(rounding="wide", sum_bits=64)
    return scheme


def litert_support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Check) -> Support:
    """What LiteRT asks of all planar convolutions, and then an operator's `own` checks."""

    def check(node: Node) -> Iterator[Objection]:
        x = node.input(layout.input)
        if x.type == "UINT8":
            yield from bias_scale(node, layout)
        if 0 in x.shape[1:]:
            yield refuses(node, "shape", f"takes no empty images, and these are {list(x.shape)}")
        for problem in _long_steps(node):
            yield refuses(node, "options", problem)

    return _support(layout, pairings, check, symmetric_int16, *own)


def micro_support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Check) -> Support:
    return _support(
        layout,
        pairings,
        lambda node: (misreads(node, problem) for problem in _long_steps(node)),
        symmetric_weights(layout, ignored=QUANTIZED),
        *own,
    )


def circle_support(layout: Layout, *own: Check) -> Support:
    workable = workable_multipliers(lambda node: convolution_scheme(node, layout))
    return Support(checks=[workable, *own])


def _support(layout: Layout, pairings: Mapping[TypeName, Pairing], *own: Check) -> Support:
    workable = workable_multipliers(lambda node: convolution_scheme(node, layout))
    shared = paired_types(layout, pairings), channel_scales(layout), workable, ignored_curve
    return Support(tuple(map(str, pairings)), [in_turn(*shared, *own)])


def _long_steps(node: Node) -> Iterator[str]:
    for name, value in node.options.values().items():
        if name.startswith(("stride", "dilation")) and value > _LONGEST_STEP:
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
