"""Cutting one block out of a tensor, or writing one into it."""

import math
from collections.abc import Iterator, Sequence
from random import Random

from chef.arrays import Array, Shape
from chef.errors import InvalidError
from chef.ops import following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types, ranks
from chef.ops.definitions._indices import draw_block
from chef.ops.definitions._moving import (
    BYTES,
    CARRIED,
    MICRO_RANK,
    MICRO_WIDE,
    WORDS,
    input_rank,
)
from chef.ops.definitions._simple import (
    INDICES,
    integers,
    keeping_type,
    like_input,
    require,
    require_rank,
    require_shape,
    require_type,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import INPUT, Operand, positions, sizing, stated_sizes
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads
from chef.ops.versioning import by_type, first


def _block(shape: Shape, begins: Sequence[int], sizes: Sequence[int]) -> list[slice]:
    """A size of -1 is all that is left."""
    block = []
    for whole, begin, size in zip(shape, begins, sizes):
        end = whole if size == -1 else begin + size
        if not 0 <= begin <= end <= whole:
            raise InvalidError(f"{size} values from {begin} do not fit a size of {whole}")
        block.append(slice(begin, end))
    return block


@once_a_node
def _slice_block(node: Node) -> tuple[list[slice], bool]:
    """The block, and whether only its shape is right, since its start comes with each run."""
    shape, begin = node.input(0).shape, node.input(1)
    sizes = integers(node, 2, "size", len(shape))
    if begin.load or -1 in sizes or begin.shape != (len(shape),) or begin.type not in INDICES:
        return _block(shape, integers(node, 1, "begin", len(shape)), sizes), False
    return _block(shape, [0] * len(shape), sizes), True


def _infer_slice(node: Node) -> Spec:
    return like_input(node, [cut.stop - cut.start for cut in _slice_block(node)[0]])


def _prepare_slice(node: Node) -> Kernel:
    (block, moves), shape, sizes = _slice_block(node), node.input(0).shape, node.output().shape
    if moves:
        return lambda x, begin, _: x[(*_block(shape, begin.tolist(), sizes), ...)]
    # The ellipsis keeps the result an array when it has no axis.
    index = (*block, ...)
    return lambda x, _begin, _size: x[index]


def _one_index_type(node: Node) -> Iterator[Objection]:
    yield from input_types(2, "size, like begin", str(node.input(1).type))(node)


def _sizes_typed_like_begin(node: Node) -> Iterator[Objection]:
    begin, size = node.input(1), node.input(2)
    if begin.type != size.type and math.prod(size.shape) > (size.type == "INT64"):
        yield misreads(node, f"reads size as {begin.type}, like begin, though given {size.type}")


def _declared_block(node: Node) -> Iterator[Objection]:
    """Runtimes trust a declared output shape that leaves no size open."""
    tensor, shape = node.graph.tensors[node.operator.outputs[0]], node.output().shape
    declared = tensor.shape or ()
    is_fixed = declared and -1 not in (*declared, *(tensor.shape_signature or ()))
    if is_fixed and math.prod(declared) != math.prod(shape):
        yield misreads(
            node, f"keeps the declared shape {list(declared)} for a block of {list(shape)}"
        )


def _infer_update(node: Node) -> Spec:
    target, update = same_typed(node, (0, 1))
    rank = len(target.shape)
    require_rank(update, rank, rank, "the update")
    problem = f"an update of shape {list(update.shape)} does not fit {list(target.shape)}"
    require(all(part <= whole for part, whole in zip(update.shape, target.shape)), problem)
    require_type(node.input(2), INDICES, "the start")
    require_shape(node.input(2), (rank,), "the start")
    return like_input(node)


def _update(target: Array, update: Array, start: Array) -> Array:
    """The start is moved as far as it takes for the update to fit."""
    block = []
    for wanted, size, whole in zip(start.tolist(), update.shape, target.shape):
        corner = min(max(wanted, 0), whole - size)
        block.append(slice(corner, corner + size))
    result = target.copy()
    result[tuple(block)] = update
    return result


def _slice_version(node: Node) -> int:
    version = by_type(FLOAT16=8, INT4=7, UINT32=6, INT16=4, STRING=3, INT8=2)(node)
    return max(version, first((len(node.input(0).shape) > 4, 5)))


def _update_version(node: Node) -> int:
    return max(by_type(BFLOAT16=6, INT4=5, INT16=4, FLOAT16=3)(node), by_type(2, INT64=2)(node))


@ranked(1, 5)
def _draw_update(dice: Random, x: Flow) -> Drawn:
    start, lengths = draw_block(dice, x.shape)
    return Drawn([x, Flow(tuple(lengths.tolist())), start])


def _fitting_begin(node: Node, dice: Random) -> list[int]:
    shape = node.input(0).shape
    sizes = node.value(2).tolist() if node.input(2).load else stated_sizes(node, [1] * len(shape))
    return [dice.randint(0, max(whole - max(size, 1), 0)) for whole, size in zip(shape, sizes)]


def _fitting_size(node: Node, dice: Random) -> list[int]:
    left = [whole - begin for whole, begin in zip(node.input(0).shape, node.value(1).tolist())]
    return stated_sizes(node, [dice.randint(min(size, 1), size) for size in left])


_SLICE = input_types(1, "begin", *INDICES), _declared_block

DEFINITIONS = [
    Definition(
        "SLICE",
        keeping_type(_infer_slice),
        _prepare_slice,
        CARRIED,
        (INPUT, sizing("begin", _fitting_begin), sizing("size", _fitting_size)),
        quantizing=KEPT,
        follow=following.block,
        version=_slice_version,
        draw=ranked(1, 5)(lambda dice, x: Drawn([x, *draw_block(dice, x.shape)])),
        litert=Support(
            (*WORDS, "INT4", "STRING"),
            (*_SLICE, _one_index_type, input_rank(1, "begin", 1), input_rank(2, "size", 1)),
        ),
        micro=Support((*MICRO_WIDE, "BOOL"), (ranks(most=5), *_SLICE, _sizes_typed_like_begin)),
        exact=True,
    ),
    Definition(
        "DYNAMIC_UPDATE_SLICE",
        _infer_update,
        lambda _: _update,
        CARRIED,
        (
            INPUT,
            Operand("update"),
            positions("start", lambda node: max(node.input(0).shape, default=1)),
        ),
        quantizing=KEPT,
        version=_update_version,
        draw=_draw_update,
        litert=Support((*BYTES, "INT4"), (ranks(most=8),)),
        micro=Support(MICRO_WIDE, (ranks(1, MICRO_RANK),)),
        exact=True,
    ),
]
