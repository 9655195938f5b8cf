"""What runtimes refuse or misread in layers with weights, and where their values differ."""

import os

import numpy as np
import pytest

import chef
from chef.model import Options, Quantization, Tensor
from chef.model.sparsity import sparsify
from chef.ops.arithmetic import arithmetic_for
from chef.runtimes.protocol import Call
from chef.values.real_units import to_real, to_stored
from tests.ops.differential import Const, Fed, Out, assert_agrees, build, ints, run
from tests.ops.layer_forms import all_forms, case_of
from tests.ops.random_cases import FAULTS, judged
from tests.ops.weighted import TOLERANCE, seeded
from tests.support import SHARED, needs_corpus

UNIT = Quantization(1, 0)
STRIDES = {"stride_h": 1, "stride_w": 1}


def one(type, value, quant=UNIT, rank=4):
    return Const(np.full((1,) * rank, value, type.lower()), quant)


def fed(type, value, quant=UNIT, rank=4):
    return Fed(*one(type, value, quant, rank)[:2])


def findings(model, arithmetic):
    return [(f.code, f.message) for f in chef.check(model, arithmetic) if f.code != "low-version"]


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_every_pairing_of_types_is_equal_or_foreseen(runtime, name):
    """With TFLCHEF_TRIALS=20, this takes all of them."""
    arithmetic = arithmetic_for(runtime(name).runtime.arithmetic)
    forms, share = all_forms(), int(os.environ.get("TFLCHEF_TRIALS", "1")) / 20
    chosen = [form for form, lot in zip(forms, seeded(name).random(len(forms))) if lot < share]
    verdicts = {form: judged(case_of(form), runtime(name), arithmetic) for form in chosen}
    assert {form: found for form, found in verdicts.items() if found[0] in FAULTS} == {}
    assert {"equal", "both refuse"} <= {verdict for verdict, _ in verdicts.values()}


MISREAD = {
    "a depthwise filter's zero point": (
        ("litert", "tflm"),
        "ignores the zero point 3",
        ("DEPTHWISE_CONV_2D", [fed("INT8", 10), one("INT8", 5, Quantization(1, 3))], "INT8"),
        STRIDES | {"depth_multiplier": 1},
    ),
    "depth_multiplier": (
        ("tflm",),
        "depth_multiplier, which is 0 where the shapes give 1",
        ("DEPTHWISE_CONV_2D", [fed("INT8", 10), one("INT8", 2)], "INT8"),
        STRIDES,
    ),
    "int8 to int16": (
        ("litert",),
        "the output must be INT8",
        ("FULLY_CONNECTED", [fed("INT8", 10, rank=2), one("INT8", 2, rank=2)], "INT16"),
        {},
    ),
    "int16 filters": (
        ("litert",),
        "reads INT16 as INT8",
        ("CONV_2D", [fed("INT16", 10), one("INT16", 2), one("INT64", 0, rank=1)], "INT16"),
        STRIDES,
    ),
    "int4 depthwise filters beside int16": (
        ("litert",),
        "reads INT4 as INT8",
        ("DEPTHWISE_CONV_2D", [fed("INT16", 10), one("INT8", 2)._replace(type="INT4")], "INT16"),
        STRIDES | {"depth_multiplier": 1},
    ),
    "an int32 bias that is not announced": (
        ("litert-2.3",),
        "unless quantized_bias_type is INT32",
        ("CONV_2D", [fed("INT16", 10), one("INT8", 2), one("INT32", 0, rank=1)], "INT16"),
        STRIDES,
    ),
    "an int32 bias of a transposed convolution": (
        ("tflm",),
        "reads INT32 as INT64",
        (
            "TRANSPOSE_CONV",
            [ints(1, 1, 1, 1), one("INT8", 2), fed("INT16", 10), one("INT32", 0, rank=1)],
            "INT16",
        ),
        STRIDES,
    ),
}


@pytest.mark.parametrize("name", MISREAD)
def test_what_a_runtime_misreads_has_no_result_but_keeps_its_meaning_in_circle(name):
    arithmetics, message, (operator, inputs, type), options = MISREAD[name]
    shape = inputs[1].values.shape
    model, feeds = build(operator, inputs, Out(type, UNIT, shape), **options)
    for arithmetic in arithmetics:
        assert any(c == "runtime-misreads" and message in m for c, m in findings(model, arithmetic))
        with pytest.raises(chef.ChefError, match=message):
            chef.Interpreter(model, arithmetic=arithmetic).run(feeds)
    assert chef.Interpreter(model, arithmetic="circle").run(feeds)[0].item() == 20


def test_a_convolution_without_a_bias_is_refused_by_litert_alone():
    inputs = [fed("INT8", 10), one("INT8", 2)]
    model, feeds = build("CONV_2D", inputs, Out("INT8", UNIT, (1, 1, 1, 1)), **STRIDES)
    assert [code for code, _ in findings(model, "litert")] == ["runtime-operands"]
    assert findings(model, "tflm") == []
    assert chef.Interpreter(model).run(feeds)[0].item() == 20


@pytest.mark.parametrize(
    ("type", "quant", "code", "message"),
    [
        ("UINT8", Quantization(3, 0), "runtime-quantization", "as the bias's, 0.5, not 3"),
        ("INT8", Quantization(3, 0), "bad-quantization", "its bias has the scale 3;"),
        ("INT8", None, "bad-quantization", "its bias has no scale"),
    ],
)
def test_the_scale_of_a_bias(type, quant, code, message):
    inputs = [fed(type, 10), one(type, 2, Quantization(0.5, 0)), one("INT32", 0, quant, 1)]
    model, _ = build("CONV_2D", inputs, Out(type, UNIT, (1, 1, 1, 1)), **STRIDES)
    assert any(c == code and message in m for c, m in findings(model, "litert"))


def test_scales_along_the_wrong_axis_draw_a_warning():
    weights = Const(np.ones((2, 1, 1, 2), np.int8), Quantization([1, 1], [0, 0], 3))
    inputs = [Fed(np.ones((1, 1, 1, 2), np.int8), UNIT), weights, Const(np.int32([0, 0]), UNIT)]
    model, _ = build("CONV_2D", inputs, Out("INT8", UNIT, (1, 1, 1, 2)), **STRIDES)
    ((_, message),) = findings(model, "litert")
    assert "quantized_dimension 3, but are scaled by output channel, along 0" in message


@pytest.mark.parametrize(
    ("stride", "type", "codes"),
    [(2, "FLOAT32", []), (0, "FLOAT32", ["invalid-operator"]), (2, "INT8", ["type-mismatch"])],
)
def test_an_output_size_that_only_a_run_gives(stride, type, codes):
    inputs = [np.int32([1, 6, 6, 1]), one("FLOAT32", 1, None), np.ones((1, 3, 3, 1), np.float32)]
    output = Out(type, None, (1, 1, 1, 1))
    model, _ = build("TRANSPOSE_CONV", inputs, output, stride_h=stride, stride_w=2)
    assert [finding.code for finding in chef.check(model) if finding.severity == "error"] == codes


def test_tflite_micro_ignores_an_output_size():
    inputs = [np.int32([1, 6, 6, 1]), one("FLOAT32", 1, None), np.ones((1, 3, 3, 1), np.float32)]
    output = Out("FLOAT32", None, (1, 1, 1, 1))
    model, feeds = build("TRANSPOSE_CONV", inputs, output, stride_h=2, stride_w=2)
    assert chef.Interpreter(model).run(feeds)[0].shape == (1, 6, 6, 1)
    with pytest.raises(chef.ChefError, match="ignores the output size"):
        chef.Interpreter(model, arithmetic="tflm").run(feeds)


@pytest.mark.parametrize(
    ("operator", "name"), [("FULLY_CONNECTED", "tflm"), ("BATCH_MATMUL", "litert")]
)
def test_sparse_weights_that_a_runtime_reads_as_dense(runtime, operator, name):
    dense, output = np.float32([[0, 2], [2, 1]]), Out("FLOAT32", None, (1, 2))
    model, feeds = build(operator, [np.float32([[1, 0]]), Const(dense)], output)
    tensor = model.graphs[0].tensors[1]
    stored, tensor.sparsity = sparsify(dense)
    tensor.data = stored
    assert "runtime-misreads" in dict(findings(model, name))
    assert chef.Interpreter(model, arithmetic="circle").run(feeds)[0].tolist() == [[0, 2]]
    assert runtime(name).run(model, [Call(feeds)])[0][0][0, 0] == 2


def test_dequantizing_floats_is_refused_but_runs():
    model, feeds = build("DEQUANTIZE", [np.float32([1.5])], Out("FLOAT32", None, (1,)))
    assert [code for code, _ in findings(model, "litert")] == ["runtime-type"]
    assert chef.Interpreter(model).run(feeds)[0].tolist() == [1.5]


def test_tflite_micro_dequantizes_with_one_scale():
    x = Fed(np.int8([1, 1, 1]), Quantization([1, 2, 3], [0, 0, 0]))
    model, feeds = build("DEQUANTIZE", [x], Out("FLOAT32", None, (3,)))
    assert chef.Interpreter(model).run(feeds)[0].tolist() == [1, 2, 3]
    with pytest.raises(chef.ChefError, match="uses one scale"):
        chef.Interpreter(model, arithmetic="tflm")


@pytest.mark.parametrize("arithmetic", ["litert", "tflm", "tflm-single-rounding"])
def test_a_sum_that_overflows_has_no_result(arithmetic):
    x = Fed(np.full((1, 1024), 100, np.int16), UNIT)
    inputs = [x, Const(np.full((1, 1024), 127, np.int8), UNIT), one("INT32", 0, rank=1)]
    model, feeds = build("FULLY_CONNECTED", inputs, Out("INT16", Quantization(2**17, 0), (1, 1)))
    interpreter = chef.Interpreter(model, arithmetic=arithmetic)
    assert interpreter.run(feeds)[0].item() == 99
    with pytest.raises(chef.ChefError, match="sum 3,901,440,000 overflows.*runtime-overflow"):
        interpreter.run([feeds[0] * 300])


@pytest.mark.parametrize("name", ["litert", "tflm"])
@pytest.mark.parametrize("operator", ["FULLY_CONNECTED", "BATCH_MATMUL", "CONV_2D"])
@pytest.mark.parametrize("type", ["INT8", "UINT8"])
def test_scales_are_multiplied_in_the_runtime_s_precision(runtime, name, operator, type):
    """In float32 their product is a power of two, and the sum a tie. In float64 it is less."""
    if type == "UINT8" and (name == "tflm" or operator == "BATCH_MATMUL"):
        return
    first, second = (Quantization((1 + sign * 2**-13) / 2**10, 0) for sign in (1, -1))
    shape = (1, 1, 1, 8192)[-4 if operator == "CONV_2D" else -2 :]
    inputs = [Fed(np.full(shape, 64, type.lower()), first)]
    inputs.append(Const(np.full(shape, 101, type.lower()), second))
    options = STRIDES if operator == "CONV_2D" else {}
    if operator == "BATCH_MATMUL":
        options = {"adj_y": True}
    else:
        inputs.append(one("INT32", 0, Quantization(2**-20, 0), 1))
    model, feeds = build(operator, inputs, Out(type, UNIT, (*shape[:-1], 1)), **options)
    ((theirs,),) = runtime(name).run(model, [Call(feeds)])
    ours = chef.Interpreter(model, arithmetic=runtime(name).runtime.arithmetic).run(feeds)[0]
    assert ours.item() == theirs.item() in (50, 51)


@pytest.mark.parametrize("rows", [1, 4])
def test_shuffled_weights(rows):
    rng, centred = seeded(rows), Quantization(0.02, 128)
    x = Fed(rng.integers(0, 256, (rows, 32), np.uint8), centred)
    weights = Const(rng.integers(0, 256, (8, 32), np.uint8), centred)
    bias = Const(rng.integers(-999, 999, 8, np.int32), Quantization(0.0004, 0))
    outputs = [Out("INT16", Quantization(0.003, 0)), Out("UINT8", centred, (rows, 32))]
    assert_agrees("FULLY_CONNECTED", [x, weights, bias], outputs, weights_format="SHUFFLED4x16INT8")


def blockwise(operator, inputs, position, scales, output, zero_points=None, **details):
    model, feeds = build(operator, inputs, output)
    graph = model.graphs[0]
    fields = {"scales": len(graph.tensors), "zero_points": -1}
    graph.tensors.append(Tensor.constant("scales", scales))
    if zero_points is not None:
        fields["zero_points"] = len(graph.tensors)
        graph.tensors.append(Tensor.constant("zero points", zero_points))
    table = "MultiAxis" if "quantized_dimensions" in details else "Blockwise"
    options = Options.of(f"{table}Quantization", **fields, **details)
    graph.tensors[position].quant = Quantization(details=options)
    return model, feeds


@pytest.mark.parametrize("name", ["litert-optimized", "xnnpack"])
def test_blockwise_weights(runtime, name):
    rng = seeded(name)
    weights = Const(rng.integers(-8, 8, (6, 96), np.int8), None, "INT4")
    inputs = [rng.normal(size=(3, 96)).astype("f"), weights, Const(rng.normal(size=6).astype("f"))]
    # XNNPACK keeps only eight bits of a scale.
    scales = np.float16(rng.integers(1, 256, (6, 3)) / 1024)
    output = Out("FLOAT32", None, (3, 6))
    model, feeds = blockwise("FULLY_CONNECTED", inputs, 1, scales, output, block_size=32)
    ((expected,),) = runtime(name).run(model, [Call(feeds)])
    np.testing.assert_allclose(chef.Interpreter(model).run(feeds)[0], expected, **TOLERANCE)
    assert findings(model, "litert") == []
    model.graphs[0].tensors[1].type = "INT8"
    model.graphs[0].tensors[1].data = weights.values
    assert [code for code, _ in findings(model, "litert")] == ["runtime-type"]


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"block_size": 2}, [[1, 1, 4], [9, 9, 16]]),
        ({"block_shape": [1, 2]}, [[1, 1, 4], [9, 9, 16]]),
        ({"quantized_dimensions": [0]}, [[1, 1, 1], [4, 4, 4]]),
    ],
)
def test_dequantizing_blocks(details, expected):
    count = 2 if "quantized_dimensions" in details else 4
    scales, zero_points = np.float32([1, 2, 3, 4][:count]), np.int8([4, 3, 2, 1][:count])
    inputs, output = [Const(np.full((2, 3), 5, np.int8))], Out("FLOAT32", None, (2, 3))
    model, _ = blockwise("DEQUANTIZE", inputs, 0, scales, output, zero_points, **details)
    assert chef.Interpreter(model).run([])[0].tolist() == expected


@pytest.mark.parametrize(
    ("operator", "shapes", "options"),
    [
        ("FULLY_CONNECTED", [(3, 16), (5, 16), (5,)], {}),
        ("BATCH_MATMUL", [(2, 3, 8), (2, 8, 4)], {}),
        ("CONV_2D", [(1, 4, 4, 3), (2, 3, 3, 3), (2,)], STRIDES),
        (
            "DEPTHWISE_CONV_2D",
            [(1, 4, 4, 2), (1, 3, 3, 2), (2,)],
            STRIDES | {"depth_multiplier": 1},
        ),
    ],
)
def test_float16_agrees_with_xnnpack(runtime, operator, shapes, options):
    x, *learned = (seeded(shape).normal(size=shape).astype(np.float16) for shape in shapes)
    inputs = [x, *map(Const, learned)]
    (ours,) = run(operator, inputs, "FLOAT16", **options)
    model, feeds = build(operator, inputs, Out("FLOAT16", None, ours.shape), **options)
    ((expected,),) = runtime("xnnpack").run(model, [Call(feeds)])
    np.testing.assert_allclose(ours, expected, rtol=2e-3, atol=0.01)


@needs_corpus
@pytest.mark.parametrize("name", ["conv_u8", "mlp_u8", "mlp_w4a16"])
def test_tico_s_quantized_layers_give_pytorch_s_results(name):
    stem = SHARED / f"corpus/modern/tico_{name}"
    model = chef.load(f"{stem}.circle")
    graph = model.graphs[0]
    source, target = (graph.tensors[side[0]] for side in (graph.inputs, graph.outputs))
    with np.load(f"{stem}.in.npz") as arrays:
        (x,) = arrays.values()
    if x.dtype.kind == "f":
        x = to_stored(x, source.quant, source.type)
    (result,) = chef.Interpreter(model).run([x])
    expected = np.load(f"{stem}.torch.npy")
    errors = np.abs(to_real(result, target.quant) - expected)
    assert errors.max() <= 2.01 * target.quant.scale[0]


@pytest.mark.parametrize(
    ("name", "options"), [("MatMul", {"transpose_a": True}), ("BatchMatMulV2", {"adj_x": True})]
)
def test_tensorflow_s_products(name, options):
    inputs = [np.float32([[1, 2], [3, 4]]), np.float32([[1], [10]])]
    assert run(name, inputs, "FLOAT32", **options)[0].tolist() == [[31], [42]]
