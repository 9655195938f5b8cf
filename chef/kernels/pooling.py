"""The arithmetic of each pool, prepared for one geometry and type."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.errors import InvalidError
from chef.kernels.activation import FLOAT32_MAX
from chef.kernels.pool_geometry import INT32_MAX, Geometry, require_sum_fits
from chef.kernels.pool_plan import Pool, plan_pool
from chef.kernels.staging import Fold
from chef.kernels.tape import Tape
from chef.kernels.views import View
from chef.kernels.windows import Window

Array = NDArray[Any]
DType = np.dtype[Any]
Bounds = tuple[float, float]
Mapping = tuple[float, int]
"""A scale and a zero point."""

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_INT16, _INT32 = np.dtype(np.int16), np.dtype(np.int32)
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
    if dtype.kind != "f":
        return _plan_integer_average(geometry, dtype, bounds, threads)

    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        _record_mean(tape, sums, _cell_counts(tile), out)
        _record_clamp(tape, bounds, out)

    return plan_pool(geometry, dtype, Fold(np.add, dtype, 0), finish, threads)


@_remembered
def plan_l2(geometry: Geometry, dtype: DType, bounds: Bounds, threads: int) -> Pool:
    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        _record_mean(tape, sums, _cell_counts(tile), out)
        tape.call(np.sqrt, out, out=out)
        _record_clamp(tape, bounds, out)

    fold = Fold(np.add, dtype, 0, lambda out: np.square(out, out=out))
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

    def dequantize(out: Array) -> None:
        np.multiply(np.subtract(out, in_zero, out=out), in_scale, out=out)

    def finish_windows(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        real = tape.scratch(out.shape, _FLOAT32, sums, out)
        _record_mean(tape, sums, np.array(area) if count_padding else _cell_counts(tile), real)
        tape.call(np.divide, real, out_scale, out=real)
        tape.call(np.add, real, out_zero, out=real)
        tape.call(np.rint, real, out=real)
        _record_saturation(tape, real, bounds, out)

    def finish_image(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        tape.call(np.subtract, sums, np.int32(area * mappings[0][1]), out=sums)
        real = _record_cast(tape, sums, _FLOAT32, out)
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
    limits, cells = np.iinfo(dtype), geometry.most_cells
    magnitude = max(limits.max, -limits.min)
    require_sum_fits(cells, magnitude)
    reach = cells * magnitude
    # A reciprocal that is four roundings too large moves every tie away from zero. Any other
    # quotient is at least 1 / (2 * cells) from a tie, which these types cannot bridge.
    real_dtype, excess = (_FLOAT32, 2.0**-22) if reach < 1 << 20 else (_FLOAT64, 2.0**-51)

    def finish(tape: Tape, sums: View, tile: Geometry, out: View) -> None:
        counts = _cell_counts(tile)
        real = _record_cast(tape, sums, real_dtype, out)
        if reach + cells // 2 > INT32_MAX:
            tape.call(_require_rounding_fits, counts, out=real)
        tape.call(np.multiply, real, np.asarray((1 + excess) / counts, real_dtype), out=real)
        tape.call(np.rint, real, out=real)
        tape.copy(real, out)
        _record_clamp(tape, bounds, out)

    fold = Fold(np.add, _INT16 if reach <= 1 << 15 else _INT32, 0)
    return plan_pool(geometry, dtype, fold, finish, threads)


def _require_rounding_fits(counts: Array, out: Array) -> None:
    if (np.abs(out) + counts // 2 > INT32_MAX + (out < 0)).any():
        raise InvalidError("rounding a window's sum overflows the int32 accumulator")


def _sink_nan(out: Array) -> None:
    np.copyto(out, -np.inf, where=np.isnan(out))


def _cell_counts(tile: Geometry) -> Array:
    """How many input cells each window has, as an array that broadcasts over the output."""
    rows, columns = _axis_counts(tile.rows), _axis_counts(tile.columns)
    if rows.size == columns.size == 1:
        return np.array(rows[0] * columns[0])
    # Spelled out along the whole row, or NumPy would loop over a few channels at a time.
    row = np.broadcast_to(columns[:, None], tile.output_shape[2:])
    counts: Array = np.multiply(rows[None, :, None, None], row, order="C")
    return counts


def _axis_counts(window: Window) -> Array:
    if window.before == window.after == 0:
        return np.array([window.filter])
    starts = np.arange(window.outputs) * window.stride - window.before
    counts: Array = np.minimum(starts + window.filter, window.length) - np.maximum(starts, 0)
    return counts


def _record_mean(tape: Tape, sums: View, counts: Array, out: View) -> None:
    if not sums.suits_vector_loops:
        tape.copy(sums, out)
        sums = out
    tape.call(np.divide, sums, counts.astype(np.float32), out=out)


def _record_cast(tape: Tape, values: View, dtype: DType, out: View) -> View:
    """The values as contiguous scratch of another type, which leaves `out` alone."""
    if not values.suits_vector_loops:
        gathered = tape.scratch(values.shape, values.dtype, values, out)
        tape.copy(values, gathered)
        values = gathered
    cast = tape.scratch(values.shape, dtype, values, out)
    tape.copy(values, cast)
    return cast


def _record_saturation(tape: Tape, real: View, bounds: Bounds, out: View) -> None:
    _record_clamp(tape, bounds, real)
    tape.copy(real, out)


def _record_clamp(tape: Tape, bounds: Bounds, out: View, refuse_nan: bool = False) -> None:
    is_float = out.dtype.kind == "f"
    if not is_float and bounds == (np.iinfo(out.dtype).min, np.iinfo(out.dtype).max):
        return
    low, high = (np.array(bound, out.dtype) for bound in bounds)
    only_infinities = bounds == (-FLOAT32_MAX, FLOAT32_MAX)

    def clamp(out: Array) -> None:
        # A sum of squares is NumPy's quickest proof that every value is finite.
        if only_infinities and math.isfinite(out.dot(out)):
            return
        out.clip(low, high, out=out)
        if refuse_nan and is_float and math.isnan(out.max()):
            raise _NaNFoundError

    tape.call(clamp, out=out.flat())
