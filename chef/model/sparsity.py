"""Sparse constants: their index structure, and the way to and from dense arrays."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError


@dataclass(slots=True, eq=False)
class Dimension:
    """One level of the index. The vectors' dtype is their stored type: int32, uint16 or uint8."""

    format: str | int = "DENSE"
    dense_size: int = 0
    segments: Array | None = None
    indices: Array | None = None

    @classmethod
    def of(cls, level: Mapping[str, Any], vector: Callable[[Any], Array | None]) -> "Dimension":
        """From the schema's fields, which a file and a recipe share; `vector` reads their lists."""
        segments, indices = (vector(level.get(f"array_{n}")) for n in ("segments", "indices"))
        return cls(level.get("format", "DENSE"), level.get("dense_size", 0), segments, indices)


@dataclass(slots=True, eq=False)
class Sparsity:
    traversal_order: tuple[int, ...] = ()
    block_map: tuple[int, ...] = ()
    dimensions: list[Dimension] = field(default_factory=list)

    def stored_count(self) -> int:
        """How many values the tensor stores."""
        count = 1
        for level in self.dimensions:
            count = count * level.dense_size if level.indices is None else level.indices.size
        return count

    def densify(self, values: Array, shape: Sequence[int]) -> Array:
        """The stored values in their places, with zeros between them."""
        rank, order = len(shape), self.traversal_order
        levels = rank + len(self.block_map)
        if sorted(order) != list(range(levels)) or len(self.dimensions) != levels:
            raise InvalidError("its sparse index does not match its rank", "bad-sparsity")
        try:
            by_axis = dict(zip(order, self._coordinates(values.size)))
            for block, axis in enumerate(self.block_map, rank):
                size = self.dimensions[order.index(block)].dense_size
                by_axis[axis] = by_axis[axis] * size + by_axis[block]
            dense = np.zeros(shape, values.dtype)
            dense[tuple(by_axis[axis] for axis in range(rank))] = values
        except (IndexError, KeyError, ValueError):
            raise InvalidError("its sparse index contradicts itself", "bad-sparsity") from None
        return dense

    def _coordinates(self, stored: int) -> list[Array]:
        """For each level, the position of every stored value."""
        columns: list[Array] = []
        rows = 1
        for level in self.dimensions:
            if level.indices is None or level.segments is None:
                if rows * level.dense_size > max(stored, self._longest_segments()):
                    raise ValueError
                counts = np.full(rows, level.dense_size)
                column = np.tile(np.arange(level.dense_size), rows)
            else:
                counts = np.diff(level.segments.astype(np.int64))
                column = level.indices.astype(np.int64)
                if counts.sum() != column.size or counts.size != rows or (column < 0).any():
                    raise ValueError
            columns = [*(np.repeat(earlier, counts) for earlier in columns), column]
            rows = column.size
        return columns

    def _longest_segments(self) -> int:
        return max((d.segments.size for d in self.dimensions if d.segments is not None), default=0)


def sparsify(dense: Array) -> tuple[Array, Sparsity]:
    """The non-zero values, with an index that is dense but for a compressed last dimension."""
    rows = dense.reshape(math.prod(dense.shape[:-1]), dense.shape[-1])
    kept = rows != 0
    segments = np.concatenate([[0], np.cumsum(kept.sum(axis=1))]).astype(np.int32)
    last = Dimension("SPARSE_CSR", 0, segments, np.nonzero(kept)[1].astype(np.int32))
    levels = [*(Dimension("DENSE", size) for size in dense.shape[:-1]), last]
    return rows[kept], Sparsity(tuple(range(dense.ndim)), (), levels)
