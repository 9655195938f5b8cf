"""Lookup tables: every result of a function of narrow integers, and LiteRT's coarser tables."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics.fixed_point import Integers, round_half_away

# A table of more entries than this for each value looked up takes too many runs to pay off.
_ENTRIES_PER_VALUE = 64
_SEGMENTS = 512


class Affine(NamedTuple):
    """A quantized tensor's coding: real = scale * (stored - zero_point).

    The scale stays a NumPy float, since it matters in which precision it is multiplied.
    """

    dtype: np.dtype[Any]
    scale: Any
    zero_point: int


def tabulated(
    function: Callable[..., Array], dtypes: Sequence[np.dtype[Any]], size: int
) -> Callable[..., Array]:
    """An elementwise function of integers, as a table if results of `size` values repay one."""
    entries = math.prod(256**dtype.itemsize for dtype in dtypes)
    if entries > min(2**16, size * _ENTRIES_PER_VALUE):
        return function
    codes = [np.dtype(f"u{dtype.itemsize}") for dtype in dtypes]
    domains = [np.arange(256**c.itemsize, dtype=c).view(d) for c, d in zip(codes, dtypes)]
    if len(domains) == 1:
        table = function(domains[0])
        return lambda x: table.take(x.view(codes[0]))
    table = function(domains[0][:, None], domains[1]).ravel()
    row = np.array([256], np.uint16)
    return lambda a, b: table.take(a.view(np.uint8) * row + b.view(np.uint8))


def through_floats(
    function: Callable[[Array], Array], source: Affine, target: Affine
) -> Callable[[Integers], Array]:
    """LiteRT's table for a real function. Input and result are less their zero points."""
    if source.dtype.itemsize == 2:
        knots = interpolation_knots(function, source, target)
        return lambda x: interpolate(x + source.zero_point, knots)
    inverse = np.float32(1) / target.scale
    return lambda x: round_half_away(function(source.scale * x.astype(np.float32)) * inverse)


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
    return np.asarray(np.fmax(np.fmin(knots, 32767), -32768), np.int64)


def interpolate(x: Integers, knots: Integers) -> Integers:
    """The top nine bits of an int16 choose a segment, and the other seven a place on it."""
    segment = (x >> 7) + _SEGMENTS // 2
    base = knots[segment]
    slope = (knots[segment + 1] - base).astype(np.int16)
    return np.asarray((base + ((slope * (x & 127) + 64) >> 7)).astype(np.int16), np.int64)
