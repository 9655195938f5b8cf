"""Operators that change or report a shape, or fill one."""

import math

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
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
    rule,
    same_typed,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel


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


RULES = {
    "RESHAPE": rule(_infer_reshape, _prepare_reshape, ANY, (1, 2)),
    "SQUEEZE": rule(_infer_squeeze, _prepare_reshape, ANY),
    "EXPAND_DIMS": rule(_infer_expand_dims, _prepare_reshape, ANY, 2),
    "SHAPE": rule(_infer_shape, _prepare_shape, ANY),
    "RANK": rule(_infer_rank, lambda _: lambda x: np.array(x.ndim, np.int32), ANY),
    "FILL": rule(_infer_fill, _prepare_fill, ANY, 2, main_input=1),
    "ZEROS_LIKE": rule(like_input, lambda _: np.zeros_like, (*FLOAT, *INDICES)),
    "BROADCAST_TO": rule(_infer_broadcast_to, _prepare_broadcast_to, MOVABLE, 2),
    "BROADCAST_ARGS": rule(_infer_broadcast_args, lambda _: _broadcast_args, INDICES, 2),
    "TILE": rule(_infer_tile, lambda _: lambda x, times: np.tile(x, times.ravel()), ANY, 2),
    "RANGE": rule(_infer_range, _prepare_range, (*FLOAT, *INDICES), 3),
}
