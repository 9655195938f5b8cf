"""Operators that put the same values in another order."""

import math
from collections.abc import Callable
from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import ChefError
from chef.kernels import blocks
from chef.kernels.geometry.pads import Margins
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    MOVABLE,
    affine,
    integers,
    is_quantized,
    like_input,
    require,
    require_rank,
    require_shape,
    require_single,
    require_type,
    resolve_axis,
    same_typed,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    AXES,
    INPUT,
    Operand,
    Role,
    positions,
)
from chef.ops.specification import KEPT
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8, by_type, first


def _distinct_axes(node: Node, what: str, count: int | None = None) -> list[int]:
    stated = integers(node, 1, what, count)
    axes = [resolve_axis(axis, len(node.input(0).shape)) for axis in stated]
    require(len(set(axes)) == len(axes), f"an axis comes twice in {what} {stated}")
    return axes


def _permutation(node: Node) -> list[int]:
    return _distinct_axes(node, "the permutation", len(node.input(0).shape))


def _infer_transpose(node: Node) -> Spec:
    return like_input(node, [node.input(0).shape[axis] for axis in _permutation(node)])


def _prepare_transpose(node: Node) -> Kernel:
    order = _permutation(node)
    return lambda x, _: x.transpose(order).copy()


def _infer_reverse(node: Node) -> Spec:
    if node.input(1).load is not None:
        _distinct_axes(node, "the axes")
    return like_input(node)


def _prepare_reverse(node: Node) -> Kernel:
    axes = tuple(_distinct_axes(node, "the axes"))
    return lambda x, _: np.flip(x, axes)


def _infer_reverse_sequence(node: Node) -> Spec:
    shape, axes = node.input(0).shape, (node.options.batch_dim, node.options.seq_dim)
    problem = f"batch_dim and seq_dim must be two axes of rank {len(shape)}, not {list(axes)}"
    require(axes[0] != axes[1] and all(0 <= axis < len(shape) for axis in axes), problem)
    require_type(node.input(1), INDICES, "the lengths")
    require_shape(node.input(1), (shape[axes[0]],), "the lengths")
    return like_input(node)


def _prepare_reverse_sequence(node: Node) -> Kernel:
    axes = (node.options.batch_dim, node.options.seq_dim)

    def kernel(x: Array, lengths: Array) -> Array:
        result = x.copy()
        for sequence, length in zip(np.moveaxis(result, axes, (0, 1)), lengths.tolist()):
            if not 0 <= length <= len(sequence):
                raise ChefError(f"the length {length} does not fit a sequence of {len(sequence)}")
            sequence[:length] = sequence[:length][::-1]
        return result

    return kernel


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
    return lambda x, *_: blocks.space_to_batch(x, block, paddings, zero)


def _infer_batch_to_space(node: Node) -> Spec:
    block, crops = _blocks_and_edges(node, "the crops")
    batch, *rest = node.input(0).shape
    for axis, (size, ends) in enumerate(zip(block, crops)):
        rest[axis] = rest[axis] * size - sum(ends)
        require(rest[axis] >= 0, f"the crops {list(ends)} remove more than axis {axis + 1} has")
    return like_input(node, (_divided(batch, math.prod(block), "the batch"), *rest))


def _prepare_batch_to_space(node: Node) -> Kernel:
    block, crops = _blocks_and_edges(node, "the crops")
    return lambda x, *_: blocks.batch_to_space(x, block, crops)


def _infer_matrix_diag(node: Node) -> Spec:
    require_rank(node.input(0), 1)
    shape = node.input(0).shape
    return like_input(node, (*shape, shape[-1]))


def _infer_matrix_set_diag(node: Node) -> Spec:
    matrices, diagonals = same_typed(node)
    require_rank(matrices, 2)
    require_shape(diagonals, (*matrices.shape[:-2], min(matrices.shape[-2:])), "the diagonals")
    return like_input(node)


def _set_diagonals(matrices: Array, diagonals: Array) -> Array:
    result, places = matrices.copy(), np.arange(diagonals.shape[-1])
    result[..., places, places] = diagonals
    return result


def _diagonal_matrices(diagonals: Array) -> Array:
    shape = (*diagonals.shape, diagonals.shape[-1])
    return _set_diagonals(np.zeros(shape, diagonals.dtype), diagonals)


def _infer_band(node: Node) -> Spec:
    require_rank(node.input(0), 2)
    for count in same_typed(node, (1, 2)):
        require_type(count, INDICES, "each number of diagonals")
        require_single(count, "each number of diagonals")
    return like_input(node)


def _band(matrices: Array, below: Array, above: Array) -> Array:
    """A negative number of diagonals keeps them all."""
    lower = matrices if above.item() < 0 else np.tril(matrices, above.item())
    return lower if below.item() < 0 else np.triu(lower, -below.item())


def _transpose_version(node: Node) -> int:
    rank = len(node.input(0).shape)
    version = by_type(FLOAT16=9, BFLOAT16=8, INT4=7, INT16=5, BOOL=3, INT8=2)(node)
    return max(version, first((rank > 6, 8), (rank > 5, 6), (rank > 4, 4)))


def _batch_version(node: Node) -> int:
    return max(by_type(INT16=4, INT8=2)(node), first((len(node.input(0).shape) != 4, 3)))


@ranked(2, 5)
def _draw_transpose(dice: Random, x: Flow) -> Drawn:
    return Drawn([x, ints(dice.sample(range(len(x.shape)), len(x.shape)))])


@ranked(2, 5)
def _draw_reverse_sequence(dice: Random, x: Flow) -> Drawn:
    batch, sequence = dice.sample(range(len(x.shape)), 2)
    lengths = ints([dice.randint(1, x.shape[sequence]) for _ in range(x.shape[batch])])
    return Drawn([x, lengths], {"batch_dim": batch, "seq_dim": sequence})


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


def _blocked(edges: str) -> tuple[Operand, ...]:
    return INPUT, Operand("block shape", Role.SHAPE), Operand(edges, Role.SHAPE)


DEFINITIONS = [
    Definition(
        "TRANSPOSE",
        _infer_transpose,
        _prepare_transpose,
        MOVABLE,
        (INPUT, Operand("permutation", Role.AXIS)),
        quantizing=KEPT,
        version=_transpose_version,
        draw=_draw_transpose,
        micro=Support(),
        exact=True,
    ),
    Definition(
        "REVERSE_V2",
        _infer_reverse,
        _prepare_reverse,
        MOVABLE,
        (INPUT, AXES),
        quantizing=KEPT,
        version=by_type(FLOAT8=4, INT8=3, BOOL=2),
        draw=ranked(1, 5)(lambda dice, x: Drawn([x, ints([dice.randrange(len(x.shape))])])),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "REVERSE_SEQUENCE",
        _infer_reverse_sequence,
        _prepare_reverse_sequence,
        MOVABLE,
        (INPUT, positions("lengths", lambda node: node.input(0).shape[node.options.seq_dim] + 1)),
        draw=_draw_reverse_sequence,
        exact=True,
    ),
    Definition(
        "SPACE_TO_DEPTH",
        _infer_space_to_depth,
        lambda node: lambda x: blocks.space_to_depth(x, node.options.block_size),
        MOVABLE,
        quantizing=KEPT,
        version=FOR_INT8,
        draw=_draw_blocks(lambda shape, block: shape[1] % block == shape[2] % block == 0),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "DEPTH_TO_SPACE",
        _infer_depth_to_space,
        lambda node: lambda x: blocks.depth_to_space(x, node.options.block_size),
        MOVABLE,
        quantizing=KEPT,
        version=FOR_INT8,
        draw=_draw_blocks(lambda shape, block: shape[3] % block**2 == 0),
        micro=Support(),
        exact=True,
    ),
    Definition(
        "SPACE_TO_BATCH_ND",
        _infer_space_to_batch,
        _prepare_space_to_batch,
        MOVABLE,
        _blocked("paddings"),
        quantizing=KEPT,
        version=_batch_version,
        draw=_draw_space_to_batch,
        micro=Support(),
        scratch=8,
        exact=True,
    ),
    Definition(
        "BATCH_TO_SPACE_ND",
        _infer_batch_to_space,
        _prepare_batch_to_space,
        MOVABLE,
        _blocked("crops"),
        quantizing=KEPT,
        version=_batch_version,
        draw=_draw_batch_to_space,
        micro=Support(),
        scratch=4,
        exact=True,
    ),
    Definition(
        "MATRIX_DIAG",
        _infer_matrix_diag,
        lambda _: _diagonal_matrices,
        MOVABLE,
        draw=ranked(1, 3)(drawing.alone),
        scratch=8,
        exact=True,
    ),
    Definition(
        "MATRIX_SET_DIAG",
        _infer_matrix_set_diag,
        lambda _: _set_diagonals,
        MOVABLE,
        (Operand("matrices"), Operand("diagonals")),
        draw=ranked(2, 4)(lambda _, x: Drawn([x, Flow((*x.shape[:-2], min(x.shape[-2:])))])),
        exact=True,
    ),
    Definition(
        "MatrixBandPart",
        _infer_band,
        lambda _: _band,
        (*FLOAT, "FLOAT16", "FLOAT64", *INDICES, "BOOL"),
        (
            Operand("matrices"),
            positions("diagonals below", lambda node: node.input(0).shape[-2]),
            positions("diagonals above", lambda node: node.input(0).shape[-1]),
        ),
        litert=None,
        custom_options=("T", "Tindex"),
        scratch=10,
        exact=True,
    ),
]
