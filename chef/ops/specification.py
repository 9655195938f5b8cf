"""The quantization specification. Runtimes forgive breaches of it, but delegates decline them."""

from collections.abc import Callable, Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from chef.model import Quantization
from chef.model.dtypes import TypeName
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role
from chef.ops.support import Objection, advice

QUANTIZED = ("INT8", "UINT8", "INT16")

Codings = Mapping[TypeName, tuple[float, int]]
"""A scale and a zero point for each type."""


class Quantizing(NamedTuple):
    """What the quantization specification says of an operator's scales and zero points."""

    # Its data inputs, and its settings and outputs of the same type, all have the same ones.
    shared: bool = False
    # Its output has these, whatever values it holds.
    fixed: Codings = MappingProxyType({})
    # It also takes float inputs with integer weights.
    hybrid: bool = False
    # The types whose kernels fail on ordinary values. Quantizing to them leaves it in floats.
    fragile: tuple[str, ...] = ()


CALIBRATED = Quantizing()
KEPT = Quantizing(shared=True)


def specification_advice(
    node: Node, rule: Quantizing, operand_at: Callable[[int], Operand | None], main_input: int
) -> Iterator[Objection]:
    main = node.input(main_input)
    if main.type not in QUANTIZED:
        return
    outputs = [spec for spec in node.outputs if spec and spec.type == main.type]
    others = [("its output", spec) for spec in outputs]
    # The older UINT8 scheme lets the inputs of one operator differ.
    for position, spec in enumerate(node.inputs if main.type != "UINT8" else ()):
        operand = operand_at(position) if position != main_input else None
        if spec and spec.type == main.type and operand and operand.role is Role.DATA:
            others.append((f"its input {position}", spec))
    for name, spec in others if rule.shared else ():
        if not same_coding(main, spec):
            problem = f"{name} has {coding_text(spec)}, unlike its input {main_input}"
            yield advice(f"{problem}; the specification asks for {coding_text(main)}")
            return
    if outputs and main.type in rule.fixed:
        wanted = Spec(main.type, (), Quantization(*rule.fixed[main.type]))
        if not same_coding(wanted, outputs[0]):
            problem = f"its output has {coding_text(outputs[0])}"
            yield advice(f"{problem}; the specification asks for {coding_text(wanted)}")
    elif main.type == "INT16":
        for name, spec in ((f"its input {main_input}", main), *others):
            if zero_point := scale_and_zero_point(spec)[1]:
                yield advice(
                    f"{name} has the zero point {zero_point}; the specification asks for 0"
                )
                return


def scale_and_zero_point(spec: Spec) -> tuple[float, int]:
    """Zeros where quantization is absent or per channel, which is how LiteRT reads it."""
    quant = spec.quant
    if quant is None or quant.scale.size != 1 or quant.zero_point.size > 1:
        return 0.0, 0
    return quant.scale.item(), quant.zero_point.item() if quant.zero_point.size else 0


def same_coding(a: Spec, b: Spec) -> bool:
    return a.quant is b.quant or scale_and_zero_point(a) == scale_and_zero_point(b)


def coding_text(spec: Spec) -> str:
    scale, zero_point = scale_and_zero_point(spec)
    return f"scale {scale:.9g} and zero point {zero_point}" if scale else "no scale"
