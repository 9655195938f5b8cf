"""The scales and zero points of a tensor: one of each, or one for each channel or block."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import InvalidError, UnsupportedError
from chef.model import Graph
from chef.model.dtypes import integer_range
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
    quant = spec.quant
    if quant is None or quant.scale.size != 1:
        scales_of(spec, role)
    assert quant is not None
    scale, zero_point = quant.scale.item(), quant.zero_point.item(0) if quant.zero_point.size else 0
    low, high = integer_range(spec.type) or (0, 0)
    if not (0 < scale < np.inf and low <= zero_point <= high):
        problem = f"{spec.type} cannot have the scale {scale:g} with the zero point {zero_point}"
        raise InvalidError(problem, "bad-quantization")
    return scale, zero_point


def weight_scales(spec: Spec, axis: int | None = None) -> Array:
    """Unlike an activation's, they may be 0: converters give that to a channel of zeros."""
    scales = scales_of(spec, "weight tensor", axis)
    if not 0 <= scales.item(scales.argmin()) <= scales.item(scales.argmax()) < np.inf:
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
    for zero_point in (found.item(found.argmin()), found.item(found.argmax())):
        if not low <= zero_point <= high:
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


def is_blockwise(spec: Spec) -> bool:
    """Other tensors hold its scales: one for each block, or for each place along several axes."""
    return spec.quant is not None and spec.quant.details is not None


def channel_codings(spec: Spec, role: str, axis: int | None = None) -> tuple[Array, Array]:
    """Scales and zero points that broadcast along `axis`, by default the quantized dimension."""
    if spec.quant is None or scale_count(spec) <= 1:
        scale, zero_point = per_tensor(spec, role)
        return np.array(scale, np.float32), np.array(zero_point, np.float32)
    if axis is None:
        # Converters leave a filter's dimension on its bias, which has only one.
        axis = 0 if len(spec.shape) == 1 else spec.quant.quantized_dimension
        if not 0 <= axis < len(spec.shape):
            problem = f"its {role} has rank {len(spec.shape)}, but is quantized along dimension"
            raise InvalidError(f"{problem} {axis}", "bad-quantization")
    return along(scales_of(spec, role, axis), spec, axis), zero_points_of(spec, role, axis)


class Blocks(NamedTuple):
    """A tensor's scales and zero points, with an axis for each of its own, and a block's sizes."""

    scales: Array
    zero_points: Array | None
    sizes: Shape

    def real(self, stored: Array) -> Array:
        values = stored.astype(np.float32)
        if self.zero_points is not None:
            values -= self._spread(self.zero_points, stored.shape)
        values *= self._spread(self.scales, stored.shape)
        return values

    def _spread(self, values: Array, shape: Shape) -> Array:
        for axis, size in enumerate(self.sizes):
            if values.shape[axis] > 1 < size:
                values = values.repeat(size, axis)
        return values[tuple(map(slice, shape))]


def blocks_of(spec: Spec, graph: Graph, role: str) -> Blocks:
    assert spec.quant is not None and spec.quant.details is not None
    details = spec.quant.details.values()
    sizes = _block_sizes(spec.shape, details)
    counts = [-(-length // size) for length, size in zip(spec.shape, sizes)]

    def held(field: str) -> Array:
        index = details[field]
        holder = graph.tensors[index] if 0 <= index < len(graph.tensors) else None
        values: Array | None = None if holder is None else holder.data
        if values is not None and values.size == math.prod(counts):
            return values.astype(np.float32).reshape(counts)
        if values is not None and values.size == 1 and field != "scales":
            return values.astype(np.float32).reshape([1] * len(counts))
        problem = f"its {role} needs a constant of {counts} {field.replace('_', ' ')}"
        raise InvalidError(f"{problem}, for blocks of {list(sizes)}", "bad-quantization")

    zero_points = None if details["zero_points"] < 0 else held("zero_points")
    is_symmetric = zero_points is None or not zero_points.any()
    return Blocks(held("scales"), None if is_symmetric else zero_points, sizes)


def _block_sizes(shape: Shape, details: Mapping[str, Any]) -> Shape:
    """A plain block size counts along the last axis."""
    if "block_size" not in details:
        raise UnsupportedError("its quantization is of a custom kind")
    size = details["block_size"]
    if (axes := details.get("quantized_dimensions")) is None:
        sizes = tuple(details.get("block_shape") or (*[1] * (len(shape) - 1), size))
    elif size or list(axes) != sorted(axes):
        raise UnsupportedError("it has scales along several axes, in blocks or out of order")
    else:
        sizes = tuple(1 if axis in axes else max(length, 1) for axis, length in enumerate(shape))
    if len(sizes) != len(shape) or min(sizes, default=1) < 1:
        problem = f"the shape {list(shape)} cannot have blocks of {list(sizes)}"
        raise InvalidError(problem, "bad-quantization")
    return sizes
