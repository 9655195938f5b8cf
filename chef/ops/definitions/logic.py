"""Comparisons, logic, and choosing between two operands."""

import math
from collections.abc import Sequence
from random import Random

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.quantized_elementwise import comparable
from chef.kernels.numerics.tables import tabulated
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import Function, broadcast_output, elementwise, plain, stored
from chef.ops.definitions._simple import (
    MOVABLE,
    NUMBERS,
    affine,
    broadcast,
    is_quantized,
    like_input,
    require,
    require_shape,
    require_type,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BINARY,
    UNARY,
    Operand,
    Role,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type, first


def _infer_comparison(node: Node) -> Spec:
    return Spec("BOOL", broadcast_output(node).shape)


def _comparison(name: str, compare: Function, **versions: int) -> Definition:
    equality = compare in (np.equal, np.not_equal)

    def prepare(node: Node) -> Kernel:
        # LiteRT orders int16 by the stored values, whatever their scales.
        if not is_quantized(node.input(0)) or (node.input(0).type == "INT16" and not equality):
            return plain(node, compare)
        a, b = _comparable(node.input(0)), _comparable(node.input(1))
        return plain(node, lambda x, y: compare(a(x), b(y)))

    types: tuple[str, ...] = (*NUMBERS, "FLOAT16")
    types += ("BOOL", "STRING") if equality else ()
    version = by_type(INT8=2, **versions)
    return elementwise(
        name, prepare, types, BINARY, infer=_infer_comparison, version=version, micro=Support()
    )


def _comparable(spec: Spec) -> Function:
    source = affine(spec)

    def convert(x: Array) -> Array:
        return comparable(x.astype(np.int64) - source.zero_point, source)

    return tabulated(convert, [source.dtype], math.prod(spec.shape))


def _infer_logical(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "input 0")
    return broadcast_output(node)


def _logical(name: str, function: Function, inputs: Sequence[Operand]) -> Definition:
    return elementwise(
        name, stored(function), ("BOOL",), inputs, infer=_infer_logical, micro=Support()
    )


def _infer_select_v2(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "the condition")
    a, b = same_typed(node, (1, 2))
    return like_input(node, broadcast(node.input(0).shape, a.shape, b.shape), 1)


def _infer_select(node: Node) -> Spec:
    require_type(node.input(0), ("BOOL",), "the condition")
    condition, (a, b) = node.input(0).shape, same_typed(node, (1, 2))
    if all(math.prod(shape) == 1 for shape in (condition, a.shape, b.shape)):
        # Scalars and one-element tensors mix freely, and the output stays as declared.
        declared = node.outputs[0]
        if declared is not None and math.prod(declared.shape) == 1:
            return like_input(node, declared.shape, 1)
    else:
        require_shape(b, a.shape, "input 2, like input 1,")
        problem = f"a condition of shape {list(condition)} cannot select from {list(a.shape)}"
        require(condition in (a.shape, a.shape[:1], ()), problem)
    return like_input(node, position=1)


def _prepare_select(node: Node) -> Kernel:
    """A condition of lower rank chooses whole rows."""
    shape, rows = node.output().shape, node.input(0).shape
    rows += (1,) * (len(shape) - len(rows))

    def kernel(condition: Array, a: Array, b: Array) -> Array:
        return np.where(condition.reshape(rows), a, b).reshape(shape)

    return kernel


def _select_version(node: Node) -> int:
    """The converter looks at the condition's type here, so only ranks count."""
    return first((any(len(node.input(position).shape) == 5 for position in range(3)), 3))


def _draw_select(dice: Random, x: Flow) -> Drawn:
    return Drawn([Flow(dice.choice((x.shape, x.shape[:1])), "BOOL"), x, Flow(x.shape)])


def _draw_select_v2(dice: Random, x: Flow) -> Drawn:
    return Drawn([Flow(drawing.partner(dice, x).shape, "BOOL"), x, drawing.partner(dice, x)])


_CHOICE = (Operand("condition", Role.CONDITION), *BINARY)

DEFINITIONS = [
    _comparison("EQUAL", np.equal, STRING=3, INT16=5),
    _comparison("NOT_EQUAL", np.not_equal, STRING=3, INT16=4),
    _comparison("LESS", np.less, INT16=3),
    _comparison("LESS_EQUAL", np.less_equal),
    _comparison("GREATER", np.greater),
    _comparison("GREATER_EQUAL", np.greater_equal, INT16=3),
    _logical("LOGICAL_AND", np.logical_and, BINARY),
    _logical("LOGICAL_OR", np.logical_or, BINARY),
    _logical("LOGICAL_NOT", np.logical_not, UNARY),
    Definition(
        "SELECT",
        _infer_select,
        _prepare_select,
        MOVABLE,
        _CHOICE,
        main_input=1,
        quantizing=KEPT,
        version=_select_version,
        draw=ranked(1, 5)(_draw_select),
        exact=True,
    ),
    Definition(
        "SELECT_V2",
        _infer_select_v2,
        lambda _: np.where,
        MOVABLE,
        _CHOICE,
        main_input=1,
        quantizing=KEPT,
        draw=ranked(0, 5)(_draw_select_v2),
        exact=True,
        micro=Support(),
    ),
]
