"""Padding as a list of block copies, prepared for one shape and item size."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.kernels.geometry.pads import MIRROR_SKIPS, Margins, padded_shape
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.tiles import Tile, play, tile_bytes, useful_threads
from chef.kernels.tiled.views import EXTRA, SOURCE, TARGET, View, bits_dtype, merged

# Rows shorter than this are quicker filled whole than between their input cells.
_SHORT_ROW_BYTES = 256


@functools.lru_cache(maxsize=64)
def plan_pad(
    shape: tuple[int, ...], dtype: np.dtype[Any], margins: Margins, mode: str, threads: int
) -> Callable[[Array, Array | None], Array]:
    """A function of the input and, in the mode CONSTANT, of a one-element array to fill with."""
    out_shape = padded_shape(shape, margins, mode)
    # Only bits are moved, so that every type is served alike and NaN keeps its payload.
    bits = bits_dtype(dtype.itemsize)
    source, target = View.whole(SOURCE, bits, shape), View.whole(TARGET, bits, out_shape)
    size = target.size * bits.itemsize
    threads = useful_threads(threads, size)
    # Entry `axis` has the input's extent on the axes before it, and the output's on the rest.
    bands = [target]
    for axis, (before, _) in enumerate(margins):
        bands.append(bands[-1].cut(axis, before, shape[axis]))
    interior = [(source, bands[-1])]
    if mode == "CONSTANT":
        stages = [[_fill(region) for region in _gaps(target, bands[-1])], interior]
    else:
        # Innermost first, so that outer axes mirror whole rows that are already padded.
        axes = reversed(range(len(shape)))
        skip = MIRROR_SKIPS[mode]
        stages = [interior, *(_mirrors(bands[axis + 1], axis, margins, skip) for axis in axes)]
    # Recorded only once the output is known to fit in memory.
    recorded = functools.cache(lambda: _record(stages, size, tile_bytes(threads)))

    def pad(x: Array, value: Array | None) -> Array:
        out = np.empty(out_shape, dtype)
        arrays = np.ascontiguousarray(x), out, out if value is None else value
        for tiles in recorded():
            play(tiles, arrays, threads)
        return out

    return pad


def _gaps(target: View, interior: View) -> list[View]:
    """Regions that cover all of `target` but `interior`: its two ends, and each axis's gaps."""
    if not interior.size:
        return [target]
    block, size = merged(interior, interior)[0], target.dtype.itemsize
    gaps, extent = [], size
    for axis in reversed(range(len(block.shape))):
        length, stride = block.shape[axis], block.strides[axis]
        if extent < stride < _SHORT_ROW_BYTES:
            return [target]
        shape = *block.shape[:axis], length - 1, (stride - extent) // size
        gap = block.laid_out(shape, (*block.strides[: axis + 1], size))
        gaps.append(gap._replace(offset=block.offset + extent))
        extent += (length - 1) * stride
    start, stop = block.offset // size, (block.offset + extent) // size
    return [*gaps, target.flat().cut(0, 0, start), target.flat().cut(0, stop, target.size - stop)]


def _fill(region: View) -> tuple[View, View]:
    return View(EXTRA, region.dtype, 0, region.shape, (0,) * len(region.shape)), region


def _mirrors(filled: View, axis: int, margins: Margins, skip: int) -> list[tuple[View, View]]:
    (before, after), length = margins[axis], filled.shape[axis]
    # The output is read under another number, because its tiles move the other way.
    image = filled._replace(home=EXTRA)
    return [
        (image.cut(axis, before - 1 + skip, before, -1), filled.cut(axis, -before, before)),
        (image.cut(axis, length - 1 - skip, after, -1), filled.cut(axis, length, after)),
    ]


def _record(stages: list[list[tuple[View, View]]], size: int, budget: int) -> list[list[Tile]]:
    """Stages run one after the other. A small array needs only one tape for all of them."""
    stages = [[copy for copy in stage if copy[1].size] for stage in stages]
    if size > budget:
        return [[t for copy in stage for t in _tiles(*copy, budget)] for stage in stages if stage]
    tape = Tape()
    for stage in stages:
        for source, out in stage:
            tape.copy(source, out)
    return [[Tile(tape, (0, 0, 0))]]


def _tiles(source: View, out: View, budget: int) -> list[Tile]:
    """One copy in pieces, which stay in the cache if they take two passes or a temporary."""
    source, out = merged(source, out)
    axis, entry_bytes = len(out.shape) - 1, out.dtype.itemsize
    while axis and entry_bytes * out.shape[axis] <= budget:
        entry_bytes *= out.shape[axis]
        axis -= 1
    most, length = max(1, budget // entry_bytes), out.shape[axis]
    tapes = {}
    for count in {min(most, length), length % most} - {0}:
        piece = (*[1] * axis, count, *out.shape[axis + 1 :])
        tapes[count] = Tape()
        tapes[count].copy(source._replace(shape=piece), out._replace(shape=piece))
    tiles = []
    for outer in np.ndindex(*out.shape[:axis]):
        for start in range(0, length, most):
            origins = [0, 0, 0]
            for view in source, out:
                origins[view.home] = view.distance((*outer, start))
            tiles.append(Tile(tapes[min(most, length - start)], origins))
    return tiles
