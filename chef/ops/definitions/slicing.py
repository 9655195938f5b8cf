"""Cutting one block out of a tensor, or writing one into it."""

import numpy as np

from chef.arrays import Array
from chef.errors import UnsupportedError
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
    rule,
    same_typed,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel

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


RULES = {
    "SLICE": rule(
        lambda node: _cut_output(node, _slice_cuts(node)),
        lambda node: _cut_kernel(_slice_cuts(node)),
        ANY,
        3,
    ),
    "STRIDED_SLICE": rule(
        lambda node: _cut_output(node, _strided_cuts(node)),
        lambda node: _cut_kernel(_strided_cuts(node)),
        ANY,
        4,
    ),
    "DYNAMIC_UPDATE_SLICE": rule(_infer_update, lambda _: _update, MOVABLE, 3),
}
