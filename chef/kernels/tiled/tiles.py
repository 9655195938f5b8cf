"""Playing the tiles of one operation, on one thread or several."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.threads import share
from chef.kernels.tiled.tape import Tape

# Smaller tiles fit a nearer cache, but lose more than that to the cost of each NumPy call, and
# to threads queueing for the interpreter lock between calls.
_TILE_BYTES = 1 << 20
_MOST_FULL_TILES = 2
_SMALLEST_SHARE = 4


class Tile(NamedTuple):
    """A tape, and by how many bytes its views of each array are moved."""

    tape: Tape
    origins: Sequence[int]


def useful_threads(threads: int, work_bytes: int) -> int:
    return max(1, min(threads, work_bytes // _TILE_BYTES))


def tile_bytes(threads: int) -> int:
    """How much input one tile should cover. Each thread holds one, so many get smaller ones."""
    return _TILE_BYTES // min(-(-threads // _MOST_FULL_TILES), _SMALLEST_SHARE)


def play(tiles: Sequence[Tile], arrays: Sequence[Array], threads: int) -> None:
    """The tiles may run in any order. The caller's thread must ignore floating-point errors."""
    if threads == 1 or len(tiles) == 1:
        for tape, origins in tiles:
            tape.play(arrays, origins)
    else:
        remaining = iter(tiles)
        share(lambda: _play_remaining(remaining, arrays), min(threads, len(tiles)))


def _play_remaining(tiles: Iterator[Tile], arrays: Sequence[Array]) -> None:
    with np.errstate(all="ignore"):
        for tape, origins in tiles:
            tape.play(arrays, origins)
