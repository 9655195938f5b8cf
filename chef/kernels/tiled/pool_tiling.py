"""Cutting a pool into tiles that fit the cache."""

import itertools
import math
from collections.abc import Callable, Iterator

from chef.kernels.geometry.windows import Geometry, Window
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.tiles import Tile
from chef.kernels.tiled.views import View

Extent = tuple[int, ...]
"""The planes, rows, columns and channels of output that one tile computes."""

# What it costs to start on another stretch of memory, in bytes that could be moved instead.
_RUN_COST = 256
# The share of work that is added when a tile's output is not one stretch of memory.
_SCATTER_COST = 0.15
# Up to this many times its budget, a tile is not cut if that adds more than so much work.
_BUDGET_SLACK = 1.5
_TOLERATED_WASTE = 1.15


def choose_extent(geometry: Geometry, itemsize: int, budget: int) -> Extent:
    """Halves the tile along the axis where that wastes least, until its input fits the budget."""
    whole = geometry.output_shape
    windows = None, geometry.rows, geometry.columns, None

    def input_bytes(extent: Extent) -> int:
        return math.prod(map(_reach, windows, extent)) * itemsize

    def cost(extent: Extent) -> float:
        run = extent[3] * itemsize
        if extent[3] == whole[3]:
            run *= _reach(geometry.columns, extent[2])
        overhead = _RUN_COST / run + (_SCATTER_COST if extent[2:] != whole[2:] else 0)
        return input_bytes(extent) / math.prod(extent) * (1 + overhead)

    extent: Extent = whole
    while (size := input_bytes(extent)) > budget:
        halves = [
            (*extent[:axis], -(-count // 2), *extent[axis + 1 :])
            for axis, (count, window) in enumerate(zip(extent, windows))
            # Past this point, most of a tile would be its overlap with the next.
            if count > 1 and (window is None or count * window.stride >= 2 * window.filter - 2)
        ]
        if not halves:
            break
        half = min(halves, key=cost)
        if size <= _BUDGET_SLACK * budget and cost(half) > _TOLERATED_WASTE * cost(extent):
            break
        extent = half
    return extent


def cut_tiles(
    geometry: Geometry,
    extent: Extent,
    source: View,
    target: View,
    record: Callable[[View, Geometry, View], Tape],
) -> list[Tile]:
    """`record` gets a tile's input, its own geometry and its output; once for each geometry."""
    tapes: dict[Geometry, Tape] = {}
    tiles = []
    places = itertools.product(
        _spans(geometry.planes, extent[0]),
        _parts(geometry.rows, extent[1]),
        _parts(geometry.columns, extent[2]),
        _spans(geometry.channels, extent[3]),
    )
    for (plane, planes), (row, top, rows), (column, left, columns), (channel, channels) in places:
        part = Geometry(planes, rows, columns, channels)
        if part not in tapes:
            cells = source._replace(shape=part.input_shape)
            tapes[part] = record(cells, part, target._replace(shape=part.output_shape))
        reads = source.distance((plane, top, left, channel))
        writes = target.distance((plane, row, column, channel))
        tiles.append(Tile(tapes[part], (reads, writes)))
    return tiles


def _reach(window: Window | None, outputs: int) -> int:
    return outputs if window is None else (outputs - 1) * window.stride + window.filter


def _spans(total: int, most: int) -> list[tuple[int, int]]:
    return [(start, min(most, total - start)) for start in range(0, total, most)]


def _parts(window: Window, most: int) -> Iterator[tuple[int, int, Window]]:
    """Each part's first output, its first input cell, and its window over its own cells."""
    for first, count in _spans(window.outputs, most):
        start = first * window.stride - window.before
        stop = start + _reach(window, count)
        low, high = max(start, 0), min(stop, window.length)
        part = Window(high - low, window.filter, window.stride, low - start, stop - high, count)
        yield first, low, part
