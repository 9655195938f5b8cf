"""What a quantized operator means where no runtime's kernel says: its float form, rounded once.

That serves Circle, whose quantizers give any operator any scales; models that their runtime
refuses; and float16, which delegates run on more operators than the reference kernels do.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import UnsupportedError
from chef.kernels.numerics.fixed_point import round_half_away, saturate
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.ops.arithmetic import LITERT
from chef.ops.definition import Definition
from chef.ops.definitions._codings import channel_codings, scale_count
from chef.ops.definitions._simple import affine, dtype, is_quantized
from chef.ops.node import Node, Spec
from chef.ops.operands import Role
from chef.ops.specification import QUANTIZED, same_coding
from chef.ops.support import Kernel, Prepare

_REAL_ROLES = (Role.DATA, Role.WEIGHT, Role.BIAS, Role.SETTING)
# Float copies of the operands and the result, and the temporaries of rounding it.
_BYTES_A_VALUE = 20


def with_real_form(definition: Definition, coarse: Sequence[str] = ()) -> Definition:
    """The definition for float16 and every quantized type, beyond those that its kernel takes.

    A runtime's own kernel runs where the runtime takes the operator, and else LiteRT's. Where that
    does not take it either, or is `coarse` for the type, the float form runs.
    """

    def prepare(node: Node) -> Kernel:
        main = node.input(definition.main_input)
        if main.type in QUANTIZED and is_quantized(main):
            if _is_taken(definition, node):
                return _runtime_kernel(definition, node)
            settings = node.settings._replace(arithmetic=LITERT)
            other = Node(node.model, node.graph, node.operator, node.inputs, node.outputs, settings)
            if main.type in coarse or _is_rescaled(definition, node):
                return _through_floats(definition, node)
            return _as_in_litert(definition, other)
        if main.type == "FLOAT16" and main.type not in definition.types:
            return _through_floats(definition, node)
        if main.type not in definition.types:
            raise UnsupportedError(f"its {main.type} operands must each have one scale")
        return _runtime_kernel(definition, node)

    supports: dict[str, Any] = {
        name: support._replace(types=support.types or definition.types, kernels={})
        for name, support in (("litert", definition.litert), ("micro", definition.micro))
        if support
    }
    types = tuple(dict.fromkeys((*definition.types, "FLOAT16", *QUANTIZED)))
    return dataclasses.replace(definition, prepare=prepare, types=types, **supports)


def _is_taken(definition: Definition, node: Node) -> bool:
    has_kernel = not node.arithmetic.is_format and definition.support(node.arithmetic)
    if has_kernel and node.unopposed is None:
        return not any(definition.objections(node))
    return bool(has_kernel and node.unopposed)


def _is_rescaled(definition: Definition, node: Node) -> bool:
    """Whether its scales differ, though its kernel only moves or compares stored values."""
    if not (definition.quantizing and definition.quantizing.shared):
        return False
    return not all(same_coding(node.input(n), node.output()) for n in _scaled(definition, node))


def _runtime_kernel(definition: Definition, node: Node) -> Kernel:
    support, type = definition.support(node.arithmetic), node.input(definition.main_input).type
    own: Prepare | None = support.kernels.get(type) if support else None
    return (own or definition.prepare)(node)


def _as_in_litert(definition: Definition, node: Node) -> Kernel:
    """LiteRT's kernel, for as much as that has a result."""
    if not _is_taken(definition, node):
        return _through_floats(definition, node)
    kernel = _runtime_kernel(definition, node)

    def run(*arrays: Array) -> Array | Sequence[Array]:
        try:
            return kernel(*arrays)
        except UndefinedResultError:
            return _through_floats(definition, node)(*arrays)

    return run


def _real(definition: Definition, node: Node) -> list[int]:
    """The positions of the inputs that stand for real numbers."""
    operands = ((n, definition.operand(n)) for n, spec in enumerate(node.inputs) if spec)
    return [position for position, operand in operands if operand and operand.role in _REAL_ROLES]


def _scaled(definition: Definition, node: Node) -> list[int]:
    """Of those, the ones that are stored as scaled integers or as float16."""
    specs = ((position, node.input(position)) for position in _real(definition, node))
    return [
        position
        for position, spec in specs
        if spec.type == "FLOAT16" or ("INT" in str(spec.type) and scale_count(spec))
    ]


def _reader(spec: Spec) -> Callable[[Array], Array]:
    """From stored values to real ones."""
    if spec.type == "FLOAT16":
        return lambda x: x.astype(np.float32)
    scales, zero_points = channel_codings(spec, "input")
    return lambda x: np.asarray((x.astype(np.float32) - zero_points) * scales)


def _through_floats(definition: Definition, node: Node) -> Kernel:
    readers = {n: _reader(node.input(n)) for n in _scaled(definition, node)}
    inputs = [
        Spec("FLOAT32", spec.shape) if spec and position in readers else spec
        for position, spec in enumerate(node.inputs)
    ]
    if any(node.input(n).type in QUANTIZED and n not in readers for n in _real(definition, node)):
        raise UnsupportedError("its quantized operands must each have a scale")
    output = node.output()
    target = affine(output) if output.type in QUANTIZED else None
    result = Spec("FLOAT32", output.shape) if target or output.type == "FLOAT16" else output
    largest = max(math.prod(spec.shape) for spec in (*inputs, output) if spec)
    node.settings.require_memory(_BYTES_A_VALUE * largest)
    on_floats = definition.prepare(
        Node(node.model, node.graph, node.operator, inputs, [result], node.settings)
    )

    def kernel(*arrays: Array) -> Array:
        reals = [readers[n](x) if n in readers else x for n, x in enumerate(arrays)]
        values = np.asarray(on_floats(*reals))
        if target is None:
            return values.astype(dtype(output), copy=False)
        if np.isnan(values).any():
            raise UndefinedResultError("a result is not a number, and has no quantized value")
        return saturate(round_half_away(values / target.scale) + target.zero_point, target.dtype)

    return kernel
