"""Random stand-ins for constants. They tell only a sign that all the real values share."""

import math

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.model import Dimension, Sparsity, Tensor, dtypes
from chef.ops.operands import Range, Role
from chef.recipe.message import Tree
from chef.transforms.sharing.needs import Need

# Quantized weights are symmetric, and wider types hold biases, which are far from full.
_WIDEST = 127
# In deviations, with room for what clamps and averages take away before the next layer.
_REACH = 4
_LARGEST_PLAIN_INTEGER = 3


def filler_for(tensor: Tensor, need: Need) -> Tree:
    if tensor.type == "STRING":
        return {"tag": "constant", "arg": ["text"]}
    if tensor.type == "BOOL":
        return {"tag": "uniform", "arg": ["0", "1"]}
    if limits := dtypes.integer_range(tensor.type):
        low, high = _integers(tensor, need, limits)
        return {"tag": "uniform", "arg": [str(int(low)), str(int(high))]}
    return {"tag": "uniform", "arg": [f"{bound:.2g}" for bound in _floats(tensor, need)]}


def regular_sparsity(sparsity: Sparsity) -> Sparsity:
    """As many values as before, spread evenly: where they stood is learned too."""
    levels, rows = [], 1
    for level in sparsity.dimensions:
        if level.indices is None or level.segments is None:
            levels.append(Dimension(level.format, level.dense_size))
            rows *= level.dense_size
            continue
        rows, count = max(1, min(rows, level.segments.size - 1)), level.indices.size
        segments = np.arange(rows + 1) * count // rows
        indices = np.arange(count) - np.repeat(segments[:-1], np.diff(segments))
        stored = segments.astype(level.segments.dtype), indices.astype(level.indices.dtype)
        levels.append(Dimension(level.format, level.dense_size, *stored))
        rows = count
    return Sparsity(sparsity.traversal_order, sparsity.block_map, levels)


def _extent(tensor: Tensor) -> Range:
    """The least and the greatest stored value."""
    try:
        values: Array | None = tensor.data
    except ChefError:
        values = None
    if values is None or not values.size or values.dtype.kind == "c":
        return -math.inf, math.inf
    with np.errstate(invalid="ignore"):
        return float(values.min()), float(values.max())


def _floats(tensor: Tensor, need: Need) -> Range:
    low, high = _extent(tensor)
    shape = [size for size in tensor.shape or () if size > 1]
    terms = math.prod(shape) // min(shape[:1] + shape[-1:], default=1) if len(shape) > 1 else 100
    if need.role in (Role.WEIGHT, Role.BIAS):
        if low >= 0:  # as in a filter bank, whose sums go into a logarithm
            return 0.5 / terms, 1.5 / terms
    # Formulas such as 1 - x rest on these; and a random exponent has no root of a negative base.
    elif low == high and abs(low) in (0, 1):
        return low, high
    elif need.role is Role.SETTING:
        return 1, 1
    # Scales, epsilons and variances stay positive.
    elif low >= 0 or (need.domain and need.domain[0] >= 0):
        return 0.5, 1
    elif high <= 0:
        return -1, -0.5
    # So that sums neither grow nor fade from layer to layer.
    return -math.sqrt(3 / terms), math.sqrt(3 / terms)


def _integers(tensor: Tensor, need: Need, limits: Range) -> Range:
    if need.role is Role.INDEX and need.domain:
        return max(need.domain[0], 0), max(0, min(need.domain[1], limits[1]))
    zero = int(tensor.quant.zero_point[0]) if tensor.quant and tensor.quant.zero_point.size else 0
    zero = int(min(max(zero, limits[0]), limits[1]))
    if need.role in (Role.WEIGHT, Role.BIAS) or (tensor.quant and tensor.quant.scale.size != 1):
        reach: float = _WIDEST
        if need.role is Role.WEIGHT and need.deviation and tensor.scaling:
            step = float(np.median(tensor.scaling.scale))
            reach = np.clip(_REACH * need.deviation / step, 1, reach) if step > 0 else reach
        reach = max(1, min(round(reach), zero - limits[0], limits[1] - zero))
        return max(limits[0], zero - reach), min(limits[1], zero + reach)
    if (extent := _extent(tensor)) == (zero, zero):
        return extent
    reach = min(limits[1] - limits[0], 2**15) if tensor.scaling else _LARGEST_PLAIN_INTEGER
    if tensor.scaling and limits[1] > 2**16:
        reach = _WIDEST
    below, above = max(limits[0], zero - reach), min(limits[1], zero + reach)
    if extent[1] <= zero:
        return below, max(below, zero - 1)
    # Plain integers may be divisors.
    positive = extent[0] >= zero or need.domain or not tensor.scaling
    return (min(zero + 1, above), above) if positive else (below, above)
