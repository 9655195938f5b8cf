import struct
import tracemalloc

import numpy as np
import pytest

import chef
from chef.model import Quantization, Tensor
from chef.ops.registry import all_definitions
from chef.runtimes.protocol import Call
from tests.ops.differential import Const, Fed, Out, assert_agrees, ints, node_of, run, trials
from tests.ops.weighted import ACTIVATIONS, TOLERANCE, operands, pick, seeded, some

FORMS = [
    "FLOAT32 FLOAT32 FLOAT32",
    "FLOAT32 FLOAT32 FLOAT32 fed",
    "FLOAT32 INT8 FLOAT32 per-channel",
    "UINT8 UINT8 INT32",
    "INT8 INT8 INT32",
    "INT8 INT8 INT32 per-channel",
    "INT8 INT8 INT32 per-channel fed",
    "INT16 INT8 INT64 per-channel",
]


def window_options(rng, dilated=True):
    options = {
        "padding": pick(rng, "SAME", "VALID"),
        "stride_h": some(rng, 1, 3),
        "stride_w": some(rng, 1, 3),
        "fused_activation_function": pick(rng, *ACTIVATIONS),
    }
    if dilated:
        options |= {"dilation_h_factor": some(rng, 1, 2), "dilation_w_factor": some(rng, 1, 2)}
    return options


def image(rng, channels):
    return some(rng, 1, 3), some(rng, 7, 12), some(rng, 7, 12), channels


@pytest.mark.parametrize(
    "form",
    [
        *FORMS,
        "FLOAT32 INT8 FLOAT32",
        "FLOAT32 INT4 FLOAT32 per-channel",
        "INT8 INT4 INT32 per-channel",
        "INT16 INT4 INT64 per-channel",
        "INT16 INT8 INT32 per-channel",
    ],
)
def test_convolution(form):
    rng = seeded(form)
    for _ in range(25):
        groups = 1 if form == "FLOAT32 INT8 FLOAT32" else pick(rng, 1, 1, 2, 3)
        depth, options = some(rng, 1, 5), window_options(rng)
        filters = (groups * some(rng, 2, 4), some(rng, 1, 4), some(rng, 1, 4), depth)
        *inputs, output = operands(rng, form, image(rng, groups * depth), filters, 0)
        if form.startswith("INT16 INT8 INT32"):
            options["quantized_bias_type"] = "INT32"
        assert_agrees("CONV_2D", inputs, output, **TOLERANCE, **options)


@pytest.mark.parametrize(
    "form", [*FORMS, "INT8 INT4 INT32 per-channel", "FLOAT32 FLOAT32 none", "INT8 INT8 none"]
)
def test_depthwise(form):
    rng = seeded(form)
    for _ in range(25):
        depth, multiplier = some(rng, 1, 5), some(rng, 1, 3)
        filters = (1, some(rng, 1, 4), some(rng, 1, 4), depth * multiplier)
        *inputs, output = operands(rng, form, image(rng, depth), filters, 3)
        inputs = [operand for operand in inputs if operand is not None]
        options = window_options(rng) | {"depth_multiplier": multiplier}
        assert_agrees("DEPTHWISE_CONV_2D", inputs, output, **TOLERANCE, **options)


@pytest.mark.parametrize(
    "form",
    [*FORMS, "FLOAT32 INT8 FLOAT32", "INT16 INT8 none", "INT16 INT8 INT32", "INT8 INT8 none"],
)
def test_transposed(form):
    rng = seeded(form)
    for _ in range(25):
        options, size = window_options(rng, dilated=False), image(rng, some(rng, 1, 4))
        filters = (size[3], some(rng, 1, 4), some(rng, 1, 4), some(rng, 1, 5))
        inner = [
            -(-(length - (taps - 1) * (options["padding"] == "VALID")) // options[stride])
            for length, taps, stride in zip(size[1:], filters[1:], ("stride_h", "stride_w"))
        ]
        x, weights, bias, output = operands(rng, form, (size[0], *inner, filters[3]), filters, 0)
        sizes = pick(rng, ints(*size), np.array(size, np.int32))
        if form == "INT16 INT8 INT32":
            options["quantized_bias_type"] = "INT32"
        inputs = [sizes, weights, x] + ([bias] if bias else [])
        assert_agrees("TRANSPOSE_CONV", inputs, output, **TOLERANCE, **options)


@pytest.mark.parametrize("form", ["FLOAT32 FLOAT32 FLOAT32", "INT8 INT8 INT32 per-channel"])
@pytest.mark.parametrize("shape", [(2, 75, 61, 24), (50, 9, 9, 24), (1, 3, 1500, 24)])
@pytest.mark.parametrize("stride", [1, 2])
def test_inputs_of_many_blocks(form, shape, stride):
    rng, options = seeded(form), {"stride_h": stride, "stride_w": stride}
    *inputs, output = operands(rng, form, shape, (40, 3, 2, 24), 0)
    assert_agrees("CONV_2D", inputs, output, **TOLERANCE, **options)
    *inputs, output = operands(rng, form, shape, (1, 3, 3, 48), 3)
    assert_agrees("DEPTHWISE_CONV_2D", inputs, output, **TOLERANCE, **options)


def test_sums_beyond_float32_stay_exact():
    rng, depth = seeded("large"), 4000
    x = Fed(rng.integers(100, 128, (1, 4, 4, depth), np.int8), Quantization(1.0, -128))
    x.values[...] = x.values[0, 0, 0]
    x.values[..., 0] = np.arange(16).reshape(4, 4)
    weights = rng.integers(100, 128, (1, 1, 1, depth), np.int8)
    weights[..., 0] = 1
    total = (x.values[0, 0, 0].astype(int) + 128) @ weights.ravel().astype(int)
    inputs = [
        x,
        Const(weights, Quantization(1.0, 0)),
        Const(np.int32([-total]), Quantization(1, 0)),
    ]
    output = Out("INT8", Quantization(1.0, 0))
    (result,) = assert_agrees("CONV_2D", inputs, output, stride_h=1, stride_w=1)
    assert result.ravel().tolist() == list(range(16))


def test_an_empty_batch():
    inputs = [np.zeros((0, 4, 4, 2), np.float32), Const(np.ones((3, 1, 1, 2), np.float32))]
    assert run("CONV_2D", inputs, "FLOAT32", stride_h=1, stride_w=1)[0].shape == (0, 4, 4, 3)


@pytest.mark.parametrize(
    ("filters", "bias", "options", "message"),
    [
        ((3, 1, 1, 3), 3, {}, "input has 4 channels, its filter 3"),
        ((3, 1, 1, 2), 3, {}, "3 filters do not divide into 2 groups"),
        ((3, 1, 4), 3, {}, "filter must have rank 4"),
        ((3, 1, 1, 4), 2, {}, "bias has 2 values for 3"),
        ((3, 1, 1, 4), 3, {"stride_h": 0}, "stride height is 0"),
    ],
)
def test_refusals(filters, bias, options, message):
    inputs = [np.zeros(shape, np.float32) for shape in ((1, 4, 4, 4), filters, bias)]
    with pytest.raises(chef.ChefError, match=f"CONV_2D: .*{message}"):
        run("CONV_2D", inputs, "FLOAT32", **{"stride_h": 1, "stride_w": 1} | options)


@pytest.mark.parametrize("operator", ["CONV_2D", "DEPTHWISE_CONV_2D"])
def test_memory_does_not_grow_with_dilation(operator):
    for rng in trials(60):
        x = rng.normal(size=(1, *rng.integers(1, 9, 2), 2)).astype("f")
        filters = Const(rng.normal(size=(1, *rng.integers(1, 6, 2), 2)).astype("f"))
        bias = Const(np.ones(1 if operator == "CONV_2D" else 2, "f"))
        options = {f"stride_{axis}": int(rng.integers(1, 5)) for axis in "hw"}
        options |= {f"dilation_{axis}_factor": int(rng.choice([2, 3, 5, 9, 6000])) for axis in "hw"}
        tracemalloc.start()
        try:
            assert_agrees(operator, [x, filters, bias], "FLOAT32", **options, **TOLERANCE)
            assert tracemalloc.get_traced_memory()[1] < 2_000_000
        finally:
            tracemalloc.stop()


def test_the_numbers_for_a_c_kernel():
    x = Fed(np.zeros((1, 5, 4, 1), np.int8), Quantization(0.5, -3))
    weights = Const(np.zeros((2, 3, 3, 1), np.int8), Quantization([0.25, 3], [0, 0]))
    output = Out("INT8", Quantization(0.5, 10), (1, 3, 2, 2))
    options = {"stride_h": 2, "stride_w": 2, "fused_activation_function": "RELU6"}
    node = node_of("CONV_2D", [x, weights], output, padding="SAME", **options)
    assert all_definitions()["CONV_2D"].kernel_numbers(node) == {
        "pad_top": 1,
        "pad_bottom": 1,
        "pad_left": 0,
        "pad_right": 1,
        "activation_min": 10,
        "activation_max": 22,
        "input_offset": 3,
        "filter_offset": 0,
        "output_offset": 10,
        "multipliers": [2**30, 3 * 2**29],
        "shifts": [-1, 2],
    }


@pytest.mark.parametrize("padding", [1, 2])
def test_mediapipes_transposed_convolution_equals_xnnpack(runtime, padding):
    for rng in trials(10):
        strides, shape = (some(rng, 1, 3), some(rng, 1, 3)), image(rng, 3)
        taps = [some(rng, stride, 4) for stride in strides]
        *inputs, _ = operands(rng, "FLOAT32 FLOAT32 FLOAT32", shape, (2, *taps, 3), 0)
        builder = chef.Builder()
        x = builder.input("x", "FLOAT32", shape)
        sizes = [
            size * stride + (count - stride) * (padding == 2)
            for size, stride, count in zip(shape[1:], strides, taps)
        ]
        y = Tensor("y", "FLOAT32", (shape[0], *sizes, 2))
        constants = [builder.constant(operand.values) for operand in inputs[1:]]
        name = "Convolution2DTransposeBias"
        builder.operator("CUSTOM", [x, *constants], [y], custom_code=name, infer=False)
        builder.output(y)
        options = struct.pack("<3i", padding, *strides[::-1])
        builder.graph.operators[0].custom_options = chef.Buffer(options)
        ((expected,),) = runtime("xnnpack").run(builder.model, [Call([inputs[0].values])])
        (got,) = chef.Interpreter(builder.model).run([inputs[0].values])
        np.testing.assert_allclose(got, expected, **TOLERANCE)
