"""All that is known about one operator."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.model import Operator
from chef.model.dtypes import dtype_of
from chef.ops.arithmetic import Arithmetic
from chef.ops.drawing import Draw
from chef.ops.following import Follow
from chef.ops.micro_tensors import as_micro_reads
from chef.ops.node import Node, Spec
from chef.ops.operands import UNARY, Operand, Role
from chef.ops.specification import Quantizing, specification_advice
from chef.ops.support import (
    MISREAD,
    REFUSALS,
    Check,
    Kernel,
    Objection,
    Prepare,
    Support,
    misreads,
    refuses,
)
from chef.schema.formats import OPERATORS

Count = int | tuple[int, int | None]
"""Exactly so many operands, or the least and the most."""

ANY_TYPE: tuple[str, ...] = ()

# With what NumPy and Python raise on sizes and values that no definition foresaw.
KERNEL_ERRORS = (ChefError, ArithmeticError, LookupError, MemoryError, TypeError, ValueError)


@dataclass(frozen=True)
class Definition:
    """`name` is the schema's, or a custom operator's own.

    `infer` gives the outputs, with quantization only where that follows from the operator, and
    raises ChefError for what has no meaning. It runs nothing and reads no weights. `prepare` does
    the work that need not be repeated for each run, and returns the kernel. `types` are the types
    of the main input that the kernel takes.
    """

    name: str
    infer: Callable[[Node], Spec | Sequence[Spec]]
    prepare: Prepare
    types: tuple[str, ...] = ANY_TYPE
    inputs: Sequence[Operand] = UNARY
    _: KW_ONLY
    outputs: Count = 1
    main_input: int = 0
    # None for an operator that has no quantized form.
    quantizing: Quantizing | None = None
    # The version that the converter gives it.
    version: Callable[[Node], int] = field(default=lambda _: 1)
    # The one that its quantizer for int16 activations gives, if that is not the one for int8.
    version_16x8: Callable[[Node], int] | None = None
    draw: Draw | None = None
    # What each runtime asks of it; None where the runtime lacks it. A custom operator that it
    # lacks is no error, since users register their own.
    litert: Support | None = field(default_factory=Support)
    micro: Support | None = None
    circle: Support | None = field(default_factory=Support)
    # What is suspicious under every runtime.
    advise: Check | None = None
    # The options that follow from its operands.
    implied_options: Callable[[Node], Mapping[str, Any]] | None = None
    # How the sizes that it states follow when `edit` changes the shape of its main input.
    follow: Follow | None = None
    # Values for the options that training sets; and the keys of the custom options that it reads.
    stand_in_options: Mapping[str, Any] = field(default_factory=dict)
    custom_options: Sequence[str] = ()
    # The size of its custom options, if they are a C struct of settings instead of a map.
    custom_struct_bytes: int | None = None
    # Its floats equal the runtime's bit for bit.
    exact: bool = False
    # A float output can change by a whole step when the last bit of an input does.
    jumps: bool = False
    # It is never computed ahead of a run, and its kernel alone decides its output shapes.
    stateful: bool = False
    # Whether runtimes give other values in every process, so that ours cannot equal theirs.
    unrepeatable: Callable[[Node], bool] | None = None
    # Runtimes size its output only as they run, even from constants, so converters leave it open.
    sized_late: bool = False
    # The inputs that one operator replaces, where its options can change which they are.
    replaces: Callable[[Operator], Sequence[int]] | None = None
    # Runtimes compute it from constants only once, so a variable that it writes just starts there.
    runs_once: bool = False
    # It calls its graphs over and over, with what they gave before.
    loops: bool = False
    multiply_adds: Callable[[Node], int] | None = None
    # What a C kernel is handed besides operands and options: padding, bounds, multipliers, shifts.
    kernel_numbers: Callable[[Node], Mapping[str, int | float | Sequence[int]]] | None = None
    # Its temporaries, in bytes for each value of its largest operand that is no weight.
    scratch: int = 0

    @cached_property
    def key(self) -> tuple[bool, str]:
        """Whether it is a custom operator, and its name."""
        return self.name not in OPERATORS, self.name

    @cached_property
    def input_count(self) -> tuple[int, int | None]:
        least = max((n for n, o in enumerate(self.inputs, 1) if not o.optional), default=0)
        return least, None if any(o.repeated for o in self.inputs) else len(self.inputs)

    @cached_property
    def updates(self) -> tuple[int, ...]:
        """The inputs that it replaces. The kernel gives their new values after its outputs."""
        return tuple(n for n, operand in enumerate(self.inputs) if operand.role is Role.STATE)

    @cached_property
    def _weights(self) -> frozenset[int]:
        return frozenset(n for n, operand in enumerate(self.inputs) if operand.role is Role.WEIGHT)

    def operand(self, position: int) -> Operand | None:
        """None for an input that the operator does not take."""
        if position < len(self.inputs):
            return self.inputs[position]
        return self.inputs[-1] if self.inputs and self.inputs[-1].repeated else None

    def support(self, arithmetic: Arithmetic) -> Support | None:
        found: Support | None = getattr(self, arithmetic.rules)
        return found

    def types_under(self, arithmetic: Arithmetic) -> tuple[str, ...]:
        """The types of the main input that both the runtime and our kernel take."""
        support = self.support(arithmetic)
        if support is None or support.types is None:
            return self.types if support else ()
        return tuple(type for type in support.types if type in self.types or not self.types)

    def output_specs(self, node: Node) -> Sequence[Spec]:
        """`infer`, once the operands have been counted."""
        if len(node.inputs) != self.input_count[0]:
            _require_count("input", len(node.inputs), self.input_count)
        if len(node.outputs) != self.outputs:
            _require_count("output", len(node.outputs), self.outputs)
        try:
            specs = self.infer(node)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise InvalidError(f"its operands make no sense ({error})") from None
        if isinstance(specs, Spec):
            specs = (specs,)
        if len(specs) != len(node.outputs):
            _require_count("output", len(node.outputs), len(specs))
        return specs

    def objections(self, node: Node) -> Iterator[Objection]:
        """What the node's runtime holds against an operator that is valid in itself.

        Unless the runtime refuses it anyway, a check's error, such as a value needed, comes last.
        """
        support = self.support(node.arithmetic)
        if support is None:
            if not self.key[0]:
                yield refuses(node, "operator", "has no such operator")
            return
        types = self.types if support.types is None else support.types
        main = node.optional_input(self.main_input)
        if types and main and main.type not in types and not node.arithmetic.is_format:
            name = self.inputs[self.main_input].name
            yield refuses(node, "type", f"takes {' or '.join(types)} as {name}, not {main.type}")
            return
        found = [] if self.key[0] or node.arithmetic.is_format else _sparse_inputs(node, support)
        undecided = None
        for check in support.checks:
            try:
                found += check(node)
            except KERNEL_ERRORS as error:
                undecided = undecided or error
        # A runtime misreads nothing in an operator that it refuses.
        if found and any(objection.code in REFUSALS for objection in found):
            yield from [objection for objection in found if objection.code != MISREAD]
            return
        yield from found
        if undecided:
            raise undecided

    def advice(self, node: Node) -> Iterator[Objection]:
        """What no runtime refuses, but is probably not meant, or makes delegates decline."""
        if self.advise:
            yield from self.advise(node)
        if self.quantizing and not node.arithmetic.is_format:
            yield from specification_advice(node, self.quantizing, self.operand, self.main_input)

    def kernel(self, node: Node) -> Kernel:
        """`prepare`, or what stands in for it."""
        if not (_has_values(node.outputs) or self.stateful or self.updates):
            # No kernel need think of having nothing to compute.
            results = [node.output(position) for position in range(len(node.outputs))]
            return lambda *_: [np.empty(spec.shape, dtype_of(spec.type)) for spec in results]
        main, support = node.optional_input(self.main_input), self.support(node.arithmetic)
        if main and self.types and main.type not in self.types:
            raise UnsupportedError(f"no kernel for {main.type}, only for {', '.join(self.types)}")
        own = support and main and support.kernels.get(main.type)
        if node.arithmetic.fixes_sizes:
            return as_micro_reads(node, own or self.prepare)
        return (own or self.prepare)(node)

    def scratch_bytes(self, node: Node) -> int:
        """An upper estimate of what the kernel holds besides its operands."""
        if not self.scratch:
            return 0
        largest = copies = 0
        # The outputs are numbered below 0.
        for position, spec in enumerate((*node.outputs, *node.inputs), -len(node.outputs)):
            if spec is None:
                continue
            if position not in self._weights:
                largest = max(largest, math.prod(spec.shape))
            elif spec.type != "FLOAT32" and self.multiply_adds:
                copies += 4 * math.prod(spec.shape)  # integers are multiplied as floats
        return self.scratch * largest + copies


def no_kernel(_node: Node) -> Kernel:
    """The `prepare` of an operator of which only the operands and options are known."""
    raise UnsupportedError("it has no kernel")


def _has_values(specs: Sequence[Spec | None]) -> bool:
    for spec in specs:  # noqa: SIM110
        if spec and 0 not in spec.shape:
            return True
    return False


def _sparse_inputs(node: Node, support: Support) -> list[Objection]:
    for position, index in enumerate(node.operator.inputs):
        if index >= 0 and node.graph.tensors[index].sparsity and position not in support.sparse:
            return [misreads(node, f"reads the sparse input {position} as dense; store it whole")]
    return []


def _require_count(side: str, given: int, count: Count) -> None:
    least, most = (count, count) if isinstance(count, int) else count
    if given < least or (most is not None and given > most):
        span = f"at least {least}" if most is None else f"{least} to {most}"
        wanted = str(least) if least == most else span
        raise InvalidError(f"takes {wanted} {side}(s), but has {given}", "operand-count")
