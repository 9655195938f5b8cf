"""Operators that change or report a shape."""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import InvalidError
from chef.ops import drawing, following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    constant_input,
    input_types,
    output_types,
    ranks,
    symmetric_int16,
)
from chef.ops.definitions._moving import (
    BYTES,
    CARRIED,
    MICRO_USUAL,
    coded_alike,
    none_left_out,
    output_rank,
)
from chef.ops.definitions._simple import (
    INDICES,
    axis_input,
    broadcast,
    declared_type,
    dtype,
    integers,
    keeping_type,
    like_input,
    require,
    require_rank,
    require_type,
    resolve_axis,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import AXIS, INPUT, SHAPE, Operand, stated_sizes
from chef.ops.settings import frozen
from chef.ops.specification import CALIBRATED, KEPT
from chef.ops.support import Check, Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type

# The most sizes or axes for which runtimes have room in an operator's options.
_LONGEST_OPTION = 8


def _has_shape_input(node: Node, types: tuple[str, ...]) -> bool:
    given = node.optional_input(1)
    return given is not None and len(given.shape) == 1 and given.type in types


def _stated_shape(node: Node) -> list[int]:
    """Old converters wrote [0] for a scalar."""
    stated = list(node.options.new_shape or ())
    return [] if stated == [0] else stated


def _reshaped(old: Shape, new: list[int]) -> Shape | None:
    if new.count(-1) == 1:
        # Zeros on both sides cancel, so that an empty tensor still tells the missing size.
        known = math.prod(size for size in new if size > 0)
        total = math.prod(size for size in old if size or 0 not in new)
        new = [total // known if size == -1 else size for size in new]
    return tuple(new) if min(new, default=0) >= 0 and math.prod(new) == math.prod(old) else None


def _infer_reshape(node: Node) -> Spec:
    old, declared = node.input(0).shape, node.outputs[0]
    if _has_shape_input(node, INDICES):
        new = integers(node, 1, "the new shape")
    elif node.options.new_shape or declared is None or math.prod(old) == 1:
        new = _stated_shape(node)
    else:  # TFLite Micro and ONE need nothing but the output's own shape.
        new = list(declared.shape)
    if node.arithmetic.is_format and all(old):  # ONE reads 0 as the input's own size.
        new = [size or old[axis] if axis < len(old) else size for axis, size in enumerate(new)]
    if (shape := _reshaped(old, new)) is None:
        raise InvalidError(f"the shape {list(old)} cannot become {new}")
    return like_input(node, shape)


def _litert_new_shape(node: Node) -> Iterator[Objection]:
    if not _has_shape_input(node, ("INT32",)):
        wanted, found = node.output().shape, _reshaped(node.input(0).shape, _stated_shape(node))
        rule = f"takes the shape from an INT32 vector or else from new_shape; {list(wanted)} fits"
        if found != wanted:
            yield refuses(node, "operands", rule) if found is None else misreads(node, rule)


def _declared_count(node: Node) -> Iterator[Objection]:
    """TFLite Micro reads no new shape, and keeps the one that the output declares."""
    old, new = (
        node.graph.tensors[side[0]].shape or ()
        for side in (node.operator.inputs, node.operator.outputs)
    )
    if _reshaped(old, [] if (new, len(node.inputs)) == ((0,), 1) else list(new)) is None:
        rule = f"needs an output that is declared with {math.prod(old)} value(s), not {list(new)}"
        yield refuses(node, "operands", rule)


def _short_option(name: str) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        if (count := len(getattr(node.options, name) or ())) > _LONGEST_OPTION:
            rule = f"takes at most {_LONGEST_OPTION} values in {name}, not {count}"
            yield refuses(node, "options", rule)

    return check


def _infer_squeeze(node: Node) -> Spec:
    shape = node.input(0).shape
    axes = {resolve_axis(axis, len(shape)) for axis in node.options.squeeze_dims or ()}
    for axis in axes:
        require(shape[axis] == 1, f"the axis {axis} has size {shape[axis]}, so cannot be squeezed")
    kept = [size for axis, size in enumerate(shape) if size != 1 or (axes and axis not in axes)]
    return like_input(node, kept)


def _infer_expand_dims(node: Node) -> Spec:
    shape = node.input(0).shape
    axis = axis_input(node, 1, len(shape) + 1)
    return like_input(node, (*shape[:axis], 1, *shape[axis:]))


def _prepare_reshape(node: Node) -> Kernel:
    shape = node.output().shape
    return lambda x, _=None: x.reshape(shape)


def _infer_shape(node: Node) -> Spec:
    stated = node.options.out_type
    output = Spec(
        stated if stated in INDICES else declared_type(node, "INT32"), (len(node.input(0).shape),)
    )
    require_type(output, INDICES, "the output")
    return output


def _stated_out_type(node: Node) -> Iterator[Objection]:
    if (stated := node.options.out_type) not in INDICES:
        yield refuses(node, "options", f"needs the out_type {node.output().type}, not {stated}")


def _prepare_shape(node: Node) -> Kernel:
    shape = frozen(np.array(node.input(0).shape, dtype(node.output())))
    return lambda _: shape


def _infer_rank(node: Node) -> Spec:
    node.input(0)
    return Spec("INT32", ())


def _infer_broadcast_args(node: Node) -> Spec:
    shapes = same_typed(node)
    for shape in shapes:
        require_type(shape, INDICES, "a shape")
        require_rank(shape, 1, 1, "a shape")
    if all(shape.load for shape in shapes):
        _broadcast_args(node.value(0), node.value(1))
    return Spec(shapes[0].type, max(shape.shape for shape in shapes))


def _broadcast_args(a: Array, b: Array) -> Array:
    return np.array(broadcast(tuple(a.tolist()), tuple(b.tolist())), a.dtype)


def _factors(dice: Random, total: int, count: int) -> list[int]:
    """So many sizes, at least one, whose product is the total."""
    sizes = []
    for _ in range(count - 1):
        sizes.append(dice.choice([n for n in range(1, 9) if total % n == 0]))
        total //= sizes[-1]
    return [*sizes, total]


def _fitting_shape(node: Node, dice: Random) -> list[int]:
    stated = stated_sizes(node, [-1] * math.prod(node.input(1).shape))
    left = math.prod(node.input(0).shape) // math.prod(size for size in stated if size > 0)
    others = iter(_factors(dice, left, stated.count(-1)))
    return [next(others) if size == -1 else size for size in stated]


@ranked(1)
def _draw_reshape(dice: Random, x: Flow) -> Drawn:
    *shape, last = _factors(dice, math.prod(x.shape), dice.randint(0, 3) + 1)
    return Drawn([x, ints([*shape, dice.choice((last, last, -1))])])


def _draw_squeeze(dice: Random, x: Flow) -> Drawn | None:
    axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    return Drawn([x], {"squeeze_dims": [dice.choice(axes)]}) if axes else None


_MEASURED = (Operand("input", shape_only=True),)
_SQUEEZE = ranks(most=8), _short_option("squeeze_dims")

RESHAPE = Definition(
    "RESHAPE",
    keeping_type(_infer_reshape),
    _prepare_reshape,
    CARRIED,
    (INPUT, SHAPE._replace(optional=True, example=_fitting_shape)),
    quantizing=KEPT,
    follow=following.regrouped,
    draw=_draw_reshape,
    litert=Support(checks=(_short_option("new_shape"), none_left_out, _litert_new_shape)),
    micro=Support(BYTES, (_short_option("new_shape"), _declared_count)),
    exact=True,
)

DEFINITIONS = [
    RESHAPE,
    Definition(
        "SQUEEZE",
        _infer_squeeze,
        _prepare_reshape,
        CARRIED,
        quantizing=KEPT,
        version=by_type(STRING=2),
        draw=_draw_squeeze,
        litert=Support(checks=_SQUEEZE),
        micro=Support(BYTES, _SQUEEZE),
        exact=True,
    ),
    Definition(
        "EXPAND_DIMS",
        keeping_type(_infer_expand_dims),
        _prepare_reshape,
        CARRIED,
        (INPUT, AXIS),
        quantizing=KEPT,
        draw=ranked(0, 4)(
            lambda dice, x: Drawn([x, ints(drawing.some_axis(dice, len(x.shape) + 1))])
        ),
        litert=Support(
            checks=(input_types(1, "the axis", *INDICES), coded_alike(), symmetric_int16)
        ),
        micro=Support(
            (*MICRO_USUAL, "INT16"),
            (
                input_types(1, "the axis", "INT32"),
                constant_input(1, "the axis"),
                ranks(0, 1, 1),
                output_rank(7),
            ),
        ),
        exact=True,
    ),
    Definition(
        "SHAPE",
        _infer_shape,
        _prepare_shape,
        CARRIED,
        _MEASURED,
        quantizing=CALIBRATED,
        draw=ranked(1)(lambda _, x: Drawn([x], {"out_type": "INT32"})),
        litert=Support(checks=(_stated_out_type,)),
        micro=Support(checks=(output_types("INT32"),)),
        implied_options=lambda node: {"out_type": _infer_shape(node).type},
        exact=True,
    ),
    Definition(
        "RANK",
        _infer_rank,
        lambda _: lambda x: np.array(x.ndim, np.int32),
        CARRIED,
        _MEASURED,
        quantizing=CALIBRATED,
        draw=drawing.alone,
        exact=True,
    ),
    Definition(
        "BROADCAST_ARGS",
        _infer_broadcast_args,
        lambda _: _broadcast_args,
        INDICES,
        (SHAPE, SHAPE),
        micro=Support(),
        exact=True,
    ),
]
