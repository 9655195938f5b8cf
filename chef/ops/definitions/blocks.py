"""Operators that move blocks of an image between its space and its depth or batch."""

import math
from collections.abc import Callable, Iterator
from random import Random

from chef.arrays import Array, Shape
from chef.kernels import blocks
from chef.kernels.geometry.pads import Margins
from chef.kernels.rows import by_rows
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import only_for, ranks, symmetric_int16
from chef.ops.definitions._moving import MICRO_USUAL, USUAL, WORDS, coded_alike, read_as_int32
from chef.ops.definitions._simple import (
    affine,
    is_quantized,
    keeping_type,
    like_input,
    require,
    require_rank,
    require_shape,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT, QUANTIZED, scale_and_zero_point
from chef.ops.support import Check, Kernel, Objection, Support, advice, misreads, refuses
from chef.ops.versioning import FOR_INT8, by_type, first


def _block_size(node: Node) -> int:
    require_rank(node.input(0), 4, 4)
    block: int = node.options.block_size
    require(block > 0, f"block_size must be positive, not {block}")
    return block


def _divided(size: int, by: int, what: str) -> int:
    require(size % by == 0, f"{what}, {size}, is no multiple of {by}")
    return size // by


def _infer_space_to_depth(node: Node) -> Spec:
    block = _block_size(node)
    batch, height, width, depth = node.input(0).shape
    height, width = _divided(height, block, "the height"), _divided(width, block, "the width")
    return like_input(node, (batch, height, width, depth * block**2))


def _infer_depth_to_space(node: Node) -> Spec:
    block = _block_size(node)
    batch, height, width, depth = node.input(0).shape
    depth = _divided(depth, block**2, "the depth")
    return like_input(node, (batch, height * block, width * block, depth))


def _blocks_and_edges(node: Node, what: str) -> tuple[Shape, Margins]:
    """The block's size along each spatial axis, and what to add or remove at its two ends."""
    require_rank(node.input(1), 1, 1, "the block shape")
    count = node.input(1).shape[0]
    require_rank(node.input(0), count + 1)
    require_shape(node.input(2), (count, 2), what)
    block, edges = sizes(node, 1, "the block shape"), sizes(node, 2, what)
    require(all(block), f"the block shape must be positive: {list(block)}")
    return block, tuple(zip(edges[::2], edges[1::2]))


def _infer_space_to_batch(node: Node) -> Spec:
    block, paddings = _blocks_and_edges(node, "the paddings")
    batch, *rest = node.input(0).shape
    for axis, (size, ends) in enumerate(zip(block, paddings)):
        rest[axis] = _divided(rest[axis] + sum(ends), size, f"the padded size of axis {axis + 1}")
    return like_input(node, (batch * math.prod(block), *rest))


def _prepare_space_to_batch(node: Node) -> Kernel:
    block, paddings = _blocks_and_edges(node, "the paddings")
    zero = affine(node.output()).zero_point if is_quantized(node.output()) else 0
    return by_rows(
        lambda rows: blocks.space_to_batch(rows, block, paddings, -1),
        node.input(0).shape,
        len(block) + 1,
        zero,
    )


def _infer_batch_to_space(node: Node) -> Spec:
    block, crops = _blocks_and_edges(node, "the crops")
    batch, *rest = node.input(0).shape
    for axis, (size, ends) in enumerate(zip(block, crops)):
        rest[axis] = rest[axis] * size - sum(ends)
        require(rest[axis] >= 0, f"the crops {list(ends)} remove more than axis {axis + 1} has")
    return like_input(node, (_divided(batch, math.prod(block), "the batch"), *rest))


def _prepare_batch_to_space(node: Node) -> Kernel:
    block, crops = _blocks_and_edges(node, "the crops")
    shape = node.input(0).shape
    return by_rows(lambda rows: blocks.batch_to_space(rows, block, crops), shape, len(block) + 1)


def _block_spans_the_space(node: Node) -> Iterator[Objection]:
    axes, given = len(node.input(0).shape) - 2, math.prod(node.input(1).shape)
    if given != axes:
        yield refuses(node, "shape", f"needs a block of {axes} size(s) at this rank, not {given}")


def _micro_padding(node: Node) -> Iterator[Objection]:
    """Its kernel never sets the value to pad with."""
    if math.prod(node.output().shape) > math.prod(node.input(0).shape):
        if zero_point := scale_and_zero_point(node.output())[1]:
            yield misreads(node, f"does not pad with the zero point {zero_point}; 0 would fit")
        else:
            problem = "pads with what its arena held before, and so needs an arena of zeros"
            yield advice(f"{node.arithmetic.title} {problem}", "runtime-undefined")


def _batch_version(node: Node) -> int:
    return max(by_type(INT16=4, INT8=2)(node), first((len(node.input(0).shape) != 4, 3)))


def _draw_blocks(divides: Callable[[Shape, int], bool]) -> drawing.Draw:
    def draw(dice: Random, x: Flow) -> Drawn | None:
        fitting = [block for block in (2, 3) if divides(x.shape, block)]
        return Drawn([x], {"block_size": dice.choice(fitting)}) if fitting else None

    return ranked(4, 4)(draw)


@ranked(3, 4)
def _draw_space_to_batch(dice: Random, x: Flow) -> Drawn:
    block = [dice.randint(1, 2) for _ in x.shape[1:-1]]
    fronts = [dice.randint(0, 1) for _ in block]
    edges = [[front, -(size + front) % n] for size, front, n in zip(x.shape[1:], fronts, block)]
    return Drawn([x, ints(block), ints(edges)])


@ranked(3, 4)
def _draw_batch_to_space(dice: Random, x: Flow) -> Drawn | None:
    block = [dice.randint(1, 3) for _ in x.shape[1:-1]]
    crops = [[dice.randint(0, n - 1), 0] for n in block]
    return None if x.shape[0] % math.prod(block) else Drawn([x, ints(block), ints(crops)])


def _depth_mover(
    name: str,
    infer: Callable[[Node], Spec],
    move: Callable[[Array, int], Array],
    divides: Callable[[Shape, int], bool],
) -> Definition:
    def prepare(node: Node) -> Kernel:
        block = node.options.block_size
        return lambda x: move(x, block)

    return Definition(
        name,
        infer,
        prepare,
        WORDS,
        quantizing=KEPT,
        version=FOR_INT8,
        draw=_draw_blocks(divides),
        litert=Support(USUAL),
        micro=Support(MICRO_USUAL),
        exact=True,
    )


def _batch_mover(
    name: str,
    infer: Callable[[Node], Spec],
    prepare: Callable[[Node], Kernel],
    draw: drawing.Draw,
    edges: str,
    *micro_checks: Check,
) -> Definition:
    integers = read_as_int32(1, "the block shape"), read_as_int32(2, f"the {edges}")
    checks = ranks(3, 4), _block_spans_the_space, *integers
    return Definition(
        name,
        infer,
        prepare,
        WORDS,
        (INPUT, Operand("block shape", Role.SHAPE), Operand(edges, Role.SHAPE)),
        quantizing=KEPT,
        version=_batch_version,
        draw=draw,
        litert=Support(checks=(*checks, only_for(QUANTIZED, coded_alike()), symmetric_int16)),
        micro=Support(MICRO_USUAL, (*checks, *micro_checks)),
        scratch=32,
        exact=True,
    )


DEFINITIONS = [
    _depth_mover(
        "SPACE_TO_DEPTH",
        _infer_space_to_depth,
        blocks.space_to_depth,
        lambda shape, block: shape[1] % block == shape[2] % block == 0,
    ),
    _depth_mover(
        "DEPTH_TO_SPACE",
        _infer_depth_to_space,
        blocks.depth_to_space,
        lambda shape, block: shape[3] % block**2 == 0,
    ),
    _batch_mover(
        "SPACE_TO_BATCH_ND",
        keeping_type(_infer_space_to_batch),
        _prepare_space_to_batch,
        _draw_space_to_batch,
        "paddings",
        _micro_padding,
    ),
    _batch_mover(
        "BATCH_TO_SPACE_ND",
        keeping_type(_infer_batch_to_space),
        _prepare_batch_to_space,
        _draw_batch_to_space,
        "crops",
    ),
]
