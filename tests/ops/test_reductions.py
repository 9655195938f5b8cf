"""Reductions, normalizations, resizes and searches, against LiteRT. Integers must be equal."""

import numpy as np
import pytest

from chef.errors import ChefError
from chef.model import Quantization
from tests.ops.differential import (
    FLOAT_TOLERANCE,
    Const,
    Fed,
    Out,
    assert_agrees,
    each_type,
    ints,
    random_operand,
    random_quant,
    random_shape,
    random_values,
    run,
    trials,
)

FIXED_OUTPUTS = {
    "SOFTMAX": {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0), "INT16": (2**-15, 0)},
    "LOG_SOFTMAX": {"INT8": (1 / 16, 127), "UINT8": (1 / 16, 255)},
    "L2_NORMALIZATION": {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)},
}
# A sum's error grows with its terms, however small the sum itself is.
SUM_TOLERANCE = {"rtol": 1e-5, "atol": 1e-4}


@each_type("MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_ANY", "REDUCE_ALL")
def test_reduction(operator, type):
    for rng in trials(15):
        shape = random_shape(rng, 1, 4, 3 if operator == "REDUCE_PROD" else 7)
        x = random_operand(rng, type, shape)
        if type == "INT64":
            x = Fed(x.values >> 16)
        axes = rng.integers(-len(shape), len(shape), rng.integers(1, 4)).astype(np.int32)
        same = operator in ("REDUCE_MAX", "REDUCE_MIN") or rng.random() < 0.3
        assert_agrees(
            operator,
            [x, Const(axes) if rng.random() < 0.7 else axes],
            Out(type, x.quant if same else random_quant(rng, type, (2, 64))),
            keep_dims=rng.random() < 0.5,
            **SUM_TOLERANCE,
        )


@pytest.mark.parametrize("operator", ["MEAN", "SUM", "REDUCE_PROD", "REDUCE_MAX", "REDUCE_MIN"])
def test_reduction_of_special_inputs(operator):
    assert_agrees(operator, [np.zeros((2, 0), np.float32), ints(1)], "FLOAT32")
    assert_agrees(operator, [np.float32([[1, 2], [3, 4]]), ints()], "FLOAT32")
    assert_agrees(operator, [np.float32(2), ints(0)], "FLOAT32")
    assert_agrees(operator, [np.float32([[1, np.nan, 2], [np.inf] * 3]), ints(1)], "FLOAT32")


@each_type("ARG_MAX", "ARG_MIN")
def test_position_of_extreme(operator, type):
    for rng in trials(6):
        shape, result = (
            random_shape(rng, longest=20, most_rank=3),
            str(rng.choice(["INT32", "INT64"])),
        )
        x = rng.choice(random_values(rng, type, (6,)), shape)
        axis = ints(rng.integers(-len(shape), len(shape)))
        assert_agrees(operator, [x, axis], result, output_type=result)


@each_type("CUMSUM")
def test_cumsum(operator, type):
    for rng in trials(10):
        shape = random_shape(rng)
        inputs = [random_values(rng, type, shape), np.int32(rng.integers(-len(shape), len(shape)))]
        options = {"exclusive": rng.random() < 0.5, "reverse": rng.random() < 0.5}
        assert_agrees(operator, inputs, type, **options, **SUM_TOLERANCE)


@each_type("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in ("SUM", "PROD", "MAX", "MIN")))
def test_segments(operator, type):
    for rng in trials(5):
        shape = random_shape(rng)
        if operator == "SEGMENT_SUM":
            rest = [np.cumsum([0, *rng.integers(0, 2, shape[0] - 1)]).astype(np.int32)]
        else:
            rest = [rng.integers(-1, 4, shape[: rng.integers(1, 3)]).astype(np.int32), ints(5)]
        assert_agrees(operator, [random_values(rng, type, shape), *rest], type, **SUM_TOLERANCE)


def test_segment_out_of_range_is_an_error():
    with pytest.raises(ChefError, match="segment 2 is out of range"):
        run("UNSORTED_SEGMENT_SUM", [np.float32([1]), np.int32([2]), ints(2)], "FLOAT32")


@each_type(*FIXED_OUTPUTS)
def test_normalization_of_rows(operator, type):
    for rng in trials(15):
        shape = (*random_shape(rng, 0, 3), rng.integers(1, 200))
        x = Fed(random_values(rng, type, shape), random_quant(rng, type, (0.5, 200)))
        output = Out(type, x.quant and Quantization(*FIXED_OUTPUTS[operator][type]))
        options = {"beta": rng.uniform(0.2, 2)} if operator == "SOFTMAX" else {}
        assert_agrees(operator, [x], output, **options, **FLOAT_TOLERANCE)


@pytest.mark.parametrize("type", ["INT8", "UINT8"])
def test_softmax_from_8_to_16_bits(type):
    for rng in trials(8):
        output = Out("INT16", Quantization(2**-16, -32768))
        assert_agrees("SOFTMAX", [random_operand(rng, type, (5, 30))], output, beta=1.0)


def test_softmax_with_no_beta_gives_equal_shares_though_litert_aborts():
    x = Fed(np.uint8([0, 9, 80, 3]), Quantization(0.1, 0))
    (result,) = run("SOFTMAX", [x], Out("UINT8", Quantization(1 / 256, 0)), beta=0)
    assert result.tolist() == [64] * 4


@pytest.mark.parametrize("length", [512, 5000])
def test_softmax_of_a_long_flat_row_has_no_result_in_litert(length):
    x, output = Fed(np.zeros(length, np.uint8), Quantization(0.1, 0)), Quantization(1 / 256, 0)
    assert_agrees("SOFTMAX", [Fed(x.values[:511], x.quant)], Out("UINT8", output), beta=1.0)
    with pytest.raises(ChefError, match="runtime-overflow"):
        run("SOFTMAX", [x], Out("UINT8", output), beta=1.0)


@pytest.mark.parametrize("operator", ["MEAN", "SUM"])
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1, 224, 224, 3), (1, 2)),
        ((1, 224, 224, 1), (2, 1)),
        ((3, 50_000), (1,)),
        ((90, 2, 90), (0, 2)),
    ],
)
def test_long_float_sums_equal_litert_s_to_the_bit(operator, shape, axes):
    x = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
    assert_agrees(operator, [x, ints(*axes)], "FLOAT32")


def test_local_response_normalization():
    for rng in trials(8):
        options = {name: rng.uniform(0.1, 1.5) for name in ("bias", "alpha", "beta")}
        x, radius = random_values(rng, "FLOAT32", random_shape(rng, 4, 4, 8)), int(rng.integers(9))
        operator = "LOCAL_RESPONSE_NORMALIZATION"
        assert_agrees(operator, [x], "FLOAT32", radius=radius, **options, **FLOAT_TOLERANCE)


@pytest.mark.parametrize(("shape", "channel_axis"), [((2, 3, 4, 5), 3), ((2, 3, 7), 1)])
def test_instance_norm_by_its_definition(shape, channel_axis):
    for rng in trials(2):
        x = random_values(rng, "FLOAT32", shape)
        gamma, beta = random_values(rng, "FLOAT32", (2, shape[channel_axis]))
        options = {"epsilon": 0.01, "fused_activation_function": "RELU"}
        (result,) = run("INSTANCE_NORM", [x, Const(gamma), Const(beta)], "FLOAT32", **options)
        for batch, channel in np.ndindex(shape[0], shape[channel_axis]):
            plane = x[batch].take(channel, channel_axis - 1).astype(float)
            scaled = (plane - plane.mean()) / (plane.var() + 0.01) ** 0.5 * gamma[channel]
            got = result[batch].take(channel, channel_axis - 1)
            np.testing.assert_allclose(got, np.maximum(scaled + beta[channel], 0), atol=1e-5)


def test_rms_norm_by_its_definition():
    x, gamma = np.float32([[[3, -4], [0, 0]]]), Const(np.float32([1, 2]))
    (result,) = run("RMS_NORM", [x, gamma], "FLOAT32", epsilon=3.5)
    assert result.tolist() == [[[0.75, -2], [0, 0]]]


@each_type("RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR")
def test_resize(operator, type):
    modes = [(False, False), (True, False), (False, True), (True, True)]
    for rng in trials(15):
        x = random_operand(rng, type, (rng.integers(1, 3), *rng.integers(1, 14, 2), 3))
        corners, centres = modes[rng.integers(3 if operator == "RESIZE_BILINEAR" else 4)]
        inputs = [x, ints(*rng.integers(1, 30, 2))]
        options = {"align_corners": corners, "half_pixel_centers": centres}
        assert_agrees(operator, inputs, Out(type, x.quant), **options, **FLOAT_TOLERANCE)


@pytest.mark.parametrize("options", [{}, {"half_pixel_centers": True}])
def test_uint8_resizing_by_powers_of_two(options):
    for rng in trials(3):
        x = random_operand(rng, "UINT8", (1, 5, 6, 40))
        size = ints(*((5, 6) << rng.integers(0, 5, 2)))
        assert_agrees("RESIZE_BILINEAR", [x, size], Out("UINT8", x.quant), **options)


@each_type("TOPK_V2", "UNIQUE", "WHERE", "BUCKETIZE")
def test_search(operator, type):
    for rng in trials(6):
        shape = (12,) if operator == "UNIQUE" else random_shape(rng, longest=9, most_rank=3)
        few = random_values(rng, type, (5,))
        few[0] = 0
        x = rng.choice(few, shape)
        if operator == "TOPK_V2":
            assert_agrees(operator, [x, ints(rng.integers(1, shape[-1] + 1))], [type, "INT32"])
        elif operator == "UNIQUE":
            index = str(rng.choice(["INT32", "INT64"]))
            assert_agrees(operator, [x], [type, index], idx_out_type=index)
        elif operator == "WHERE":
            x.flat[0] = 1  # LiteRT's Python interface cannot read an empty dynamic output.
            assert_agrees(operator, [x], "INT64")
        else:
            assert_agrees(operator, [x], "INT32", boundaries=[-2.5, 0, 1, 1e9])


def test_rfft2d():
    for rng in trials(8):
        x = random_values(rng, "FLOAT32", random_shape(rng, 2, 3, 9))
        lengths = ints(2 ** rng.integers(0, 4), 2 ** rng.integers(1, 5))
        assert_agrees("RFFT2D", [x, lengths], "COMPLEX64", **SUM_TOLERANCE)


@each_type("COMPLEX_ABS", "REAL", "IMAG")
def test_parts_of_complex_numbers(operator, type):
    for rng in trials(2):
        result = "FLOAT32" if type == "COMPLEX64" else "FLOAT64"
        x = random_values(rng, type, random_shape(rng))
        assert_agrees(operator, [x], result, **FLOAT_TOLERANCE)
