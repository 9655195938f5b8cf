"""Every layer with every pairing of types, rightly quantized or with one thing twisted."""

import itertools
from typing import NamedTuple

import numpy as np

import chef
from chef.model import Quantization
from chef.model.dtypes import dtype_of, integer_range
from tests.ops.differential import Const, Fed, Out, build, ints
from tests.ops.random_cases import Case, Operand
from tests.ops.weighted import seeded

IMAGE, CHANNELS = (2, 3, 3, 4), 4
WINDOWS = {"stride_h": 1, "stride_w": 1, "padding": "SAME"}
# The shapes of the input and the weights, the axis of the channels, and the options.
LAYERS = {
    "CONV_2D": (IMAGE, (4, 2, 2, 4), 0, WINDOWS),
    "DEPTHWISE_CONV_2D": (IMAGE, (1, 2, 2, 4), 3, WINDOWS | {"depth_multiplier": 1}),
    "TRANSPOSE_CONV": (IMAGE, (4, 2, 2, 4), 0, WINDOWS),
    "FULLY_CONNECTED": ((3, 8), (4, 8), 0, {}),
    "BATCH_MATMUL": ((2, 3, 8), (8, 4), 1, {}),
}
INPUTS = ("FLOAT32", "INT8", "UINT8", "INT16")
WEIGHTS = (*INPUTS, "INT4", "INT2", "UINT4")
BIASES = ("omitted", "absent", "FLOAT32", "INT16", "INT32", "INT64")
# An operand that gets a zero point, a stated type for the bias, or another type for the output.
TWISTS = ("", "weights", "input", "output", "bias", "INT32", "INT64", "to INT8", "to INT16")


class Form(NamedTuple):
    operator: str
    input: str
    weights: str
    bias: str
    per_channel: bool
    twist: str

    def makes_sense(self):
        operator, x, weights, bias, per_channel, twist = self
        if operator == "BATCH_MATMUL" and bias != "absent":
            return False
        if weights == "FLOAT32" and (x != "FLOAT32" or per_channel or twist):
            return False
        if x == "FLOAT32":
            return bias in BIASES[:3] and twist in TWISTS[:2]
        if twist.startswith("INT"):
            return x == "INT16" and bias != "FLOAT32" and operator[0] not in "BD"
        if twist.startswith("to") and (operator != "FULLY_CONNECTED" or twist == f"to {x}"):
            return False
        return bias != "FLOAT32" and (twist != "bias" or bias.startswith("INT"))


def all_forms():
    choices = itertools.product(LAYERS, INPUTS, WEIGHTS, BIASES, (False, True), TWISTS)
    return [form for form in itertools.starmap(Form, choices) if form.makes_sense()]


def case_of(form):
    rng, (input_shape, weights_shape, axis, _) = seeded(*form), LAYERS[form.operator]
    x = _operand(rng, form.input, input_shape, 1, form.twist == "input")
    scales = CHANNELS if form.per_channel else 1
    # Symmetric hybrid weights are signed, whatever their type is called.
    relabelled = (form.input, form.weights, form.twist) == ("FLOAT32", "UINT8", "")
    type = "INT8" if relabelled else form.weights
    weights = _operand(rng, type, weights_shape, 1, form.twist == "weights", scales, axis)
    bias = _bias(rng, form.bias, x, weights)
    in_floats = _model(form, *(o and o.in_floats() for o in (x, weights, bias)), "FLOAT32")
    real = chef.Interpreter(in_floats[0]).run(in_floats[1])
    if relabelled:
        weights = weights._replace(type="UINT8", values=weights.values.view(np.uint8))
    if form.twist == "bias":
        bias.quant.zero_point = bias.quant.zero_point + 3
    type = form.twist[3:] if form.twist.startswith("to") else form.input
    quant = _operand(rng, type, (), 6, form.twist == "output").quant
    stated = {"quantized_bias_type": form.twist} if form.twist.startswith("INT") else {}
    model, inputs = _model(form, x, weights, bias, Out(type, quant, real[0].shape), **stated)
    return Case(model, inputs, real, form.input)


def _operand(rng, type, shape, width, off_centre, scales=1, axis=0):
    if type == "FLOAT32":
        return Operand(type, rng.uniform(-width, width, shape).astype(np.float32))
    low, high = integer_range(type)
    zero_point = (low + high + 1) // 2 + off_centre * -(-(high - low) // 8)
    values = rng.integers(low + 1, high, shape, endpoint=True).astype(dtype_of(type))
    steps = 2 * width / (high - low) * rng.uniform(0.7, 1.3, scales)
    return Operand(type, values, Quantization(steps, [zero_point] * scales, axis * (scales > 1)))


def _bias(rng, type, x, weights):
    real = rng.uniform(-1, 1, CHANNELS).astype(np.float32)
    if not type.startswith("INT"):
        return Operand(type, real) if type == "FLOAT32" else None
    scales = weights.quant.scale * x.quant.scale
    values = (real.astype(float) / scales).clip(*integer_range(type)).astype(dtype_of(type))
    return Operand(type, values, Quantization(scales, [0] * scales.size))


def _model(form, x, weights, bias, output, **options):
    inputs = [Fed(x.values, x.quant), Const(weights.values, weights.quant, weights.type)]
    if form.operator == "TRANSPOSE_CONV":
        inputs = [ints(*IMAGE), *inputs[::-1]]
    if form.bias != "absent":
        inputs.append(bias and Const(bias.values, bias.quant))
    return build(form.operator, inputs, output, **LAYERS[form.operator][3], **options)
