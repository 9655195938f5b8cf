"""What a few trial runs show of a tensor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from chef.arrays import Array, Shape
from chef.model import dtypes

PROBES = 3
# Keeps common values such as 1 and 16 off every threshold, where a last bit would decide.
OFF_ROUND = 1.0137
# The least by which floats must vary, as a share of the inputs' size and of their own.
_LEAST_SPREAD = 0.03
# If fewer values differ between two runs, other inputs may well move none.
_FEWEST_MOVED = 4


@dataclass(eq=False, slots=True)
class Value:
    """A computed tensor or a graph input, with what it holds in each trial run."""

    index: int
    type: str
    shape: Shape
    probes: Sequence[Array]
    # Every correct runtime gives it the same bits.
    exact: bool = True
    # No operator may read it.
    final: bool = False
    read: bool = False
    # The largest of its absolute values, once it has been measured; infinite for a NaN too.
    reach: float = 1

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_whole(self) -> bool:
        """It holds integers, truth values or text, which have no last bit to differ in."""
        return not (dtypes.is_float(self.type) or "COMPLEX" in self.type)

    def measure(self, unit: float) -> bool:
        """Whether it varies between runs, and within each. `unit` is the size of float inputs."""
        runs = np.array(self.probes).reshape(len(self.probes), -1)
        if not runs.size:
            return False
        if runs.dtype.kind == "O":
            runs = np.unique(runs, return_inverse=True)[1].reshape(runs.shape)
        runs = (runs.real + runs.imag if runs.dtype.kind == "c" else runs).astype(np.float64)
        lows, highs = runs.min(axis=1).tolist(), runs.max(axis=1).tolist()
        if not math.isfinite(sum(lows) + sum(highs)):
            self.reach = math.inf
            return False
        self.reach = max(-min(lows), *highs)
        least = 0 if self.is_whole else _LEAST_SPREAD * OFF_ROUND * max(self.reach, min(unit, 1))
        if runs.shape[1] > 1 and any(high - low <= least for low, high in zip(lows, highs)):
            return False
        moved = (np.abs(runs[1:] - runs[:-1]) > least).sum(axis=1).min()
        return bool(moved >= min(_FEWEST_MOVED, runs.shape[1]))
