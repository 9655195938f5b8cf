"""TRANSPOSE_CONV, and MediaPipe's custom form of it."""

import struct
from collections.abc import Iterator
from random import Random
from typing import Any

from chef.kernels.geometry.windows import Geometry
from chef.kernels.weighted import convolutions
from chef.model.dtypes import TypeName
from chef.ops import following
from chef.ops.definition import Definition
from chef.ops.definitions._convolutions import (
    checked_parts,
    circle_support,
    convolution_scheme,
    draw_transposed_windows,
    for_each_cell,
    litert_support,
    micro_support,
    output_size,
    padding_numbers,
    planar_geometry,
    requested_shape,
)
from chef.ops.definitions._simple import FLOAT, require
from chef.ops.definitions._weighted import (
    PLAIN,
    TYPES,
    WEIGHTED,
    Layout,
    Parts,
    Scheme,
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
from chef.ops.drawing import Drawn, Flow, Learned, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.support import Kernel, Objection, misreads, refuses
from chef.ops.versioning import first

_LAYOUT = Layout(input=2, bias=3)
_LITERT: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing((*FLOAT, "INT8"), FLOAT),
    "INT8": Pairing(("INT8",), ("INT32",)),
    "UINT8": Pairing(("UINT8",), ("INT32",)),
    "INT16": Pairing(("INT8",), ("INT64", "INT32")),
}
_MICRO: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing(FLOAT, FLOAT, misread_biases=UNCHECKED),
    "INT8": Pairing(("INT8",), ("INT32",), misread_biases=UNCHECKED),
    "INT16": Pairing(
        ("INT8",), ("INT64", "INT16"), misread_weights=("INT16",), misread_biases=UNCHECKED
    ),
}

# MediaPipe stores a C struct: the padding, then the strides across and down.
_MEDIAPIPE_OPTIONS = struct.Struct("<3i")
_MEDIAPIPE_PADDINGS = {1: "SAME", 2: "VALID"}


def _checked(node: Node, layout: Layout) -> Parts:
    parts = checked_parts(node, layout)
    found, wanted = parts.x.shape[3], parts.weights.shape[3]
    require(found == wanted, f"its input has {found} channels, its filter {wanted}")
    return parts


def _infer(node: Node) -> Spec:
    parts = _checked(node, _LAYOUT)
    shape = requested_shape(parts)
    planar_geometry(parts.options, shape, parts.weights.shape, 0)
    return Spec(parts.x.type, shape)


def _geometry(parts: Parts) -> Geometry:
    """That of the convolution which leads from the output back to the input."""
    return planar_geometry(parts.options, parts.node.output().shape, parts.weights.shape, 0)


def _prepare(node: Node) -> Kernel:
    parts = Parts(node, _LAYOUT)
    contraction = convolutions.transposed_convolution(_geometry(parts))
    return weighted_kernel(parts, convolution_scheme(parts), contraction)


def _numbers(node: Node) -> dict[str, Any]:
    parts = Parts(node, _LAYOUT)
    return padding_numbers(_geometry(parts)) | layer_numbers(parts, convolution_scheme(parts))


def _leads_back(parts: Parts) -> Iterator[Objection]:
    if parts.node.input(0).load is None:
        return
    found, wanted = parts.x.shape[1:3], _geometry(parts).output_shape[1:3]
    if found != wanted and parts.node.input(0).load:
        rule = f"needs an input of {list(wanted)} cells for the output size"
        size = list(parts.node.output().shape)
        yield refuses(parts.node, "shape", f"{rule} {size}, not {list(found)}")


def _declared_size(parts: Parts) -> Iterator[Objection]:
    node = parts.node
    tensor = node.graph.tensors[node.operator.outputs[0]]
    is_open = node.input(0).load is None and -1 in (tensor.shape_signature or ())[1:]
    if is_open or (tensor.shape and tensor.shape[1:] != node.output().shape[1:]):
        declared = f"the declared shape {list(tensor.shape or ())}"
        yield misreads(node, f"ignores the output size, and uses {declared}; declare the true one")


def _version(node: Node) -> int:
    parts = Parts(node, _LAYOUT)
    return first(
        (parts.states_bias_type, 5),
        (parts.activation != "NONE", 4),
        (parts.bias, 3),
        (parts.weights.type == "INT8", 2),
    )


@ranked(4, 4)
def _draw(dice: Random, x: Flow) -> Drawn:
    filter, sizes, options = draw_transposed_windows(dice, x.shape[1:3])
    channels = dice.randint(1, 6)
    shape, weights = ints([x.shape[0], *sizes, channels]), Learned((channels, *filter, x.shape[3]))
    return Drawn([shape, weights, x, Learned((channels,))], options)


def _mediapipe_options(node: Node) -> dict[str, Any]:
    raw = bytes(node.operator.custom_options or b"")
    wanted = "three 32-bit numbers: the padding (1 for SAME, 2 for VALID), stride_w and stride_h"
    require(len(raw) >= _MEDIAPIPE_OPTIONS.size, f"its custom options must be {wanted}")
    padding, across, down = _MEDIAPIPE_OPTIONS.unpack_from(raw)
    require(padding in _MEDIAPIPE_PADDINGS, f"its custom options must be {wanted}")
    return {"padding": _MEDIAPIPE_PADDINGS[padding], "stride_w": across, "stride_h": down}


def _infer_mediapipe(node: Node) -> Spec:
    """Several sizes lead back to the input's. XNNPACK takes the declared one; MediaPipe its own."""
    parts, options = _checked(node, PLAIN), _mediapipe_options(node)
    x, weights = parts.x, parts.weights
    strides = options["stride_h"], options["stride_w"]
    require(min(strides) > 0, f"its strides are {list(strides)}, but must be at least 1")
    declared = node.outputs[0].shape if node.outputs[0] else ()
    sizes = []
    for axis, stride in enumerate(strides, 1):
        last_start, taps = (x.shape[axis] - 1) * stride, weights.shape[axis]
        least = last_start + (1 if options["padding"] == "SAME" else taps)
        if len(declared) == 4 and least <= declared[axis] < least + stride:
            sizes.append(declared[axis])
        else:
            sizes.append(max(least, last_start + min(taps, (x.shape[axis] - 1) % stride + 1)))
    return Spec(x.type, (x.shape[0], *sizes, weights.shape[0]))


def _prepare_mediapipe(node: Node) -> Kernel:
    shape, filter = node.output().shape, node.input(1).shape
    geometry = planar_geometry(_mediapipe_options(node), shape, filter, 0)
    return weighted_kernel(Parts(node), Scheme(), convolutions.transposed_convolution(geometry))


DEFINITIONS = [
    Definition(
        "TRANSPOSE_CONV",
        _infer,
        _prepare,
        TYPES,
        (output_size(0, 1), learned("filter", 0), INPUT, BIAS),
        main_input=2,
        quantizing=WEIGHTED,
        follow=following.upsampled,
        version=_version,
        version_16x8=lambda node: 3 if Parts(node, _LAYOUT).activation == "NONE" else 4,
        draw=_draw,
        litert=litert_support(
            _LAYOUT,
            _LITERT,
            _leads_back,
            symmetric_weights(ignored=("INT8", "INT16", *FLOAT)),
            symmetric_bias(("INT8", "INT16")),
            stated_bias_type,
        ),
        micro=micro_support(_LAYOUT, _MICRO, _declared_size),
        circle=circle_support(_LAYOUT),
        advise=layer_check(_LAYOUT, layer_advice),
        implied_options=lambda node: implied_bias_type(Parts(node, _LAYOUT)),
        kernel_numbers=_numbers,
        multiply_adds=for_each_cell(lambda node: node.input(2)),
        scratch=40,
    ),
    Definition(
        "Convolution2DTransposeBias",
        _infer_mediapipe,
        _prepare_mediapipe,
        FLOAT,
        (INPUT, learned("filter", 0), BIAS._replace(optional=False)),
        custom_struct_bytes=_MEDIAPIPE_OPTIONS.size,
        multiply_adds=for_each_cell(lambda node: node.input(0)),
        scratch=20,
    ),
]
