"""Operators that put the same values in another order."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.rows import by_rows, compact
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types, ranks
from chef.ops.definitions._moving import (
    CARRIED,
    MICRO_RANK,
    MICRO_USUAL,
    USUAL,
    WORDS,
    input_rank,
    not_empty,
    read_as_int32,
)
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    dtype,
    integers,
    keeping_type,
    like_input,
    require,
    require_shape,
    require_type,
    resolve_axis,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import AXES, INPUT, Operand, Role, positions
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first


def _distinct_axes(node: Node, what: str, count: int | None = None) -> list[int]:
    stated = integers(node, 1, what, count)
    axes = [resolve_axis(axis, len(node.input(0).shape)) for axis in stated]
    require(len(set(axes)) == len(axes), f"an axis comes twice in {what} {stated}")
    return axes


@once_a_node
def _permutation(node: Node) -> list[int]:
    return _distinct_axes(node, "the permutation", len(node.input(0).shape))


def _infer_transpose(node: Node) -> Spec:
    return like_input(node, [node.input(0).shape[axis] for axis in _permutation(node)])


def _prepare_transpose(node: Node) -> Kernel:
    order = _permutation(node)
    return lambda x, _: compact(x.transpose(order))


def _no_scalar(node: Node) -> Iterator[Objection]:
    if not node.input(0).shape:
        yield misreads(node, "writes nothing for a scalar; it needs a rank of at least 1")


def _infer_reverse(node: Node) -> Spec:
    if node.input(1).load is not None:
        _distinct_axes(node, "the axes")
    return like_input(node)


def _prepare_reverse(node: Node) -> Kernel:
    axes, shape = tuple(_distinct_axes(node, "the axes")), node.input(0).shape

    def flip(x: Array) -> Array:
        return np.flip(x, axes)

    if len(shape) - 1 not in axes:
        return by_rows(flip, shape, max(axes, default=-1) + 1)
    if dtype(node.output()).itemsize > 1 or shape[-1] % 2:
        index = tuple(slice(None, None, -1 if axis in axes else 1) for axis in range(len(shape)))
        return lambda x, _: compact(x[index])
    # Single bytes move slowly, so they are reversed within words, and the words among each other.
    word = np.dtype(f"u{math.gcd(shape[-1], 8)}")
    move = by_rows(flip, (*shape[:-1], shape[-1] // word.itemsize), len(shape))
    swapped = word.newbyteorder()
    return lambda x, _: move(np.ascontiguousarray(x).view(swapped).astype(word)).view(x.dtype)


def _adjacent_axes(node: Node) -> Iterator[Objection]:
    if node.input(1).load is None and all(node.input(1).shape):
        return
    axes = sorted(_distinct_axes(node, "the axes"))
    if not axes:
        yield refuses(node, "operands", "crashes without an axis to reverse")
    elif axes[-1] - axes[0] >= len(axes):
        yield refuses(node, "operands", f"reverses only axes that lie side by side, not {axes}")
    elif all(node.input(0).shape[: axes[-1] + 1]):
        yield from not_empty(node)


def _axes_from_the_front(node: Node) -> Iterator[Objection]:
    if node.input(1).load is not None and node.value(1).min(initial=0) < 0:
        rule = f"counts axes from the front: {_permutation(node)}, not {node.value(1).tolist()}"
        yield refuses(node, "operands", rule)


def _infer_reverse_sequence(node: Node) -> Spec:
    shape, axes = node.input(0).shape, (node.options.batch_dim, node.options.seq_dim)
    problem = f"batch_dim and seq_dim must be two axes of rank {len(shape)}, not {list(axes)}"
    require(axes[0] != axes[1] and all(0 <= axis < len(shape) for axis in axes), problem)
    require_type(node.input(1), INDICES, "the lengths")
    require_shape(node.input(1), (shape[axes[0]],), "the lengths")
    if (load := node.input(1).load) and (lengths := load()) is not None:
        _require_fitting(lengths, shape[axes[1]])
    return like_input(node)


def _require_fitting(lengths: Array, steps: int) -> None:
    for length in lengths[(lengths < 0) | (lengths > steps)]:
        raise InvalidError(f"the length {length} does not fit a sequence of {steps}")


def _prepare_reverse_sequence(node: Node) -> Kernel:
    shape, batch_axis, step_axis = node.input(0).shape, node.options.batch_dim, node.options.seq_dim
    axes = max(batch_axis, step_axis) + 1
    steps, batches = (
        np.arange(shape[axis]).reshape(-1, *[1] * (axes - axis - 1))
        for axis in (step_axis, batch_axis)
    )
    stride = math.prod(shape[step_axis + 1 : axes])

    def mover(lengths: Array) -> Kernel:
        _require_fitting(lengths, shape[step_axis])
        ends = lengths[batches]
        shifts = (steps < ends) * (ends - 1 - 2 * steps) * stride
        return by_rows(lambda rows: rows + shifts, shape, axes)

    if node.input(1).load is not None:
        return mover(node.value(1))
    return lambda x, lengths: mover(lengths)(x)


def _transpose_version(node: Node) -> int:
    rank = len(node.input(0).shape)
    version = by_type(FLOAT16=9, BFLOAT16=8, INT4=7, INT16=5, BOOL=3, INT8=2)(node)
    return max(version, first((rank > 6, 8), (rank > 5, 6), (rank > 4, 4)))


@ranked(2, 5)
def _draw_transpose(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints(dice.sample(range(len(x.shape)), len(x.shape)))])


@ranked(2, 5)
def _draw_reverse_sequence(dice: Random, x: Flow) -> Drawn:
    batch, sequence = dice.sample(range(len(x.shape)), 2)
    lengths = ints([dice.randint(1, x.shape[sequence]) for _ in range(x.shape[batch])])
    return Drawn([x, lengths], {"batch_dim": batch, "seq_dim": sequence})


_PERMUTATION = input_rank(1, "the permutation", 1), read_as_int32(1, "the permutation"), _no_scalar
_AXES = input_rank(1, "the axes", 1), input_types(1, "the axes", "INT32"), _adjacent_axes
_REVERSED = (*USUAL, "INT16", "BOOL")

DEFINITIONS = [
    Definition(
        "TRANSPOSE",
        keeping_type(_infer_transpose),
        _prepare_transpose,
        CARRIED,
        (INPUT, Operand("permutation", Role.AXIS)),
        quantizing=KEPT,
        version=_transpose_version,
        draw=_draw_transpose,
        litert=Support((*WORDS, "INT4", "UINT4"), (ranks(most=8), *_PERMUTATION)),
        micro=Support(
            (*MICRO_USUAL, "INT16"),
            (
                ranks(most=5),
                constant_input(1, "the permutation"),
                *_PERMUTATION,
                _axes_from_the_front,
            ),
        ),
        exact=True,
    ),
    Definition(
        "REVERSE_V2",
        _infer_reverse,
        _prepare_reverse,
        CARRIED,
        (INPUT, AXES),
        quantizing=KEPT,
        version=by_type(FLOAT8=4, INT8=3, BOOL=2),
        draw=ranked(1, 5)(lambda dice, x: Drawn([x, ints([dice.randrange(len(x.shape))])])),
        litert=Support((*_REVERSED, "FLOAT16", "BFLOAT16"), (ranks(most=8), *_AXES)),
        micro=Support(_REVERSED, (ranks(most=MICRO_RANK), *_AXES)),
        scratch=17,
        exact=True,
    ),
    Definition(
        "REVERSE_SEQUENCE",
        _infer_reverse_sequence,
        _prepare_reverse_sequence,
        CARRIED,
        (INPUT, positions("lengths", lambda node: node.input(0).shape[node.options.seq_dim] + 1)),
        draw=_draw_reverse_sequence,
        litert=Support((*FLOAT, "UINT8", "INT16", *INDICES), (lambda node: not_empty(node, 1),)),
        scratch=40,
        exact=True,
    ),
]
