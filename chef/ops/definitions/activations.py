"""Activations that stand alone as operators."""

import functools
import math
from random import Random

import numpy as np

from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.numerics.activation import quantized_bounds, real_bounds
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import (
    Function,
    elementwise,
    plain,
    quantized,
    real_function,
)
from chef.ops.definitions._simple import FLOAT, affine, fixed_output
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.specification import QUANTIZED, Codings, Quantizing
from chef.ops.support import Kernel, Prepare, Support
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type

_EIGHT_BITS_TOO = (*FLOAT, "INT8", "UINT8")
_ALL = (*FLOAT, *QUANTIZED)


def _relu(activation: str) -> Prepare:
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


def _sigmoid(name: str, on_floats: Function, on_int16: Function, eight_bit: Codings) -> Definition:
    codings = {**eight_bit, "INT16": (2**-15, 0)}

    def infer(node: Node) -> Spec:
        # The 8-bit tables serve any output quantization, so there it is only a convention.
        type = node.input(0).type
        return fixed_output(node, type, codings, type == "INT16")

    def prepare(node: Node) -> Kernel:
        if node.input(0).type == "INT16":
            return quantized(node, lambda x, source, _target: on_int16(x, source))
        return real_function(node, on_floats)

    return elementwise(
        name,
        prepare,
        (*_ALL, "FLOAT16"),
        infer=infer,
        quantizing=Quantizing(fixed=codings),
        version=FOR_INT8_AND_INT16,
        micro=Support(),
    )


def _draw_leaky_relu(dice: Random, x: Flow) -> Drawn:
    return Drawn([x], {"alpha": dice.choice((0.01, 0.1, 0.2, 0.5))})


DEFINITIONS = [
    elementwise(
        "RELU", _relu("RELU"), _ALL, version=by_type(INT8=2, UINT8=2, INT16=3), micro=Support()
    ),
    elementwise(
        "RELU6",
        _relu("RELU6"),
        _ALL,
        version=FOR_INT8_AND_INT16,
        micro=Support(kernels=dict.fromkeys(("INT8", "INT16"), _prepare_unscaled_relu6)),
    ),
    elementwise("RELU_N1_TO_1", _relu("RELU_N1_TO_1"), _EIGHT_BITS_TOO),
    elementwise("RELU_0_TO_1", _prepare_relu_0_to_1, _EIGHT_BITS_TOO),
    elementwise(
        "LEAKY_RELU",
        _prepare_leaky_relu,
        _ALL,
        version=by_type(INT16=2),
        draw=_draw_leaky_relu,
        micro=Support(),
    ),
    elementwise("HARD_SWISH", _prepare_hard_swish, _EIGHT_BITS_TOO, micro=Support()),
    elementwise(
        "ELU", lambda node: real_function(node, elementary.elu), (*FLOAT, "INT8"), micro=Support()
    ),
    # LiteRT's int16 table depends on the last bit of its C library's erfc and tanh.
    elementwise(
        "GELU",
        _prepare_gelu,
        (*_EIGHT_BITS_TOO, "FLOAT16"),
        version=by_type(INT8=2, UINT8=2, FLOAT16=3),
        draw=lambda dice, x: Drawn([x], drawing.flags(dice, "approximate")),
    ),
    _sigmoid(
        "LOGISTIC",
        elementary.logistic,
        quantized_elementwise.logistic_16_bit,
        {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0)},
    ),
    _sigmoid(
        "TANH",
        elementary.tanh,
        quantized_elementwise.tanh_16_bit,
        {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)},
    ),
]
