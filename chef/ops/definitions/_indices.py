"""Indices that an input holds."""

from random import Random

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import ChefError
from chef.ops.definitions._simple import INDICES, require_type
from chef.ops.node import Node

_UNSIGNED = {2: np.uint16, 4: np.uint32, 8: np.uint64}


def index_shape(node: Node, position: int) -> Shape:
    require_type(node.input(position), (*INDICES, "INT16"), "the indices")
    return node.input(position).shape


def in_range(indices: Array, size: int) -> Array:
    # Read without a sign, a negative index is a huge one, so one pass finds both faults.
    unsigned, beyond = indices.view(_UNSIGNED[indices.itemsize]), 1 << 8 * indices.itemsize - 1
    if indices.size and unsigned.item(unsigned.argmax()) >= min(size, beyond):
        wrong = indices.min() if indices.min() < 0 else indices.max()
        raise ChefError(f"the index {wrong} is out of range for a size of {size}")
    return indices


def flat_places(indices: Array, shape: Shape) -> Array:
    """Coordinates along the last axis of `indices`, as positions in the flattened `shape`."""
    places = np.zeros(indices.shape[:-1], np.int64)
    for axis, size in enumerate(shape):
        places *= size
        places += in_range(indices[..., axis].copy(), size)
    return places


def draw_places(dice: Random, size: int) -> list[int]:
    return [dice.randrange(size) for _ in range(dice.randint(1, max(4, size)))]
