"""Moving blocks of an image between its space and its depth or batch."""

import math
from collections.abc import Sequence

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.pads import Margins


def space_to_depth(x: Array, block: int) -> Array:
    batch, height, width, depth = x.shape
    rows, columns = height // block, width // block
    cells = x.reshape(batch, rows, block, columns, block * depth).swapaxes(2, 3)
    return cells.reshape(batch, rows, columns, block * block * depth)


def depth_to_space(x: Array, block: int) -> Array:
    batch, height, width, depth = x.shape
    cells = x.reshape(batch, height, width, block, depth // block).swapaxes(2, 3)
    return cells.reshape(batch, height * block, width * block, depth // block**2)


def space_to_batch(x: Array, block: Sequence[int], paddings: Margins, fill: int) -> Array:
    """`x` has a batch axis, and one axis for each of the block's."""
    space = [size + sum(ends) for size, ends in zip(x.shape[1:], paddings)]
    padded = np.full((len(x), *space), fill, x.dtype)
    padded[_within(space, paddings)] = x
    counts = [size // factor for size, factor in zip(space, block)]
    cells = padded.reshape(len(x), *(size for pair in zip(counts, block) for size in pair))
    return cells.transpose(_phases_first(len(block))).reshape(-1, *counts)


def batch_to_space(x: Array, block: Sequence[int], crops: Margins) -> Array:
    """`x` has a batch axis, and one axis for each of the block's."""
    batch = len(x) // math.prod(block)
    space = [size * factor for size, factor in zip(x.shape[1:], block)]
    cells = x.reshape(*block, batch, *x.shape[1:]).transpose(np.argsort(_phases_first(len(block))))
    return cells.reshape(batch, *space)[_within(space, crops)]


def _phases_first(axes: int) -> list[int]:
    """From batch, then block and place in it by turns; to the places, the batch and the blocks."""
    return [*range(2, 2 * axes + 1, 2), 0, *range(1, 2 * axes, 2)]


def _within(space: Sequence[int], margins: Margins) -> tuple[slice, ...]:
    return slice(None), *(slice(a, size - b) for size, (a, b) in zip(space, margins))
