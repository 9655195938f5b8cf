"""Operators that put the same values in another order."""

import math

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import ChefError
from chef.kernels import blocks
from chef.ops.definitions._simple import (
    INDICES,
    MOVABLE,
    affine,
    integers,
    is_quantized,
    like_input,
    require,
    require_rank,
    require_shape,
    require_type,
    resolve_axis,
    rule,
    same_typed,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel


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


def _blocks_and_edges(node: Node, what: str) -> tuple[Shape, list[tuple[int, int]]]:
    """The block's size along each spatial axis, and what to add or remove at its two ends."""
    require_rank(node.input(1), 1, 1, "the block shape")
    count = node.input(1).shape[0]
    require_rank(node.input(0), count + 1)
    require_shape(node.input(2), (count, 2), what)
    block, edges = sizes(node, 1, "the block shape"), sizes(node, 2, what)
    require(all(block), f"the block shape must be positive: {list(block)}")
    return block, list(zip(edges[::2], edges[1::2]))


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


RULES = {
    "TRANSPOSE": rule(_infer_transpose, _prepare_transpose, MOVABLE, 2),
    "REVERSE_V2": rule(_infer_reverse, _prepare_reverse, MOVABLE, 2),
    "REVERSE_SEQUENCE": rule(_infer_reverse_sequence, _prepare_reverse_sequence, MOVABLE, 2),
    "SPACE_TO_DEPTH": rule(
        _infer_space_to_depth,
        lambda node: lambda x: blocks.space_to_depth(x, node.options.block_size),
        MOVABLE,
    ),
    "DEPTH_TO_SPACE": rule(
        _infer_depth_to_space,
        lambda node: lambda x: blocks.depth_to_space(x, node.options.block_size),
        MOVABLE,
    ),
    "SPACE_TO_BATCH_ND": rule(_infer_space_to_batch, _prepare_space_to_batch, MOVABLE, 3),
    "BATCH_TO_SPACE_ND": rule(_infer_batch_to_space, _prepare_batch_to_space, MOVABLE, 3),
    "MATRIX_DIAG": rule(_infer_matrix_diag, lambda _: _diagonal_matrices, MOVABLE),
    "MATRIX_SET_DIAG": rule(_infer_matrix_set_diag, lambda _: _set_diagonals, MOVABLE, 2),
}
