"""Random operands for the operators that have weights."""

import math

import numpy as np

from chef.model import Quantization
from tests.ops.differential import Const, Fed, Out, random_quant, random_values

ACTIVATIONS = ["NONE", "RELU", "RELU6", "RELU_N1_TO_1"]
TOLERANCE = {"rtol": 1e-5, "atol": 1e-4}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some(rng, least, most):
    return int(rng.integers(least, most, endpoint=True))


def operands(rng, form, input_shape, weights_shape, channel_axis):
    """The input, weights, bias and output of a form such as "INT16 INT8 INT64 per-channel"."""
    input_type, weights_type, bias_type, *marks = form.split()
    channels = weights_shape[channel_axis]
    x = Fed(random_values(rng, input_type, input_shape), random_quant(rng, input_type))
    values, quant = random_values(rng, weights_type, weights_shape, 0.5), None
    if weights_type != "FLOAT32":
        count = channels if "per-channel" in marks else 1
        taps = math.prod(weights_shape) // channels
        largest = {"INT4": 8, "INT2": 2, "INT16": 32768}.get(weights_type, 128)
        scales = rng.uniform(0.3, 1.5, count) / largest / math.sqrt(taps)
        offset = some(rng, 100, 150) if weights_type == "UINT8" else 0
        offset = some(rng, -20, 20) if "offset" in marks else offset
        if input_type == "FLOAT32":
            # LiteRT's vector code relies on the specification's range, which leaves out -128.
            values[values == (128 if weights_type == "UINT8" else -128)] = 0
            offset = 0
        axis = channel_axis % len(weights_shape)
        quant = Quantization(scales, [offset] * count, axis if count > 1 else 0)
    weights = Fed(values, quant) if "fed" in marks else Const(values, quant, weights_type)
    if bias_type == "FLOAT32":
        bias = Const(random_values(rng, "FLOAT32", (channels,)))
    elif bias_type == "none":
        bias = None
    else:
        scales = quant.scale * x.quant.scale
        stored = (rng.normal(0, 0.5, channels) / scales).astype(bias_type.lower())
        bias = Const(stored, Quantization(scales, [0] * scales.size))
    output_type = next((mark[3:] for mark in marks if mark.startswith("to-")), input_type)
    return x, weights, bias, Out(output_type, random_quant(rng, output_type, (4.0, 16.0)))


def seeded(*words):
    return np.random.default_rng(list(" ".join(map(str, words)).encode()))
