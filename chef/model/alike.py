"""Keys by which work on one part of a model can serve for its like. Large models repeat a lot.

A part that is too unusual to be worth comparing is its own key.
"""

import marshal
from collections.abc import Callable, Hashable
from typing import Any

from chef.model.graph import Operator
from chef.model.tensor import Quantization


class Memo(dict[Any, Any]):
    """What a function gives for each key, worked out once. It is cheaper to make than a cache."""

    def __init__(self, work_out: Callable[[Any], Any]) -> None:
        self._work_out = work_out

    def __missing__(self, key: Any) -> Any:
        found = self[key] = self._work_out(key)
        return found


def operator_key(operator: Operator) -> Hashable:
    """Equal for operators that differ only in their inputs and outputs."""
    if operator.intermediates or operator.second_options or operator.extra:
        return operator
    options, custom = operator.options, operator.custom_options
    try:
        # As bytes, since 0.0 equals -0.0.
        stated = options and (options.table, marshal.dumps(options.__dict__, 2))
    except ValueError:
        return operator
    opaque = custom and (custom, operator.large_custom_options)
    return operator.type, operator.version, operator.custom_code, stated, opaque


def quantization_key(quant: Quantization) -> Hashable:
    """Equal for those with the same bits in every field."""
    if quant.details is not None:
        return quant
    ranges = (quant.min.size or quant.max.size) and (quant.min.tobytes(), quant.max.tobytes())
    return quant.scale.tobytes(), quant.zero_point.tobytes(), quant.quantized_dimension, ranges
