"""Activations that stand alone as operators."""

import functools
import math
from collections.abc import Callable

import numpy as np

from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.numerics.activation import quantized_bounds, real_bounds
from chef.ops.definitions._elementwise import (
    Function,
    broadcast_output,
    plain,
    quantized,
    real_function,
)
from chef.ops.definitions._simple import FLOAT, QUANTIZED, Codings, affine, fixed_output, rule
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel, Rule

_EIGHT_BITS_TOO = (*FLOAT, "INT8", "UINT8")
_ALL = (*FLOAT, *QUANTIZED)


def _relu(activation: str) -> Callable[[Node], Kernel]:
    def prepare(node: Node) -> Kernel:
        if node.input(0).type != "FLOAT32":
            return quantized(node, quantized_elementwise.requantize, activation)
        low, high = real_bounds(activation)
        return plain(node, lambda x: np.clip(x, low, high or math.inf))

    return prepare


def _prepare_unscaled_relu6(node: Node) -> Kernel:
    """TFLite Micro clamps the stored values, and ignores the output's quantization."""
    low, high = quantized_bounds("RELU6", *affine(node.input(0)))
    return plain(node, lambda x: np.clip(x, low, high))


def _prepare_relu_0_to_1(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, lambda x: np.clip(x, 0, 1))
    requantize = quantized_elementwise.requantize
    return quantized(node, lambda *operands: np.maximum(requantize(*operands), 0), "RELU_N1_TO_1")


def _prepare_leaky_relu(node: Node) -> Kernel:
    alpha = node.options.alpha
    if node.input(0).type == "FLOAT32":
        return plain(node, functools.partial(elementary.leaky_relu, alpha=alpha))
    return quantized(node, functools.partial(quantized_elementwise.leaky_relu, alpha=alpha))


def _prepare_hard_swish(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.hard_swish)
    return quantized(node, quantized_elementwise.hard_swish)


def _prepare_gelu(node: Node) -> Kernel:
    approximate = node.options.approximate
    return real_function(node, lambda x: elementary.gelu(x, approximate))


def _sigmoid(on_floats: Function, on_int16: Function, codings: Codings) -> Rule:
    def infer(node: Node) -> Spec:
        # The 8-bit tables serve any output quantization, so there it is only a convention.
        type = node.input(0).type
        return fixed_output(node, type, {**codings, "INT16": (2**-15, 0)}, type == "INT16")

    def prepare(node: Node) -> Kernel:
        if node.input(0).type == "INT16":
            return quantized(node, lambda x, source, _target: on_int16(x, source))
        return real_function(node, on_floats)

    return rule(infer, prepare, (*_ALL, "FLOAT16"))


RULES = {
    "RELU": rule(broadcast_output, _relu("RELU"), _ALL),
    "RELU6": rule(
        broadcast_output,
        _relu("RELU6"),
        _ALL,
        tflm=dict.fromkeys(("INT8", "INT16"), _prepare_unscaled_relu6),
    ),
    "RELU_N1_TO_1": rule(broadcast_output, _relu("RELU_N1_TO_1"), _EIGHT_BITS_TOO),
    "RELU_0_TO_1": rule(broadcast_output, _prepare_relu_0_to_1, _EIGHT_BITS_TOO),
    "LEAKY_RELU": rule(broadcast_output, _prepare_leaky_relu, _ALL),
    "HARD_SWISH": rule(broadcast_output, _prepare_hard_swish, _EIGHT_BITS_TOO),
    "ELU": rule(
        broadcast_output, lambda node: real_function(node, elementary.elu), (*FLOAT, "INT8")
    ),
    # LiteRT's int16 table depends on the last bit of its C library's erfc and tanh.
    "GELU": rule(broadcast_output, _prepare_gelu, (*_EIGHT_BITS_TOO, "FLOAT16")),
    "LOGISTIC": _sigmoid(
        elementary.logistic,
        quantized_elementwise.logistic_16_bit,
        {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0)},
    ),
    "TANH": _sigmoid(
        elementary.tanh,
        quantized_elementwise.tanh_16_bit,
        {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)},
    ),
}
