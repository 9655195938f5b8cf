"""Seeded random tensors that are the same on every machine and NumPy release.

NumPy promises stable raw bits, but not stable distributions, and its exp and log differ between
processors. So values come from raw bits by table look-up and exactly rounded arithmetic alone.
"""

import functools
from collections.abc import Callable

import numpy as np

from chef.arrays import Array
from chef.kernels.threads import usable_cores
from chef.model import dtypes
from chef.model.dtypes import TypeName

# Each stretch has a generator of its own, so threads can share the work without changing it.
_STRETCH = 1 << 20
# Smaller blocks leave threads queueing for the interpreter lock. Both sizes shape the values.
_BLOCK = 1 << 17
_QUANTILES = 1 << 16
# Spreads each quantile over about twice the gap to its neighbours near the mean.
_DITHER = np.float32(2.0**-29)

_Fill = Callable[[Array, Callable[[int], Array]], None]


def gaussian(type: TypeName, count: int, mean: float, deviation: float, key: str) -> Array:
    """Integer types are clamped to their range, then cut toward zero."""
    limits = dtypes.integer_range(type)
    wide = np.float64 if limits or type in ("FLOAT64", "COMPLEX128") else np.float32
    table = _normal_quantiles()

    def fill(out: Array, draw: Callable[[int], Array]) -> None:
        bits = draw((out.size + 1) // 2).view(np.uint16)
        values = table.take(bits[: out.size], mode="wrap")
        dither = bits[out.size : 2 * out.size].view(np.int16).astype(np.float32)
        dither *= _DITHER
        values += dither
        scaled: Array = values.astype(wide, copy=False)
        scaled *= wide(deviation)
        scaled += wide(mean)
        if limits:
            # The highest 64-bit integers round up as floats, and would then wrap.
            np.clip(scaled, float(limits[0]), np.nextafter(limits[1] + 1.0, 0), out=scaled)
        out[:] = scaled

    return _generate(type, count, key, fill)


def uniform(type: TypeName, count: int, low: float, high: float, key: str) -> Array:
    """From low to high, both included. Integer and BOOL types take whole bounds."""

    def fill(out: Array, draw: Callable[[int], Array]) -> None:
        bits = draw(out.size)
        if out.dtype.kind not in "iub":
            share = (bits >> np.uint64(11)).astype(np.float64) * 2.0**-53
            out[:] = np.clip(low * (1 - share) + high * share, low, high)
            return
        if (span := int(high) - int(low) + 1) < 2**64:
            bits %= np.uint64(span)
        out[:] = (bits + np.uint64(int(low) % 2**64)).astype(out.dtype)

    return _generate(type, count, key, fill)


def _generate(type: TypeName, count: int, key: str, fill: _Fill) -> Array:
    import hashlib

    result = np.empty(count, dtypes.dtype_of(type))
    numbers = result.view(result.real.dtype) if result.dtype.kind == "c" else result

    def stretch(start: int) -> None:
        digest = hashlib.sha256(f"{start}/{key}".encode("utf-8", "surrogatepass")).digest()
        draw = np.random.SFC64(int.from_bytes(digest[:16], "little")).random_raw
        with np.errstate(all="ignore"):
            for at in range(start, min(start + _STRETCH, numbers.size), _BLOCK):
                fill(numbers[at : at + _BLOCK], draw)

    starts = range(0, numbers.size, _STRETCH)
    if len(starts) > 1:
        from concurrent.futures import ThreadPoolExecutor

        pool = ThreadPoolExecutor(min(usable_cores(), 8))
        try:
            list(pool.map(stretch, starts))
        finally:
            pool.shutdown(cancel_futures=True)
    elif starts:
        stretch(0)
    return result


@functools.cache
def _normal_quantiles() -> Array:
    """The normal distribution's inverse at the middle of each of 65,536 equal shares."""
    step = 2.0**-10
    # exp(-x*x/2) at x = step/2, 3*step/2 and so on, up to a factor, by products alone.
    decay = 1 - step**2 + step**4 / 2
    density = np.cumprod(np.concatenate([[1.0], np.cumprod(np.full(7 * 1024, decay))]))
    area = np.concatenate([[0.0], np.cumsum(density)])
    shares = (np.arange(_QUANTILES // 2) + 0.5) * (area[-1] / (_QUANTILES // 2))
    cell = np.searchsorted(area, shares, side="right") - 1
    upper = (cell + (shares - area[cell]) / density[cell]) * step
    return np.concatenate([-upper[::-1], upper]).astype(np.float32)
