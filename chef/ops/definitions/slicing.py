"""Cutting one block out of a tensor, or writing one into it."""

import math
from collections.abc import Iterator, Sequence
from random import Random

from chef.arrays import Array, Shape
from chef.errors import InvalidError
from chef.ops import following
from chef.ops.definition import Definition
from chef.ops.definitions._demands import constant_input, input_types, ranks
from chef.ops.definitions._moving import (
    BYTES,
    CARRIED,
    MICRO_RANK,
    MICRO_WIDE,
    WORDS,
    input_rank,
    read_as_int32,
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
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import INPUT, Operand, Role, positions, sizing, stated_sizes
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import by_type, first

# For each axis in turn: the positions to keep, the one to take, or None for a new axis.
Cuts = list[range | int | None]


_STRIDED_INPUTS = {1: "begin", 2: "end", 3: "strides"}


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


def _strided_inputs(node: Node) -> list[list[int]]:
    for position, what in _STRIDED_INPUTS.items():
        require_rank(node.input(position), 1, 1, what)
    count = node.input(1).shape[0]
    return [integers(node, position, what, count) for position, what in _STRIDED_INPUTS.items()]


@once_a_node
def _strided_cuts(node: Node) -> Cuts:
    options, remaining = node.options, list(node.input(0).shape)
    begins, ends, strides = _strided_inputs(node)
    count, ellipsis_mask, new_axis_mask = len(begins), options.ellipsis_mask, options.new_axis_mask
    ellipses = [i for i in range(count) if ellipsis_mask >> i & 1]
    require(len(ellipses) <= 1, "ellipsis_mask may have only one bit set")
    new_axes = [i for i in range(count) if new_axis_mask >> i & 1 and i not in ellipses]
    unnamed = len(remaining) - (count - len(ellipses) - len(new_axes))
    cuts: Cuts = []
    for i, (begin, end, stride) in enumerate(zip(begins, ends, strides)):
        if i in ellipses:
            cuts += [range(remaining.pop(0)) for _ in range(unnamed)]
        elif i in new_axes:
            cuts.append(None)
        elif remaining:  # LiteRT ignores entries beyond the input's rank.
            cuts.append(
                _strided_cut(node, i, remaining.pop(0), (begin, end, stride), options.offset)
            )
    return [*cuts, *map(range, remaining)]


def _strided_cut(node: Node, i: int, size: int, bounds: Sequence[int], offset: bool) -> range | int:
    options, (begin, end, stride) = node.options, bounds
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


def _prepare_strided(node: Node) -> Kernel:
    index = (*(_as_slice(c) if isinstance(c, range) else c for c in _strided_cuts(node)), ...)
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


def _micro_cuts(node: Node) -> Iterator[Objection]:
    """It reads one entry for each axis, and knows no ellipsis, new axis or offset."""
    shape, count, options = node.input(0).shape, node.input(1).shape[0], node.options
    if count < len(shape):
        yield refuses(node, "shape", f"needs an entry for each of {len(shape)} axes, not {count}")
    elif (options.ellipsis_mask or options.new_axis_mask or options.offset) and all(
        node.input(n).load for n in _STRIDED_INPUTS
    ):
        rule = "ignores ellipsis_mask, new_axis_mask and offset, which must be 0"
        entries = enumerate(zip(shape, zip(*_strided_inputs(node))))
        own: Cuts = [_strided_cut(node, i, size, bounds, False) for i, (size, bounds) in entries]
        if _cut_shape(own) != node.output().shape:
            yield refuses(node, "options", rule)
        elif _positions(own) != _positions(_strided_cuts(node)):
            yield misreads(node, rule)


def _positions(cuts: Cuts) -> list[range]:
    return [range(c, c + 1) if isinstance(c, int) else c for c in cuts if c is not None]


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
        draw=ranked(1, 5)(lambda dice, x: Drawn([x, *_draw_block(dice, x.shape)])),
        litert=Support(
            (*WORDS, "INT4", "STRING"),
            (*_SLICE, _one_index_type, input_rank(1, "begin", 1), input_rank(2, "size", 1)),
        ),
        micro=Support((*MICRO_WIDE, "BOOL"), (ranks(most=5), *_SLICE, _sizes_typed_like_begin)),
        exact=True,
    ),
    Definition(
        "STRIDED_SLICE",
        keeping_type(lambda node: like_input(node, _cut_shape(_strided_cuts(node)))),
        _prepare_strided,
        CARRIED,
        (INPUT, *(Operand(name, Role.SHAPE) for name in _STRIDED_INPUTS.values())),
        quantizing=KEPT,
        follow=following.strided_block,
        version=_strided_version,
        draw=_draw_strided,
        litert=Support(
            (*WORDS, "STRING"),
            (
                *(input_types(n, what, "INT32") for n, what in _STRIDED_INPUTS.items()),
                _masks_within_entries,
                _shrinks_forwards,
            ),
        ),
        micro=Support(
            (*MICRO_WIDE, "BOOL"),
            (
                ranks(most=4),
                *(constant_input(n, what) for n, what in _STRIDED_INPUTS.items()),
                *(read_as_int32(n, what) for n, what in _STRIDED_INPUTS.items()),
                _shrinks_forwards,
                _micro_cuts,
            ),
        ),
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
