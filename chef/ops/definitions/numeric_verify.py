"""The operator with which the converter's quantization debugger measures each layer's error."""

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError
from chef.ops.definition import Definition
from chef.ops.definitions._simple import FLOAT, affine, require_shape, require_type
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand
from chef.ops.specification import QUANTIZED
from chef.ops.support import Kernel

# LiteRT takes a smaller tolerance for the wish only to measure.
_LEAST_TOLERANCE = 0.1


def _infer(node: Node) -> Spec:
    require_type(node.input(1), FLOAT, "the reference")
    require_shape(node.input(1), node.input(0).shape, "the reference")
    return Spec("FLOAT32", node.input(0).shape)


def _prepare(node: Node) -> Kernel:
    options, is_float = node.custom_options, node.input(0).type == "FLOAT16"
    _, scale, zero_point = (None, 1, 0) if is_float else affine(node.input(0))
    tolerance = float(np.float32(options.get("tolerance", 0)))
    is_strict = options.get("log_if_failed") and tolerance >= _LEAST_TOLERANCE
    limit = np.float32(0 if is_float else tolerance * float(scale))

    def kernel(x: Array, reference: Array) -> Array:
        errors = (x.astype(np.float32) - zero_point) * np.float32(scale) - reference
        if is_strict and (worst := np.abs(errors).max()) > limit:
            raise ChefError(f"a value is {worst:g} from its reference, over the limit of {limit:g}")
        return np.asarray(errors)

    return kernel


DEFINITIONS = [
    Definition(
        "NumericVerify",
        _infer,
        _prepare,
        (*QUANTIZED, "FLOAT16"),
        (INPUT, Operand("reference")),
        custom_options=("tolerance", "log_if_failed"),
        scratch=8,
    )
]
