"""Products with a matrix of weights, as sums of floats, and the words for all such products.

Integer layers use them too: floats hold whole numbers exactly, and only floats reach BLAS.
"""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array

Finish = Callable[[Array], Array]
"""Turns new, contiguous sums into results. It may overwrite them."""

Product = Callable[[Array, Array | None, Finish], Array]
"""Multiplies an input, less its zero point if it has one, with the weights it was made for."""

_Multiply = Callable[[Array, Array], Array]

# Up to so many integer weights are kept as floats. For more, new memory and its slow reading cost
# more than converting them again, a slab at a time.
_MOST_KEPT = 1 << 17
_SLAB = 1 << 20
# From here on, BLAS repacks the weights faster as its left operand.
_WIDE = 1 << 16


class Reading(NamedTuple):
    """How stored weights become floats, and how many products may be added in that type.

    Longer sums go on in float64.
    """

    dtype: Any = np.float32
    zero_point: Array | None = None
    terms: int = sys.maxsize

    def floats(self, weights: Array) -> Array:
        return centered(weights, self.zero_point, self.dtype, "K")

    def sum_type(self, terms: int) -> Any:
        return self.dtype if terms <= self.terms else np.float64


class Contraction(NamedTuple):
    """A way to multiply by weights. Each result adds up their `summed_axes`.

    Sums come in runs of `repeats` pixels, so per-channel constants can be laid out that long:
    NumPy is slow along short axes.
    """

    bind: Callable[[Array, Reading], Product]
    summed_axes: tuple[int, ...]
    repeats: int = 1


def in_runs(rows: Array, repeats: int) -> Array:
    """Each row of constants for the channels, as a matrix of one run."""
    runs = rows[:, None]
    if repeats == 1 or rows.shape[1] == 1:
        return runs
    return runs.repeat(repeats, 1).reshape(len(rows), 1, -1)


def centered(x: Array, zero_point: Array | None, dtype: Any, order: Any = "C") -> Array:
    """`x - zero_point` as floats."""
    if zero_point is None:
        return x.astype(dtype, order, copy=False)
    values = x.astype(dtype, order)
    values -= zero_point
    return values


def matrix_product(*, transposed: bool, recurrent: bool = False) -> Contraction:
    """`x @ weights`, with broadcasting. Transposed weights have a row for each output.

    `recurrent` ones are used many times a run.
    """

    def bind(weights: Array, reading: Reading) -> Product:
        right, dtype = weights.swapaxes(-1, -2) if transposed else weights, reading.dtype
        multiply = times(right, reading, kept=recurrent)
        return lambda x, zero_point, finish: finish(multiply(centered(x, zero_point, dtype)))

    return Contraction(bind, (-1 if transposed else -2,))


def times(right: Array, reading: Reading, *, kept: bool = False) -> Callable[[Array], Array]:
    """`left @ right`, contiguous, for floats on the left and stored weights on the right."""
    depth, width = right.shape[-2:]
    multiply: _Multiply = _product if right.size >= _WIDE and right.ndim == 2 else np.matmul
    if depth > reading.terms:
        multiply = _in_parts(multiply, depth, -(-depth // reading.terms))
    if kept or right.size <= _MOST_KEPT or right.dtype.kind == "f":
        factors = reading.floats(right)
        return lambda left: multiply(left, factors)
    step = max(_SLAB * width // right.size, 1)
    slabs = [right[..., start : start + step] for start in range(0, width, step)]

    def by_slab(left: Array) -> Array:
        parts = [multiply(left, reading.floats(slab)) for slab in slabs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)

    return by_slab


def _product(left: Array, right: Array) -> Array:
    """Turning the result around pays only if it has few rows."""
    if left.ndim == 2 and 1 < len(left) <= len(right) // 4:
        return np.ascontiguousarray((right.T @ left.T).T)
    sums: Array = left @ right
    return sums


def _in_parts(multiply: _Multiply, depth: int, count: int) -> _Multiply:
    first, *others = (slice(depth * n // count, depth * (n + 1) // count) for n in range(count))

    def in_parts(left: Array, right: Array) -> Array:
        sums = multiply(left[..., first], right[..., first, :]).astype(np.float64)
        for span in others:
            sums += multiply(left[..., span], right[..., span, :])
        return sums

    return in_parts
