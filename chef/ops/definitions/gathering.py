"""Reading and writing at the places that an input names."""

import math
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._indices import draw_places, flat_places, in_range, index_shape
from chef.ops.definitions._simple import (
    ANY,
    MOVABLE,
    like_input,
    require,
    require_rank,
    require_shape,
    require_single,
    resolve_axis,
    same_typed,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    INPUT,
    SHAPE,
    Operand,
    Role,
    positions,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type, first


def _gather_axes(node: Node) -> tuple[int, int]:
    shape, indices, stated = node.input(0).shape, index_shape(node, 1), node.options.batch_dims
    axis = resolve_axis(node.options.axis, len(shape))
    batches = stated + len(indices) if stated < 0 else stated
    require(0 <= batches <= min(axis, len(indices)), f"batch_dims {stated} is out of range")
    require(shape[:batches] == indices[:batches], "the input and the indices differ in batches")
    return axis, batches


def _infer_gather(node: Node) -> Spec:
    (axis, batches), shape = _gather_axes(node), node.input(0).shape
    return like_input(node, (*shape[:axis], *node.input(1).shape[batches:], *shape[axis + 1 :]))


def _prepare_gather(node: Node) -> Kernel:
    (axis, batches), shape = _gather_axes(node), node.output().shape

    def kernel(x: Array, indices: Array) -> Array:
        in_range(indices, x.shape[axis])
        result = np.empty(shape, x.dtype)
        for batch in np.ndindex(*shape[:batches]):
            result[batch] = x[batch].take(indices[batch], axis - batches)
        return result

    return kernel


def _coordinate_count(node: Node, position: int, rank: int) -> int:
    shape = index_shape(node, position)
    require_rank(node.input(position), 1, what="the indices")
    require(0 <= shape[-1] <= rank, f"{shape[-1]} coordinates do not index rank {rank}")
    return shape[-1]


def _infer_gather_nd(node: Node) -> Spec:
    shape = node.input(0).shape
    count = _coordinate_count(node, 1, len(shape))
    return like_input(node, (*node.input(1).shape[:-1], *shape[count:]))


def _gather_nd(x: Array, indices: Array) -> Array:
    indexed, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    taken = x.reshape(math.prod(indexed), *rest).take(flat_places(indices, indexed), 0)
    return np.asarray(taken, x.dtype)


def _infer_scatter_nd(node: Node) -> Spec:
    shape = sizes(node, 2, "the shape")
    count = _coordinate_count(node, 0, len(shape))
    require_shape(node.input(1), (*node.input(0).shape[:-1], *shape[count:]), "the updates")
    return like_input(node, shape, 1)


def _prepare_scatter_nd(node: Node) -> Kernel:
    shape, count = node.output().shape, node.input(0).shape[-1]

    def kernel(indices: Array, updates: Array, _shape: Array) -> Array:
        result = np.zeros((math.prod(shape[:count]), *shape[count:]), updates.dtype)
        np.add.at(result, flat_places(indices, shape[:count]), updates)
        return result.reshape(shape)

    return kernel


def _infer_sparse_to_dense(node: Node) -> Spec:
    indices, (values, default) = index_shape(node, 0), same_typed(node, (2, 3))
    require_rank(node.input(0), 0, 2, "the indices")
    require_single(default, "the default")
    count, rank = (*indices, 1, 1)[:2]
    if values.shape:
        require_shape(values, (count,), "the values")
    return like_input(node, sizes(node, 1, "the shape", rank), 2)


def _prepare_sparse_to_dense(node: Node) -> Kernel:
    shape = node.output().shape

    def kernel(indices: Array, _shape: Array, values: Array, default: Array) -> Array:
        result = np.full(shape, default.reshape(()), default.dtype)
        result.put(flat_places(indices if indices.ndim == 2 else indices[..., None], shape), values)
        return result

    return kernel


def _infer_one_hot(node: Node) -> Spec:
    shape = index_shape(node, 0)
    for value in same_typed(node, (2, 3)):
        require_single(value, "each of the on and off values")
    axis = resolve_axis(node.options.axis, len(shape) + 1)
    return like_input(node, (*shape[:axis], *sizes(node, 1, "the depth", 1), *shape[axis:]), 2)


def _prepare_one_hot(node: Node) -> Kernel:
    shape = node.output().shape
    axis = node.options.axis % len(shape)
    classes = np.arange(shape[axis]).reshape(-1, *[1] * len(shape[axis + 1 :]))
    return lambda indices, _depth, on, off: np.where(
        np.expand_dims(indices, axis) == classes, on.reshape(()), off.reshape(())
    )


def _gather_version(node: Node) -> int:
    version = by_type(FLOAT8=8, INT4=7, INT16=4, BOOL=3, INT8=2)(node)
    return max(version, first((node.input(1).type == "INT16", 6), (node.options.batch_dims, 5)))


def _gather_nd_version(node: Node) -> int:
    return max(by_type(FLOAT8=6, BOOL=5, INT16=3, STRING=2)(node), by_type(1, INT16=4)(node))


@ranked(1, 5)
def _draw_gather(dice: Random, x: Flow) -> Drawn:
    axis = drawing.some_axis(dice, len(x.shape))
    return Drawn([x, ints(draw_places(dice, x.shape[axis]))], {"axis": axis})


@ranked(1, 5)
def _draw_gather_nd(dice: Random, x: Flow) -> Drawn:
    indexed = x.shape[: dice.randint(1, len(x.shape))]
    rows = [[dice.randrange(size) for size in indexed] for _ in range(dice.randint(1, 4))]
    return Drawn([x, ints(rows)])


@ranked(1, 4)
def _draw_scatter_nd(dice: Random, x: Flow) -> Drawn:
    size = x.shape[0] + dice.randint(0, 2)
    places = ints(dice.sample(range(size), x.shape[0]))[:, None]
    return Drawn([places, x, ints([size, *x.shape[1:]])])


@ranked(1, 1)
def _draw_sparse_to_dense(dice: Random, x: Flow) -> Drawn:
    size = x.shape[0] + dice.randint(1, 4)
    places = ints(sorted(dice.sample(range(size), x.shape[0])))
    return Drawn([places, ints([size]), x, np.array(0, np.float32)])


@ranked(0, 0)
def _draw_one_hot(dice: Random, x: Flow) -> Drawn:
    """The given scalar is the value for "on"."""
    depth = dice.randint(2, 5)
    places = ints(draw_places(dice, depth))
    return Drawn([places, ints(depth), x, np.array(0, np.float32)], {"axis": dice.randint(-1, 0)})


def _least_size(shape: Shape, coordinates: Spec) -> int:
    return min(shape[: coordinates.shape[-1]], default=1)


DEFINITIONS = [
    Definition(
        "GATHER",
        _infer_gather,
        _prepare_gather,
        ANY,
        (INPUT, positions("indices", lambda node: node.input(0).shape[node.options.axis])),
        quantizing=KEPT,
        version=_gather_version,
        draw=_draw_gather,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "GATHER_ND",
        _infer_gather_nd,
        lambda _: _gather_nd,
        ANY,
        (INPUT, positions("indices", lambda node: _least_size(node.input(0).shape, node.input(1)))),
        quantizing=KEPT,
        version=_gather_nd_version,
        draw=_draw_gather_nd,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "SCATTER_ND",
        _infer_scatter_nd,
        _prepare_scatter_nd,
        MOVABLE,
        (
            positions("indices", lambda node: _least_size(node.output().shape, node.input(0))),
            Operand("updates"),
            SHAPE,
        ),
        main_input=1,
        draw=_draw_scatter_nd,
    ),
    Definition(
        "SPARSE_TO_DENSE",
        _infer_sparse_to_dense,
        _prepare_sparse_to_dense,
        MOVABLE,
        (
            positions("indices", lambda node: min(node.output().shape, default=1)),
            SHAPE,
            Operand("values"),
            Operand("default", Role.SETTING),
        ),
        main_input=2,
        quantizing=KEPT,
        version=by_type(2, INT8=3, UINT8=3, INT64=2),
        draw=_draw_sparse_to_dense,
        exact=True,
    ),
    Definition(
        "ONE_HOT",
        _infer_one_hot,
        _prepare_one_hot,
        MOVABLE,
        (
            positions("indices", lambda node: node.output().shape[node.options.axis]),
            Operand("depth", Role.SHAPE),
            Operand("on value", Role.SETTING),
            Operand("off value", Role.SETTING),
        ),
        main_input=2,
        draw=_draw_one_hot,
        scratch=1,
        exact=True,
    ),
]
