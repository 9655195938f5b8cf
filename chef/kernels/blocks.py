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
    others = [(0, 0)] * (x.ndim - 1 - len(block))
    padded = np.pad(x, [(0, 0), *paddings, *others], constant_values=fill)
    return np.concatenate([padded[phase] for phase in _phases(block)])


def batch_to_space(x: Array, block: Sequence[int], crops: Margins) -> Array:
    count = math.prod(block)
    space = [size * factor for size, factor in zip(x.shape[1:], block)]
    whole = np.empty((len(x) // count, *space, *x.shape[1 + len(block) :]), x.dtype)
    for phase, part in zip(_phases(block), np.split(x, count)):
        whole[phase] = part
    kept = [slice(before, size - after) for size, (before, after) in zip(space, crops)]
    return whole[(slice(None), *kept)]


def _phases(block: Sequence[int]) -> list[tuple[slice, ...]]:
    """For each place in a block, the index that takes it from every block."""
    return [
        (slice(None), *(slice(start, None, step) for start, step in zip(place, block)))
        for place in np.ndindex(*block)
    ]
