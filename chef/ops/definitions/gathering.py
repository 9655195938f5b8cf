"""Reading and writing at the places that an input names."""

import math

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import ChefError, UnsupportedError
from chef.ops.definitions._simple import (
    ANY,
    FLOAT,
    INDICES,
    MOVABLE,
    declared_type,
    like_input,
    require,
    require_rank,
    require_shape,
    require_single,
    require_supported,
    require_type,
    resolve_axis,
    rule,
    same_typed,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel

_QUANTIZED_TABLES = ("INT8", "UINT8", "INT4", "INT2")


def _indices(node: Node, position: int) -> Shape:
    require_type(node.input(position), (*INDICES, "INT16"), "the indices")
    return node.input(position).shape


def _in_range(indices: Array, size: int) -> Array:
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ChefError(f"the index {wrong} is out of range for a size of {size}")
    return indices


def _flat_places(indices: Array, shape: Shape) -> Array:
    """Coordinates along the last axis of `indices`, as positions in the flattened `shape`."""
    places = np.zeros(indices.shape[:-1], np.int64)
    for axis, size in enumerate(shape):
        places = places * size + _in_range(indices[..., axis], size)
    return places


def _gather_axes(node: Node) -> tuple[int, int]:
    shape, indices, stated = node.input(0).shape, _indices(node, 1), node.options.batch_dims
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
        _in_range(indices, x.shape[axis])
        result = np.empty(shape, x.dtype)
        for batch in np.ndindex(*shape[:batches]):
            result[batch] = x[batch].take(indices[batch], axis - batches)
        return result

    return kernel


def _coordinate_count(node: Node, position: int, rank: int) -> int:
    shape = _indices(node, position)
    require_rank(node.input(position), 1, what="the indices")
    require(0 <= shape[-1] <= rank, f"{shape[-1]} coordinates do not index rank {rank}")
    return shape[-1]


def _infer_gather_nd(node: Node) -> Spec:
    shape = node.input(0).shape
    count = _coordinate_count(node, 1, len(shape))
    return like_input(node, (*node.input(1).shape[:-1], *shape[count:]))


def _gather_nd(x: Array, indices: Array) -> Array:
    indexed, rest = x.shape[: indices.shape[-1]], x.shape[indices.shape[-1] :]
    taken = x.reshape(math.prod(indexed), *rest).take(_flat_places(indices, indexed), 0)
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
        np.add.at(result, _flat_places(indices, shape[:count]), updates)
        return result.reshape(shape)

    return kernel


def _infer_sparse_to_dense(node: Node) -> Spec:
    indices, (values, default) = _indices(node, 0), same_typed(node, (2, 3))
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
        result.put(
            _flat_places(indices if indices.ndim == 2 else indices[..., None], shape), values
        )
        return result

    return kernel


def _infer_embedding_lookup(node: Node) -> Spec:
    indices, table = _indices(node, 0), node.input(1)
    require_rank(node.input(0), 1, 1, "the indices")
    require_rank(table, 2, what="the table")
    shape = (*indices, *table.shape[1:])
    if table.type in _QUANTIZED_TABLES and declared_type(node, table.type) == "FLOAT32":
        return Spec("FLOAT32", shape)
    require_supported(table, MOVABLE)
    return like_input(node, shape, 1)


def _prepare_embedding_lookup(node: Node) -> Kernel:
    table, quant = node.input(1), node.input(1).quant
    if node.output().type == table.type:
        return lambda ids, rows: rows.take(_in_range(ids, len(rows)), 0)
    count = 0 if quant is None or quant.details is not None else quant.scale.size
    per_row = quant is not None and (count, quant.quantized_dimension) == (table.shape[0], 0)
    if quant is None or not (count == 1 or per_row) or quant.zero_point.any():
        raise UnsupportedError("a quantized table must be symmetric, with one scale or one a row")
    scales = np.broadcast_to(quant.scale, table.shape[0]).reshape(-1, *[1] * len(table.shape[1:]))
    # As in every hybrid operator, a UINT8 table holds signed bytes.
    return lambda ids, rows: rows.take(_in_range(ids, len(rows)), 0).view(np.int8) * scales[ids]


def _infer_one_hot(node: Node) -> Spec:
    shape = _indices(node, 0)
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


RULES = {
    "GATHER": rule(_infer_gather, _prepare_gather, ANY, 2),
    "GATHER_ND": rule(_infer_gather_nd, lambda _: _gather_nd, ANY, 2),
    "SCATTER_ND": rule(_infer_scatter_nd, _prepare_scatter_nd, MOVABLE, 3, main_input=1),
    "SPARSE_TO_DENSE": rule(
        _infer_sparse_to_dense, _prepare_sparse_to_dense, MOVABLE, 4, main_input=2
    ),
    "EMBEDDING_LOOKUP": rule(
        _infer_embedding_lookup,
        _prepare_embedding_lookup,
        (*FLOAT, "INT32", *_QUANTIZED_TABLES),
        2,
        main_input=1,
    ),
    "ONE_HOT": rule(_infer_one_hot, _prepare_one_hot, MOVABLE, 4, main_input=2),
}
