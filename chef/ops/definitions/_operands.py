"""What the rules of pools and pads ask of their operands."""

from typing import Any

import numpy as np

from chef.errors import InvalidError
from chef.ops.definitions._simple import dtype, require_supported
from chef.ops.node import Node, Spec


def kept_output(node: Node) -> Spec:
    """The first output, which keeps the input's type; the input itself if it is not declared."""
    data, output = node.input(0), node.outputs[0]
    if output is None:
        return data
    if output.type != data.type:
        problem = f"its output is {output.type}, but must have the input's type, {data.type}"
        raise InvalidError(problem, "type-mismatch")
    return output


def scale_and_zero_point(spec: Spec) -> tuple[float, int]:
    """Zeros where quantization is absent or per channel, which is how LiteRT reads it."""
    quant = spec.quant
    if quant is None or quant.scale.size != 1 or quant.zero_point.size > 1:
        return 0.0, 0
    return quant.scale.item(), quant.zero_point.item() if quant.zero_point.size else 0


def require_kernel(node: Node, types: tuple[str, ...]) -> np.dtype[Any]:
    """The dtype of the first input, which must be of one of these types."""
    require_supported(node.input(0), types)
    return dtype(node.input(0))
