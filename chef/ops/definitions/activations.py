"""Activations that stand alone as operators."""

import functools
import math
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

import numpy as np

from chef.errors import InvalidError
from chef.kernels.numerics import elementary, quantized_elementwise, sigmoids
from chef.kernels.numerics.activation import clamper, quantized_bounds, real_bounds
from chef.kernels.numerics.elementary import from_c_library
from chef.kernels.numerics.scaling import Scaling
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    fixed_output_coding,
    one_scale_each,
    only_for,
    ranks,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    HALVES,
    MICRO_INT8,
    MICRO_INT16,
    Function,
    Numbers,
    activation_numbers,
    coded_output,
    demanding,
    elementwise,
    multiplier_numbers,
    offset_numbers,
    plain,
    quantized,
    real_function,
    scaling_of,
)
from chef.ops.definitions._simple import FLOAT, affine, broadcast, is_quantized, require
from chef.ops.drawing import Drawn, Flow, Learned
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, learned
from chef.ops.specification import QUANTIZED, Codings, Quantizing, scale_and_zero_point
from chef.ops.support import Check, Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type

_EIGHT_BITS_TOO = (*FLOAT, "INT8", "UINT8")
_ALL = (*FLOAT, *QUANTIZED)
_SCALED = demanding(one_scale_each, symmetric_int16)
_PROBABILITIES: Codings = {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0)}
_Q15: Codings = {"INT16": (2**-15, 0)}
# A scale passes if its logarithm is within 0.001 of -15.
_INT16_OUTPUT = fixed_output_coding(_Q15, 2**0.001 - 1)


def _relu_scaling(node: Node) -> Scaling:
    return scaling_of(node, node.arithmetic.float32_multipliers)


def _prepare_float_relu(node: Node, low: float | None, high: float | None) -> Kernel:
    clamp = clamper(low or 0, high or math.inf, np.dtype(np.float32))
    return lambda x: clamp(x.copy())


def _relu(name: str, activation: str, types: tuple[str, ...], **others: Any) -> Definition:
    def prepare(node: Node) -> Kernel:
        if node.input(0).type != "FLOAT32":
            scaling = _relu_scaling(node)
            return quantized(node, quantized_elementwise.requantize, scaling, activation)
        return _prepare_float_relu(node, *real_bounds(activation))

    def numbers(node: Node) -> Numbers:
        bounds = activation_numbers(node, activation)
        if not is_quantized(node.input(0)):
            return bounds
        ratio = quantized_elementwise.ratio(_relu_scaling(node))
        return bounds | offset_numbers(node, "input") | multiplier_numbers(output=ratio)

    usual: dict[str, Any] = {"litert": _SCALED, "kernel_numbers": numbers, "exact": True}
    return elementwise(name, prepare, types, **usual | others)


def _prepare_unscaled_relu6(node: Node) -> Kernel:
    """TFLite Micro clamps the stored values, and ignores the output's quantization."""
    low, high = quantized_bounds("RELU6", *affine(node.input(0)))
    return plain(node, lambda x: np.clip(x, low, high))


def _prepare_relu_0_to_1(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return _prepare_float_relu(node, 0, 1)
    requantize, scaling = quantized_elementwise.requantize, _relu_scaling(node)
    return quantized(node, lambda x, s: np.maximum(requantize(x, s), 0), scaling, "RELU_N1_TO_1")


def _leaky_scaling(node: Node) -> Scaling:
    """Alpha counts as the scale of a second operand that is 1."""
    scaling = _relu_scaling(node)
    return scaling._replace(second=type(scaling.first)(np.float32(node.options.alpha)))


def _prepare_leaky_relu(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, functools.partial(elementary.leaky_relu, alpha=node.options.alpha))
    return quantized(node, quantized_elementwise.leaky_relu, _leaky_scaling(node))


def _infer_prelu(node: Node) -> Spec:
    source, alpha = node.input(0), node.input(1)
    problem = f"its input is {source.type}, but alpha is {alpha.type}"
    if alpha.type != source.type and not (source.type in QUANTIZED and alpha.type in QUANTIZED):
        raise InvalidError(problem, "type-mismatch")
    problem = f"alpha of shape {list(alpha.shape)} is larger than the input"
    require(broadcast(source.shape, alpha.shape) == source.shape, problem)
    return Spec(source.type, source.shape)


def _prelu_scaling(node: Node) -> Scaling:
    return scaling_of(node, node.arithmetic.float32_multipliers, second=1)


def _prepare_prelu(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.prelu)
    return quantized(node, quantized_elementwise.prelu, _prelu_scaling(node))


def _check_alpha_type(node: Node) -> Iterator[Objection]:
    type, alpha = node.input(0).type, node.input(1).type
    if alpha != (wanted := "INT8" if type == "INT16" else type):
        yield misreads(node, f"reads the alpha of an {type} input as {wanted}, but it is {alpha}")


def _sloped_numbers(node: Node, scaling: Callable[[Node], Scaling], *inputs: str) -> Numbers:
    if not is_quantized(node.input(0)):
        return {}
    identity, alpha = (
        ratio(scaling(node))
        for ratio in (quantized_elementwise.ratio, quantized_elementwise.product_ratio)
    )
    return offset_numbers(node, *inputs) | multiplier_numbers(identity=identity, alpha=alpha)


def _prepare_hard_swish(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.hard_swish)
    return quantized(node, quantized_elementwise.hard_swish, scaling_of(node, in_float32=True))


def _check_hard_swish(node: Node) -> Iterator[Objection]:
    scale, out = (scale_and_zero_point(spec)[0] for spec in (node.input(0), node.output()))
    if node.input(0).type in QUANTIZED and 0 < out <= scale / 128:
        rule = f"needs an output scale above 1/128 of the input's, {scale / 128:.9g}, not {out:.9g}"
        yield refuses(node, "quantization", rule)


def _prepare_gelu(node: Node) -> Kernel:
    gelus = elementary.gelu, elementary.gelu_as_in_c
    approximate = node.options.approximate
    return real_function(node, *(functools.partial(f, approximate=approximate) for f in gelus))


def _check_gelu_zero_point(node: Node) -> Iterator[Objection]:
    if node.output().type == "INT16" and (zero_point := scale_and_zero_point(node.output())[1]):
        yield misreads(node, f"takes the zero point {zero_point} of its INT16 output for 0")


def _prepare_elu(node: Node) -> Kernel:
    return real_function(
        node, elementary.elu, lambda x: elementary.elu(x, from_c_library("expm1f"))
    )


def _check_logistic_scale(node: Node) -> Iterator[Objection]:
    """LiteRT's 8-bit table serves any zero point."""
    output = node.output()
    if output.type in QUANTIZED:
        wanted, scale = {**_Q15, **_PROBABILITIES}[output.type][0], scale_and_zero_point(output)[0]
        if scale != wanted:
            rule = f"needs the scale 1/{1 / wanted:g} for its {output.type} output, not {scale:.9g}"
            yield refuses(node, "quantization", rule)


def _sigmoid(
    name: str,
    functions: tuple[Function, Function, Function, Function],
    eight_bit: Codings,
    litert: Check,
    micro_int8: Check,
) -> Definition:
    """The functions are those for floats, LiteRT's 8-bit table, TFLite Micro's int8, and int16."""
    codings, (on_floats, for_table, on_int8, on_int16) = {**eight_bit, **_Q15}, functions

    def prepare(node: Node) -> Kernel:
        if node.input(0).type == "INT16":
            return quantized(node, on_int16, scaling_of(node))
        return real_function(node, on_floats, for_table)

    return elementwise(
        name,
        prepare,
        (*_ALL, *HALVES),
        infer=lambda node: coded_output(node, node.input(0).type, codings),
        quantizing=Quantizing(fixed=codings),
        version=FOR_INT8_AND_INT16,
        litert=demanding(*_SCALED.checks, litert),
        micro=Support(
            MICRO_INT16,
            (*_SCALED.checks, _INT16_OUTPUT, micro_int8),
            {"INT8": lambda node: quantized(node, on_int8, scaling_of(node))},
        ),
    )


def _draw_leaky_relu(dice: Random, x: Flow) -> Drawn:
    return Drawn([x], {"alpha": dice.choice((0.01, 0.1, 0.2, 0.5))})


_HARD_SWISH = (one_scale_each, _check_hard_swish)

DEFINITIONS = [
    _relu(
        "RELU",
        "RELU",
        _ALL,
        version=by_type(INT8=2, UINT8=2, INT16=3),
        micro=_SCALED._replace(types=MICRO_INT16),
    ),
    _relu(
        "RELU6",
        "RELU6",
        _ALL,
        version=FOR_INT8_AND_INT16,
        micro=Support(
            MICRO_INT16,
            (one_scale_each,),
            dict.fromkeys(("INT8", "INT16"), _prepare_unscaled_relu6),
        ),
        kernel_numbers=None,
    ),
    _relu("RELU_N1_TO_1", "RELU_N1_TO_1", _EIGHT_BITS_TOO),
    elementwise("RELU_0_TO_1", _prepare_relu_0_to_1, _EIGHT_BITS_TOO, litert=_SCALED, exact=True),
    elementwise(
        "LEAKY_RELU",
        _prepare_leaky_relu,
        _ALL,
        version=by_type(INT16=2),
        version_16x8=lambda _: 2,
        draw=_draw_leaky_relu,
        litert=_SCALED,
        micro=Support(MICRO_INT16, (one_scale_each,)),
        kernel_numbers=lambda node: _sloped_numbers(node, _leaky_scaling, "input"),
    ),
    elementwise(
        "PRELU",
        _prepare_prelu,
        _ALL,
        (INPUT, learned("alpha")),
        infer=_infer_prelu,
        draw=lambda dice, x: Drawn([x, Learned(drawing.partner(dice, x).shape)]),
        litert=demanding(one_scale_each, _check_alpha_type),
        micro=Support(
            MICRO_INT16, (one_scale_each, _check_alpha_type, only_for(FLOAT, ranks(most=4)))
        ),
        kernel_numbers=lambda node: _sloped_numbers(node, _prelu_scaling, "input", "alpha"),
    ),
    elementwise(
        "HARD_SWISH",
        _prepare_hard_swish,
        _EIGHT_BITS_TOO,
        litert=demanding(*_HARD_SWISH),
        micro=Support(MICRO_INT8, _HARD_SWISH),
    ),
    elementwise(
        "ELU",
        _prepare_elu,
        MICRO_INT8,
        litert=_SCALED,
        micro=_SCALED._replace(
            kernels={"INT8": lambda node: real_function(node, elementary.elu_by_exp)}
        ),
    ),
    elementwise(
        "GELU",
        _prepare_gelu,
        (*_ALL, "FLOAT16"),
        coarse=("INT16",),
        version=by_type(INT8=2, UINT8=2, FLOAT16=3),
        draw=lambda dice, x: Drawn([x], drawing.flags(dice, "approximate")),
        litert=demanding(one_scale_each, _check_gelu_zero_point),
    ),
    _sigmoid(
        "LOGISTIC",
        (
            functools.partial(elementary.logistic, exp=np.exp),
            elementary.logistic,
            sigmoids.logistic_8_bit,
            sigmoids.logistic_16_bit,
        ),
        _PROBABILITIES,
        _check_logistic_scale,
        fixed_output_coding({"INT8": _PROBABILITIES["INT8"]}, zero_point=True),
    ),
    _sigmoid(
        "TANH",
        (np.tanh, lambda x: from_c_library("tanhf")(x), sigmoids.tanh_8_bit, sigmoids.tanh_16_bit),
        {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)},
        _INT16_OUTPUT,
        fixed_output_coding({"INT8": (1 / 128, 0)}),
    ),
]
