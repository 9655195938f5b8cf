"""Demands that runtimes make of many operators, as checks for a definition's `Support`."""

import math
from collections.abc import Iterable, Iterator

from chef.kernels.numerics.activation import real_bounds
from chef.ops.definitions._simple import is_quantized
from chef.ops.node import Node, Spec
from chef.ops.specification import (
    QUANTIZED,
    Codings,
    coding_text,
    same_coding,
    scale_and_zero_point,
)
from chef.ops.support import Check, Objection, misreads, refuses

# A result on a scale that is this near the declared one is a step or two off, and no nonsense.
_NEAR_SCALE = 0.01


def only_for(types: tuple[str, ...], check: Check, position: int = 0) -> Check:
    """Restricts a check to operators whose input at `position` has one of these types."""
    return lambda node: check(node) if node.input(position).type in types else ()


def operands(node: Node) -> list[Spec]:
    return [*filter(None, node.inputs), *filter(None, node.outputs)]


def name_of(node: Node, operand: Spec) -> str:
    return next(
        f"its {side}" if len(specs) == 1 else f"{side} {position}"
        for side, specs in (("input", node.inputs), ("output", node.outputs))
        for position, spec in enumerate(specs)
        if spec is operand
    )


def one_scale_each(node: Node) -> Iterator[Objection]:
    """The runtime reads any other number of scales as a scale of 0."""
    for spec in operands(node):
        if spec.type in QUANTIZED and (count := spec.quant.scale.size if spec.quant else 0) != 1:
            found = f"{name_of(node, spec)}, which is {spec.type} and has {count or 'none'}"
            yield refuses(node, "quantization", f"needs one scale for {found}")
            return


def positive_scales(node: Node) -> Iterator[Objection]:
    """Elsewhere a constant of zeros may have the scale 0."""
    for spec in operands(node):
        if is_quantized(spec) and spec.quant and not spec.quant.scale.all():
            rule = f"aborts on the scale 0 of {name_of(node, spec)}; 1e-6 would fit"
            yield refuses(node, "quantization", rule)


def activation_fits(node: Node) -> Iterator[Objection]:
    """The bounds of a fused activation, counted in the output's steps, must fit int32."""
    activation = node.options.fused_activation_function
    least = (real_bounds(activation)[1] or 0) / 2**31
    if not least or node.output().type not in QUANTIZED:
        return
    if 0 < (scale := scale_and_zero_point(node.output())[0]) <= least:
        rule = f"needs an output scale above {least:.3g} for {activation}, not {scale:.3g}"
        yield refuses(node, "quantization", rule)


def one_scale_each_or_plain(node: Node) -> Iterable[Objection]:
    """For operators that take int16 without any scales as plain integers."""
    if node.input(0).type != "INT16" or any(map(is_quantized, operands(node))):
        return one_scale_each(node)
    return ()


def symmetric_int16(node: Node) -> Iterator[Objection]:
    for spec in operands(node):
        if spec.type == "INT16" and (zero_point := scale_and_zero_point(spec)[1]):
            rule = f"needs the zero point 0 for INT16, but {name_of(node, spec)} has {zero_point}"
            yield refuses(node, "quantization", rule)
            return


def output_coded_like(position: int = 0, slack: float = 0) -> Check:
    """The output has an input's zero point, and its scale to within `slack`."""

    def check(node: Node) -> Iterator[Objection]:
        source, output = node.input(position), node.output()
        if output.type in QUANTIZED and not same_coding(source, output):
            (a, a_zero), (b, b_zero) = map(scale_and_zero_point, (source, output))
            if a_zero != b_zero or not abs(a - b) <= slack:
                rule = f"needs its output quantized like input {position}"
                found = f"with {coding_text(source)}, not {coding_text(output)}"
                yield refuses(node, "quantization", f"{rule}, {found}")

    return check


def fixed_output_coding(
    codings: Codings, slack: float | None = None, *, zero_point: bool = False
) -> Check:
    """The kernel writes these codings, whatever the output declares.

    The runtime refuses a scale that is off by more than the fraction `slack`, if there is one, and
    with `zero_point` another zero point. Other departures it lets pass, and then writes nonsense.
    """

    def check(node: Node) -> Iterator[Objection]:
        output = node.output()
        if output.type not in codings:
            return
        (wanted, wanted_zero), (scale, zero) = codings[output.type], scale_and_zero_point(output)
        error = abs(scale / wanted - 1)
        coding = f"the scale 1/{1 / wanted:g} and zero point {wanted_zero}"
        found = f"for its {output.type} output, which has {coding_text(output)}"
        if (slack is not None and not error <= slack) or (zero_point and zero != wanted_zero):
            yield refuses(node, "quantization", f"needs {coding} {found}")
        elif zero != wanted_zero or not error <= _NEAR_SCALE:
            yield misreads(node, f"assumes {coding} {found}")

    return check


def required_output_coding(codings: Codings, slack: float = 0) -> Check:
    """The runtime refuses another zero point, or a scale that is off by more than `slack`."""
    return fixed_output_coding(codings, slack, zero_point=True)


def input_types(position: int, what: str, *types: str) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        spec = node.optional_input(position)
        if spec is not None and spec.type not in types:
            yield refuses(node, "type", f"takes {' or '.join(types)} as {what}, not {spec.type}")

    return check


def output_types(*types: str) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        if (type := node.output().type) not in types:
            yield refuses(node, "type", f"gives {' or '.join(types)} as its output, not {type}")

    return check


def constant_input(position: int, what: str) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        if node.graph.tensors[node.operator.inputs[position]].buffer is None:
            yield refuses(node, "operands", f"needs a constant as {what}")

    return check


def ranks(least: int = 0, most: float = math.inf, position: int = 0) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        rank = len(node.input(position).shape)
        if not least <= rank <= most:
            bound = f"at least {least}" if rank < least else f"at most {most}"
            yield refuses(node, "shape", f"takes a rank of {bound}, not {rank}")

    return check
