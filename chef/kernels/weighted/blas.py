"""Cutting a matrix product into the tiles that BLAS multiplies fastest.

BLAS first repacks both operands, which takes as long as the arithmetic if either has few rows. On
AVX-512, OpenBLAS skips that for small products, and one NumPy call can hand it many of those.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from chef.arrays import Array

Multiply = Callable[[Array, Array], Array]


def _skips_repacking() -> bool:
    built = np.show_config("dicts")
    has_avx512 = not {"AVX512_SKX", "X86_V4"}.isdisjoint(built["SIMD Extensions"].get("found", ()))
    return has_avx512 and "openblas" in built["Build Dependencies"]["blas"]["name"]


# The multiply-adds of such a product, at most.
_TILE = 10**6 if _skips_repacking() else 0
# Where each column of the weights is contiguous, it also has few results and long sums.
_MOST_RESULTS, _LEAST_DEPTH = 1200, 32
# Its kernels take this many columns at once, and need some rows to reach their speed.
_COLUMN_GROUP, _LEAST_ROWS = 4, 24
# So many rows repay turning the weights around.
_ROWS_WORTH_TURNING = 128
# For so few multiply-adds, what counts is that `dot` is quicker to call.
_TINY = 1 << 15


class Method(NamedTuple):
    """A way to multiply two matrices, and the memory order that it wants of the right one."""

    multiply: Multiply
    order: Literal["C", "K"] = "K"


def method_for(rows: int, depth: int, width: int) -> Method:
    """For a matrix of about so many rows on the left, and weights with contiguous columns."""
    if rows * depth * width <= _TINY:
        return Method(np.ndarray.dot)
    if rows >= _ROWS_WORTH_TURNING and (tile := _TILE // (depth * width)) >= _LEAST_ROWS:
        return Method(np.matmul if rows <= tile else _by_rows(tile), "C")
    tile = min(_MOST_RESULTS, _TILE // depth) // rows // _COLUMN_GROUP * _COLUMN_GROUP
    if rows > 1 and 0 < tile < width and depth >= _LEAST_DEPTH:
        return Method(_by_columns(tile))
    return Method(np.matmul)


def _by_rows(tile: int) -> Multiply:
    def multiply(left: Array, right: Array) -> Array:
        (rows, depth), width = left.shape, right.shape[1]
        sums, tiled = np.empty((rows, width), left.dtype), rows - rows % tile
        stacked = sums[:tiled].reshape(-1, tile, width)
        np.matmul(left[:tiled].reshape(-1, tile, depth), right, stacked)
        if tiled < rows:
            np.matmul(left[tiled:], right, sums[tiled:])
        return sums

    return multiply


def _by_columns(tile: int) -> Multiply:
    def multiply(left: Array, right: Array) -> Array:
        (rows, depth), width = left.shape, right.shape[1]
        count, rest = divmod(width, tile)
        sums, tiled = np.empty((rows, width), left.dtype), width - rest
        stacked = sums[:, :tiled].reshape(rows, count, tile).swapaxes(0, 1)
        np.matmul(left, right[:, :tiled].reshape(depth, count, tile).swapaxes(0, 1), stacked)
        if rest:
            np.matmul(left, right[:, tiled:], sums[:, tiled:])
        return sums

    return multiply
