"""CONV_2D and DEPTHWISE_CONV_2D."""

from collections.abc import Iterator
from random import Random
from typing import Any

from chef.errors import InvalidError
from chef.kernels.geometry.windows import Geometry
from chef.kernels.weighted import convolutions
from chef.model.dtypes import TypeName
from chef.ops.definition import Definition
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._convolutions import (
    checked_parts,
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
    FLOATS,
    PLAIN,
    TYPES,
    WEIGHTED,
    Layout,
    Parts,
    is_per_channel,
    layer_numbers,
    weighted_kernel,
)
from chef.ops.definitions._weighted_demands import (
    UNCHECKED,
    Pairing,
    implied_bias_type,
    layer_advice,
    layer_check,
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
    "FLOAT32": Pairing((*FLOAT, *_NARROW, "UINT8"), FLOAT, misread_weights=UNCHECKED),
    "INT8": Pairing(_NARROW, ("INT32",)),
    "UINT8": Pairing(("UINT8",), ("INT32",), misread_weights=UNCHECKED),
    "INT16": Pairing(_NARROW, ("INT64", "INT32"), misread_weights=UNCHECKED),
}
_LITERT_DEPTHWISE: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing((*FLOAT, "INT8"), FLOAT),
    "INT8": Pairing(_NARROW, ("INT32",)),
    "UINT8": Pairing(("UINT8",), ("INT32",), misread_weights=("INT4",)),
    "INT16": Pairing(("INT8",), ("INT64",), misread_weights=UNCHECKED),
}
_MICRO_DEPTHWISE: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing(FLOAT, FLOAT, misread_biases=UNCHECKED),
    "INT8": Pairing(_NARROW, ("INT32",), misread_biases=UNCHECKED),
    "INT16": Pairing(("INT8",), ("INT64",), misread_biases=UNCHECKED),
}
_MICRO_CONVOLUTION = _MICRO_DEPTHWISE | {"INT16": Pairing(("INT8",), ("INT64", "INT32"))}


def _geometry(parts: Parts) -> Geometry:
    return planar_geometry(parts.options, parts.x.shape, parts.weights.shape, parts.layout.axis)


def _infer_convolution(node: Node) -> Spec:
    parts = checked_parts(node, PLAIN)
    x, weights = parts.x, parts.weights
    groups, rest = divmod(x.shape[3], weights.shape[3])
    if rest or not groups:
        raise InvalidError(f"its input has {x.shape[3]} channels, its filter {weights.shape[3]}")
    if weights.shape[0] % groups:
        raise InvalidError(f"{weights.shape[0]} filters do not divide into {groups} groups")
    return Spec(x.type, _geometry(parts).output_shape)


def _infer_depthwise(node: Node) -> Spec:
    parts = checked_parts(node, _DEPTHWISE)
    x, weights = parts.x, parts.weights
    require_shape(weights, (1, *weights.shape[1:]), "the filter")
    if not x.shape[3] or weights.shape[3] % x.shape[3]:
        problem = f"its filter has {weights.shape[3]} channels, no multiple of its input's"
        raise InvalidError(f"{problem} {x.shape[3]}")
    return Spec(x.type, _geometry(parts).output_shape)


def _groups(parts: Parts) -> int:
    return parts.x.shape[3] // parts.weights.shape[3]


def _has_unlike_scales(parts: Parts) -> bool:
    """Only then does LiteRT quantize the input of a hybrid CONV_2D asymmetrically."""
    quant = parts.weights.quant
    is_signed_hybrid = parts.x.type in FLOATS and parts.weights.type in _NARROW
    return is_signed_hybrid and quant is not None and len(set(quant.scale.tolist())) > 1


def _prepare_convolution(node: Node) -> Kernel:
    parts = Parts(node)
    contraction = convolutions.convolution(_geometry(parts), _groups(parts))
    return weighted_kernel(parts, convolution_scheme(parts, _has_unlike_scales(parts)), contraction)


def _prepare_depthwise(node: Node) -> Kernel:
    parts = Parts(node, _DEPTHWISE)
    contraction = convolutions.depthwise_convolution(_geometry(parts))
    return weighted_kernel(parts, convolution_scheme(parts), contraction)


def _numbers(parts: Parts) -> dict[str, Any]:
    return padding_numbers(_geometry(parts)) | layer_numbers(parts, convolution_scheme(parts))


def _depth_multiplier(node: Node) -> dict[str, int]:
    """The shapes say what it is, whatever the option claims."""
    return {"depth_multiplier": node.input(1).shape[3] // node.input(0).shape[3]}


def _litert_convolution(parts: Parts) -> Iterator[Objection]:
    node = parts.node
    if parts.bias is None:
        yield refuses(node, "operands", "needs a bias; give it one of zeros")
    if parts.x.type != "FLOAT32" or parts.weights.type not in (*_NARROW, "UINT8"):
        return
    if _groups(parts) > 1 and not _has_unlike_scales(parts):
        rule = "needs filters whose scales differ for a hybrid convolution in groups"
        yield refuses(node, "quantization", rule)
    if parts.weights.type == "UINT8" and scale_count(parts.weights) > 1:
        yield misreads(node, "reads several scales of UINT8 weights as 0; make them INT8")


def _no_omitted_bias(parts: Parts) -> Iterator[Objection]:
    if parts.bias is None and len(parts.node.inputs) == 3:
        yield refuses(parts.node, "operands", "needs a bias, or only two inputs")


def _litert_depthwise(parts: Parts) -> Iterator[Objection]:
    node, weights, bias = parts.node, parts.weights, parts.bias
    if bias is not None and len(bias.shape) != 1:
        yield refuses(node, "shape", f"needs a bias of rank 1, not {list(bias.shape)}")
    hybrid, channels = parts.types == "FLOAT32 INT8", weights.shape[3]
    if hybrid and scale_count(weights) == 1 < channels:
        yield misreads(node, f"reads a scale for each of {channels} channels, but there is one")
    if hybrid or parts.x.type == "INT16":
        yield from _reads_depth_multiplier(parts)


def _wrong_depth_multiplier(parts: Parts) -> Iterator[str]:
    for name, implied in _depth_multiplier(parts.node).items():
        if parts.options[name] != implied:
            yield f"{name}, which is {parts.options[name]} where the shapes give {implied}"


def _reads_depth_multiplier(parts: Parts) -> Iterator[Objection]:
    return (misreads(parts.node, f"relies on {found}") for found in _wrong_depth_multiplier(parts))


def _depth_multiplier_advice(parts: Parts) -> Iterator[Objection]:
    for found in _wrong_depth_multiplier(parts):
        yield advice(f"delegates and compilers rely on {found}", "inconsistent-option")


def _convolution_version(node: Node) -> int:
    parts = Parts(node)
    types, x, weights = parts.types, parts.x, parts.weights
    return first(
        (parts.states_bias_type, 8),
        (x.shape[3:] != weights.shape[3:] and x.shape, 6),
        (types == "INT16 INT16", 4),
        (types == "INT8 INT8", 3),
        (types == "INT8 INT4", 7),
        (types == "FLOAT32 INT8", 5 if is_per_channel(weights, 0) else 2),
    )


def _depthwise_version(node: Node) -> int:
    types, options = Parts(node).types, node.options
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
        (*TYPES, "FLOAT16"),
        (INPUT, learned("filter", 0), BIAS),
        quantizing=WEIGHTED,
        version=_convolution_version,
        draw=_draw_convolution,
        litert=litert_support(
            PLAIN,
            _LITERT_CONVOLUTION,
            _litert_convolution,
            symmetric_weights(refused=("INT8", "INT16"), ignored=FLOAT),
            symmetric_bias(),
            stated_bias_type,
        ),
        micro=micro_support(PLAIN, _MICRO_CONVOLUTION),
        circle=circle_support(PLAIN),
        advise=layer_check(PLAIN, layer_advice),
        implied_options=lambda node: implied_bias_type(Parts(node)),
        kernel_numbers=lambda node: _numbers(Parts(node)),
        multiply_adds=for_each_cell(Node.output),
        scratch=12,
    ),
    Definition(
        "DEPTHWISE_CONV_2D",
        _infer_depthwise,
        _prepare_depthwise,
        (*TYPES, "FLOAT16"),
        (INPUT, learned("filter", 3), BIAS),
        quantizing=WEIGHTED,
        version=_depthwise_version,
        draw=_draw_depthwise,
        litert=litert_support(
            _DEPTHWISE,
            _LITERT_DEPTHWISE,
            _litert_depthwise,
            _no_omitted_bias,
            symmetric_weights(ignored=("INT8", "INT16", *FLOAT)),
            symmetric_bias(),
        ),
        micro=micro_support(
            _DEPTHWISE, _MICRO_DEPTHWISE, _reads_depth_multiplier, _no_omitted_bias
        ),
        circle=circle_support(_DEPTHWISE),
        advise=layer_check(_DEPTHWISE, layer_advice, _depth_multiplier_advice),
        implied_options=_depth_multiplier,
        kernel_numbers=lambda node: _numbers(Parts(node, _DEPTHWISE)) | _depth_multiplier(node),
        multiply_adds=for_each_cell(Node.output),
        scratch=12,
    ),
]
