"""The scales and zero points of a tensor: one of each, or one for each channel."""

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.model.dtypes import integer_range
from chef.ops.definitions._simple import affine
from chef.ops.node import Spec


def scales_of(spec: Spec, role: str, axis: int | None = None) -> Array:
    """A tensor's one scale; or, where there may be, one for each index along `axis`."""
    quant = spec.quant
    if quant is not None and quant.details is not None:
        raise UnsupportedError(f"its {role} has {quant.details.table}")
    if quant is None or not quant.scale.size:
        raise InvalidError(f"its {role} is {spec.type}, and needs a scale", "bad-quantization")
    count = quant.scale.size
    if count > 1 and (axis is None or count != spec.shape[axis]):
        wanted = "one" if axis is None else f"one, or one for each of {spec.shape[axis]} channels"
        raise InvalidError(f"its {role} has {count} scales, but needs {wanted}", "bad-quantization")
    return quant.scale


def per_tensor(spec: Spec, role: str) -> tuple[float, int]:
    """The one scale and zero point of a tensor that is invalid without them."""
    scales_of(spec, role)
    coding = affine(spec)
    return float(coding.scale), coding.zero_point


def weight_scales(spec: Spec, axis: int | None = None) -> Array:
    """Unlike an activation's, they may be 0: converters give that to a channel of zeros."""
    scales = scales_of(spec, "weight tensor", axis)
    if not 0 <= scales.min() <= scales.max() < np.inf:
        raise InvalidError("its weights have a negative or infinite scale", "bad-quantization")
    return scales


def zero_points_of(spec: Spec, role: str, axis: int = 0) -> Array:
    """Shaped so that they broadcast along `axis`."""
    if spec.quant is None or not is_asymmetric(spec):
        return np.zeros((), np.float32)
    found, count = spec.quant.zero_point, spec.quant.scale.size
    if found.size not in (1, count):
        problem = f"its {role} has {count} scales, but {found.size} zero points"
        raise InvalidError(problem, "bad-quantization")
    low, high = integer_range(spec.type) or (0, 0)
    for zero_point in found[(found < low) | (found > high)]:
        problem = f"its {role} has the zero point {zero_point}, which {spec.type} cannot hold"
        raise InvalidError(problem, "bad-quantization")
    return along(found.astype(np.float32), spec, axis)


def along(values: Array, spec: Spec, axis: int) -> Array:
    """A value for each index on a tensor's axis, or one for all, shaped to broadcast with it."""
    return values.reshape(() if values.size == 1 else (-1, *[1] * (len(spec.shape[axis:]) - 1)))


def is_asymmetric(spec: Spec) -> bool:
    return spec.quant is not None and bool(np.count_nonzero(spec.quant.zero_point))


def scale_count(spec: Spec) -> int:
    return 0 if spec.quant is None else spec.quant.scale.size
