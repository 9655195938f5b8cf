"""CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV."""

from collections.abc import Sequence

from chef.errors import InvalidError
from chef.kernels.geometry.windows import place_window
from chef.kernels.weighted import products
from chef.kernels.weighted.products import Geometry
from chef.ops.definitions._simple import require_rank, require_shape, require_type
from chef.ops.definitions._weighted import (
    TYPES,
    Scheme,
    check_operands,
    fixed_point_rounding,
    weighted_kernel,
)
from chef.ops.node import Node, Settings, Spec, require_memory
from chef.ops.registry import Kernel, Rule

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


def _geometry(node: Node, image: Sequence[int]) -> Geometry:
    options, (_, height, width, _) = node.options.values(), node.input(1).shape
    padding = options["padding"]
    dilation = options.get("dilation_h_factor", 1), options.get("dilation_w_factor", 1)
    return Geometry(
        place_window(image[1], height, options["stride_h"], padding, dilation[0], "height"),
        place_window(image[2], width, options["stride_w"], padding, dilation[1], "width"),
        dilation,
    )


def _convolved(node: Node, x: Spec, channels: int) -> list[Spec]:
    rows, columns, _ = _geometry(node, x.shape)
    return [Spec(x.type, (x.shape[0], rows.outputs, columns.outputs, channels))]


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
    _geometry(node, shape)
    return [Spec(x.type, shape)]


def _scheme(node: Node, operands: tuple[int, int, int]) -> Scheme:
    activation = node.options.fused_activation_function
    return Scheme(operands, activation, fixed_point_rounding(node, operands))


def _affordable_geometry(node: Node, settings: Settings, channels: int) -> Geometry:
    """A wide dilation makes the padded input far larger than any tensor of the model."""
    shape = node.input(0).shape
    geometry = _geometry(node, shape)
    require_memory(shape[0] * geometry.padded_pixels * channels, settings)
    return geometry


def _prepare_convolution(node: Node, settings: Settings) -> Kernel:
    x, weights = node.input(0), node.input(1)
    geometry = _affordable_geometry(node, settings, x.shape[3])
    contraction = products.convolution(geometry, weights.shape[0], x.shape[3] // weights.shape[3])
    # LiteRT quantizes a hybrid input asymmetrically only where the filters' scales differ.
    per_channel = weights.quant is not None and len(set(weights.quant.scale.tolist())) > 1
    scheme = _scheme(node, _PLAIN)._replace(asymmetric=per_channel)
    return weighted_kernel(node, scheme, contraction, 0)


def _prepare_depthwise(node: Node, settings: Settings) -> Kernel:
    channels = node.input(1).shape[3]
    geometry = _affordable_geometry(node, settings, channels)
    contraction = products.depthwise_convolution(geometry, channels)
    return weighted_kernel(node, _scheme(node, _PLAIN), contraction, 3)


def _prepare_transposed(node: Node, settings: Settings) -> Kernel:
    shape = node.output().shape
    contraction = products.transposed_convolution(_geometry(node, shape), shape[3])
    return weighted_kernel(node, _scheme(node, _TRANSPOSED), contraction, 0)


RULES = {
    "CONV_2D": Rule(_infer_convolution, _prepare_convolution, TYPES, inputs=(2, 3)),
    "DEPTHWISE_CONV_2D": Rule(_infer_depthwise, _prepare_depthwise, TYPES, inputs=(2, 3)),
    "TRANSPOSE_CONV": Rule(
        _infer_transposed, _prepare_transposed, TYPES, inputs=(3, 4), main_input=2
    ),
}
