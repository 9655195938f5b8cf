"""Playing the tiles of one operation, on one thread or several."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from chef.kernels.tape import Tape
from chef.kernels.threads import share

Array = NDArray[Any]

_ALONE_TILE_BYTES = 256 << 10
# Threads queue for the interpreter lock after every NumPy call, so theirs must last longer.
_SHARED_TILE_BYTES = 1 << 20
_ALL_TILES_BYTES = 2 << 20
_LEAST_BYTES_A_THREAD = 1 << 20
# NumPy copies rows that are shorter than its buffer, and its own holds 8,192 items.
_BUFFER_ITEMS = 512


class Tile(NamedTuple):
    """A tape, and by how many bytes its views of each array are moved."""

    tape: Tape
    origins: Sequence[int]


def useful_threads(threads: int, work_bytes: int) -> int:
    return max(1, min(threads, work_bytes // _LEAST_BYTES_A_THREAD))


def tile_bytes(threads: int) -> int:
    """How much of the input one tile should cover."""
    if threads == 1:
        return _ALONE_TILE_BYTES
    return max(_ALONE_TILE_BYTES, min(_SHARED_TILE_BYTES, _ALL_TILES_BYTES // threads))


def play(tiles: Sequence[Tile], arrays: Sequence[Array], threads: int) -> None:
    """The tiles may run in any order. Floating-point exceptions are results, not warnings."""
    if len(tiles) == 1:
        with np.errstate(all="ignore"):
            tiles[0].tape.play(arrays, tiles[0].origins)
    else:
        remaining = iter(tiles)
        share(lambda: _play_each(remaining, arrays), min(threads, len(tiles)))


def _play_each(tiles: Iterable[Tile], arrays: Sequence[Array]) -> None:
    buffer_items = np.setbufsize(_BUFFER_ITEMS)
    try:
        with np.errstate(all="ignore"):
            for tape, origins in tiles:
                tape.play(arrays, origins)
    finally:
        np.setbufsize(buffer_items)
