"""The arithmetic between a quantized tensor's stored values and the real numbers that they mean."""

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Quantization, Tensor, dtypes


def coding_of(tensor: Tensor) -> Quantization | None:
    """Its quantization, if it holds integers that a scale turns into real numbers."""
    return tensor.scaling if dtypes.integer_range(tensor.type) else None


def limits_of(type: dtypes.TypeName) -> tuple[int, int]:
    limits = dtypes.integer_range(type)
    assert limits is not None
    return limits


def to_real(stored: Array, quant: Quantization) -> Array:
    scale, zero_point = _aligned(quant, stored.shape)
    # NumPy 1 would keep the stored type beside a single zero point, and wrap around.
    return np.asarray(np.subtract(stored, zero_point, dtype=np.float64) * scale, np.float32)


def to_stored(real: Array, quant: Quantization, type: dtypes.TypeName) -> Array:
    (scale, zero_point), (least, most) = _aligned(quant, real.shape), limits_of(type)
    wide = np.float64 if most >= 2**16 else np.float32
    with np.errstate(all="ignore"):
        steps = np.rint(real.astype(wide, copy=False) / scale) + zero_point.astype(wide)
        # The highest 64-bit integer rounds up as a float, and would then wrap.
        steps = np.clip(steps, least, min(most, 2**63 - 1024))
        return np.asarray(np.where(np.isnan(steps), zero_point, steps), dtypes.dtype_of(type))


def _aligned(quant: Quantization, shape: tuple[int, ...]) -> tuple[Array, Array]:
    count, axis = quant.scale.size, quant.quantized_dimension
    zero_point = np.resize(quant.zero_point, count)
    if count == 1:
        return quant.scale.reshape(()), zero_point.reshape(())
    # A bias may name the axis of its filter's channels.
    axis = 0 if len(shape) == 1 else axis
    if shape[axis : axis + 1] != (count,):
        raise ChefError(f"{count} scales do not fit axis {axis} of the shape {list(shape)}")
    along = (count, *[1] * (len(shape) - axis - 1))
    return quant.scale.reshape(along), zero_point.reshape(along)
