"""Products with a matrix of weights, as sums of floats, and the words for all such products.

Integer layers use them too: floats hold whole numbers exactly, and only floats reach BLAS.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.weighted.blas import Method, Multiply, method_for

Layer = Callable[[Array], Array]

Finish = Callable[[Array], Array]
"""Turns new, contiguous sums into results. It may overwrite them."""

Centring = Callable[..., Array]
"""From stored values, and perhaps a memory order, to floats less the zero point."""

# Up to so many integer weights are kept as floats. For more, new memory and its slow reading cost
# more than converting them again, a slab at a time.
_MOST_KEPT = 1 << 17
_SLAB = 1 << 20
_MANY_VALUES = 1 << 11
_SIGN = np.array(128, np.uint8)


@functools.lru_cache(1024)
def centring(real: Any = np.float32, zero_point: int = 0) -> Centring:
    zero = np.array(zero_point, real)

    def converted(x: Array, order: Any = "C") -> Array:
        return x.astype(real, order, copy=False)

    def centred(x: Array, order: Any = "C") -> Array:
        if zero_point == -128 and x.itemsize == 1 and x.size > _MANY_VALUES:
            # As after most activations. Bytes are quicker to move than floats.
            return converted(x.view(np.uint8) ^ _SIGN, order)
        values = x.astype(real, order)
        values -= zero
        return values

    return centred if zero_point else converted


class Reading(NamedTuple):
    """The float type of a product, and the zero points of its input and its weights.

    So many `terms` may be added in that type. Longer sums go on in float64.
    """

    dtype: Any = np.float32
    input_zero: int = 0
    weights_zero: int = 0
    terms: int = sys.maxsize

    def sum_type(self, terms: int) -> Any:
        return self.dtype if terms <= self.terms else np.float64


class Contraction(NamedTuple):
    """A way to multiply by weights, and to finish the sums. Each adds up their `summed_axes`.

    Sums come in runs of `repeats` pixels, so per-channel constants can be laid out that long.
    """

    bind: Callable[[Array, Reading, Finish], Layer]
    summed_axes: tuple[int, ...]
    repeats: int = 1


def matrix_product(*, transposed: bool, recurrent: bool = False, rows: int = 0) -> Contraction:
    """`x @ weights`, with broadcasting. Transposed weights have a row for each output.

    `recurrent` ones are used many times a run. `rows` promises that `x` is a matrix of so many.
    """

    def bind(weights: Array, reading: Reading, finish: Finish) -> Layer:
        right = weights.swapaxes(-1, -2) if transposed else weights
        multiply = times(right, reading, rows, kept=recurrent)
        centred = centring(reading.dtype, reading.input_zero)
        return lambda x: finish(multiply(centred(x)))

    return Contraction(bind, (-1 if transposed else -2,))


def times(right: Array, reading: Reading, rows: int = 0, *, kept: bool = False) -> Layer:
    """`left @ right`, contiguous, for floats on the left and stored weights on the right.

    `rows` is as for `matrix_product`.
    """
    depth, width = right.shape[-2:]
    parts = -(-depth // reading.terms) or 1
    multiply, order = method_for(rows, -(-depth // parts), width) if rows else Method(np.matmul)
    if parts > 1:
        multiply = _in_parts(multiply, depth, parts)
    centred = centring(reading.dtype, reading.weights_zero)
    if kept or right.size <= _MOST_KEPT or right.dtype.kind == "f":
        factors = centred(right, order)
        return lambda left: multiply(left, factors)
    step = max(_SLAB * width // right.size, 1)
    slabs = [right[..., start : start + step] for start in range(0, width, step)]

    def by_slab(left: Array) -> Array:
        parts = [multiply(left, centred(slab, order)) for slab in slabs]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)

    return by_slab


def _in_parts(multiply: Multiply, depth: int, count: int) -> Multiply:
    first, *others = (slice(depth * n // count, depth * (n + 1) // count) for n in range(count))

    def in_parts(left: Array, right: Array) -> Array:
        sums = multiply(left[..., first], right[..., first, :]).astype(np.float64)
        for span in others:
            sums += multiply(left[..., span], right[..., span, :])
        return sums

    return in_parts
