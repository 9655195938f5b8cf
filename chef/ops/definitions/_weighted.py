"""What operators with weights share: their operands, and the choice of float, hybrid or integer."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.halves import narrowed, widened
from chef.kernels.numerics.activation import clamper, float_bounds, quantized_bounds, real_bounds
from chef.kernels.numerics.fixed_point import quantize_multipliers
from chef.kernels.weighted import layers
from chef.kernels.weighted.layers import Builder
from chef.kernels.weighted.matrices import Contraction
from chef.kernels.weighted.rescaling import Requantization, Rounding
from chef.model.dtypes import TypeName, is_float
from chef.ops.definitions._codings import (
    along,
    blocks_of,
    is_asymmetric,
    is_blockwise,
    per_tensor,
    scale_count,
    scales_of,
    weight_scales,
    zero_points_of,
)
from chef.ops.definitions._simple import dtype
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, Quantizing

Built = TypeVar("Built")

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


PLAIN = Layout()


class Parts:
    """One layer's operands and options, looked up once."""

    __slots__ = ("activation", "bias", "layout", "node", "options", "weights", "x")

    def __init__(self, node: Node, layout: Layout = PLAIN) -> None:
        self.node, self.layout = node, layout
        self.x, self.weights = node.input(layout.input), node.input(layout.weights)
        self.bias = node.optional_input(layout.bias)
        self.options: Mapping[str, Any] = {} if node.operator.is_custom else node.options.values()
        self.activation: str | int = self.options.get("fused_activation_function", "NONE")

    @property
    def types(self) -> str:
        """Those of the input and the weights, such as "FLOAT32 INT8"."""
        return f"{self.x.type} {self.weights.type}"

    @property
    def states_bias_type(self) -> bool:
        return self.types == "INT16 INT8" and self.options["quantized_bias_type"] != "FLOAT32"


class Scheme(NamedTuple):
    """Where one layer's arithmetic departs from another's."""

    applies_curves: bool = False
    # For integer inputs.
    rounding: Rounding = "twice"
    # The scales of the input and the weights are multiplied in float32.
    float32_product: bool = False
    # For float inputs with integer weights.
    asymmetric: bool = True
    sample_axes: tuple[int, ...] = (1, 2, 3)


def sums_widely(parts: Parts) -> bool:
    """16-bit inputs are summed in 64 bits, unless the bias, or the type stated for it, has 32."""
    if parts.weights.type == "INT16":
        return True
    bias_type = parts.options.get("quantized_bias_type") if parts.bias is None else parts.bias.type
    return parts.x.type == "INT16" and bias_type != "INT32"


def usual_rounding(parts: Parts) -> Rounding:
    return "wide" if sums_widely(parts) else narrow_rounding(parts.node)


def narrow_rounding(node: Node) -> Rounding:
    return "once" if node.arithmetic.single_rounding else "twice"


def is_per_channel(spec: Spec, axis: int) -> bool:
    """As the converter judges it, for which one scale for one channel counts too."""
    return spec.shape[axis : axis + 1] == (scale_count(spec),)


def check_operands(parts: Parts) -> None:
    """The weights and the bias suit the input, and each other."""
    x, weights, bias, axis = parts.x, parts.weights, parts.bias, parts.layout.axis
    channels = weights.shape[axis]
    real_bounds(parts.activation)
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
    if is_quantized and not is_blockwise(weights):
        scales_of(weights, "weight tensor", axis)


def when_constant(
    node: Node, positions: Sequence[int], build: Callable[..., Built]
) -> Callable[[Sequence[Any]], Built]:
    """`build` of the arguments at `positions`: at the first run only, if they are constant."""
    constant = all(spec.load for spec in map(node.optional_input, positions) if spec)
    kept: list[Built] = []

    def built(arguments: Sequence[Any]) -> Built:
        if kept:
            return kept[0]
        result = build(*[arguments[p] if p < len(arguments) else None for p in positions])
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


def weighted_kernel(parts: Parts, scheme: Scheme, contraction: Contraction) -> Callable[..., Array]:
    """The kernel of an operator with an input, weights and perhaps a bias."""
    choose = _float_builder if parts.x.type in FLOATS else _integer_builder
    return layer_kernel(parts, choose(parts, scheme, contraction))


def layer_kernel(parts: Parts, build: Builder) -> Callable[..., Array]:
    """Float16 is computed in float32, and rounded once."""
    main, weights, bias, _ = parts.layout
    built = when_constant(parts.node, (weights, bias), build)
    if parts.x.type == "FLOAT16":
        return lambda *values: narrowed(built(values)(widened(values[main])), dtype(parts.x))
    return lambda *values: built(values)(values[main])


def _float_builder(parts: Parts, scheme: Scheme, contraction: Contraction) -> Builder:
    spec, (_, at_weights, at_bias, axis) = parts.weights, parts.layout
    require_kernel_types(parts.node, {at_weights: (*FLOATS, *INTEGER_WEIGHTS), at_bias: FLOATS})
    if scheme.applies_curves and parts.activation in CURVES:
        activate = layers.vector_activation(parts.activation)
    else:
        activate = clamper(*float_bounds(parts.activation), np.dtype(np.float32))

    def in_floats(real: Callable[[Array], Array]) -> Builder:
        return lambda weights, bias: layers.float_layer(contraction, real(weights), bias, activate)

    def hybrid(factors: Callable[[Array], Array], scales: Array, asymmetric: bool) -> Builder:
        axes = scheme.sample_axes
        return lambda weights, bias: layers.hybrid_layer(
            contraction, factors(weights), scales, bias, activate, asymmetric, axes
        )

    if spec.type in FLOATS:
        return in_floats(widened)
    if is_blockwise(spec):
        blocks = blocks_of(spec, parts.node.graph, "weight tensor")
        if parts.node.arithmetic.is_format:
            return in_floats(blocks.real)
        return hybrid(blocks.real, np.ones((), np.float32), True)
    scales = weight_scales(spec, axis)
    if _is_hybrid(parts):
        # XNNPACK, which alone takes float16, always quantizes asymmetrically.
        return hybrid(signed, scales, scheme.asymmetric or parts.x.type == "FLOAT16")
    factors, zero_points = along(scales, spec, axis), zero_points_of(spec, "weight tensor", axis)
    return in_floats(lambda weights: (weights.astype(np.float32) - zero_points) * factors)


def _is_hybrid(parts: Parts) -> bool:
    """Whether a float input is quantized to meet its weights, and not they dequantized."""
    narrow = () if parts.node.arithmetic.is_format else ("INT4", "INT2")
    return parts.weights.type in ("INT8", "UINT8", *narrow) and not is_asymmetric(parts.weights)


def _integer_builder(parts: Parts, scheme: Scheme, contraction: Contraction) -> Builder:
    _, at_weights, at_bias, axis = parts.layout
    types = {at_weights: INTEGER_WEIGHTS, at_bias: ("INT32", "INT64", "INT16")}
    require_kernel_types(parts.node, types)
    if scheme.applies_curves and parts.activation in CURVES:
        raise UnsupportedError(f"no kernel fuses {parts.activation} into an integer layer")
    x, rescaling = parts.x, requantization(parts, scheme)
    zero_points = per_tensor(x, "input")[1], zero_points_of(parts.weights, "weight tensor", axis)
    return layers.integer_layers(contraction, rescaling, dtype(x), zero_points)


def requantization(parts: Parts, scheme: Scheme) -> Requantization:
    output = parts.node.output()
    (output_scale, zero_point), stored = per_tensor(output, "output"), dtype(output)
    scales = weight_scales(parts.weights, parts.layout.axis)
    exactly: Any = np.float32 if scheme.float32_product else np.float64
    products = scales.astype(exactly) * exactly(per_tensor(parts.x, "input")[0])
    return Requantization(
        products.astype(np.float64, copy=False) / output_scale,
        zero_point,
        quantized_bounds(parts.activation, stored, output_scale, zero_point),
        stored,
        scheme.rounding,
        64 if scheme.rounding == "wide" or sums_widely(parts) else 32,
        guard_bits=int(parts.node.arithmetic.single_rounding),
    )


def layer_numbers(parts: Parts, scheme: Scheme) -> dict[str, Any]:
    """The `kernel_numbers` of any layer. Offsets are added, and a positive shift is to the left."""
    if parts.x.type in FLOATS:
        return dict(zip(("activation_min", "activation_max"), float_bounds(parts.activation)))
    weights, rescaling = parts.weights, requantization(parts, scheme)
    channels = weights.shape[parts.layout.axis]
    multipliers, shifts = quantize_multipliers(np.resize(rescaling.multipliers, channels))
    offsets = [-int(zero) for zero in zero_points_of(weights, "weight tensor").flat]
    return {
        "activation_min": rescaling.bounds[0],
        "activation_max": rescaling.bounds[1],
        "input_offset": -per_tensor(parts.x, "input")[1],
        # Only Circle has a zero point for each channel.
        "filter_offset": offsets if len(set(offsets)) > 1 else offsets[0],
        "output_offset": rescaling.zero_point,
        "multipliers": multipliers.tolist(),
        "shifts": shifts.tolist(),
    }
