"""What operators with weights share: their operands, and the choice of float, hybrid or integer."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics.activation import float_bounds, quantized_bounds, real_bounds
from chef.kernels.numerics.fixed_point import quantize_multipliers
from chef.kernels.weighted import layers
from chef.kernels.weighted.products import Contraction, Finish
from chef.kernels.weighted.rescaling import Requantization, Rounding
from chef.model.dtypes import TypeName, is_float
from chef.ops.definitions._codings import (
    along,
    is_asymmetric,
    per_tensor,
    scale_count,
    scales_of,
    weight_scales,
    zero_points_of,
)
from chef.ops.definitions._simple import dtype
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, Quantizing
from chef.ops.support import Kernel

Built = TypeVar("Built")
Builder = Callable[[Array, Array | None], layers.Layer]

TYPES = ("FLOAT32", *QUANTIZED)
FLOATS = ("FLOAT32", "FLOAT16")
INTEGER_WEIGHTS = (*QUANTIZED, "INT4", "UINT4", "INT2")
WEIGHTED = Quantizing(hybrid=True)
# Runtimes apply these only in some layers; the other fused activations are clamps.
CURVES = ("TANH", "SIGN_BIT")


class Layout(NamedTuple):
    """The positions of an operator's inputs, and the axis of its weights that counts channels."""

    input: int = 0
    weights: int = 1
    bias: int = 2
    axis: int = 0

    def operands(self, node: Node) -> tuple[Spec, Spec, Spec | None]:
        return node.input(self.input), node.input(self.weights), node.optional_input(self.bias)


PLAIN = Layout()


class Scheme(NamedTuple):
    """Where one layer's arithmetic departs from another's."""

    layout: Layout
    activation: str | int = "NONE"
    applies_curves: bool = False
    # For integer inputs.
    rounding: Rounding = "twice"
    sum_bits: int = 32
    # The scales of the input and the weights are multiplied in float32.
    float32_product: bool = False
    # For float inputs with integer weights.
    asymmetric: bool = True
    sample_axes: tuple[int, ...] = (1, 2, 3)


def usual_scheme(node: Node, layout: Layout) -> Scheme:
    """16-bit inputs are summed in 64 bits, unless the bias, or the type stated for it, has 32."""
    (x, weights, bias), options = layout.operands(node), node.options.values()
    bias_type = options.get("quantized_bias_type") if bias is None else bias.type
    scheme = Scheme(
        layout,
        options.get("fused_activation_function", "NONE"),
        applies_curves=node.arithmetic.rules == "circle",
        rounding=narrow_rounding(node),
    )
    if "INT16" in (x.type, weights.type) and (bias_type != "INT32" or weights.type == "INT16"):
        return scheme._replace(rounding="wide", sum_bits=64)
    return scheme


def narrow_rounding(node: Node) -> Rounding:
    return "once" if node.arithmetic.single_rounding else "twice"


def form(node: Node, layout: Layout = PLAIN) -> str:
    """The types of the input and the weights, such as "FLOAT32 INT8"."""
    return f"{node.input(layout.input).type} {node.input(layout.weights).type}"


def is_per_channel(spec: Spec, axis: int) -> bool:
    """As the converter judges it, for which one scale for one channel counts too."""
    return spec.shape[axis : axis + 1] == (scale_count(spec),)


def states_bias_type(node: Node, layout: Layout = PLAIN) -> bool:
    return form(node, layout) == "INT16 INT8" and node.options.quantized_bias_type != "FLOAT32"


def check_operands(node: Node, layout: Layout) -> None:
    """The weights and the bias suit the input, and each other."""
    x, weights, bias = layout.operands(node)
    channels = weights.shape[layout.axis]
    if not node.operator.is_custom:
        real_bounds(node.options.values().get("fused_activation_function", "NONE"))
    if bias is not None and math.prod(bias.shape) != channels:
        problem = f"its bias has {math.prod(bias.shape)} values for {channels} output channels"
        raise InvalidError(problem)
    if bias is not None and is_float(bias.type) != is_float(x.type):
        raise InvalidError(f"its input is {x.type}, but its bias {bias.type}", "type-mismatch")
    if x.type in QUANTIZED:
        if is_float(weights.type):
            problem = f"its input is {x.type}, but its weights are {weights.type}"
            raise InvalidError(problem, "type-mismatch")
        scales_of(x, "input")
    is_quantized = x.type in (*FLOATS, *QUANTIZED) and weights.type in INTEGER_WEIGHTS
    if is_quantized and (weights.quant is None or weights.quant.details is None):
        scales_of(weights, "weight tensor", layout.axis)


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


def require_kernel_types(node: Node, types: Mapping[int, Sequence[TypeName]]) -> None:
    """Those of these inputs that are present have types which the kernel takes."""
    for position, taken in types.items():
        spec = node.optional_input(position)
        if spec is not None and spec.type not in taken:
            wanted = " or ".join(map(str, taken))
            raise UnsupportedError(f"input {position} is {spec.type}; the kernel takes {wanted}")


def signed(weights: Array) -> Array:
    """Old converters stored the signed weights of hybrid layers under the name UINT8."""
    return weights.view(np.int8)


def weighted_kernel(node: Node, scheme: Scheme, contraction: Contraction) -> Kernel:
    """The kernel of an operator with an input, weights and perhaps a bias."""
    layout = scheme.layout
    choose = _float_builder if node.input(layout.input).type in FLOATS else _integer_builder
    return layer_kernel(node, layout, choose(node, scheme, contraction))


def layer_kernel(node: Node, layout: Layout, build: Builder) -> Kernel:
    """Float16 is computed in float32, and rounded once."""
    layer, main = when_constant(node, (layout.weights, layout.bias), build), layout.input
    if node.input(main).type == "FLOAT16":
        return lambda *values: layer(values)(values[main].astype(np.float32)).astype(np.float16)
    return lambda *values: layer(values)(values[main])


def float_activation(scheme: Scheme) -> Finish:
    if scheme.applies_curves and scheme.activation in CURVES:
        return layers.vector_activation(scheme.activation)
    return layers.clamp(*float_bounds(scheme.activation))


def _float_builder(node: Node, scheme: Scheme, contraction: Contraction) -> Builder:
    layout, activate = scheme.layout, float_activation(scheme)
    require_kernel_types(node, {layout.weights: (*FLOATS, *INTEGER_WEIGHTS), layout.bias: FLOATS})
    spec = node.input(layout.weights)
    if spec.type in FLOATS:
        return lambda weights, bias: layers.float_layer(
            contraction, weights.astype(np.float32, copy=False), bias, activate
        )
    scales = weight_scales(spec, layout.axis)
    if _is_hybrid(node, spec):
        return lambda weights, bias: layers.hybrid_layer(
            contraction,
            signed(weights),
            scales,
            bias,
            activate,
            asymmetric=scheme.asymmetric,
            sample_axes=scheme.sample_axes,
        )
    zero_points = zero_points_of(spec, "weight tensor", layout.axis)
    factors = along(scales, spec, layout.axis)
    return lambda weights, bias: layers.float_layer(
        contraction, (weights.astype(np.float32) - zero_points) * factors, bias, activate
    )


def _is_hybrid(node: Node, weights: Spec) -> bool:
    """Whether a float input is quantized to meet its weights, and not they dequantized."""
    narrow = () if node.arithmetic.rules == "circle" else ("INT4", "INT2")
    return weights.type in ("INT8", "UINT8", *narrow) and not is_asymmetric(weights)


def _integer_builder(node: Node, scheme: Scheme, contraction: Contraction) -> Builder:
    layout = scheme.layout
    biases = ("INT32", "INT64", "INT16")
    require_kernel_types(node, {layout.weights: INTEGER_WEIGHTS, layout.bias: biases})
    if scheme.applies_curves and scheme.activation in CURVES:
        raise UnsupportedError(f"no kernel fuses {scheme.activation} into an integer layer")
    x, spec, _ = layout.operands(node)
    zero_points = per_tensor(x, "input")[1], zero_points_of(spec, "weight tensor", layout.axis)
    rescaling = requantization(node, scheme)
    return lambda weights, bias: layers.integer_layer(
        contraction, weights, bias, rescaling, input_dtype=dtype(x), zero_points=zero_points
    )


def requantization(node: Node, scheme: Scheme) -> Requantization:
    (x, weights, _), output = scheme.layout.operands(node), node.output()
    output_scale, zero_point = per_tensor(output, "output")
    scales = weight_scales(weights, scheme.layout.axis)
    exactly = np.float32 if scheme.float32_product else np.float64
    products = np.multiply(scales, per_tensor(x, "input")[0], dtype=exactly)
    return Requantization(
        products.astype(np.float64) / output_scale,
        zero_point,
        quantized_bounds(scheme.activation, dtype(output), output_scale, zero_point),
        dtype(output),
        scheme.rounding,
        scheme.sum_bits,
    )


def layer_numbers(node: Node, scheme: Scheme) -> dict[str, Any]:
    """The `kernel_numbers` of any layer. Offsets are added, and a positive shift is to the left."""
    x, weights, _ = scheme.layout.operands(node)
    if x.type in FLOATS:
        return dict(zip(("activation_min", "activation_max"), float_bounds(scheme.activation)))
    rescaling, channels = requantization(node, scheme), weights.shape[scheme.layout.axis]
    multipliers, shifts = quantize_multipliers(np.resize(rescaling.multipliers, channels))
    offsets = [-int(zero) for zero in zero_points_of(weights, "weight tensor").flat]
    return {
        "activation_min": rescaling.bounds[0],
        "activation_max": rescaling.bounds[1],
        "input_offset": -per_tensor(x, "input")[1],
        # Only Circle has a zero point for each channel.
        "filter_offset": offsets if len(set(offsets)) > 1 else offsets[0],
        "output_offset": rescaling.zero_point,
        "multipliers": multipliers.tolist(),
        "shifts": shifts.tolist(),
    }
