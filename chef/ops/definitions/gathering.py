"""Reading values at the places that an input names."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types, only_for, ranks
from chef.ops.definitions._indices import (
    Places,
    coordinates,
    draw_places,
    in_range,
    index_shape,
    least_size,
    settled,
)
from chef.ops.definitions._moving import (
    CARRIED,
    MICRO_USUAL,
    USUAL,
    not_empty,
)
from chef.ops.definitions._simple import (
    like_input,
    require,
    resolve_axis,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import INPUT, positions
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first


@once_a_node
def _gather_axes(node: Node) -> tuple[int, int]:
    shape, indices, stated = node.input(0).shape, index_shape(node, 1), node.options.batch_dims
    axis = resolve_axis(node.options.axis, len(shape))
    batches = stated + len(indices) if stated < 0 else stated
    require(0 <= batches <= min(axis, len(indices)), f"batch_dims {stated} is out of range")
    require(shape[:batches] == indices[:batches], "the input and the indices differ in batches")
    return axis, batches


@once_a_node
def _gathered_places(node: Node) -> Places:
    size = node.input(0).shape[_gather_axes(node)[0]]
    return settled(node, 1, lambda indices: in_range(indices, size))


def _infer_gather(node: Node) -> Spec:
    (axis, batches), shape = _gather_axes(node), node.input(0).shape
    _gathered_places(node)
    return like_input(node, (*shape[:axis], *node.input(1).shape[batches:], *shape[axis + 1 :]))


def _prepare_gather(node: Node) -> Kernel:
    (axis, batches), places = _gather_axes(node), _gathered_places(node)
    if not batches:
        return lambda x, indices: x.take(places(indices), axis)
    shape, result_shape = node.input(0).shape, node.output().shape
    # The number of the first row that each run of indices counts from.
    count, rows = math.prod(shape[:batches]), math.prod(shape[: axis + 1])
    firsts = np.arange(0, rows, shape[axis]).reshape(count, -1, 1)

    def kernel(x: Array, indices: Array) -> Array:
        chosen = firsts + places(indices).reshape(count, 1, -1)
        return x.reshape(rows, -1).take(chosen, 0).reshape(result_shape)

    return kernel


def _whole_bytes(node: Node) -> Iterator[Objection]:
    if (length := math.prod(node.input(0).shape[_gather_axes(node)[0] + 1 :])) % 2:
        yield misreads(
            node, f"gathers INT4 by bytes, so it needs runs of even length, not {length}"
        )


@once_a_node
def _named_rows(node: Node) -> Places:
    return coordinates(node, 1, node.input(0).shape)


def _infer_gather_nd(node: Node) -> Spec:
    _named_rows(node)
    *batch, count = node.input(1).shape
    return like_input(node, (*batch, *node.input(0).shape[count:]))


def _prepare_gather_nd(node: Node) -> Kernel:
    shape, count = node.input(0).shape, node.input(1).shape[-1]
    rows, places = (math.prod(shape[:count]), *shape[count:]), _named_rows(node)
    return lambda x, indices: np.asarray(x.reshape(rows).take(places(indices), 0), x.dtype)


def _values_to_gather(node: Node) -> Iterator[Objection]:
    if all(node.input(1).shape):
        yield from not_empty(node)
    elif not node.input(1).shape[-1] and all(node.output().shape):
        yield refuses(node, "shape", "needs at least one coordinate")


def _few_coordinates(node: Node) -> Iterator[Objection]:
    if (count := node.input(1).shape[-1]) > 5:
        yield refuses(node, "shape", f"takes at most 5 coordinates, not {count}")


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


_GATHERED = (*USUAL, "INT16", "FLOAT16", "BFLOAT16", "BOOL", "STRING")
_INT32_INDICES = input_types(1, "the indices", "INT32")

DEFINITIONS = [
    Definition(
        "GATHER",
        _infer_gather,
        _prepare_gather,
        CARRIED,
        (INPUT, positions("indices", lambda node: node.input(0).shape[node.options.axis])),
        quantizing=KEPT,
        version=_gather_version,
        draw=_draw_gather,
        litert=Support(
            (*_GATHERED, "INT4"),
            (only_for(("STRING",), ranks(1, 1)), only_for(("INT4",), _whole_bytes)),
        ),
        micro=Support(MICRO_USUAL, (_INT32_INDICES,)),
        exact=True,
    ),
    Definition(
        "GATHER_ND",
        _infer_gather_nd,
        _prepare_gather_nd,
        CARRIED,
        (INPUT, positions("indices", lambda node: least_size(node.input(0).shape, node.input(1)))),
        quantizing=KEPT,
        version=_gather_nd_version,
        version_16x8=lambda node: max(3, _gather_nd_version(node)),
        draw=_draw_gather_nd,
        litert=Support(_GATHERED, (ranks(1), _values_to_gather)),
        micro=Support(MICRO_USUAL, (ranks(1), _INT32_INDICES, _few_coordinates)),
        exact=True,
    ),
]
