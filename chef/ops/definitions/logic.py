"""Comparisons, logic, and choosing between two operands."""

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Any

import numpy as np

from chef.kernels.halves import ordered
from chef.kernels.numerics import elementary
from chef.kernels.numerics.quantized_elementwise import comparable
from chef.kernels.numerics.scaling import Scaling
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import one_scale_each, positive_scales
from chef.ops.definitions._elementwise import (
    HALVES,
    MICRO_INT8,
    MICRO_INT16,
    Function,
    broadcast_output,
    demanding,
    elementwise,
    litert_broadcast,
    micro_broadcast,
    of_centred,
    plain,
    stored,
)
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    INDICES,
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
from chef.ops.operands import BINARY, UNARY, Operand, Role
from chef.ops.specification import KEPT, QUANTIZED, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Prepare, Support, misreads, refuses
from chef.ops.versioning import by_type, first


def _infer_comparison(node: Node) -> Spec:
    return Spec("BOOL", broadcast_output(node).shape)


def _comparison(
    name: str, compare: Function, more: tuple[str, ...] = (), **versions: int
) -> Definition:
    """`more` are the types that it takes besides the numbers that all comparisons do."""
    equality = compare in (np.equal, np.not_equal)

    def is_rescaled(node: Node) -> bool:
        """LiteRT once ordered int16 by the stored values, whatever their scales."""
        if node.input(0).type != "INT16":
            return node.input(0).type in QUANTIZED
        newer = node.arithmetic.rescales_int16_comparisons
        return is_quantized(node.input(0)) and (equality or newer)

    def prepare(node: Node) -> Kernel:
        if node.input(0).type in HALVES:
            return lambda a, b: np.asarray(compare(*ordered(a, b)))
        return _prepare_rescaled(node, compare) if is_rescaled(node) else plain(node, compare)

    def check(node: Node) -> Iterator[Objection]:
        if is_rescaled(node):
            yield from one_scale_each(node)
            yield from positive_scales(node)
            yield from () if _is_relative(node) else _check_scales_below_one(node)
        elif compare is np.not_equal and node.input(0).type == "INT16" and not _is_relative(node):
            yield misreads(node, "writes no result for INT16 without a scale; INT32 would fit")

    micro_types = (
        *MICRO_INT8,
        *INDICES,
        *("BOOL",) * equality,
        *("INT16",) * (compare is np.greater),
    )
    return elementwise(
        name,
        prepare,
        (*NUMBERS, "FLOAT16", *more),
        BINARY,
        coarse=("INT16",),
        infer=_infer_comparison,
        version=by_type(INT8=2, **versions),
        litert=demanding(check),
        micro=Support(micro_types, (check, _check_micro_int16)),
        exact=True,
        jumps=True,
    )


def _check_scales_below_one(node: Node) -> Iterator[Objection]:
    for position in range(2):
        if (scale := scale_and_zero_point(node.input(position))[0]) >= 1:
            rule = f"needs scales below 1, but input {position} has {scale:.9g}"
            aborts = scale == 1 or node.arithmetic.rules == "micro"
            yield refuses(node, "quantization", rule) if aborts else misreads(node, rule)
            return


def _check_micro_int16(node: Node) -> Iterator[Objection]:
    if node.input(0).type == "INT16":
        yield misreads(
            node, "multiplies INT16 operands by 0 before it compares them; INT8 would fit"
        )


def _is_relative(node: Node) -> bool:
    return node.input(0).type == "INT16" and node.arithmetic.rescales_int16_comparisons


def _prepare_rescaled(node: Node, compare: Function) -> Kernel:
    a, b, relative = affine(node.input(0)), affine(node.input(1)), _is_relative(node)
    scales = np.float64(a.scale), np.float64(b.scale), 1.0
    scaling = Scaling(*scales, 8, node.arithmetic.single_rounding)
    return of_centred(node, lambda x, y: np.asarray(compare(*comparable(x, y, scaling, relative))))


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
    return lambda condition, a, b: elementary.select(condition.reshape(rows), a, b).reshape(shape)


def _select_version(node: Node) -> int:
    """The converter looks at the condition's type here, so only ranks count."""
    return first((any(len(node.input(position).shape) == 5 for position in range(3)), 3))


def _draw_select(dice: Random, x: Flow) -> Drawn:
    return Drawn([Flow(dice.choice((x.shape, x.shape[:1])), "BOOL"), x, Flow(x.shape)])


def _draw_select_v2(dice: Random, x: Flow) -> Drawn:
    return Drawn([Flow(drawing.partner(dice, x).shape, "BOOL"), x, drawing.partner(dice, x)])


def _select(
    name: str, infer: Callable[[Node], Spec], prepare: Prepare, **others: Any
) -> Definition:
    inputs = (Operand("condition", Role.CONDITION), *BINARY)
    usual: dict[str, Any] = {"main_input": 1, "quantizing": KEPT, "exact": True}
    return with_real_form(Definition(name, infer, prepare, MOVABLE, inputs, **usual | others))


DEFINITIONS = [
    _comparison("EQUAL", np.equal, ("BOOL", "STRING"), STRING=3, INT16=5),
    _comparison("NOT_EQUAL", np.not_equal, ("BOOL", "STRING"), STRING=3, INT16=4),
    _comparison("LESS", np.less, ("BFLOAT16",), INT16=3),
    _comparison("LESS_EQUAL", np.less_equal),
    _comparison("GREATER", np.greater, ("BFLOAT16",)),
    _comparison("GREATER_EQUAL", np.greater_equal, INT16=3),
    _logical("LOGICAL_AND", np.logical_and, BINARY),
    _logical("LOGICAL_OR", np.logical_or, BINARY),
    _logical("LOGICAL_NOT", np.logical_not, UNARY),
    _select(
        "SELECT",
        _infer_select,
        _prepare_select,
        version=_select_version,
        draw=ranked(1, 5)(_draw_select),
    ),
    _select(
        "SELECT_V2",
        _infer_select_v2,
        lambda node: plain(node, elementary.select),
        draw=ranked(0, 5)(_draw_select_v2),
        litert=demanding(litert_broadcast),
        micro=Support(MICRO_INT16, (micro_broadcast,)),
    ),
]
