"""CONV_2D and DEPTHWISE_CONV_2D."""

from collections.abc import Iterator
from random import Random
from typing import Any

from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry
from chef.kernels.weighted import products
from chef.model.dtypes import TypeName
from chef.ops.definition import Definition
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._convolutions import (
    checked_operands,
    circle_support,
    convolution_scheme,
    draw_windows,
    for_each_cell,
    litert_support,
    micro_support,
    padding_numbers,
    planar_geometry,
)
from chef.ops.definitions._simple import FLOAT, require_shape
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
from chef.ops.definitions._weighted_demands import (
    Pairing,
    layer_advice,
    stated_bias_type,
    symmetric_bias,
    symmetric_weights,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.support import Kernel, Objection, advice, misreads, refuses
from chef.ops.versioning import first

_DEPTHWISE = Layout(axis=3)
_NARROW = ("INT8", "INT4")

_LITERT_CONVOLUTION: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing((*FLOAT, *_NARROW, "UINT8"), FLOAT, checks_weights=False),
    "INT8": Pairing(_NARROW, ("INT32",)),
    "UINT8": Pairing(("UINT8",), ("INT32",), checks_weights=False),
    "INT16": Pairing(_NARROW, ("INT64", "INT32"), checks_weights=False),
}
_LITERT_DEPTHWISE: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing((*FLOAT, "INT8"), FLOAT),
    "INT8": Pairing(_NARROW, ("INT32",)),
    "UINT8": Pairing(("UINT8",), ("INT32",)),
    "INT16": Pairing(("INT8",), ("INT64",), checks_weights=False),
}
_MICRO_DEPTHWISE: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing(FLOAT, FLOAT, checks_bias=False),
    "INT8": Pairing(_NARROW, ("INT32",), checks_bias=False),
    "INT16": Pairing(("INT8",), ("INT64",), checks_bias=False),
}
_MICRO_CONVOLUTION = _MICRO_DEPTHWISE | {"INT16": Pairing(("INT8",), ("INT64", "INT32"))}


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


def _litert_convolution(node: Node) -> Iterator[Objection]:
    x, weights, bias = PLAIN.operands(node)
    if bias is None:
        yield refuses(node, "operands", "needs a bias; give it one of zeros")
    hybrid = x.type == "FLOAT32" and weights.type in _LITERT_CONVOLUTION["FLOAT32"].weights[1:]
    if hybrid and _groups(node) > 1 and not _scales_differ(weights):
        rule = "needs filters whose scales differ for a hybrid convolution in groups"
        yield refuses(node, "quantization", rule)


def _litert_depthwise(node: Node) -> Iterator[Objection]:
    x, weights, bias = _DEPTHWISE.operands(node)
    if bias is None and len(node.inputs) == 3:
        yield refuses(node, "operands", "needs a bias, or only two inputs")
    if bias is not None and len(bias.shape) != 1:
        yield refuses(node, "shape", f"needs a bias of rank 1, not {list(bias.shape)}")
    hybrid, channels = form(node) == "FLOAT32 INT8", weights.shape[3]
    if hybrid and scale_count(weights) != channels:
        rule = f"needs a scale for each of the {channels} channels of hybrid weights"
        yield refuses(node, "quantization", rule)
    if hybrid or x.type == "INT16":
        yield from _reads_depth_multiplier(node)


def _wrong_depth_multiplier(node: Node) -> Iterator[str]:
    if (stated := node.options.depth_multiplier) != (implied := _depth_multiplier(node)):
        yield f"depth_multiplier, which is {stated} where the shapes give {implied}"


def _reads_depth_multiplier(node: Node) -> Iterator[Objection]:
    return (misreads(node, f"relies on {found}") for found in _wrong_depth_multiplier(node))


def _depthwise_advice(node: Node) -> Iterator[Objection]:
    yield from layer_advice(_DEPTHWISE)(node)
    for found in _wrong_depth_multiplier(node):
        yield advice(f"delegates and compilers rely on {found}", "inconsistent-option")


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
        litert=litert_support(
            PLAIN,
            _LITERT_CONVOLUTION,
            _litert_convolution,
            symmetric_weights(PLAIN, refused=("INT8", "INT16"), ignored=FLOAT),
            symmetric_bias(PLAIN),
            stated_bias_type(PLAIN),
        ),
        micro=micro_support(PLAIN, _MICRO_CONVOLUTION),
        circle=circle_support(PLAIN),
        advise=layer_advice(PLAIN),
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
        litert=litert_support(
            _DEPTHWISE,
            _LITERT_DEPTHWISE,
            _litert_depthwise,
            symmetric_weights(_DEPTHWISE, ignored=("INT8", "INT16", *FLOAT)),
            symmetric_bias(_DEPTHWISE),
        ),
        micro=micro_support(_DEPTHWISE, _MICRO_DEPTHWISE, _reads_depth_multiplier),
        circle=circle_support(_DEPTHWISE),
        advise=_depthwise_advice,
        implied_options=lambda node: {"depth_multiplier": _depth_multiplier(node)},
        kernel_numbers=lambda node: _numbers(node, _DEPTHWISE),
        multiply_adds=for_each_cell(Node.output),
        scratch=12,
    ),
]
