"""What operators with weights share: their checks, and the choice of float, hybrid or integer."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics.activation import float_bounds, quantized_bounds, real_bounds
from chef.kernels.weighted import layers
from chef.kernels.weighted.products import Contraction, matrix_product
from chef.model.dtypes import TypeName, integer_range, is_float
from chef.ops.definitions._simple import affine, dtype
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, Quantizing
from chef.ops.support import Kernel

Built = TypeVar("Built")
Builder = Callable[[Array, Array | None], layers.Layer]

TYPES = ("FLOAT32", *QUANTIZED)
WEIGHTED = Quantizing(hybrid=True)
# Old converters stored signed weights under the name UINT8.
HYBRID_WEIGHTS = ("INT8", "UINT8", "INT4", "INT2")
_INTEGER_WEIGHTS = {
    "UINT8": ("UINT8",),
    "INT8": ("INT8", "INT4", "INT2"),
    "INT16": ("INT8", "INT4", "INT2", "INT16"),
}


class Scheme(NamedTuple):
    """Where one operator's arithmetic departs from another's.

    `operands` are the positions of the input, the weights and the bias. The last three fields
    describe the hybrid form.
    """

    operands: tuple[int, int, int] = (0, 1, 2)
    activation: str | int = "NONE"
    rounding: str = "twice"
    asymmetric: bool = True
    sample_axes: tuple[int, ...] = (1, 2, 3)
    full_activation: bool = False


def form(node: Node, operands: Sequence[int] = (0, 1)) -> str:
    """The types of the input and the weights, such as "FLOAT32 INT8"."""
    return " ".join(str(node.input(position).type) for position in operands[:2])


def is_per_channel(spec: Spec, axis: int) -> bool:
    """As the converter judges it, for which one scale for one channel counts too."""
    return spec.quant is not None and spec.shape[axis : axis + 1] == (spec.quant.scale.size,)


def states_bias_type(node: Node, operands: Sequence[int] = (0, 1)) -> bool:
    return form(node, operands) == "INT16 INT8" and node.options.quantized_bias_type != "FLOAT32"


def scales_of(spec: Spec, role: str, axis: int | None = None) -> Array:
    """A tensor's one scale; or, where there may be, one for each index along `axis`."""
    quant = spec.quant
    if quant is not None and quant.details is not None:
        raise UnsupportedError(f"its {role} has {quant.details.table}")
    if quant is None or not quant.scale.size:
        raise InvalidError(f"its {role} is {spec.type}, and needs a scale", "bad-quantization")
    count = quant.scale.size
    if count > 1 and (axis is None or count != spec.shape[axis]):
        wanted = "one" if axis is None else f"one, or one for each of {spec.shape[axis]} channels"
        raise InvalidError(f"its {role} has {count} scales, but needs {wanted}", "bad-quantization")
    return quant.scale


def per_tensor(spec: Spec, role: str) -> tuple[float, int]:
    """The one scale and zero point of a tensor that is invalid without them."""
    scales_of(spec, role)
    coding = affine(spec)
    return float(coding.scale), coding.zero_point


def _zero_point(spec: Spec, role: str) -> int:
    found = set() if spec.quant is None else set(spec.quant.zero_point.tolist())
    if len(found) > 1:
        raise UnsupportedError(f"its {role} has a zero point for each channel")
    zero_point: int = found.pop() if found else 0
    low, high = integer_range(spec.type) or (0, 0)
    if not low <= zero_point <= high:
        problem = f"its {role} has the zero point {zero_point}, which {spec.type} cannot hold"
        raise InvalidError(problem, "bad-quantization")
    return zero_point


def check_operands(node: Node, operands: tuple[int, int, int], channel_axis: int) -> None:
    """The weights and the bias suit the input, and each other."""
    x, weights = node.input(operands[0]), node.input(operands[1])
    bias, channels = node.optional_input(operands[2]), weights.shape[channel_axis]
    real_bounds(node.options.fused_activation_function)
    if bias is not None and math.prod(bias.shape) != channels:
        problem = f"its bias has {math.prod(bias.shape)} values for {channels} output channels"
        raise InvalidError(problem)
    if bias is not None and is_float(bias.type) != is_float(x.type):
        raise InvalidError(f"its input is {x.type}, but its bias {bias.type}", "type-mismatch")
    if x.type not in QUANTIZED:
        return
    if is_float(weights.type):
        problem = f"its input is {x.type}, but its weights are {weights.type}"
        raise InvalidError(problem, "type-mismatch")
    scales_of(x, "input")
    if weights.quant is None or weights.quant.details is None:
        scales_of(weights, "weight tensor", channel_axis)


def when_constant(
    node: Node, positions: Sequence[int], build: Callable[..., Built]
) -> Callable[[Sequence[Any]], Built]:
    """`build` of the arguments at `positions`: at the first run only, if they are constant."""
    specs = [node.optional_input(position) for position in positions]
    constant = all(spec is None or spec.load is not None for spec in specs)
    kept: list[Built] = []

    def built(arguments: Sequence[Any]) -> Built:
        if kept:
            return kept[0]
        result = build(*(arguments[p] if p < len(arguments) else None for p in positions))
        if constant:
            kept.append(result)
        return result

    return built


def real_matrix(node: Node, position: int) -> Builder:
    """The way to a layer for a float input, from float or hybrid weights with a row per output."""
    spec, contraction = node.input(position), matrix_product(transposed=True)
    if spec.type == "FLOAT32":
        return lambda weights, bias: layers.float_layer(contraction, weights, bias, np.asarray)
    if spec.type not in HYBRID_WEIGHTS[:2]:
        raise UnsupportedError(f"no kernel takes FLOAT32 input with {spec.type} weights")
    scales, asymmetric = hybrid_scales(spec), node.options.asymmetric_quantize_inputs
    return lambda weights, bias: layers.hybrid_layer(
        contraction, signed(weights), scales, bias, np.asarray, asymmetric=asymmetric
    )


def real_values(spec: Spec, values: Array) -> Array:
    """Float or hybrid weights as floats."""
    return values if spec.type == "FLOAT32" else signed(values) * hybrid_scales(spec)


def require_kernel_types(node: Node, types: Mapping[int, Sequence[TypeName]]) -> None:
    """Those of these inputs that are present have types which the kernel takes."""
    for position, taken in types.items():
        spec = node.optional_input(position)
        if spec is not None and spec.type not in taken:
            wanted = " or ".join(map(str, taken))
            raise UnsupportedError(f"input {position} is {spec.type}; the kernel takes {wanted}")


def signed(weights: Array) -> Array:
    """Hybrid weights as what they are, whichever of HYBRID_WEIGHTS they are called."""
    return weights.view(np.int8)


def weighted_kernel(
    node: Node, scheme: Scheme, contraction: Contraction, channel_axis: int
) -> Kernel:
    """The kernel of an operator with an input, weights and perhaps a bias."""
    x = node.input(scheme.operands[0])
    builder = _float_builder if x.type == "FLOAT32" else _integer_builder
    layer = when_constant(
        node, scheme.operands[1:], builder(node, scheme, contraction, channel_axis)
    )
    main = scheme.operands[0]
    return lambda *arguments: layer(arguments)(arguments[main])


def _float_builder(node: Node, scheme: Scheme, contraction: Contraction, axis: int) -> Builder:
    spec = node.input(scheme.operands[1])
    types = ("FLOAT32", *HYBRID_WEIGHTS), ("FLOAT32",)
    require_kernel_types(node, dict(zip(scheme.operands[1:], types)))
    activate = layers.clamp(*float_bounds(scheme.activation))
    if spec.type == "FLOAT32":
        return lambda weights, bias: layers.float_layer(contraction, weights, bias, activate)
    scales = hybrid_scales(spec, axis)
    if scheme.full_activation:
        activate = layers.vector_activation(scheme.activation)
    return lambda weights, bias: layers.hybrid_layer(
        contraction,
        signed(weights),
        scales,
        bias,
        activate,
        asymmetric=scheme.asymmetric,
        sample_axes=scheme.sample_axes,
    )


def _integer_builder(node: Node, scheme: Scheme, contraction: Contraction, axis: int) -> Builder:
    x, spec = node.input(scheme.operands[0]), node.input(scheme.operands[1])
    biases = ("INT32", "INT64") if x.type == "INT16" else ("INT32",)
    types = _INTEGER_WEIGHTS[str(x.type)], biases
    require_kernel_types(node, dict(zip(scheme.operands[1:], types)))
    input_scale, input_zero = per_tensor(x, "input")
    output_scale, output_zero = per_tensor(node.output(), "output")
    scales, weights_zero = _channel_scales(spec, axis), _zero_point(spec, "weight tensor")
    if scales.size > 1 and (weights_zero or x.type == "UINT8"):
        raise UnsupportedError("its weights have a scale for each channel, but are not symmetric")
    multipliers = scales.astype(np.float64) * input_scale / output_scale
    stored = dtype(node.output())
    bounds = quantized_bounds(scheme.activation, stored, output_scale, output_zero)
    requantization = layers.Requantization(
        multipliers, output_zero, bounds, stored, scheme.rounding
    )
    return lambda weights, bias: layers.integer_layer(
        contraction,
        weights,
        bias,
        requantization,
        input_dtype=dtype(x),
        zero_points=(input_zero, weights_zero),
    )


def fixed_point_rounding(node: Node, operands: tuple[int, int, int] = (0, 1, 2)) -> str:
    """16-bit inputs are summed in 64 bits, unless the bias, or the type stated for it, has 32."""
    if node.input(operands[0]).type != "INT16":
        return "twice"
    bias = node.optional_input(operands[2])
    stated = node.options.values().get("quantized_bias_type")
    return "twice" if (stated if bias is None else bias.type) == "INT32" else "wide"


def hybrid_scales(spec: Spec, axis: int | None = None) -> Array:
    """The scales of integer weights for a float input."""
    scales = _channel_scales(spec, axis)
    if _zero_point(spec, "weight tensor"):
        raise UnsupportedError("its input is FLOAT32, but its weights have a zero point")
    return scales


def _channel_scales(spec: Spec, axis: int | None) -> Array:
    scales = scales_of(spec, "weight tensor", axis)
    if not (np.isfinite(scales) & (scales >= 0)).all():
        raise InvalidError("its weights have a negative or infinite scale", "bad-quantization")
    return scales
