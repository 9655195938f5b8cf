"""Writing values at the places that an input names."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.kernels.rows import row_combiner
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types, ranks
from chef.ops.definitions._indices import (
    Places,
    coordinates,
    draw_places,
    flat_places,
    index_shape,
    least_size,
    settled,
)
from chef.ops.definitions._moving import (
    CARRIED,
    USUAL,
    WORDS,
    input_rank,
    output_rank,
    read_as_int32,
)
from chef.ops.definitions._simple import (
    INDICES,
    MOVABLE,
    keeping_type,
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
from chef.ops.operands import SHAPE, Operand, Role, positions, sizing, stated_sizes
from chef.ops.specification import KEPT, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, advice, refuses
from chef.ops.versioning import by_type


def _infer_scatter_nd(node: Node) -> Spec:
    shape = sizes(node, 2, "the shape")
    coordinates(node, 0, shape)
    *batch, count = node.input(0).shape
    require_shape(node.input(1), (*batch, *shape[count:]), "the updates")
    return like_input(node, shape, 1)


def _prepare_scatter_nd(node: Node) -> Kernel:
    shape, count = node.output().shape, node.input(0).shape[-1]
    places, length = coordinates(node, 0, shape), math.prod(shape[count:])
    zero = _scattered_zero(node) if node.arithmetic.scatters_from_zero_point else 0
    matrix = math.prod(shape[:count]), length
    adder = settled(node, 0, lambda x: row_combiner(np.add, 0, places(x).ravel(), matrix))

    def kernel(indices: Array, updates: Array, _shape: Array) -> Array:
        rows, start = updates.reshape(-1, length), np.array(zero).astype(updates.dtype)
        sums = adder(indices)(rows - start if zero else rows)
        return (sums + start if zero else sums).reshape(shape)

    return kernel


def _fitting_shape(node: Node, dice: Random) -> list[int]:
    *batch, count = node.input(0).shape
    indexed = [dice.randint(2, 6) for _ in range(count)]
    return stated_sizes(node, [*indexed, *node.input(1).shape[len(batch) :]])


def _scattered_zero(node: Node) -> int:
    output = node.output()
    return scale_and_zero_point(output)[1] if output.type in ("INT8", "UINT8") else 0


def _scatters_stored_values(node: Node) -> Iterator[Objection]:
    if not node.arithmetic.scatters_from_zero_point and (zero := _scattered_zero(node)):
        yield advice(f"{node.arithmetic.title} fills with the stored 0, not the zero point {zero}")


def _sparse_places(node: Node, shape: Shape) -> Places:
    return settled(node, 0, lambda x: flat_places(x if x.ndim == 2 else x[..., None], shape))


def _infer_sparse_to_dense(node: Node) -> Spec:
    indices, (values, default) = index_shape(node, 0), same_typed(node, (2, 3))
    require_rank(node.input(0), 0, 2, "the indices")
    require_single(default, "the default")
    count, rank = (*indices, 1, 1)[:2]
    if values.shape:
        require_shape(values, (count,), "the values")
    shape = sizes(node, 1, "the shape", rank)
    require(all(shape) or not count, f"no index fits the shape {list(shape)}")
    _sparse_places(node, shape)
    return like_input(node, shape, 2)


def _prepare_sparse_to_dense(node: Node) -> Kernel:
    shape = node.output().shape
    places = _sparse_places(node, shape)

    def kernel(indices: Array, _shape: Array, values: Array, default: Array) -> Array:
        result = np.full(shape, default.reshape(()), default.dtype)
        result.put(places(indices), values)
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
    widened = (*[slice(None)] * axis, None)
    classes = np.arange(shape[axis]).reshape(-1, *[1] * len(shape[axis + 1 :]))

    def kernel(indices: Array, _depth: Array, on: Array, off: Array) -> Array:
        return np.where(indices[widened] == classes, on.reshape(()), off.reshape(()))

    return kernel


def _axis_from_the_front(node: Node) -> Iterator[Objection]:
    if (axis := node.options.axis) < -1:
        fitting = axis + len(node.input(0).shape) + 1
        yield refuses(node, "options", f"takes no negative axis but -1: {fitting}, not {axis}")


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


DEFINITIONS = [
    Definition(
        "SCATTER_ND",
        keeping_type(_infer_scatter_nd, 1),
        _prepare_scatter_nd,
        MOVABLE,
        (
            positions("indices", lambda node: least_size(node.output().shape, node.input(0))),
            Operand("updates"),
            sizing("shape", _fitting_shape),
        ),
        main_input=1,
        draw=_draw_scatter_nd,
        litert=Support(
            (*USUAL, "BOOL"),
            (
                input_types(0, "the indices", "INT32"),
                input_types(2, "the shape", "INT32"),
                input_rank(2, "the shape", 1),
                ranks(1, position=1),
                _scatters_stored_values,
            ),
        ),
        scratch=72,
        exact=True,
    ),
    Definition(
        "SPARSE_TO_DENSE",
        keeping_type(_infer_sparse_to_dense, 2),
        _prepare_sparse_to_dense,
        CARRIED,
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
        litert=Support(
            USUAL,
            (
                input_types(0, "the indices", *INDICES),
                input_types(1, "the shape", *INDICES),
                input_rank(1, "the shape", 1),
                output_rank(4),
            ),
        ),
        exact=True,
    ),
    Definition(
        "ONE_HOT",
        keeping_type(_infer_one_hot, 2),
        _prepare_one_hot,
        WORDS,
        (
            positions("indices", lambda node: node.output().shape[node.options.axis]),
            Operand("depth", Role.SHAPE),
            Operand("on value", Role.SETTING),
            Operand("off value", Role.SETTING),
        ),
        main_input=2,
        draw=_draw_one_hot,
        litert=Support(
            (*USUAL, "BOOL"),
            (
                input_types(0, "the indices", *INDICES),
                read_as_int32(1, "the depth"),
                _axis_from_the_front,
            ),
        ),
        scratch=9,
        exact=True,
    ),
]
