"""Cutting one block out of a tensor, or writing one into it."""

from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import UnsupportedError
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    ANY,
    INDICES,
    MOVABLE,
    integers,
    like_input,
    require,
    require_rank,
    require_shape,
    require_type,
    same_typed,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    INPUT,
    Operand,
    Role,
    positions,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import by_type, first

# For each axis in turn: the positions to keep, the one to take, or None for a new axis.
Cuts = list[range | int | None]


def _slice_cuts(node: Node) -> Cuts:
    shape = node.input(0).shape
    begins = sizes(node, 1, "begin", len(shape))
    cuts: Cuts = []
    for whole, begin, size in zip(shape, begins, integers(node, 2, "size", len(shape))):
        end = whole if size == -1 else begin + size
        require(begin <= end <= whole, f"{size} values from {begin} do not fit a size of {whole}")
        cuts.append(range(begin, end))
    return cuts


def _strided_cuts(node: Node) -> Cuts:
    options, remaining = node.options, list(node.input(0).shape)
    for position, what in enumerate(("begin", "end", "strides"), 1):
        require_rank(node.input(position), 1, 1, what)
    begins = integers(node, 1, "begin")
    count = len(begins)
    ends, strides = integers(node, 2, "end", count), integers(node, 3, "strides", count)
    ellipses = [i for i in range(count) if options.ellipsis_mask >> i & 1]
    require(len(ellipses) <= 1, "ellipsis_mask may have only one bit set")
    new_axes = [i for i in range(count) if options.new_axis_mask >> i & 1 and i not in ellipses]
    unnamed = len(remaining) - (count - len(ellipses) - len(new_axes))
    cuts: Cuts = []
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides)):
        if i in ellipses:
            cuts += [range(remaining.pop(0)) for _ in range(unnamed)]
        elif i in new_axes:
            cuts.append(None)
        elif remaining:  # LiteRT ignores entries beyond the input's rank.
            require(stride, "a stride must not be 0")
            cuts.append(_strided_cut(node, i, remaining.pop(0), begin, end, stride))
    return [*cuts, *map(range, remaining)]


def _strided_cut(node: Node, i: int, size: int, begin: int, end: int, stride: int) -> range | int:
    options = node.options
    first = None if options.begin_mask >> i & 1 else begin
    kept = range(size)[first : None if options.end_mask >> i & 1 else end : stride]
    if options.shrink_axis_mask >> i & 1:
        require(0 <= kept.start < size, f"the index {begin} is out of range for a size of {size}")
        if stride < 0:
            raise UnsupportedError("runtimes disagree on shrinking an axis with a negative stride")
        return kept.start
    if options.offset:
        # `end` is then a length, from which alone LiteRT takes the shape.
        kept = range(kept.start, kept.start + end, stride)
        if (kept and not 0 <= kept[-1] < size) or options.end_mask >> i & 1:
            raise UnsupportedError("no kernel for an offset that is masked or leaves the input")
    return kept


def _cut_output(node: Node, cuts: Cuts) -> Spec:
    shape = [1 if cut is None else len(cut) for cut in cuts if not isinstance(cut, int)]
    return like_input(node, shape)


def _cut_kernel(cuts: Cuts) -> Kernel:
    # The ellipsis keeps the result an array when every axis is dropped.
    index = (*(_as_slice(cut) if isinstance(cut, range) else cut for cut in cuts), ...)
    return lambda x, *_: x[index]


def _as_slice(cut: range) -> slice:
    return slice(cut.start, cut.stop if cut.stop >= 0 else None, cut.step) if cut else slice(0)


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
    corner = np.clip(start, 0, np.subtract(target.shape, update.shape)).tolist()
    result = target.copy()
    result[tuple(slice(first, first + size) for first, size in zip(corner, update.shape))] = update
    return result


def _slice_version(node: Node) -> int:
    version = by_type(FLOAT16=8, INT4=7, UINT32=6, INT16=4, STRING=3, INT8=2)(node)
    return max(version, first((len(node.input(0).shape) > 4, 5)))


def _strided_version(node: Node) -> int:
    options, version = node.options, by_type(UINT32=7, STRING=5, BOOL=3, INT8=2)(node)
    masks, wide = options.ellipsis_mask or options.new_axis_mask, len(node.input(0).shape) > 4
    return max(version, first((options.offset, 8), (masks, 6), (wide, 4)))


def _update_version(node: Node) -> int:
    return max(by_type(BFLOAT16=6, INT4=5, INT16=4, FLOAT16=3)(node), by_type(2, INT64=2)(node))


def _draw_block(dice: Random, shape: Shape) -> tuple[Array, Array]:
    """Where a block starts, and its sizes."""
    lengths = [dice.choice((size, dice.randint(1, size))) for size in shape]
    return ints([dice.randint(0, size - n) for size, n in zip(shape, lengths)]), ints(lengths)


@ranked(1, 5)
def _draw_strided(dice: Random, x: Flow) -> Drawn:
    begins, lengths = _draw_block(dice, x.shape)
    strides = ints([dice.choice((1, 1, 2, -1)) for _ in x.shape])
    # Backward axes are taken whole, by the masks.
    whole = sum(1 << axis for axis, stride in enumerate(strides) if stride < 0)
    shrunk = (dice.random() < 0.2) << dice.randrange(len(x.shape)) & ~whole
    options = {"begin_mask": whole, "end_mask": whole, "shrink_axis_mask": shrunk}
    return Drawn([x, begins, begins + lengths, strides], options)


@ranked(1, 5)
def _draw_update(dice: Random, x: Flow) -> Drawn:
    start, lengths = _draw_block(dice, x.shape)
    return Drawn([x, Flow(tuple(lengths.tolist())), start])


def _bounded(*names: str) -> tuple[Operand, ...]:
    return INPUT, *(Operand(name, Role.SHAPE) for name in names)


DEFINITIONS = [
    Definition(
        "SLICE",
        lambda node: _cut_output(node, _slice_cuts(node)),
        lambda node: _cut_kernel(_slice_cuts(node)),
        ANY,
        _bounded("begin", "size"),
        quantizing=KEPT,
        version=_slice_version,
        draw=ranked(1, 5)(lambda dice, x: Drawn([x, *_draw_block(dice, x.shape)])),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "STRIDED_SLICE",
        lambda node: _cut_output(node, _strided_cuts(node)),
        lambda node: _cut_kernel(_strided_cuts(node)),
        ANY,
        _bounded("begin", "end", "strides"),
        quantizing=KEPT,
        version=_strided_version,
        draw=_draw_strided,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "DYNAMIC_UPDATE_SLICE",
        _infer_update,
        lambda _: _update,
        MOVABLE,
        (
            INPUT,
            Operand("update"),
            positions("start", lambda node: max(node.input(0).shape, default=1)),
        ),
        quantizing=KEPT,
        version=_update_version,
        draw=_draw_update,
        micro=Support(),
        exact=True,
    ),
]
