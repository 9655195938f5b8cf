"""Indices that an input holds."""

from collections.abc import Callable
from random import Random
from typing import TypeVar

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import InvalidError
from chef.ops.definitions._simple import INDICES, require, require_rank, require_type
from chef.ops.drawing import ints
from chef.ops.node import Node, Spec

Places = Callable[[Array], Array]
"""Checks the indices of an input, and gives positions."""

_Read = TypeVar("_Read")
_UNSIGNED = {2: np.uint16, 4: np.uint32, 8: np.uint64}


def index_shape(node: Node, position: int, what: str = "the indices") -> Shape:
    require_type(node.input(position), (*INDICES, "INT16"), what)
    return node.input(position).shape


def in_range(indices: Array, size: int) -> Array:
    # Read without a sign, a negative index is a huge one, so one pass finds both faults.
    unsigned, beyond = indices.view(_UNSIGNED[indices.itemsize]), 1 << 8 * indices.itemsize - 1
    if indices.size and unsigned.item(unsigned.argmax()) >= min(size, beyond):
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise InvalidError(f"the index {wrong} is out of range for a size of {size}")
    return indices.astype(np.intp, copy=False)


def flat_places(indices: Array, shape: Shape) -> Array:
    """Coordinates along the last axis of `indices`, as positions in the flattened `shape`."""
    if not (shape and indices.size):
        return np.zeros(indices.shape[:-1], np.intp)
    columns = [indices[..., axis] for axis in range(len(shape))]
    try:
        return np.asarray(np.ravel_multi_index(columns, shape))
    except ValueError:
        for column, size in zip(columns, shape):
            in_range(column, size)
        raise


def settled(node: Node, position: int, read: Callable[[Array], _Read]) -> Callable[[Array], _Read]:
    """`read`; but for a constant input it is called now, and never again."""
    load = node.input(position).load
    if load is None or (values := load()) is None:
        return read
    result = read(values)
    return lambda _: result


def coordinates(node: Node, position: int, shape: Shape) -> Places:
    """For an input whose last axis holds coordinates on the first axes of `shape`."""
    require_rank(node.input(position), 1, what="the indices")
    count = index_shape(node, position)[-1]
    require(0 <= count <= len(shape), f"{count} coordinates do not index rank {len(shape)}")
    if all(node.input(position).shape):
        require(all(shape[:count]), f"no index fits the shape {list(shape)}")
    return settled(node, position, lambda indices: flat_places(indices, shape[:count]))


def least_size(shape: Shape, indices: Spec) -> int:
    return min(shape[: indices.shape[-1]], default=1)


def draw_places(dice: Random, size: int) -> list[int]:
    return [dice.randrange(size) for _ in range(dice.randint(1, max(4, size)))]


def draw_block(dice: Random, shape: Shape) -> tuple[Array, Array]:
    """Where a block starts, and its sizes."""
    lengths = [dice.choice((size, dice.randint(1, size))) for size in shape]
    return ints([dice.randint(0, size - n) for size, n in zip(shape, lengths)]), ints(lengths)
