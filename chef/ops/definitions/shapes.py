"""Operators that change or report a shape, or fill one."""

import math
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    ANY,
    FLOAT,
    INDICES,
    MOVABLE,
    axis_input,
    broadcast,
    declared_type,
    dtype,
    integers,
    like_input,
    require,
    require_rank,
    require_single,
    require_type,
    resolve_axis,
    same_typed,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    AXIS,
    INPUT,
    SHAPE,
    Operand,
    Role,
)
from chef.ops.specification import CALIBRATED, KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type


def _infer_reshape(node: Node) -> Spec:
    old, given = node.input(0).shape, node.optional_input(1)
    if given is not None and len(given.shape) == 1 and given.type in INDICES:
        new = integers(node, 1, "the new shape")
    else:
        # Old converters wrote [0] for a scalar.
        stated = list(node.options.new_shape or ())
        new = [] if stated == [0] else stated
    shape = new
    if new.count(-1) == 1:
        # Zeros on both sides cancel, so that an empty tensor still tells the missing size.
        known = math.prod(size for size in new if size > 0)
        total = math.prod(size for size in old if size or 0 not in new)
        shape = [total // known if size == -1 else size for size in new]
    if min(shape, default=0) < 0 or math.prod(shape) != math.prod(old):
        raise InvalidError(f"the shape {list(old)} cannot become {new}")
    return like_input(node, shape)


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
    return lambda x, *_: x.reshape(shape)


def _infer_shape(node: Node) -> Spec:
    stated = node.options.out_type
    output = Spec(
        stated if stated in INDICES else declared_type(node, "INT32"), (len(node.input(0).shape),)
    )
    require_type(output, INDICES, "the output")
    return output


def _prepare_shape(node: Node) -> Kernel:
    result_type = dtype(node.output())
    return lambda x: np.array(x.shape, result_type)


def _infer_rank(node: Node) -> Spec:
    node.input(0)
    return Spec("INT32", ())


def _infer_fill(node: Node) -> Spec:
    require_rank(node.input(0), 1, 1, "the shape")
    require_single(node.input(1), "the value")
    return like_input(node, sizes(node, 0, "the shape"), 1)


def _prepare_fill(node: Node) -> Kernel:
    shape = node.output().shape
    return lambda _shape, value: np.full(shape, value.reshape(()), value.dtype)


def _infer_broadcast_to(node: Node) -> Spec:
    old, new = node.input(0).shape, sizes(node, 1, "the shape")
    require(broadcast(old, new) == new, f"the shape {list(old)} does not broadcast to {list(new)}")
    return like_input(node, new)


def _prepare_broadcast_to(node: Node) -> Kernel:
    shape = node.output().shape
    return lambda x, _shape: np.broadcast_to(x, shape).copy()


def _infer_broadcast_args(node: Node) -> Spec:
    shapes = same_typed(node)
    for shape in shapes:
        require_type(shape, INDICES, "a shape")
        require_rank(shape, 1, 1, "a shape")
    return Spec(shapes[0].type, max(shape.shape for shape in shapes))


def _broadcast_args(a: Array, b: Array) -> Array:
    return np.array(broadcast(tuple(a.tolist()), tuple(b.tolist())), a.dtype)


def _infer_tile(node: Node) -> Spec:
    shape = node.input(0).shape
    multiples = sizes(node, 1, "the multiples", len(shape))
    return like_input(node, [size * multiple for size, multiple in zip(shape, multiples)])


def _infer_range(node: Node) -> Spec:
    for spec in same_typed(node):
        require_type(spec, (*FLOAT, *INDICES), "each input")
        require_single(spec, "each input")
    start, limit, delta = (node.value(position).item() for position in range(3))
    problem = f"steps of {delta} do not lead from {start} to {limit}"
    require(delta and (limit - start) * delta >= 0, problem)
    if isinstance(delta, int):
        return Spec(node.input(0).type, (-((start - limit) // delta),))
    with np.errstate(all="ignore"):
        steps = float((np.float32(limit) - np.float32(start)) / np.float32(delta))
    require(math.isfinite(steps), problem)
    return Spec("FLOAT32", (math.ceil(steps),))


def _prepare_range(node: Node) -> Kernel:
    shape = node.output().shape

    def kernel(start: Array, _limit: Array, delta: Array) -> Array:
        # Adding step by step, as LiteRT does, rounds otherwise than multiplying.
        steps = np.full(shape, delta.item(), delta.dtype)
        steps[:1] = start.item()
        return np.cumsum(steps, dtype=steps.dtype)

    return kernel


@ranked(1)
def _draw_reshape(dice: Random, x: Flow) -> Drawn:
    shape, left = [], math.prod(x.shape)
    for _ in range(dice.randint(0, 3)):
        shape.append(dice.choice([n for n in range(1, 9) if left % n == 0]))
        left //= shape[-1]
    return Drawn([x, ints([*shape, dice.choice((left, left, -1))])])


def _draw_squeeze(dice: Random, x: Flow) -> Drawn | None:
    axes = [axis for axis, size in enumerate(x.shape) if size == 1]
    return Drawn([x], {"squeeze_dims": [dice.choice(axes)]}) if axes else None


@ranked(0, 4)
def _draw_broadcast_to(dice: Random, x: Flow) -> Drawn:
    grown = [dice.randint(1, 3) if size == 1 else size for size in x.shape]
    return Drawn([x, ints([2] * (len(grown) < 4) + grown)])


@ranked(1, 4)
def _draw_tile(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints([dice.choice((1, 1, 2)) for _ in x.shape])])


_MEASURED = (Operand("input", shape_only=True),)

DEFINITIONS = [
    Definition(
        "RESHAPE",
        _infer_reshape,
        _prepare_reshape,
        ANY,
        (INPUT, SHAPE._replace(optional=True)),
        quantizing=KEPT,
        draw=_draw_reshape,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "SQUEEZE",
        _infer_squeeze,
        _prepare_reshape,
        ANY,
        quantizing=KEPT,
        version=by_type(STRING=2),
        draw=_draw_squeeze,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "EXPAND_DIMS",
        _infer_expand_dims,
        _prepare_reshape,
        ANY,
        (INPUT, AXIS),
        quantizing=KEPT,
        draw=ranked(0, 4)(
            lambda dice, x: Drawn([x, ints(drawing.some_axis(dice, len(x.shape) + 1))])
        ),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "SHAPE",
        _infer_shape,
        _prepare_shape,
        ANY,
        _MEASURED,
        quantizing=CALIBRATED,
        draw=ranked(1)(lambda _, x: Drawn([x], {"out_type": "INT32"})),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "RANK",
        _infer_rank,
        lambda _: lambda x: np.array(x.ndim, np.int32),
        ANY,
        _MEASURED,
        quantizing=CALIBRATED,
        draw=drawing.alone,
        exact=True,
    ),
    Definition(
        "FILL",
        _infer_fill,
        _prepare_fill,
        ANY,
        (SHAPE, Operand("value")),
        main_input=1,
        quantizing=KEPT,
        version=by_type(1, FLOAT8=5, FLOAT16=4, INT8=3, INT16=3, BOOL=2, STRING=2),
        draw=ranked(0, 0)(
            lambda dice, x: Drawn([ints([dice.randint(1, 4), dice.randint(1, 4)]), x])
        ),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "ZEROS_LIKE",
        like_input,
        lambda _: np.zeros_like,
        (*FLOAT, *INDICES),
        _MEASURED,
        draw=drawing.alone,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "BROADCAST_TO",
        _infer_broadcast_to,
        _prepare_broadcast_to,
        MOVABLE,
        (INPUT, SHAPE),
        quantizing=KEPT,
        version=by_type(FLOAT8=4, INT8=3, INT16=3, otherwise=2),
        draw=_draw_broadcast_to,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "BroadcastTo",
        _infer_broadcast_to,
        _prepare_broadcast_to,
        MOVABLE,
        (INPUT, SHAPE),
        quantizing=KEPT,
        litert=None,
        custom_options=("T", "Tidx"),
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
    Definition(
        "TILE",
        _infer_tile,
        lambda _: lambda x, times: np.tile(x, times.ravel()),
        ANY,
        (INPUT, Operand("multiples", Role.SHAPE)),
        quantizing=KEPT,
        version=by_type(INT8=3, STRING=2),
        draw=_draw_tile,
        exact=True,
    ),
    Definition(
        "RANGE",
        _infer_range,
        _prepare_range,
        (*FLOAT, *INDICES),
        [Operand(name, Role.SHAPE) for name in ("start", "limit", "delta")],
        version=by_type(INT64=2),
        scratch=8,
        exact=True,
    ),
]
