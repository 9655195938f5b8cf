"""Lookup tables: every result of a function of narrow integers, and LiteRT's coarser tables."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, DType
from chef.kernels.numerics.fixed_point import Integers, round_half_away
from chef.kernels.numerics.overflow import UndefinedResultError, require_int32

_SEGMENTS = 512
# A run of a function takes as long as this many more values would.
_VALUES_A_RUN = 1 << 13
# A knot for which the runtime's formula gives no number.
_NO_KNOT = 1 << 20


class Affine(NamedTuple):
    """A quantized tensor's coding: real = scale * (stored - zero_point).

    The scale stays a NumPy float, since it matters in which precision it is multiplied.
    """

    dtype: np.dtype[Any]
    scale: Any
    zero_point: int


def tabulated(
    function: Callable[..., Array], dtypes: Sequence[np.dtype[Any]], size: int, room: int = 0
) -> Callable[..., Array]:
    """An elementwise function of integers, which becomes a table once its runs would repay one.

    Each run has `size` values. The table may have 64 entries for each, or else `room` in all.
    """
    entries = math.prod([256**dtype.itemsize for dtype in dtypes])
    if entries > min(2**16, max(64 * size, room, 256)):
        return function
    current, debt = function, entries

    def kernel(*arrays: Array) -> Array:
        nonlocal current, debt
        if debt > 0 and (debt := debt - size - _VALUES_A_RUN) <= 0:
            try:
                current = _table(function, dtypes)
            except UndefinedResultError:
                # Some values have no result, and only a run can tell whether it meets them.
                if entries == 256:
                    current = _table_of_values_met(function, dtypes[0])
        return current(*arrays)

    return kernel


def _table_of_values_met(function: Callable[[Array], Array], dtype: DType) -> Callable[..., Array]:
    low, high, lookup = 256, -256, function

    def kernel(x: Array) -> Array:
        nonlocal low, high, lookup
        bounds = min(low, int(x.min())), max(high, int(x.max()))
        if bounds != (low, high):
            try:
                lookup = _table(lambda values: function(values.clip(*bounds)), [dtype])
            except UndefinedResultError:
                return function(x)
            low, high = bounds
        return lookup(x)

    return kernel


def _table(function: Callable[..., Array], dtypes: Sequence[np.dtype[Any]]) -> Callable[..., Array]:
    domains = [*map(_every_value, dtypes)]
    if len(domains) == 2:
        table, row = function(domains[0][:, None], domains[1]).ravel(), np.array([256], np.uint16)
        return lambda a, b: table.take(a.view(np.uint8) * row + b.view(np.uint8))
    table = function(domains[0])
    if table.nbytes > 256:
        code = np.dtype(f"u{dtypes[0].itemsize}")
        return lambda x: table.take(x.view(code))
    # Bytes translate several times as fast as NumPy gathers them.
    raw = table.tobytes()
    return lambda x: np.ndarray(x.shape, table.dtype, bytearray(x.data).translate(raw))


@functools.cache
def _every_value(dtype: DType) -> Array:
    """In the order of their bits."""
    values = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    values.setflags(write=False)
    return values


def through_floats(
    function: Callable[[Array], Array], source: Affine, target: Affine
) -> Callable[[Integers], Array]:
    """LiteRT's table for a real function. Input and result are less their zero points."""
    if source.dtype.itemsize == 2:
        knots = interpolation_knots(function, source, target)
        return lambda x: interpolate(x + source.zero_point, knots)
    inverse = np.float32(1) / target.scale

    def steps(x: Integers) -> Array:
        found = round_half_away(function(source.scale * x.astype(np.float32)) * inverse)
        require_int32(np.maximum(found, 0), "a result")
        return found

    return steps


def interpolation_knots(
    function: Callable[[Array], Array], source: Affine, target: Affine
) -> Integers:
    """513 samples over the int16 range, each moved to halve the error midway to the next."""
    real = type(source.scale)
    first, last = (source.scale * real(end - source.zero_point) for end in (-32768, 32767))
    low, high = (target.scale * real(end - target.zero_point) for end in (-32768, 32767))
    step, gain = (last - first) / real(_SEGMENTS), real(65536) / (high - low)
    points = first + np.arange(_SEGMENTS + 1, dtype=real) * step
    values = function(points) * gain
    samples = round_half_away(values[:-1])
    midway = round_half_away(function(points[:-1] + step / real(2)) * gain)
    error = round_half_away((values[1:] + samples) / 2) - midway
    end = round_half_away(function(np.array([last])) * gain)
    knots = np.concatenate([samples - round_half_away(error / 2), end])
    return np.where(np.isnan(knots), _NO_KNOT, np.clip(knots, -32768, 32767)).astype(np.int64)


def interpolate(x: Integers, knots: Integers) -> Integers:
    """The top nine bits of an int16 choose a segment, and the other seven a place on it."""
    segment = (x >> 7) + _SEGMENTS // 2
    base, following = knots.take(segment), knots[1:].take(segment)
    if knots.max() == _NO_KNOT and _NO_KNOT in (base.max(), following.max()):
        raise UndefinedResultError("a result overflows the floats of the runtime's table")
    slope = (following - base).astype(np.int16)
    return np.asarray((base + ((slope * (x & 127) + 64) >> 7)).astype(np.int16), np.int64)
