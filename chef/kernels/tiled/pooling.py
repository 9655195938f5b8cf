"""The arithmetic of each pool, prepared for one geometry and type."""

import functools
import math

import numpy as np

from chef.arrays import Array, DType
from chef.errors import InvalidError
from chef.kernels.geometry.pools import magnitude, require_average_fits, require_sum_fits
from chef.kernels.geometry.windows import Geometry
from chef.kernels.numerics.activation import FLOAT32_MAX
from chef.kernels.numerics.fixed_point import INT32_MAX
from chef.kernels.tiled import Pool
from chef.kernels.tiled.cell_counts import counted_bands, record_mean
from chef.kernels.tiled.pool_plan import plan_pool
from chef.kernels.tiled.staging import Fold
from chef.kernels.tiled.tape import Tape
from chef.kernels.tiled.views import View

Bounds = tuple[float, float]
Mapping = tuple[float, int]
"""A scale and a zero point."""

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_INT32 = np.dtype(np.int32)
_NEGATIVE_ZERO_BITS = -(2**31)
_remembered = functools.lru_cache(maxsize=64)


class _NaNFoundError(Exception):
    """A window holds NaN, which NumPy's maximum spreads and LiteRT's skips."""


@_remembered
def plan_max(geometry: Geometry, dtype: DType, bounds: Bounds, threads: int) -> Pool:
    def finish(tape: Tape, maxima: View, tile: Geometry, out: View) -> None:
        tape.copy(maxima, out)
        _record_clamp(tape, bounds, out, refuse_nan=True)

    if dtype.kind != "f":
        return plan_pool(geometry, dtype, Fold(np.maximum, dtype, bounds[0]), finish, threads)

    # np.fmax would do without a second try, but it spreads signalling NaN.
    @functools.cache
    def planned(skip_nan: bool) -> Pool:
        fold = Fold(np.maximum, dtype, -np.inf, _sink_nan if skip_nan else None)
        return plan_pool(geometry, dtype, fold, finish, threads)

    def pool(x: Array) -> Array:
        try:
            return planned(False)(x)
        except _NaNFoundError:
            pass
        return planned(True)(x)

    return pool


@_remembered
def plan_average(geometry: Geometry, dtype: DType, bounds: Bounds, threads: int) -> Pool:
    require_average_fits(geometry, dtype)
    if dtype.kind != "f":
        return _plan_integer_average(geometry, dtype, bounds, threads)

    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        record_mean(tape, sums, tile, out)
        _record_clamp(tape, bounds, out)

    return plan_pool(geometry, dtype, Fold(np.add, dtype, 0), finish, threads)


@_remembered
def plan_l2(geometry: Geometry, dtype: DType, bounds: Bounds, threads: int) -> Pool:
    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        record_mean(tape, sums, tile, out)
        tape.call(np.sqrt, out, out=out)
        _record_clamp(tape, bounds, out)

    fold = Fold(np.add, dtype, 0, np.square)
    return plan_pool(geometry, dtype, fold, finish, threads)


@_remembered
def plan_rescaled_average(
    geometry: Geometry,
    dtype: DType,
    bounds: Bounds,
    threads: int,
    mappings: tuple[Mapping, Mapping],
    count_padding: bool,
) -> Pool:
    """QLinearAveragePool, or QLinearGlobalAveragePool when the window is the whole image."""
    (in_scale, in_zero), (out_scale, out_zero) = [
        (np.float32(scale), np.float32(zero_point)) for scale, zero_point in mappings
    ]
    if not all(1e-18 <= scale <= 1e18 for scale, _ in mappings):
        problem = "to rescale within float32, both scales must lie between 1e-18 and 1e18"
        raise InvalidError(problem, "bad-quantization")
    windows = geometry.rows, geometry.columns
    area = geometry.rows.filter * geometry.columns.filter

    def dequantize(cells: Array, out: Array) -> None:
        np.multiply(np.subtract(cells, in_zero, out=out, dtype=_FLOAT32), in_scale, out=out)

    def finish_windows(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        real = tape.scratch(out.shape, _FLOAT32, sums, out)
        record_mean(tape, sums, _unpadded(tile, geometry) if count_padding else tile, real)
        tape.call(np.divide, real, out_scale, out=real)
        tape.call(np.add, real, out_zero, out=real)
        tape.call(np.rint, real, out=real)
        _record_saturation(tape, real, bounds, out)

    def finish_image(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        tape.call(np.subtract, sums, np.int32(area * mappings[0][1]), out=sums)
        real = tape.converted(sums, _FLOAT32, out)
        tape.call(np.multiply, real, in_scale / (out_scale * np.float32(area)), out=real)
        tape.call(np.rint, real, out=real)
        tape.call(np.add, real, out_zero, out=real)
        _record_saturation(tape, real, bounds, out)

    if all(w.filter == w.length and w.before == w.after == 0 for w in windows):
        require_sum_fits(area, 1 << 8 * dtype.itemsize)
        return plan_pool(geometry, dtype, Fold(np.add, _INT32, 0), finish_image, threads)
    fold = Fold(np.add, _FLOAT32, mappings[0][1], dequantize)
    return plan_pool(geometry, dtype, fold, finish_windows, threads)


def _plan_integer_average(geometry: Geometry, dtype: DType, bounds: Bounds, threads: int) -> Pool:
    """Sums of the stored values, divided with ties away from zero."""
    cells = geometry.most_cells
    reach = cells * magnitude(dtype)
    # A reciprocal that is four roundings too large moves every tie away from zero. Any other
    # quotient is at least 1 / (2 * cells) from a tie, which these types cannot bridge.
    real_dtype, excess = (_FLOAT32, 2.0**-22) if reach < 1 << 20 else (_FLOAT64, 2.0**-51)

    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        real = tape.converted(sums, real_dtype, out)
        for counts, band in counted_bands(tile, real):
            if reach + cells // 2 > INT32_MAX:
                tape.call(_require_rounding_fits, counts, out=band)
            tape.call(np.multiply, band, np.asarray((1 + excess) / counts, real_dtype), out=band)
        tape.call(np.rint, real, out=real)
        tape.copy(real, out)
        _record_clamp(tape, bounds, out)

    fold = Fold(np.add, _INT32, 0).narrowed(dtype, cells)
    return plan_pool(geometry, dtype, fold, finish, threads)


def _require_rounding_fits(counts: Array, out: Array) -> None:
    if (np.abs(out) + counts // 2 > INT32_MAX + (out < 0)).any():
        raise InvalidError("rounding a window's sum overflows the int32 accumulator")


def _sink_nan(cells: Array, out: Array) -> None:
    out[...] = cells
    np.copyto(out, -np.inf, where=np.isnan(out))


def _unpadded(tile: Geometry, pool: Geometry) -> Geometry:
    """The tile as if its padding were input, with the filter as it was before any trimming."""
    return tile._replace(
        rows=tile.rows._replace(filter=pool.rows.filter, before=0, after=0),
        columns=tile.columns._replace(filter=pool.columns.filter, before=0, after=0),
    )


def _record_saturation(tape: Tape, real: View, bounds: Bounds, out: View) -> None:
    _record_clamp(tape, bounds, real)
    tape.copy(real, out)


def _record_clamp(tape: Tape, bounds: Bounds, out: View, refuse_nan: bool = False) -> None:
    low, high = (np.array(bound, out.dtype) for bound in bounds)
    only_infinities = bounds == (-FLOAT32_MAX, FLOAT32_MAX)

    def clamp_floats(out: Array) -> None:
        # A sum of squares is NumPy's quickest proof that every value is finite.
        if only_infinities and math.isfinite(out.dot(out)):
            return
        # LiteRT's RELU keeps -0.0, but clip does so only from NumPy 2 on.
        bits = out.view(_INT32)
        keeps_zeros = bounds[0] == 0 and not refuse_nan and bits.min() == _NEGATIVE_ZERO_BITS
        negative_zeros = bits == _NEGATIVE_ZERO_BITS if keeps_zeros else None
        out.clip(low, high, out=out)
        if negative_zeros is not None:
            out[negative_zeros] = -0.0
        if refuse_nan and math.isnan(out.max()):
            raise _NaNFoundError

    if out.dtype.kind == "f":
        tape.call(clamp_floats, out=out.flat())
    elif bounds != (np.iinfo(out.dtype).min, np.iinfo(out.dtype).max):
        tape.call(np.ndarray.clip, out.flat(), low, high, out=out.flat())
