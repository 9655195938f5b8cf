"""Pools and pads against the runtimes that they must equal."""

import os

import numpy as np
import pytest

import chef
from chef.kernels.tiled import cell_counts, padding, pooling, streaming, tiles
from chef.model import Quantization
from tests.ops.differential import Const, Fed, Out, build, random_quant, random_values
from tests.ops.pool_pad_cases import assert_same_bits, describe, pick, random_pad, random_pool
from tests.support import run_litert

RANDOM_MODELS = int(os.environ.get("TFLCHEF_RANDOM_MODELS", 400))


def assert_equals_litert(model, feeds, threads=1):
    got = chef.Interpreter(model, threads).run(feeds)[0]
    expected = run_litert(chef.to_bytes(model), feeds)[0]
    assert_same_bits(got, expected, model.graphs[0].operators[0].type, describe(model))


def random_model(seed):
    return (random_pad if seed % 4 == 0 else random_pool)(np.random.default_rng(seed))


def pool(operator, values, filter, stride, padding, quant=None, activation="NONE"):
    return build(
        operator,
        [Fed(values, quant)],
        Out(values.dtype.name.upper(), quant),
        padding=padding,
        filter_height=filter[0],
        filter_width=filter[1],
        stride_h=stride[0],
        stride_w=stride[1],
        fused_activation_function=activation,
    )


def forget_plans():
    for plan in pooling.plan_max, pooling.plan_average, pooling.plan_l2, padding.plan_pad:
        plan.cache_clear()


def test_random_models_equal_litert():
    for seed in range(RANDOM_MODELS):
        assert_equals_litert(*random_model(seed))


@pytest.mark.parametrize(("tile_bytes", "threads"), [(400, 1), (6000, 3)])
def test_results_do_not_depend_on_tiles_or_threads(monkeypatch, tile_bytes, threads):
    monkeypatch.setattr(tiles, "_TILE_BYTES", tile_bytes)
    monkeypatch.setattr(streaming, "_CHUNK_BYTES", tile_bytes)
    monkeypatch.setattr(cell_counts, "_SMALL_TABLE", 10)
    forget_plans()
    try:
        for seed in range(RANDOM_MODELS // 4):
            assert_equals_litert(*random_model(1_000_000 * threads + seed), threads)
    finally:
        forget_plans()


@pytest.mark.parametrize(
    ("operator", "type"),
    [
        ("MAX_POOL_2D", "FLOAT32"),
        ("MAX_POOL_2D", "INT8"),
        ("AVERAGE_POOL_2D", "FLOAT32"),
        ("AVERAGE_POOL_2D", "UINT8"),
        ("AVERAGE_POOL_2D", "INT16"),
        ("L2_POOL_2D", "FLOAT32"),
    ],
)
@pytest.mark.parametrize(
    ("shape", "filter", "stride", "padding"),
    [
        ((1, 270, 480, 3), (5, 5), (2, 2), "SAME"),
        ((2, 56, 56, 130), (3, 3), (2, 2), "VALID"),
        ((1, 90, 300, 2), (31, 17), (1, 3), "SAME"),
        ((1, 1080, 40, 1), (7, 5), (11, 11), "SAME"),
        ((2, 251, 257, 3), (251, 257), (1, 1), "VALID"),
        ((1, 60, 60, 80), (60, 60), (1, 1), "VALID"),
        ((1, 200, 210, 2), (150, 190), (40, 19), "SAME"),
        ((900, 7, 7, 1), (7, 7), (1, 1), "VALID"),
        ((1, 9000, 1, 12), (9, 1), (4, 1), "SAME"),
        ((1, 5, 4, 2), (60000, 31), (1, 2), "SAME"),
    ],
)
def test_large_and_odd_pools_equal_litert(operator, type, shape, filter, stride, padding):
    rng = np.random.default_rng(0)
    values, quant = random_values(rng, type, shape), random_quant(rng, type)
    assert_equals_litert(*pool(operator, values, filter, stride, padding, quant), threads=2)


@pytest.mark.parametrize("type", ["INT8", "UINT8", "INT16"])
@pytest.mark.parametrize("cells", [2, 6, 30, 31, 32, 128, 129, 256, 257, 4112, 4113, 8190, 8192])
def test_sums_at_and_beside_a_tie_round_like_litert(type, cells):
    """The counts lie on both sides of each change in the width of the arithmetic."""
    limits = np.iinfo(type.lower())
    levels = np.r_[limits.min : limits.min + 8, -2:2, limits.max - 8 : limits.max]
    levels = levels[levels >= limits.min]
    raised = np.array([0, cells // 2 - 1, cells // 2, cells // 2 + 1, cells])
    values = levels[:, None] + (np.arange(cells)[:, None, None] < raised)
    values = values.reshape(1, 1, cells, -1).astype(type.lower())
    quant = Quantization(1, 0)
    assert_equals_litert(*pool("AVERAGE_POOL_2D", values, (1, cells), (1, 1), "VALID", quant))


@pytest.mark.parametrize("value", [32767, -32767])
def test_the_largest_int16_window_equals_litert(value):
    values = np.full((1, 256, 256, 1), value, np.int16)
    quant = Quantization(1, 0)
    assert_equals_litert(*pool("AVERAGE_POOL_2D", values, (256, 256), (1, 1), "VALID", quant))


@pytest.mark.parametrize("activation", ["NONE", "RELU"])
@pytest.mark.parametrize("value", [-0.0, -1e-45])
def test_the_sign_of_a_zero_average_equals_litert(activation, value):
    values = np.full((1, 4, 4, 40), -0.0, np.float32)
    values[0, 0, 0] = value
    for size in (2, 2), (4, 4):
        case = pool("AVERAGE_POOL_2D", values, size, size, "VALID", None, activation)
        assert_equals_litert(*case)


@pytest.mark.parametrize("shape", [(0, 4, 4, 2), (1, 0, 4, 2), (1, 4, 4, 0)])
@pytest.mark.parametrize("operator", ["MAX_POOL_2D", "AVERAGE_POOL_2D"])
def test_empty_pools_equal_litert(operator, shape):
    assert_equals_litert(*pool(operator, np.zeros(shape, np.float32), (2, 2), (2, 2), "SAME"))


@pytest.mark.parametrize(
    ("type", "shape", "table"),
    [
        ("FLOAT32", (1, 300, 400, 3), [[0, 0], [3, 2], [2, 3], [0, 0]]),
        ("INT8", (1, 600, 700, 3), [[0, 0], [0, 0], [0, 0], [1, 1]]),
        ("INT16", (3, 70, 50, 130), [[1, 2], [9, 0], [0, 49], [7, 8]]),
        ("UINT8", (2_500_000,), [[400_000, 700_001]]),
    ],
)
@pytest.mark.parametrize("operator", ["PAD", "MIRROR_PAD"])
def test_large_pads_equal_litert(operator, type, shape, table):
    rng = np.random.default_rng(0)
    quant = random_quant(rng, type)
    inputs = [Fed(random_values(rng, type, shape), quant), Const(np.array(table, np.int32))]
    assert_equals_litert(*build(operator, inputs, Out(type, quant)), threads=2)


def test_samples_equal_tflite_micro():
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    for seed in range(RANDOM_MODELS // 4):
        rng = np.random.default_rng(seed)
        if seed % 3:
            activations = ("NONE", "RELU", "RELU6", "RELU_N1_TO_1")
            model, feeds = random_pool(rng, ("FLOAT32", "INT8", "INT16"), activations)
            model.graphs[0].tensors[1].quant = model.graphs[0].tensors[0].quant
        else:
            model, feeds = micro_pad(rng)
        got = chef.Interpreter(model).run(feeds)[0]
        # It allocates what the model declares.
        model.graphs[0].tensors[-1].shape = got.shape
        micro = runtime.Interpreter.from_bytes(bytes(chef.to_bytes(model)), arena_size=4 << 20)
        micro.set_input(feeds[0], 0)
        micro.invoke()
        operator = model.graphs[0].operators[0].type
        assert_same_bits(got, micro.get_output(0), operator, describe(model))


def micro_pad(rng):
    operator = pick(rng, ("PAD", "PADV2", "MIRROR_PAD"))
    mirrors = operator == "MIRROR_PAD"
    type = pick(rng, ("FLOAT32", "INT8") if mirrors else ("FLOAT32", "INT8", "INT16"))
    quant = random_quant(rng, type)
    values = random_values(rng, type, rng.integers(3, 7, 4))
    inputs = [Fed(values, quant), Const(rng.integers(0, 3, (4, 2), np.int32))]
    if operator == "PADV2":
        inputs.append(Const(random_values(rng, type, (1,)), quant))
    options = {"mode": pick(rng, ("REFLECT", "SYMMETRIC"))} if mirrors else {}
    return build(operator, inputs, Out(type, quant), **options)
