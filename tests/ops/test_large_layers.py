"""Layers and elementwise operators of real sizes, which run in blocks, tiles and long runs."""

import numpy as np
import pytest

import chef
from chef.kernels.weighted import convolutions, image_blocks
from chef.model import Quantization
from tests.ops.differential import (
    Const,
    Fed,
    Out,
    assert_agrees,
    build,
    random_operand,
    random_quant,
    random_values,
    trials,
)
from tests.support import run_litert


@pytest.mark.parametrize("operator", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_convolutions_in_blocks(monkeypatch, operator):
    monkeypatch.setattr(convolutions, "_BLOCK_SUMS", 20_000)
    monkeypatch.setattr(image_blocks, "_WORTH_MARGINS", 5000)
    for rng in trials(25):
        batch, height, width = rng.choice([1, 1, 3]), *rng.choice([1, 5, 14, 37, 48], 2)
        depth, taps = rng.choice([3, 40, 130]), rng.choice([1, 3, 5], 2).clip(1, [height, width])
        axis, channels = (0, rng.choice([5, 72])) if operator == "CONV_2D" else (3, depth)
        shape = (1 if axis else channels, *taps, depth)
        x = Fed(
            random_values(rng, "INT8", (batch, height, width, depth)),
            Quantization(0.02, rng.choice([-128, 0, 9])),
        )
        scales = rng.uniform(0.001, 0.004, channels)
        weights = Const(
            rng.integers(-127, 128, shape, np.int8), Quantization(scales, [0] * channels, axis)
        )
        bias = Const(
            rng.integers(-9000, 9000, channels, np.int32),
            Quantization(scales * 0.02, [0] * channels),
        )
        options = {
            "padding": str(rng.choice(["SAME", "VALID"])),
            "fused_activation_function": str(rng.choice(["NONE", "RELU6"])),
            "stride_h": rng.integers(1, 3),
            "stride_w": rng.integers(1, 3),
        }
        assert_agrees(operator, [x, weights, bias], Out("INT8", Quantization(0.05, -7)), **options)


@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
@pytest.mark.parametrize("operator", ["SUB", "MUL"])
def test_an_operand_that_repeats_a_short_row(operator, type):
    for rng in trials(4):
        pixels, width = rng.choice([3136, 3137]), rng.choice([7, 96])
        whole, row = (random_operand(rng, type, s) for s in ((1, pixels, width), (1, width)))
        for inputs in [whole, row], [row, whole]:
            assert_agrees(operator, inputs, Out(type, random_quant(rng, type)))


def test_a_table_serves_the_values_that_have_a_result():
    x = Fed(np.zeros(9000, np.int8), Quantization(0.25, 0))
    model, _ = build("EXP", [x], Out("INT8", Quantization(0.1, -128)), version=2)
    interpreter, content = chef.Interpreter(model), chef.to_bytes(model)
    for low, high in (-5, 5), (-128, 3), (0, 60):
        inputs = [np.resize(np.arange(low, high, dtype=np.int8), 9000)]
        np.testing.assert_array_equal(interpreter.run(inputs), run_litert(content, inputs))
        with pytest.raises(chef.ChefError, match="overflows"):
            interpreter.run([np.full(9000, 127, np.int8)])


@pytest.mark.parametrize("zero", [0.0, -0.0])
def test_rounding_keeps_the_sign_only_of_a_zero(zero):
    model, inputs = build("ROUND", [np.float32([-0.2, zero, -0.5, -1.5, 2.5])], "FLOAT32")
    (ours,), (theirs,) = (
        chef.Interpreter(model).run(inputs),
        run_litert(chef.to_bytes(model), inputs),
    )
    assert ours.tobytes() == theirs.tobytes()
