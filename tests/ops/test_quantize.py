import numpy as np
import pytest

import chef
from chef.model import Quantization
from chef.model.sparsity import sparsify
from tests.ops.differential import (
    Const,
    Fed,
    Out,
    assert_agrees,
    build,
    random_quant,
    random_shape,
    random_values,
    run,
)
from tests.ops.weighted import pick, seeded, some
from tests.support import run_litert

STORED = ["INT8", "UINT8", "INT16"]


def per_channel(rng, type, shape):
    axis = some(rng, 0, len(shape) - 1)
    each = [random_quant(rng, type) for _ in range(shape[axis])]
    return Quantization([q.scale for q in each], [q.zero_point for q in each], axis)


@pytest.mark.parametrize("type", STORED)
def test_quantize(type):
    rng = seeded(type)
    for _ in range(30):
        shape = random_shape(rng, longest=9)
        quant = pick(rng, random_quant(rng, type), per_channel(rng, type, shape))
        values = random_values(rng, "FLOAT32", shape)
        ties = (rng.integers(-99, 99, shape) + 0.5).astype(np.float32) * quant.scale[0]
        assert_agrees("QUANTIZE", [pick(rng, values, ties)], Out(type, quant))


@pytest.mark.parametrize(("harmless", "zero_point"), [([-np.inf, -1e30], 3), ([np.inf, 1e30], -3)])
def test_quantize_refuses_the_overflows_that_do_harm(harmless, zero_point):
    output = Out("INT8", Quantization(0.5, zero_point))
    assert_agrees("QUANTIZE", [np.float32(harmless)], output)
    for value in (-harmless[0], -harmless[1], np.nan):
        with pytest.raises(chef.ChefError, match="overflows.*runtime-overflow"):
            run("QUANTIZE", [np.float32([1, value])], output)


@pytest.mark.parametrize(
    "types",
    [
        *(f"{source} {target}" for source in ("INT8", "UINT8") for target in STORED),
        *("INT16 INT8", "INT16 INT16", "INT16 INT32", "INT32 INT8", "INT32 INT16"),
    ],
)
def test_requantize(types):
    rng, (source, target) = seeded(types), types.split()
    for _ in range(20):
        before, after = (random_quant(rng, type.replace("32", "16")) for type in (source, target))
        if pick(rng, True, False):
            after.scale = before.scale * np.float32(pick(rng, 1, 2, 0.5, 8))
        values = random_values(rng, source.replace("32", "16"), (300,)).astype(source.lower())
        assert_agrees("QUANTIZE", [Fed(values, before)], Out(target, after))


@pytest.mark.parametrize(
    ("source", "target", "moved"), [("INT8", "UINT8", 128), ("UINT8", "INT8", -128)]
)
def test_changing_only_the_sign(source, target, moved):
    x = Fed(np.arange(256).astype(source.lower()), Quantization(0.3, 5 - min(moved, 0)))
    assert_agrees("QUANTIZE", [x], Out(target, Quantization(0.3, 5 + max(moved, 0))))


@pytest.mark.parametrize("type", STORED)
def test_dequantize(type):
    rng = seeded(type)
    for _ in range(30):
        shape = random_shape(rng)
        quant = random_quant(rng, type)
        if type != "INT16":
            quant = pick(rng, quant, per_channel(rng, type, shape))
        operand = pick(rng, Fed, Const)(random_values(rng, type, shape), quant)
        assert_agrees("DEQUANTIZE", [operand], "FLOAT32")


@pytest.mark.parametrize("type", ["INT4", "UINT4", "INT2"])
def test_dequantize_packed(type):
    operand = Const(random_values(seeded(type), type, (4, 6)), Quantization(0.3, 1), type)
    assert_agrees("DEQUANTIZE", [operand], "FLOAT32")


def test_dequantize_float16():
    values = seeded().normal(0, 100, (5, 7)).astype(np.float16)
    assert_agrees("DEQUANTIZE", [Const(values)], "FLOAT32")


@pytest.mark.parametrize("type", ["FLOAT32", "FLOAT16", "INT8"])
def test_densify(type):
    rng = seeded(type)
    dense = random_values(rng, type, (3, 4, 5))
    dense[rng.random(dense.shape) < 0.7] = 0
    model, _ = build("DENSIFY", [Const(dense)], type)
    tensor = model.graphs[0].tensors[0]
    stored, tensor.sparsity = sparsify(dense)
    tensor.data = stored
    (ours,) = chef.Interpreter(model).run([])
    np.testing.assert_array_equal(ours, dense)
    np.testing.assert_array_equal(ours, run_litert(chef.to_bytes(model), [])[0])


def test_an_output_without_a_scale_is_invalid():
    with pytest.raises(chef.ChefError, match="output is INT8, and needs a scale"):
        run("QUANTIZE", [np.float32([1])], "INT8")
