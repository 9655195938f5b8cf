"""What runtimes and the quantization specification ask of a layer's weights and bias."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.activation import quantized_bounds
from chef.kernels.weighted.rescaling import Rounding
from chef.model.dtypes import TypeName
from chef.ops.definitions._codings import (
    is_asymmetric,
    is_blockwise,
    per_tensor,
    scale_count,
    weight_scales,
)
from chef.ops.definitions._simple import dtype
from chef.ops.definitions._weighted import CURVES, FLOATS, INTEGER_WEIGHTS, Layout, Parts
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, scale_and_zero_point
from chef.ops.support import Check, Objection, advice, misreads, refuses

# The runtimes measure a bias scale's error in steps of the output; delegates relative to itself.
_BIAS_SCALE_STEPS = 0.02
_BIAS_SCALE_SHARE = 0.01
# A fixed-point shift leaves its register from here on.
_LARGEST_MULTIPLIER = {"twice": 2**30, "once": 2**30, "wide": 2**14, "float": np.inf}


UNCHECKED = (*FLOATS, *INTEGER_WEIGHTS, "INT32", "INT64")

Rule = Callable[[Parts], Iterable[Objection]]


def layer_check(layout: Layout, *rules: Rule) -> Check:
    def check(node: Node) -> list[Objection]:
        parts = Parts(node, layout)
        return [objection for rule in rules for objection in rule(parts)]

    return check


class Pairing(NamedTuple):
    """The weights and biases that go with one type of input.

    The runtime refuses other types, but for those that it reads as if they were the first.
    """

    weights: tuple[str, ...]
    biases: tuple[str, ...] = ()
    misread_weights: tuple[str, ...] = ()
    misread_biases: tuple[str, ...] = ()


def paired_types(pairings: Mapping[TypeName, Pairing]) -> Rule:
    def rule(parts: Parts) -> Iterator[Objection]:
        node, x = parts.node, parts.x
        if (pairing := pairings.get(x.type)) is None:
            return
        for name, spec, types, misread in (
            ("weights", parts.weights, pairing.weights, pairing.misread_weights),
            ("a bias", parts.bias, pairing.biases, pairing.misread_biases),
        ):
            if spec is not None and spec.type not in types:
                taken = f"takes {name} of {' or '.join(types)} for an input of {x.type}"
                if spec.type not in misread:
                    yield refuses(node, "type", f"{taken}, not {spec.type}")
                else:
                    yield misreads(node, f"{taken}, and reads {spec.type} as {types[0]}")

    return rule


def symmetric_weights(refused: tuple[str, ...] = (), ignored: tuple[str, ...] = ()) -> Rule:
    """By the type of the input, the runtime refuses a zero point of the weights, or ignores it."""

    def rule(parts: Parts) -> Iterable[Objection]:
        if parts.x.type in refused or parts.x.type in ignored:
            return asymmetry(parts.node, parts.weights, refused=parts.x.type in refused)
        return ()

    return rule


def asymmetry(node: Node, weights: Spec, *, refused: bool) -> Iterator[Objection]:
    if weights.type in INTEGER_WEIGHTS and is_asymmetric(weights):
        found = _a_zero_point(weights)
        if refused:
            yield refuses(node, "quantization", f"needs weights with the zero point 0, not {found}")
        else:
            yield misreads(node, f"ignores the zero point {found} of the weights; it must be 0")


def symmetric_bias(types: tuple[str, ...] = QUANTIZED) -> Rule:
    def rule(parts: Parts) -> Iterator[Objection]:
        if parts.bias and parts.x.type in types and (zero := scale_and_zero_point(parts.bias)[1]):
            problem = f"needs a bias with the zero point 0, not {zero}"
            yield refuses(parts.node, "quantization", problem)

    return rule


def centered_int16(parts: Parts) -> Iterator[Objection]:
    if parts.x.type == parts.node.output().type == "INT16":
        for name, spec in (("input", parts.x), ("output", parts.node.output())):
            if zero_point := scale_and_zero_point(spec)[1]:
                problem = f"needs the zero point 0 for INT16, but its {name} has {zero_point}"
                yield refuses(parts.node, "quantization", problem)


def stated_bias_type(parts: Parts) -> Iterator[Objection]:
    if parts.x.type != "INT16":
        return
    node, bias, stated = parts.node, parts.bias, parts.options["quantized_bias_type"]
    fitting = ("INT32", "INT64") if bias is None else (str(bias.type),)
    if not node.has_options:
        yield refuses(node, "options", "needs options, even empty ones, for an input of INT16")
    elif stated not in ("FLOAT32", *fitting):
        rule = f"needs quantized_bias_type unset or {' or '.join(fitting)}, not {stated}"
        yield refuses(node, "options", rule)
    elif node.arithmetic.trusts_layers and stated == "FLOAT32":
        for name, needed in implied_bias_type(parts).items():
            yield misreads(node, f"takes its bias for another type unless {name} is {needed}")


def implied_bias_type(parts: Parts) -> dict[str, TypeName]:
    """Converters state it where it is not the usual one for the weights."""
    unusual = "INT64" if parts.weights.type == "INT16" else "INT32"
    needed = parts.x.type == "INT16" and parts.bias is not None and parts.bias.type == unusual
    return {"quantized_bias_type": unusual} if needed else {}


def bias_scale(parts: Parts) -> Iterator[Objection]:
    """For the kernels that work with one multiplier."""
    x, weights, bias = parts.x, parts.weights, parts.bias
    if bias is None or x.type not in QUANTIZED or scale_count(weights) != 1:
        return
    wanted = scale_and_zero_point(x)[0] * scale_and_zero_point(weights)[0]
    found, step = scale_and_zero_point(bias)[0], scale_and_zero_point(parts.node.output())[0]
    if step > 0 and not abs(found - wanted) <= _BIAS_SCALE_STEPS * step:
        rule = f"needs the input's scale times the weights' as the bias's, {wanted:.9g}"
        stated = f"{found:.9g}" if found else "none"
        yield refuses(parts.node, "quantization", f"{rule}, not {stated}")


def channel_scales(weight_types: tuple[str, ...] = ("INT8", "INT4")) -> Rule:
    """Integer layers take a scale for each channel only with signed types."""

    def rule(parts: Parts) -> Iterator[Objection]:
        x, weights, count = parts.x, parts.weights, scale_count(parts.weights)
        fits = x.type != "UINT8" and weights.type in weight_types
        if x.type in QUANTIZED and count > 1 and not fits:
            taken = f"takes one scale for {weights.type} weights with an input of {x.type}"
            yield refuses(parts.node, "quantization", f"{taken}, not {count}")

    return rule


def no_blocks(parts: Parts) -> Iterator[Objection]:
    if is_blockwise(parts.weights):
        yield refuses(parts.node, "quantization", "takes no blockwise weights in this operator")


def workable_multipliers(rounding_of: Callable[[Parts], Rounding]) -> Rule:
    """Also raises InvalidError where the scales give no multiplier or activation range at all."""

    def rule(parts: Parts) -> Iterator[Objection]:
        output = parts.node.output()
        if parts.x.type in QUANTIZED and output.type in QUANTIZED and scale_count(parts.weights):
            step, zero_point = per_tensor(output, "output")
            quantized_bounds(parts.activation, dtype(output), step, zero_point)
            scales = weight_scales(parts.weights, parts.layout.axis)
            largest = scales.item(scales.argmax()) * per_tensor(parts.x, "input")[0] / step
            if largest >= _LARGEST_MULTIPLIER["wide"]:
                yield from _too_large(parts.node, largest, rounding_of(parts))

    return rule


def _too_large(node: Node, multiplier: float, rounding: Rounding) -> Iterator[Objection]:
    if multiplier >= (limit := _LARGEST_MULTIPLIER[rounding]):
        found = f"the input's scale times the weights' is {multiplier:.3g} times the output's"
        yield misreads(node, f"cannot rescale by {limit:,} or more, but {found}")


def layer_advice(parts: Parts) -> Iterator[Objection]:
    """CPU kernels pass over these, but XNNPACK and others then leave the layer to them."""
    x, weights, bias = parts.x, parts.weights, parts.bias
    if weights.type not in INTEGER_WEIGHTS or weights.quant is None:
        return
    axis, count = weights.quant.quantized_dimension, scale_count(weights)
    if count > 1 and axis != parts.layout.axis:
        found = f"its weights have the quantized_dimension {axis}"
        yield advice(f"{found}, but are scaled by output channel, along {parts.layout.axis}")
    if weights.type != "UINT8" and is_asymmetric(weights) and not parts.node.arithmetic.is_format:
        found = f"its weights have the zero point {_a_zero_point(weights)}"
        yield advice(f"{found}; the specification asks for 0")
    if bias is not None and x.type in QUANTIZED and count:
        yield from _bias_advice(bias, weights.quant.scale * scale_and_zero_point(x)[0])


def _bias_advice(bias: Spec, wanted: Array) -> Iterator[Objection]:
    rule = "the specification asks for the input's scale times the weights'"
    if bias.quant is None or not scale_count(bias):
        yield advice(f"its bias has no scale; {rule}, {wanted[0]:.9g}")
    elif bias.quant.scale.size not in (1, wanted.size) and wanted.size > 1:
        yield advice(f"its bias has {bias.quant.scale.size} scales for {wanted.size} channels")
    else:
        found, wanted = np.broadcast_arrays(bias.quant.scale, wanted)
        for channel in np.flatnonzero(~(np.abs(found - wanted) <= _BIAS_SCALE_SHARE * wanted))[:1]:
            where = f" in channel {channel}" if found.size > 1 else ""
            problem = f"its bias has the scale {found[channel]:.9g}{where}"
            yield advice(f"{problem}; {rule}, {wanted[channel]:.9g}")
        if is_asymmetric(bias):
            yield advice(f"its bias has the zero point {_a_zero_point(bias)}, which is ignored")


def ignored_curve(parts: Parts) -> Iterator[Objection]:
    if parts.activation in CURVES:
        problem = f"{parts.node.arithmetic.title} ignores its fused {parts.activation}"
        yield advice(f"{problem}; use an operator of its own", "ignored-option")


def _a_zero_point(spec: Spec) -> int:
    """The first that is not 0."""
    assert spec.quant is not None
    return int(spec.quant.zero_point[spec.quant.zero_point != 0][0])
