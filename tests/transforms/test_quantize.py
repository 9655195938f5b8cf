import itertools

import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.recipe.message import SCHEMES
from tests.support import run_litert

NETWORK = """
operand:
  - {name: x, type: FLOAT32, shape: [1, 9, 9, 3]}
  - {name: w, type: FLOAT32, shape: [8, 3, 3, 3], filler: {tag: gaussian, arg: [0, 0.2]}}
  - {name: b, type: FLOAT32, shape: [8], filler: {tag: gaussian, arg: [0, 0.2]}}
  - {name: d, type: FLOAT32, shape: [1, 3, 3, 8], filler: {tag: gaussian, arg: [0, 0.3]}}
  - {name: f, type: FLOAT32, shape: [6, 16], filler: {tag: gaussian, arg: [0, 0.2]}}
operation:
  - {type: Conv2D, input: [x, w, b], output: c, options: {padding: SAME, activation: RELU6}}
  - {type: DepthwiseConv2D, input: [c, d, b], output: e, options: {padding: SAME}}
  - {type: Tanh, input: e, output: t}
  - {type: Concatenation, input: [c, t], output: j, options: {axis: 3}}
  - {type: MaxPool2D, input: j, output: p, options: {filter_width: 2, filter_height: 2}}
  - {type: Sin, input: p, output: s}
  - {type: FullyConnected, input: [s, f, ""], output: y}
input: x
output: y
"""

WITHOUT_SCALE = """
operand:
  - {name: x, type: INT8, shape: [1, 8, 8, 3], quant: {scale: 0.05, zero_point: -3}}
  - {name: w, type: INT8, shape: [4, 3, 3, 3], filler: {tag: uniform}, quant: {scale: 0.01, zero_point: 0}}
  - {name: b, type: INT32, shape: [4], filler: {tag: uniform, arg: [-100, 100]}}
operation:
  - {type: Conv2D, input: [x, w, b], output: c}
  - {type: MaxPool2D, input: c, output: y}
  - {type: Logistic, input: y, output: l}
  - {type: Dequantize, input: y, output: f}
input: x
output: [y, l, f]
"""  # noqa: E501


def real(tensor, values):
    quant = tensor.scaling
    return (values.astype(float) - quant.zero_point[0]) * quant.scale[0] if quant else values


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_gives_a_valid_model_that_follows_the_float_one(scheme):
    plain, model = chef.from_recipe(NETWORK), chef.from_recipe(f"quantize: {scheme}{NETWORK}")
    assert {finding.code for finding in chef.check(model)} <= {"stays-float"}
    graph = model.graphs[0]
    assert graph.tensor("w").type != "FLOAT32"
    inputs = seeded_inputs(graph, 1)
    (got,) = run_litert(chef.to_bytes(model), inputs)
    floats = np.float32(real(graph.tensor("x"), inputs[0]))
    (expected,) = run_litert(chef.to_bytes(plain), [floats])
    error = np.abs(real(graph.tensor("y"), got) - expected).mean() / np.ptp(expected)
    assert error < (0.04 if scheme == "int4-weights" else 0.01)
    assert chef.to_bytes(chef.quantize(plain, scheme)) == chef.to_bytes(model)


def test_an_inferred_output_gets_the_scale_that_it_needs():
    model = chef.from_recipe(WITHOUT_SCALE)
    graph = model.graphs[0]
    assert [finding for finding in chef.check(model) if finding.severity == "error"] == []
    assert graph.tensor("c").quant.maps_like(graph.tensor("y").quant)
    assert graph.tensor("l").quant.maps_like(chef.Quantization(1 / 256, -128))
    pooled = run_litert(chef.to_bytes(model), seeded_inputs(graph, 1))[0]
    assert np.ptp(pooled.astype(int)) > 128
    assert np.isin(pooled, [-128, 127]).mean() < 0.05


def cooked(scheme, operands, *operations, seed=0, output="y"):
    """With a float input `x`, unless the operands declare one."""
    x = "" if "name: x," in operands else "{name: x, shape: [2, 6, 6, 4]},"
    text = f"operand: [{x}{operands}]\noperation: [{', '.join(operations)}]"
    return chef.from_recipe(f"quantize: {scheme}\n{text}\ninput: x\noutput: {output}", seed=seed)


def coding(model, name):
    quant = model.graphs[0].tensor(name).quant
    return quant.scale.item(), quant.zero_point.item()


def ran(model):
    """The first output in LiteRT, once the model has passed its check."""
    assert [finding for finding in chef.check(model) if finding.code != "stays-float"] == []
    return run_litert(chef.to_bytes(model), seeded_inputs(model.graphs[0], 1))[0]


def labels(model):
    return [operator.label for operator in model.graphs[0].operators]


WEIGHTS = "{name: w, shape: [5, 3, 3, 4], filler: {tag: gaussian, arg: [0, 0.3]}}"
BIAS = "{name: b, shape: [5], filler: {tag: gaussian, arg: [0, 0.3]}}"
CONVOLUTION = "{type: Conv2D, input: [x, w, b], output: y}"


@pytest.mark.parametrize(
    ("scheme", "types", "scales"),
    [
        ("int8", "INT8 INT8 INT32", 5),
        ("int8-per-tensor", "INT8 INT8 INT32", 1),
        ("uint8", "UINT8 UINT8 INT32", 1),
        ("int16", "INT16 INT8 INT64", 5),
        ("int4-weights", "INT8 INT4 INT32", 5),
        ("dynamic", "FLOAT32 INT8 FLOAT32", 5),
    ],
)
def test_a_layer_follows_the_specification(scheme, types, scales):
    model = cooked(scheme, f"{WEIGHTS}, {BIAS}", CONVOLUTION)
    x, w, b = map(model.graphs[0].tensor, "xwb")
    assert (f"{x.type} {w.type} {b.type}", w.quant.scale.size) == (types, scales)
    if w.type != "UINT8":
        peak = 7 if w.type == "INT4" else 127
        assert not w.quant.zero_point.any()
        assert set(np.abs(w.data.astype(int)).reshape(scales, -1).max(axis=1)) == {peak}
    y = ran(model)
    if x.quant:
        np.testing.assert_array_equal(b.quant.scale, x.quant.scale * w.quant.scale)
        limits = np.iinfo(y.dtype)
        assert np.ptp(y.astype(int)) > 0.5 * (limits.max - limits.min)
        assert np.isin(y, [limits.min, limits.max]).mean() < 0.02


def test_zero_points_vary_with_the_seed():
    models = [cooked("int8", f"{WEIGHTS}, {BIAS}", CONVOLUTION, seed=seed) for seed in range(8)]
    assert all(len({coding(model, name)[1] for model in models}) > 5 for name in "xy")


def test_what_an_operand_states_is_kept():
    model = cooked(
        "int8",
        "{name: x, shape: [2, 6, 6, 4], quant: {scale: 0.25, zero_point: 3}},"
        "{name: s, shape: auto, quant: {zero_point: -100}},"
        "{name: y, shape: auto, quant: {min: -1, max: 4.1}}",
        "{type: Abs, input: x, output: s}",
        "{type: Sub, input: [s, x], output: y}",
    )
    assert coding(model, "x") == (0.25, 3)
    # The largest absolute value is 131 steps of 0.25, and 227 steps lie above the zero point.
    assert coding(model, "s") == (pytest.approx(32.75 / 227, rel=0.2), -100)
    assert coding(model, "y") == (pytest.approx(0.02), -78)
    ran(model)


def test_integer_weights_get_a_bias_that_fits():
    weights = "{name: w, type: INT8, shape: [5, 3, 3, 4], filler: {tag: uniform}, quant: {scale: 0.5, zero_point: 0}}"  # noqa: E501
    model = cooked("int8", f"{weights}, {BIAS}", CONVOLUTION)
    assert coding(model, "b") == (coding(model, "x")[0] * 0.5, 0)
    assert np.ptp(ran(model).astype(int)) > 128


def test_like_operators_are_each_calibrated():
    names = ["x", "a", "b", "c", "y"]
    steps = (f"{{type: Add, input: [{a}, {a}], output: {b}}}" for a, b in itertools.pairwise(names))
    model = cooked("int8", "", *steps)
    assert coding(model, "y")[0] / coding(model, "a")[0] == pytest.approx(8, rel=0.3)


def test_joined_tensors_share_a_coding_that_covers_them_all():
    model = cooked(
        "int8",
        "{name: k, data: 9.0}",
        "{type: Logistic, input: x, output: small}",
        "{type: Mul, input: [x, k], output: large}",
        "{type: Concatenation, input: [small, large], output: y, options: {axis: 0}}",
    )
    assert labels(model) == ["LOGISTIC", "MUL", "QUANTIZE", "CONCATENATION"]
    assert coding(model, "small") == (1 / 256, -128)
    assert coding(model, "large") == coding(model, "y")
    assert np.ptp(real(model.graphs[0].tensor("y"), ran(model))) > 9


def test_a_mask_does_not_take_up_the_range():
    model = cooked(
        "int8",
        "{name: e, type: INT32, data: [[0, 0], [1, 1], [1, 1], [0, 0]]}, {name: v, data: -1e30}",
        "{type: PadV2, input: [x, e, v], output: y}",
    )
    y = ran(model)
    assert y[0, 0, 0, 0] == -128
    assert coding(model, "y")[0] < 2 / 250


def test_a_constant_that_serves_two_layers_is_stored_for_each():
    model = cooked(
        "int8",
        f"{WEIGHTS}, {BIAS}",
        CONVOLUTION,
        "{type: Exp, input: x, output: e}",
        "{type: Conv2D, input: [e, w, b], output: z}",
        output="[y, z]",
    )
    first, _, second = model.graphs[0].operators
    assert first.inputs[1] == second.inputs[1]
    assert first.inputs[2] != second.inputs[2]
    ran(model)


def test_an_operator_without_the_form_stays_in_floats_and_says_so():
    model = cooked("int16", "", "{type: Elu, input: x, output: y}")
    assert labels(model) == ["DEQUANTIZE", "ELU", "QUANTIZE"]
    (finding,) = chef.check(model)
    assert (finding.code, finding.place.line) == ("stays-float", 3)
    assert ran(model).dtype == np.int16


def test_so_does_one_whose_scales_the_runtime_would_refuse():
    # LiteRT compares 8-bit values only at scales below 1.
    model = cooked(
        "int8",
        "{name: k, data: 1000.0}",
        "{type: Mul, input: [x, k], output: large}",
        "{type: Less, input: [large, x], output: y}",
    )
    assert labels(model) == ["MUL", "DEQUANTIZE", "DEQUANTIZE", "LESS"]
    assert 0.1 < ran(model).mean() < 0.9


def test_a_recurrent_layer_gets_dynamic_weights():
    operands = (
        "{name: x, shape: [2, 6]}, {name: h, shape: [2, 5], is_variable: true},"
        "{name: w, shape: [5, 6], filler: {tag: uniform}},"
        f"{{name: r, shape: [5, 5], filler: {{tag: uniform}}}}, {BIAS}"
    )
    layer = "{type: RNN, input: [x, w, r, b, h], output: y, options: {activation: TANH}}"
    plain, model = (cooked(scheme, operands, layer) for scheme in ("none", "dynamic"))
    assert [model.graphs[0].tensor(name).type for name in "wrb"] == ["INT8", "INT8", "FLOAT32"]
    np.testing.assert_allclose(ran(model), ran(plain), atol=0.03)


def test_dynamic_sizes_are_carried_through():
    x = "{name: x, shape: [1, 3, 3, 4], shape_signature: [1, -1, -1, 4]}"
    steps = "{type: Sin, input: x, output: s}", CONVOLUTION.replace("[x,", "[s,")
    graph = cooked("int8", f"{x}, {WEIGHTS}, {BIAS}", *steps).graphs[0]
    assert graph.tensor("w").quant.scale.size == 5
    assert all(-1 in tensor.shape_signature for tensor in graph.tensors if tensor.buffer is None)


def test_an_infinite_bias_saturates():
    model = cooked("int8", f"{WEIGHTS}, {{name: b, data: [-.inf, 0, 0, -1e30, 0]}}", CONVOLUTION)
    assert model.graphs[0].tensor("b").data[[0, 3]].tolist() == [-(2**31)] * 2
    assert model.graphs[0].tensor("w").quant.scale.max() < 0.02


@pytest.mark.parametrize(
    ("operands", "inputs", "message"),
    [
        (WEIGHTS.replace("}}", "}, quant: {scale: [1, 2]}}"), "x, w, b", "2 scales do not fit"),
        (WEIGHTS, "x, w, '#9'", "tensor 9"),
        (WEIGHTS, "x", "takes 2 to 3 input"),
    ],
)
def test_mistakes_have_their_place(operands, inputs, message):
    operands += f", {BIAS}, {{name: y, shape: [2, 4, 4, 5]}}"
    with pytest.raises(chef.ChefError, match=rf"<recipe>:\d:\d+: .*{message}"):
        cooked("int8", operands, f"{{type: Conv2D, input: [{inputs}], output: y}}")


def test_an_operator_that_cannot_run_needs_stated_scales():
    custom = "{type: Custom, custom_code: Mine, input: x, output: y}"
    with pytest.raises(chef.ChefError, match=r"Mine.*scales are found by running the model"):
        cooked("int8", "{name: y, shape: [4]}", custom)
    model = cooked("int8", "{name: y, shape: [4], quant: {min: 0, max: 2.55}}", custom)
    assert coding(model, "y") == (pytest.approx(0.01), -128)


def test_the_library_call_leaves_its_argument_alone():
    plain = chef.from_recipe(NETWORK)
    before = chef.to_bytes(plain)
    assert chef.to_bytes(chef.quantize(plain, "int8", seed=1)) != before
    assert chef.to_bytes(plain) == before
    assert chef.check(plain) == []
    with pytest.raises(chef.ChefError, match=r"int9.*int8"):
        chef.quantize(plain, "int9")
    with pytest.raises(chef.ChefError, match="takes a Model"):
        chef.quantize("model.tflite", "int8")
    with pytest.raises(chef.ChefError, match="float_range"):
        chef.quantize(plain, "int8", float_range=(1, -1))
