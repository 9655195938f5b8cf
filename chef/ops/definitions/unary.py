"""Mathematical functions of one operand, and changes of type."""

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.model.dtypes import byte_size
from chef.ops.definitions._elementwise import (
    Function,
    broadcast_output,
    plain,
    quantized,
    real_function,
)
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    MOVABLE,
    affine,
    declared_type,
    dtype,
    is_quantized,
    like_input,
    require,
    require_supported,
    rule,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule

_HALF_TOO = (*FLOAT, "FLOAT16")
_QUANTIZED_TOO = (*FLOAT, "INT8", "INT16")


def _unary(function: Function, types: tuple[str, ...]) -> Rule:
    return rule(broadcast_output, lambda node: plain(node, function), types)


def _prepare_abs(node: Node) -> Kernel:
    if not is_quantized(node.input(0)):
        return plain(node, np.abs)
    return quantized(node, lambda x, *codings: quantized_elementwise.requantize(abs(x), *codings))


def _prepare_log(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.log)
    target = affine(node.output())
    lowest = np.float32(np.iinfo(target.dtype).min - target.zero_point) * target.scale
    return real_function(node, lambda x: np.where(x > 0, elementary.log(x), lowest))


def _prepare_sqrt(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, np.sqrt)
    return _refusing_negatives(node, quantized(node, quantized_elementwise.sqrt))


def _prepare_fixed_point_rsqrt(node: Node) -> Kernel:
    return _refusing_negatives(node, quantized(node, quantized_elementwise.rsqrt))


def _prepare_rsqrt(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.rsqrt)
    if node.input(0).type == "INT8":
        return _prepare_fixed_point_rsqrt(node)
    highest = np.float32(32767) * affine(node.output()).scale
    kernel = real_function(node, lambda x: np.where(x > 0, elementary.rsqrt(x), highest))
    return _refusing_negatives(node, kernel)


def _refusing_negatives(node: Node, kernel: Kernel) -> Kernel:
    zero_point = affine(node.input(0)).zero_point

    def root(x: Array) -> Array:
        if (x < zero_point).any():
            raise ChefError("a quantized root is not defined for negative values")
        return np.asarray(kernel(x))

    return root


def _infer_cast(node: Node) -> Spec:
    """Runtimes go by the output tensor; the options only say what a recipe leaves undeclared."""
    if node.operator.options is None:
        return Spec(node.output().type, node.input(0).shape)
    return Spec(declared_type(node, node.options.out_data_type), node.input(0).shape)


def _prepare_cast(node: Node) -> Kernel:
    require_supported(node.output(), MOVABLE)
    target = dtype(node.output())
    return lambda x: elementary.cast(x, target)


def _infer_bitcast(node: Node) -> Spec:
    source, type = node.input(0), node.output().type
    old, new = byte_size(source.type, 1), byte_size(type, 1)
    if not old or not new:
        raise UnsupportedError(f"no kernel from {source.type} to {type}")
    if old >= new:
        return Spec(type, source.shape if old == new else (*source.shape, old // new))
    require(source.shape[-1:] == (new // old,), f"the last dimension must be {new // old}")
    return Spec(type, source.shape[:-1])


def _prepare_bitcast(node: Node) -> Kernel:
    require_supported(node.output(), MOVABLE)
    target, shape = dtype(node.output()), node.output().shape
    return lambda x: x.ravel().view(target).reshape(shape)


def _prepare_fake_quant(node: Node) -> Kernel:
    options = node.options
    if options.narrow_range or not 1 <= options.num_bits <= 24:
        raise UnsupportedError("no kernel for a narrow range, or for other than 1 to 24 bits")
    arguments = (options.min, options.max, options.num_bits)
    return plain(node, lambda x: elementary.fake_quantize(x, *arguments))


RULES = {
    "ABS": rule(broadcast_output, _prepare_abs, (*_QUANTIZED_TOO, "INT32")),
    # LiteRT negates the stored values, whatever their quantization.
    "NEG": _unary(np.negative, (*_QUANTIZED_TOO, "FLOAT16", *INDICES)),
    "SIGN": _unary(np.sign, (*FLOAT, "FLOAT64", "INT32")),
    "CEIL": _unary(np.ceil, FLOAT),
    "FLOOR": _unary(np.floor, _HALF_TOO),
    "ROUND": _unary(np.rint, _HALF_TOO),
    "SQUARE": _unary(np.square, FLOAT),
    "SIN": _unary(elementary.rounded(np.sin), _HALF_TOO),
    "COS": _unary(elementary.rounded(np.cos), _HALF_TOO),
    "EXP": rule(broadcast_output, lambda node: real_function(node, elementary.exp), _QUANTIZED_TOO),
    "LOG": rule(broadcast_output, _prepare_log, _QUANTIZED_TOO),
    "SQRT": rule(broadcast_output, _prepare_sqrt, _QUANTIZED_TOO),
    "RSQRT": rule(
        broadcast_output, _prepare_rsqrt, _QUANTIZED_TOO, tflm={"INT16": _prepare_fixed_point_rsqrt}
    ),
    "CAST": rule(_infer_cast, _prepare_cast, (*MOVABLE, "INT4")),
    "BITCAST": rule(_infer_bitcast, _prepare_bitcast, MOVABLE),
    "FAKE_QUANT": rule(like_input, _prepare_fake_quant, FLOAT),
}
