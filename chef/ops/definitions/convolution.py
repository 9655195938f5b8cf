"""CONV_2D and DEPTHWISE_CONV_2D."""

from random import Random
from typing import Any

from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry
from chef.kernels.weighted import products
from chef.ops.definition import Definition
from chef.ops.definitions._convolutions import (
    checked_operands,
    convolution_scheme,
    draw_windows,
    for_each_cell,
    padding_numbers,
    planar_geometry,
)
from chef.ops.definitions._simple import require_shape
from chef.ops.definitions._weighted import (
    PLAIN,
    TYPES,
    WEIGHTED,
    Layout,
    form,
    is_per_channel,
    layer_numbers,
    states_bias_type,
    weighted_kernel,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.support import Kernel, Support
from chef.ops.versioning import first

_DEPTHWISE = Layout(axis=3)


def _geometry(node: Node, layout: Layout) -> Geometry:
    x, weights, _ = layout.operands(node)
    return planar_geometry(node.options.values(), x.shape, weights.shape, layout.axis)


def _infer_convolution(node: Node) -> Spec:
    x, weights = checked_operands(node, PLAIN)
    groups, rest = divmod(x.shape[3], weights.shape[3])
    if rest or not groups:
        raise InvalidError(f"its input has {x.shape[3]} channels, its filter {weights.shape[3]}")
    if weights.shape[0] % groups:
        raise InvalidError(f"{weights.shape[0]} filters do not divide into {groups} groups")
    return Spec(x.type, _geometry(node, PLAIN).output_shape)


def _infer_depthwise(node: Node) -> Spec:
    x, weights = checked_operands(node, _DEPTHWISE)
    require_shape(weights, (1, *weights.shape[1:]), "the filter")
    if not x.shape[3] or weights.shape[3] % x.shape[3]:
        problem = f"its filter has {weights.shape[3]} channels, no multiple of its input's"
        raise InvalidError(f"{problem} {x.shape[3]}")
    return Spec(x.type, _geometry(node, _DEPTHWISE).output_shape)


def _groups(node: Node) -> int:
    return node.input(0).shape[3] // node.input(1).shape[3]


def _scales_differ(weights: Spec) -> bool:
    """Only then does LiteRT quantize the input of a hybrid CONV_2D asymmetrically."""
    return weights.quant is not None and len(set(weights.quant.scale.tolist())) > 1


def _prepare_convolution(node: Node) -> Kernel:
    contraction = products.convolution(_geometry(node, PLAIN), _groups(node))
    scheme = convolution_scheme(node, PLAIN)._replace(asymmetric=_scales_differ(node.input(1)))
    return weighted_kernel(node, scheme, contraction)


def _prepare_depthwise(node: Node) -> Kernel:
    contraction = products.depthwise_convolution(_geometry(node, _DEPTHWISE))
    return weighted_kernel(node, convolution_scheme(node, _DEPTHWISE), contraction)


def _numbers(node: Node, layout: Layout) -> dict[str, Any]:
    padding = padding_numbers(_geometry(node, layout))
    return padding | layer_numbers(node, convolution_scheme(node, layout))


def _depth_multiplier(node: Node) -> int:
    """The shapes say what it is, whatever the option claims."""
    return node.input(1).shape[3] // node.input(0).shape[3]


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


@ranked(4, 4)
def _draw_convolution(dice: Random, x: Flow) -> Drawn:
    (filter, options), channels = draw_windows(dice, x.shape[1:3]), dice.randint(1, 9)
    return Drawn([x, Learned((channels, *filter, x.shape[3])), Learned((channels,))], options)


@ranked(4, 4)
def _draw_depthwise(dice: Random, x: Flow) -> Drawn:
    filter, options = draw_windows(dice, x.shape[1:3])
    options["depth_multiplier"] = multiplier = dice.choice((1, 1, 2, 3))
    channels = x.shape[3] * multiplier
    return Drawn([x, Learned((1, *filter, channels)), Learned((channels,))], options)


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
        kernel_numbers=lambda node: _numbers(node, PLAIN),
        multiply_adds=for_each_cell(Node.output),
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
        implied_options=lambda node: {"depth_multiplier": _depth_multiplier(node)},
        kernel_numbers=lambda node: _numbers(node, _DEPTHWISE),
        multiply_adds=for_each_cell(Node.output),
        scratch=12,
    ),
]
