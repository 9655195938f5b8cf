"""Cutting a tensor as Python's slices do, with steps, new axes and an ellipsis."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.ops import following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types, ranks
from chef.ops.definitions._indices import draw_block
from chef.ops.definitions._moving import (
    CARRIED,
    MICRO_WIDE,
    WORDS,
    read_as_int32,
)
from chef.ops.definitions._simple import (
    integers,
    keeping_type,
    like_input,
    require,
    require_rank,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, once_a_node
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first

# For each axis in turn: the positions to keep, the one to take, or None for a new axis.
Cuts = list[range | int | None]

_BOUNDS = {1: "begin", 2: "end", 3: "strides"}


def _entries(node: Node) -> list[tuple[int, int, int]]:
    """The begin, end and stride of each."""
    for position, what in _BOUNDS.items():
        require_rank(node.input(position), 1, 1, what)
    count = node.input(1).shape[0]
    return [*zip(*[integers(node, position, what, count) for position, what in _BOUNDS.items()])]


@once_a_node
def _cuts(node: Node) -> Cuts:
    options, entries, remaining = node.options, _entries(node), list(node.input(0).shape)
    named = (1 << len(entries)) - 1
    ellipses = options.ellipsis_mask & named
    require(ellipses.bit_count() <= 1, "ellipsis_mask may have only one bit set")
    new_axes = options.new_axis_mask & named & ~ellipses
    unnamed = len(remaining) - (named & ~ellipses & ~new_axes).bit_count()
    cuts: Cuts = []
    for i, entry in enumerate(entries):
        if ellipses >> i & 1:
            cuts += [range(remaining.pop(0)) for _ in range(unnamed)]
        elif new_axes >> i & 1:
            cuts.append(None)
        elif remaining:  # LiteRT ignores entries beyond the input's rank.
            cuts.append(_cut(options, i, remaining.pop(0), entry, options.offset))
    return [*cuts, *map(range, remaining)]


def _cut(options: Any, i: int, size: int, entry: Sequence[int], offset: bool) -> range | int:
    begin, end, stride = entry
    require(stride, "a stride must not be 0")
    first, whole = None if options.begin_mask >> i & 1 else begin, options.end_mask >> i & 1
    kept = range(size)[first : None if whole else end : stride]
    if options.shrink_axis_mask >> i & 1:
        if not 0 <= kept.start < size:
            raise InvalidError(f"the index {begin} is out of range for a size of {size}")
        return kept.start
    if offset:
        # `end` is then a length, from which alone LiteRT takes the shape.
        run = range(kept.start, kept.start + end, stride)
        if (run and not 0 <= run[-1] < size) or (whole and run != kept):
            raise InvalidError(f"{end} values from {kept.start} do not fit a size of {size}")
        return run
    return kept


def _cut_shape(cuts: Cuts) -> Shape:
    return tuple([1 if cut is None else len(cut) for cut in cuts if not isinstance(cut, int)])


def _prepare(node: Node) -> Kernel:
    index = (*(_as_slice(c) if isinstance(c, range) else c for c in _cuts(node)), ...)
    return lambda x, _begin, _end, _strides: x[index]


def _as_slice(cut: range) -> slice:
    return slice(cut.start, cut.stop if cut.stop >= 0 else None, cut.step) if cut else slice(0)


def _shrinks_forwards(node: Node) -> Iterator[Objection]:
    options = node.options
    shrunk = options.shrink_axis_mask & ~options.ellipsis_mask & ~options.new_axis_mask
    if shrunk and node.input(3).load:
        for i, stride in enumerate(node.value(3).tolist()):
            if shrunk >> i & 1 and stride < 0 and all(node.output().shape):
                yield misreads(
                    node, f"writes nothing if it shrinks with the stride {stride}; 1 fits"
                )
                return


def _masks_within_entries(node: Node) -> Iterator[Objection]:
    count, mask = node.input(1).shape[0], node.options.new_axis_mask
    within = mask & (1 << count) - 1
    if (mask ^ within) & (1 << len(node.input(0).shape) + within.bit_count()) - 1:
        yield misreads(node, f"needs the new_axis_mask {within} for {count} entries, not {mask}")


def _plain_offsets(node: Node) -> Iterator[Objection]:
    options, count, rank = node.options, node.input(1).shape[0], len(node.input(0).shape)
    if options.offset and (count < rank or options.ellipsis_mask or options.new_axis_mask):
        how = f"with offset reads a length for each of {rank} axes, and no ellipsis or new axis"
        yield misreads(node, how)


def _micro_cuts(node: Node) -> Iterator[Objection]:
    """It reads one entry for each axis, and knows no ellipsis, new axis or offset."""
    shape, count, options = node.input(0).shape, node.input(1).shape[0], node.options
    if count < len(shape):
        yield refuses(node, "shape", f"needs an entry for each of {len(shape)} axes, not {count}")
    elif (options.ellipsis_mask or options.new_axis_mask or options.offset) and all(
        node.input(n).load for n in _BOUNDS
    ):
        rule = "ignores ellipsis_mask, new_axis_mask and offset, which must be 0"
        entries = enumerate(zip(shape, _entries(node)))
        own: Cuts = [_cut(options, i, size, entry, False) for i, (size, entry) in entries]
        if _cut_shape(own) != node.output().shape:
            yield refuses(node, "options", rule)
        elif _positions(own) != _positions(_cuts(node)):
            yield misreads(node, rule)


def _positions(cuts: Cuts) -> list[range]:
    return [range(c, c + 1) if isinstance(c, int) else c for c in cuts if c is not None]


def _version(node: Node) -> int:
    options, version = node.options, by_type(UINT32=7, STRING=5, BOOL=3, INT8=2)(node)
    masks, wide = options.ellipsis_mask or options.new_axis_mask, len(node.input(0).shape) > 4
    return max(version, first((options.offset, 8), (masks, 6), (wide, 4)))


@ranked(1, 5)
def _draw(dice: Random, x: Flow) -> Drawn:
    begins, lengths = draw_block(dice, x.shape)
    strides = ints([dice.choice((1, 1, 2, -1)) for _ in x.shape])
    # Backward axes are taken whole, by the masks.
    whole = sum(1 << axis for axis, stride in enumerate(strides) if stride < 0)
    shrunk = (dice.random() < 0.2) << dice.randrange(len(x.shape)) & ~whole
    options = {"begin_mask": whole, "end_mask": whole, "shrink_axis_mask": shrunk}
    return Drawn([x, begins, begins + lengths, strides], options)


DEFINITIONS = [
    Definition(
        "STRIDED_SLICE",
        keeping_type(lambda node: like_input(node, _cut_shape(_cuts(node)))),
        _prepare,
        CARRIED,
        (INPUT, *(Operand(name, Role.SHAPE) for name in _BOUNDS.values())),
        quantizing=KEPT,
        follow=following.strided_block,
        version=_version,
        draw=_draw,
        litert=Support(
            (*WORDS, "STRING"),
            (
                *(input_types(n, what, "INT32") for n, what in _BOUNDS.items()),
                _masks_within_entries,
                _plain_offsets,
                _shrinks_forwards,
            ),
        ),
        micro=Support(
            (*MICRO_WIDE, "BOOL"),
            (
                ranks(most=4),
                *(constant_input(n, what) for n, what in _BOUNDS.items()),
                *(read_as_int32(n, what) for n, what in _BOUNDS.items()),
                _shrinks_forwards,
                _micro_cuts,
            ),
        ),
        exact=True,
    ),
]
