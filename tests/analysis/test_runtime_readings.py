"""Models that a runtime reads otherwise than they are written, beside what it really does."""

import numpy as np
import pytest

import chef
from chef.runtimes.protocol import Call, RuntimeFaultError


def one(operands, operation, inputs="x"):
    return chef.from_recipe(
        f"operand: [{operands}]\noperation: {{{operation}, output: y}}\n"
        f"input: [{inputs}]\noutput: y"
    )


def errors(model, arithmetic):
    return {f.code for f in chef.check(model, arithmetic) if f.severity == "error"}


def ours(model, arithmetic, *inputs):
    return chef.Interpreter(model, arithmetic=arithmetic).run(inputs)[0]


def theirs(model, runtime, *inputs):
    return runtime.run(model, [Call(inputs)])[0][0]


MIRROR = (
    "{name: x, shape: [3]}, {name: p, type: INT32, shape: [1, 2], data: [1, 1]},"
    "{name: y, shape: [5]}",
    "type: MirrorPad, input: [x, p], no_options: true",
)
MISREAD_BY_MICRO = {
    "an output with another axis of 1": (
        "{name: x, shape: [3]}, {name: c, shape: [2, 1], data: [1, 2]},{name: y, shape: [2, 3, 1]}",
        "type: Mul, input: [x, c]",
    ),
    "a variable with data": (
        "{name: x, shape: [3]}, {name: c, shape: [3], data: [1, 2, 3], is_variable: true}",
        "type: Add, input: [x, c]",
    ),
    "a scale without a zero point": (
        "{name: x, type: INT8, shape: [3], quant: {scale: 0.5}}",
        "type: Dequantize, input: x",
    ),
    "a mirror without options": MIRROR,
}


@pytest.mark.parametrize("case", MISREAD_BY_MICRO)
def test_what_tflite_micro_misreads_has_no_result(case, runtime):
    model = one(*MISREAD_BY_MICRO[case])
    x = np.array([1, 2, 3], model.graphs[0].tensor("x").dtype)
    meant = ours(model, "circle", x)
    assert theirs(model, runtime("tflm"), x).ravel().tolist() != meant.ravel().tolist()
    assert errors(model, "tflm") == {"runtime-misreads"}
    with pytest.raises(chef.ChefError, match="TFLite Micro"):
        ours(model, "tflm", x)


def test_tflite_micro_keeps_a_declared_scalar(runtime):
    model = one(
        "{name: x, shape: [2]}, {name: a, type: INT32, shape: [1]}, {name: y, shape: []}",
        "type: ReduceMax, input: [x, a], options: {keep_dims: true}",
        "x, a",
    )
    inputs = np.float32([1, 2]), np.int32([0])
    assert ours(model, "tflm", *inputs).tolist() == 2
    assert theirs(model, runtime("tflm"), *inputs).tolist() == 2
    assert ours(model, "litert", *inputs).tolist() == [2]


REFUSED = {
    "a mirror without options": ("litert", "runtime-options", *MIRROR),
    "hybrid weights scaled along their columns": (
        "litert",
        "runtime-quantization",
        "{name: x, shape: [1, 2]}, {name: w, type: INT8, shape: [2, 2], data: [1, 2, 3, 4],"
        " quant: {scale: [1, 2], zero_point: [0, 0], quantized_dimension: 1}}",
        "type: FullyConnected, input: [x, w]",
    ),
    "an int16 layer without options": (
        "litert",
        "runtime-options",
        "{name: x, type: INT16, shape: [1, 1], quant: &q {scale: 1, zero_point: 0}},"
        "{name: w, type: INT8, shape: [1, 1], data: [2], quant: *q},"
        "{name: y, type: INT16, shape: [1, 1], quant: *q}",
        "type: FullyConnected, input: [x, w], no_options: true",
    ),
    "a constant segment past the last": (
        "litert",
        "invalid-operator",
        "{name: x, shape: [2]}, {name: i, type: INT32, data: [0, 2]},"
        "{name: n, type: INT32, data: [2]}, {name: y, shape: [2]}",
        "type: UNSORTED_SEGMENT_SUM, input: [x, i, n]",
    ),
    "a dense input to densify": (
        "litert",
        "runtime-operands",
        "{name: x, shape: [2]}",
        "type: Densify, input: x",
    ),
    "a string anywhere": (
        "tflm",
        "runtime-type",
        "{name: x, shape: [2]}, {name: s, type: STRING, shape: [1], data: [a]}",
        "type: Neg, input: x",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_a_runtime_refuses_is_an_error(case, runtime):
    name, code, *recipe = REFUSED[case]
    model = one(*recipe)
    x = model.graphs[0].tensor("x")
    with pytest.raises(RuntimeFaultError):
        theirs(model, runtime(name), np.ones(x.shape, x.dtype))
    assert errors(model, name) == {code}


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_a_negative_slope_rounds_its_ties_before_the_sign(name, runtime):
    model = one(
        "{name: x, type: INT8, shape: [4], quant: {scale: 0.5, zero_point: 0}},"
        "{name: y, type: INT8, shape: [4], quant: {scale: 1, zero_point: 0}}",
        "type: LeakyRelu, input: x, options: {alpha: -1}",
    )
    x = np.int8([-3, -1, 1, 3])
    assert ours(model, name, x).tolist() == theirs(model, runtime(name), x).tolist() == [1, 0, 1, 2]


def test_tflite_micro_finds_no_constant_after_the_flatbuffer(runtime):
    model = one("{name: x, shape: [2]}, {name: c, data: [1.0, 2.0]}", "type: Add, input: [x, c]")
    model.external_data, x = True, np.float32([10, 20])
    assert theirs(model, runtime("tflm"), x).tolist() != [11, 22]
    assert (errors(model, "tflm"), errors(model, "litert")) == ({"runtime-misreads"}, set())
    with pytest.raises(chef.ChefError, match="after the FlatBuffer"):
        ours(model, "tflm", x)


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_any_operator_misreads_a_sparse_constant(name, runtime):
    sparse = "{name: c, shape: [2, 2], data: [0, 0, 0, 5], make_sparse: true}"
    model = one("{name: x, shape: [2, 2]}, " + sparse, "type: Add, input: [x, c]")
    x = np.zeros((2, 2), "f")
    assert theirs(model, runtime(name), x)[0, 0] == 5
    assert ours(model, "circle", x).tolist() == [[0, 0], [0, 5]]
    assert errors(model, name) == {"runtime-misreads"}


def test_a_list_of_sizes_may_have_an_open_length(runtime):
    lists = (f"{{name: {name}, type: INT32, shape: [1], shape_signature: [-1]}}" for name in "bs")
    model = one(
        f"{{name: x, shape: [2, 2]}}, {', '.join(lists)}, {{name: y, shape: [1, 1]}}",
        "type: Slice, input: [x, b, s]",
        "x, b, s",
    )
    inputs = np.float32([[1, 2], [3, 4]]), np.int32([1, 0]), np.int32([1, 1])
    assert theirs(model, runtime("litert"), *inputs).tolist() == [[3]]
    assert ours(model, "litert", *inputs).tolist() == [[3]]
    assert errors(model, "litert") == set()


def test_litert_once_skipped_plain_int16_in_not_equal(runtime):
    model = one(
        "{name: x, type: INT16, shape: [64]}, {name: c, type: INT16, data: [2]}",
        "type: NotEqual, input: [x, c]",
    )
    x, litert = np.arange(64, dtype=np.int16), runtime("litert")
    is_wrong = theirs(model, litert, x).tolist() != (x != 2).tolist()
    assert errors(model, litert.runtime.arithmetic) == ({"runtime-misreads"} if is_wrong else set())
    assert (errors(model, "litert"), errors(model, "litert-2.5")) == ({"runtime-misreads"}, set())
