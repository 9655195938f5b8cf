"""Quantized operators without weights under the tflm arithmetic, against TFLite Micro."""

import numpy as np
import pytest

import chef
from chef.ops.arithmetic import MICRO
from chef.ops.registry import all_definitions
from tests.ops.differential import (
    Fed,
    Out,
    build,
    each_type,
    infer,
    ints,
    random_operand,
    random_quant,
    trials,
)

runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")

SHAPE = (1, 8, 8, 32)
OPTIONS = {"SOFTMAX": {"beta": 1.0}, "LEAKY_RELU": {"alpha": 0.2}}


@each_type(
    *("ADD", "SUB", "MUL", "SQUARED_DIFFERENCE", "PRELU", "ABS", "RSQRT", "RELU", "RELU6"),
    *("LEAKY_RELU", "ELU", "HARD_SWISH", "LOGISTIC", "TANH", "SOFTMAX", "LOG_SOFTMAX"),
    *("L2_NORMALIZATION", "MEAN", "SUM"),
    where=lambda _, type: type in ("INT8", "INT16"),
    arithmetic=MICRO,
)
def test_equals_tflite_micro(operator, type):
    for rng in trials(8):
        x, options = random_operand(rng, type, SHAPE), OPTIONS.get(operator, {})
        inputs = [x]
        if operator == "RSQRT":
            inputs = [Fed(np.maximum(x.values, x.quant.zero_point.astype(x.values.dtype)), x.quant)]
        elif operator in ("MEAN", "SUM"):
            inputs.append(ints(1))
        elif len(all_definitions()[operator].inputs) == 2:
            inputs.append(random_operand(rng, "INT8" if operator == "PRELU" else type, SHAPE))
        (spec,) = infer(operator, inputs, **options)
        output = Out(type, spec.quant or random_quant(rng, type), spec.shape)
        model, feeds = build(operator, inputs, output, **options)
        micro = runtime.Interpreter.from_bytes(bytes(chef.to_bytes(model)), arena_size=1 << 18)
        for position, values in enumerate(feeds):
            micro.set_input(values.copy(), position)
        micro.invoke()
        (ours,) = chef.Interpreter(model, arithmetic="tflm").run(feeds)
        np.testing.assert_array_equal(ours, micro.get_output(0))
