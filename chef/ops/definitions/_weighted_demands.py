"""What runtimes and the quantization specification ask of a layer's weights and bias."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.model.dtypes import TypeName
from chef.ops.definitions._codings import is_asymmetric, scale_count
from chef.ops.definitions._weighted import CURVES, INTEGER_WEIGHTS, Layout, Scheme, requantization
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, scale_and_zero_point
from chef.ops.support import MISREAD, REFUSALS, Check, Objection, advice, misreads, refuses

# The runtimes measure a bias scale's error in steps of the output; delegates relative to itself.
_BIAS_SCALE_STEPS = 0.02
_BIAS_SCALE_SHARE = 0.01
# A fixed-point shift leaves its register from here on.
_LARGEST_MULTIPLIER = {"twice": 2**30, "once": 2**30, "wide": 2**14, "float": np.inf}


def in_turn(*checks: Check) -> Check:
    """A runtime misreads nothing in an operator that it refuses, so that one still has a result."""

    def check(node: Node) -> list[Objection]:
        found = [objection for check in checks for objection in check(node)]
        refused = any(objection.code in REFUSALS for objection in found)
        return [objection for objection in found if not (refused and objection.code == MISREAD)]

    return check


class Pairing(NamedTuple):
    """The weights and biases that go with one type of input.

    Where a runtime does not check a type, it reads any other as the first of these.
    """

    weights: tuple[str, ...]
    biases: tuple[str, ...] = ()
    checks_weights: bool = True
    checks_bias: bool = True


def paired_types(layout: Layout, pairings: Mapping[TypeName, Pairing]) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        x, weights, bias = layout.operands(node)
        if (pairing := pairings.get(x.type)) is None:
            return
        for name, spec, types, checked in (
            ("weights", weights, pairing.weights, pairing.checks_weights),
            ("a bias", bias, pairing.biases, pairing.checks_bias),
        ):
            if spec is not None and spec.type not in types:
                rule = f"takes {name} of {' or '.join(types)} for an input of {x.type}"
                if checked:
                    yield refuses(node, "type", f"{rule}, not {spec.type}")
                else:
                    yield misreads(node, f"{rule}, and reads {spec.type} as {types[0]}")

    return check


def symmetric_weights(
    layout: Layout, refused: tuple[str, ...] = (), ignored: tuple[str, ...] = ()
) -> Check:
    """By the type of the input, the runtime refuses a zero point of the weights, or ignores it."""

    def check(node: Node) -> Iterator[Objection]:
        x, weights, _ = layout.operands(node)
        if x.type in refused:
            yield from asymmetry(node, weights, refused=True)
        elif x.type in ignored:
            yield from asymmetry(node, weights, refused=False)

    return check


def asymmetry(node: Node, weights: Spec, *, refused: bool) -> Iterator[Objection]:
    if weights.type in INTEGER_WEIGHTS and is_asymmetric(weights):
        found = _a_zero_point(weights)
        if refused:
            yield refuses(node, "quantization", f"needs weights with the zero point 0, not {found}")
        else:
            yield misreads(node, f"ignores the zero point {found} of the weights; it must be 0")


def symmetric_bias(layout: Layout, types: tuple[str, ...] = QUANTIZED) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        x, _, bias = layout.operands(node)
        if bias and x.type in types and (zero_point := scale_and_zero_point(bias)[1]):
            rule = f"needs a bias with the zero point 0, not {zero_point}"
            yield refuses(node, "quantization", rule)

    return check


def stated_bias_type(layout: Layout) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        (x, _, bias), stated = layout.operands(node), node.options.quantized_bias_type
        fitting = ("INT32", "INT64") if bias is None else (str(bias.type),)
        if x.type == "INT16" and stated not in ("FLOAT32", *fitting):
            rule = f"needs quantized_bias_type unset or {' or '.join(fitting)}, not {stated}"
            yield refuses(node, "options", rule)

    return check


def bias_scale(node: Node, layout: Layout) -> Iterator[Objection]:
    """For the kernels that work with one multiplier."""
    x, weights, bias = layout.operands(node)
    if bias is None or x.type not in QUANTIZED or scale_count(weights) != 1:
        return
    wanted = scale_and_zero_point(x)[0] * scale_and_zero_point(weights)[0]
    found, step = scale_and_zero_point(bias)[0], scale_and_zero_point(node.output())[0]
    if step > 0 and not abs(found - wanted) <= _BIAS_SCALE_STEPS * step:
        rule = f"needs the input's scale times the weights' as the bias's, {wanted:.9g}"
        yield refuses(node, "quantization", f"{rule}, not {f'{found:.9g}' if found else 'none'}")


def channel_scales(layout: Layout, weight_types: tuple[str, ...] = ("INT8", "INT4")) -> Check:
    """Integer layers take a scale for each channel only with signed types."""

    def check(node: Node) -> Iterator[Objection]:
        (x, weights, _), count = layout.operands(node), scale_count(node.input(layout.weights))
        fits = x.type != "UINT8" and weights.type in weight_types
        if x.type in QUANTIZED and count > 1 and not fits:
            rule = f"takes one scale for {weights.type} weights with an input of {x.type}"
            yield refuses(node, "quantization", f"{rule}, not {count}")

    return check


def workable_multipliers(scheme_of: Callable[[Node], Scheme]) -> Check:
    """Also raises InvalidError where the scales give no multiplier or activation range at all."""

    def check(node: Node) -> Iterator[Objection]:
        scheme = scheme_of(node)
        x, weights, _ = scheme.layout.operands(node)
        if x.type in QUANTIZED and node.output().type in QUANTIZED and scale_count(weights):
            largest = requantization(node, scheme).multipliers.max()
            if largest >= (limit := _LARGEST_MULTIPLIER[scheme.rounding]):
                found = f"the input's scale times the weights' is {largest:.3g} times the output's"
                yield misreads(node, f"cannot rescale by {limit:,} or more, but {found}")

    return check


def layer_advice(layout: Layout) -> Check:
    """CPU kernels pass over these, but XNNPACK and others then leave the layer to them."""

    def check(node: Node) -> Iterator[Objection]:
        x, weights, bias = layout.operands(node)
        if weights.type not in INTEGER_WEIGHTS or weights.quant is None:
            return
        axis, count = weights.quant.quantized_dimension, scale_count(weights)
        if count > 1 and axis != layout.axis:
            found = f"its weights have the quantized_dimension {axis}"
            yield advice(f"{found}, but are scaled by output channel, along {layout.axis}")
        if weights.type != "UINT8" and is_asymmetric(weights) and node.arithmetic.rules != "circle":
            found = f"its weights have the zero point {_a_zero_point(weights)}"
            yield advice(f"{found}; the specification asks for 0")
        if bias is not None and x.type in QUANTIZED and count:
            yield from _bias_advice(bias, weights.quant.scale * scale_and_zero_point(x)[0])

    return check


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


def ignored_curve(node: Node) -> Iterator[Objection]:
    if (activation := node.options.fused_activation_function) in CURVES:
        problem = f"{node.arithmetic.title} ignores its fused {activation}"
        yield advice(f"{problem}; use an operator of its own", "ignored-option")


def _a_zero_point(spec: Spec) -> int:
    """The first that is not 0."""
    assert spec.quant is not None
    return int(spec.quant.zero_point[spec.quant.zero_point != 0][0])
