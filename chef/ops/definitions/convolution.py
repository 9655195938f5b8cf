"""CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import Any

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry, place_window
from chef.kernels.weighted import products
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import require_rank, require_shape, require_type
from chef.ops.definitions._weighted import (
    TYPES,
    WEIGHTED,
    Scheme,
    check_operands,
    fixed_point_rounding,
    form,
    is_per_channel,
    states_bias_type,
    weighted_kernel,
)
from chef.ops.drawing import Drawn, Flow, Learned, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BIAS,
    INPUT,
    Operand,
    Role,
    learned,
)
from chef.ops.support import Kernel, Support
from chef.ops.versioning import first

_PLAIN = (0, 1, 2)
_TRANSPOSED = (2, 1, 3)


def _checked(node: Node, operands: tuple[int, int, int], channel_axis: int) -> tuple[Spec, Spec]:
    x, weights = node.input(operands[0]), node.input(operands[1])
    require_rank(x, 4, 4)
    require_rank(weights, 4, 4, "the filter")
    if min(weights.shape) < 1:
        raise InvalidError(f"its filter has the shape {list(weights.shape)}, which is empty")
    check_operands(node, operands, channel_axis)
    return x, weights


def _geometry(node: Node, image: Sequence[int], channels: int) -> Geometry:
    options, (_, height, width, _) = node.options.values(), node.input(1).shape
    padding = options["padding"]
    dilation = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
    return Geometry(
        image[0],
        place_window(image[1], height, options["stride_h"], padding, dilation[0], "height"),
        place_window(image[2], width, options["stride_w"], padding, dilation[1], "width"),
        channels,
    )


def _convolved(node: Node, x: Spec, channels: int) -> list[Spec]:
    return [Spec(x.type, _geometry(node, x.shape, channels).output_shape)]


def _infer_convolution(node: Node) -> list[Spec]:
    x, weights = _checked(node, _PLAIN, 0)
    groups, rest = divmod(x.shape[3], weights.shape[3])
    if rest or not groups:
        raise InvalidError(f"its input has {x.shape[3]} channels, its filter {weights.shape[3]}")
    if weights.shape[0] % groups:
        raise InvalidError(f"{weights.shape[0]} filters do not divide into {groups} groups")
    return _convolved(node, x, weights.shape[0])


def _infer_depthwise(node: Node) -> list[Spec]:
    x, weights = _checked(node, _PLAIN, 3)
    require_shape(weights, (1, *weights.shape[1:]), "the filter")
    # As in LiteRT, the shapes say what the multiplier is, whatever the option claims.
    if not x.shape[3] or weights.shape[3] % x.shape[3]:
        problem = f"its filter has {weights.shape[3]} channels, no multiple of its input's"
        raise InvalidError(f"{problem} {x.shape[3]}")
    return _convolved(node, x, weights.shape[3])


def _infer_transposed(node: Node) -> list[Spec]:
    x, weights = _checked(node, _TRANSPOSED, 0)
    if x.shape[3] != weights.shape[3]:
        raise InvalidError(f"its input has {x.shape[3]} channels, its filter {weights.shape[3]}")
    require_type(node.input(0), ("INT32",), "the output size")
    require_shape(node.input(0), (4,), "the output size")
    shape = tuple(node.value(0).tolist())
    if min(shape) < 0 or (shape[0], shape[3]) != (x.shape[0], weights.shape[0]):
        wanted = f"a batch of {x.shape[0]} and {weights.shape[0]} channels"
        raise InvalidError(f"its output size is {list(shape)}, but it gives {wanted}")
    _geometry(node, shape, shape[3])
    return [Spec(x.type, shape)]


def _scheme(node: Node, operands: tuple[int, int, int]) -> Scheme:
    activation = node.options.fused_activation_function
    return Scheme(operands, activation, fixed_point_rounding(node, operands))


def _prepare_convolution(node: Node) -> Kernel:
    x, weights = node.input(0), node.input(1)
    geometry = _geometry(node, x.shape, weights.shape[0])
    contraction = products.convolution(geometry, x.shape[3] // weights.shape[3])
    # LiteRT quantizes a hybrid input asymmetrically only where the filters' scales differ.
    per_channel = weights.quant is not None and len(set(weights.quant.scale.tolist())) > 1
    scheme = _scheme(node, _PLAIN)._replace(asymmetric=per_channel)
    return weighted_kernel(node, scheme, contraction, 0)


def _prepare_depthwise(node: Node) -> Kernel:
    geometry = _geometry(node, node.input(0).shape, node.input(1).shape[3])
    return weighted_kernel(node, _scheme(node, _PLAIN), products.depthwise_convolution(geometry), 3)


def _prepare_transposed(node: Node) -> Kernel:
    shape = node.output().shape
    contraction = products.transposed_convolution(_geometry(node, shape, shape[3]))
    return weighted_kernel(node, _scheme(node, _TRANSPOSED), contraction, 0)


def _convolution_version(node: Node) -> int:
    types, x, weights = form(node), node.input(0), node.input(1)
    return first(
        (states_bias_type(node), 8),
        (x.shape[3:] != weights.shape[3:] and x.shape, 6),
        (types == "INT16 INT16", 4),
        (types == "INT8 INT8", 3),
        (types == "INT8 INT4", 7),
        (types == "FLOAT32 INT8", 5 if is_per_channel(weights, 0) else 2),
    )


def _depthwise_version(node: Node) -> int:
    types, options = form(node), node.options
    return first(
        (types == "INT16 INT16", 5),
        (types == "FLOAT32 INT8", 6 if is_per_channel(node.input(1), 3) else 4),
        (types == "INT8 INT8", 3),
        (types == "INT8 INT4", 7),
        ((options.dilation_h_factor, options.dilation_w_factor) != (1, 1), 2),
    )


def _transposed_version(node: Node) -> int:
    return first(
        (states_bias_type(node, _TRANSPOSED), 5),
        (node.options.fused_activation_function != "NONE", 4),
        (node.optional_input(3), 3),
        (node.input(1).type == "INT8", 2),
    )


def _depthwise_options(node: Node) -> dict[str, Any]:
    return {"depth_multiplier": node.input(1).shape[3] // node.input(0).shape[3]}


def _draw_window(dice: Random, x: Flow) -> tuple[Shape, dict[str, Any]]:
    """A filter's height and width, and options with which it fits the image."""
    options = drawing.activation(dice) | {"padding": dice.choice(("SAME", "VALID"))}
    filter = []
    for axis, size in zip("hw", x.shape[1:]):
        dilation, stride = dice.choice(((1, 1), (1, 1), (1, 2), (1, 3), (2, 1)))
        most = 5 if options["padding"] == "SAME" else (size - 1) // dilation + 1
        filter.append(min(dice.choice((1, 1, 2, 3, 3, 5)), most))
        options |= {f"stride_{axis}": stride, f"dilation_{axis}_factor": dilation}
    return tuple(filter), options


@ranked(4, 4)
def _draw_convolution(dice: Random, x: Flow) -> Drawn:
    (filter, options), channels = _draw_window(dice, x), dice.randint(1, 9)
    return Drawn([x, Learned((channels, *filter, x.shape[3])), Learned((channels,))], options)


@ranked(4, 4)
def _draw_depthwise(dice: Random, x: Flow) -> Drawn:
    filter, options = _draw_window(dice, x)
    options["depth_multiplier"] = multiplier = dice.choice((1, 1, 2, 3))
    channels = x.shape[3] * multiplier
    return Drawn([x, Learned((1, *filter, channels)), Learned((channels,))], options)


@ranked(4, 4)
def _draw_transposed(dice: Random, x: Flow) -> Drawn:
    padding, channels = dice.choice(("SAME", "VALID")), dice.randint(1, 6)
    strides = [dice.randint(1, 2) for _ in "hw"]
    filter = [dice.randint(stride, 3) for stride in strides]
    sizes = (
        size * stride + (0 if padding == "SAME" else taps - stride)
        for size, stride, taps in zip(x.shape[1:], strides, filter)
    )
    shape, weights = ints([x.shape[0], *sizes, channels]), Learned((channels, *filter, x.shape[3]))
    options = {"padding": padding, "stride_h": strides[0], "stride_w": strides[1]}
    return Drawn([shape, weights, x, Learned((channels,))], options | drawing.activation(dice))


def _for_each_pixel(image: Callable[[Node], Spec]) -> Callable[[Node], int]:
    return lambda node: math.prod(image(node).shape[:3]) * math.prod(node.input(1).shape)


DEFINITIONS = [
    Definition(
        "CONV_2D",
        _infer_convolution,
        _prepare_convolution,
        TYPES,
        (INPUT, learned("filter", 0), BIAS),
        quantizing=WEIGHTED,
        version=_convolution_version,
        draw=_draw_convolution,
        micro=Support(),
        multiply_adds=_for_each_pixel(Node.output),
        scratch=12,
    ),
    Definition(
        "DEPTHWISE_CONV_2D",
        _infer_depthwise,
        _prepare_depthwise,
        TYPES,
        (INPUT, learned("filter", 3), BIAS),
        quantizing=WEIGHTED,
        version=_depthwise_version,
        draw=_draw_depthwise,
        micro=Support(),
        implied_options=_depthwise_options,
        multiply_adds=_for_each_pixel(Node.output),
        scratch=12,
    ),
    Definition(
        "TRANSPOSE_CONV",
        _infer_transposed,
        _prepare_transposed,
        TYPES,
        (Operand("output size", Role.SHAPE), learned("filter", 0), INPUT, BIAS),
        main_input=2,
        quantizing=WEIGHTED,
        version=_transposed_version,
        draw=_draw_transposed,
        micro=Support(),
        multiply_adds=_for_each_pixel(lambda node: node.input(2)),
        scratch=40,
    ),
]
