"""What runtimes refuse or misread of operators that move values. Each rule is shown on them."""

import numpy as np
import pytest

import chef
from chef.model import Model, Quantization
from chef.runtimes.protocol import Call, RuntimeFaultError
from tests.ops.differential import Const, Fed, Out, assert_agrees, build, ints, run
from tests.ops.graphs import floats, graph

A, B = Quantization(0.5, 3), Quantization(0.25, 3)
X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
Q = Fed(X.astype(np.int8), A)
IMAGE, BLOCK, EDGES = X[None], ints(1, 1), Const(np.int32([[0, 1], [0, 0]]))
ONE = np.float32(1)
SLICED = [X, ints(1, 0, 0), ints(2, 3, 4)]


def longs(*values):
    return Const(np.int64(values))


def case(runtime, says, operator, inputs, outputs="FLOAT32", **options):
    return pytest.param(
        runtime, says, operator, inputs, outputs, options, id=f"{runtime}-{operator}"
    )


REFUSED = [
    case("litert", "like begin", "SLICE", [X, ints(0, 0, 0), longs(1, 2, 3)]),
    case("litert", "not BOOL", "PACK", [X > 1] * 2, "BOOL", values_count=2),
    case("litert", "scale 0.5 and zero point 3, not", "PACK", [Q], Out("INT8", B), values_count=1),
    case(
        "litert",
        "quantized like input 1",
        "CONCATENATION",
        [Q._replace(quant=B), Q],
        Out("INT8", B),
    ),
    case("litert", "NONE, not RELU", "CONCATENATION", [X], fused_activation_function="RELU"),
    case("litert", "all are constants", "CONCATENATION", [ONE, ONE]),
    case("litert", "quantized like", "EXPAND_DIMS", [Q, ints(0)], Out("INT8", B)),
    case("litert", "rank 0 for the value", "FILL", [ints(2), ONE[None]]),
    case("litert", "[4, 6] fits", "RESHAPE", [X, longs(4, 6)]),
    case("litert", "left out", "RESHAPE", [X, None], new_shape=[24]),
    case("litert", "out_type INT32", "SHAPE", [X], "INT32"),
    case("litert", "side by side", "REVERSE_V2", [X, ints(0, 2)]),
    case("litert", "0, not -3", "ONE_HOT", [np.int32([[1]]), ints(2), ONE, ONE], axis=-3),
    case("litert", "INT32 as strides", "STRIDED_SLICE", [*SLICED, longs(1, 1, 1)]),
    case("litert", "INT32 as the indices", "SCATTER_ND", [np.int64([[0]]), X[:1], longs(2, 3, 4)]),
    case("litert", "as k", "TOPK_V2", [X, longs(1)], ["FLOAT32", "INT32"]),
    case("litert", "powers of two", "RFFT2D", [X, ints(3, 4)], "COMPLEX64"),
    case("litert", "rank 0 for start", "RANGE", [ints(0), ints(4), ints(1)], "INT32"),
    case("litert", "block of 2", "SPACE_TO_BATCH_ND", [IMAGE, ints(1), Const(np.int32([[0, 0]]))]),
    case("tflm", "not INT32", "GATHER", [X.astype(np.int32), ints(0)], "INT32"),
    case("tflm", "at most 10 inputs", "CONCATENATION", [X] * 11),
    case("tflm", "[2, 1, 0], not", "TRANSPOSE", [X, ints(-1, 1, 0)]),
    case("tflm", "constant as the axis", "SPLIT", [np.int32(0), X], num_splits=1),
    case("tflm", "new_axis_mask", "STRIDED_SLICE", [*SLICED, ints(1, 1, 1)], new_axis_mask=1),
    case(
        "tflm",
        "at most 4",
        "STRIDED_SLICE",
        [IMAGE[None], *[ints(n, n, n, n, n) for n in (0, 1, 1)]],
    ),
]
MISREAD = [
    case("litert", "as INT32, though given INT64", "TRANSPOSE", [X, longs(1, 2, 0)]),
    case("litert", "wrong bytes for FLOAT64", "MATRIX_DIAG", [np.float64([1, 2])], "FLOAT64"),
    case("litert", "width of 1", "RFFT2D", [X, ints(2, 1)], "COMPLEX64"),
    case("litert", "new_axis_mask 0", "STRIDED_SLICE", [X, *map(ints, (0, 1, 1))], new_axis_mask=2),
    case(
        "litert",
        "does not rescale",
        "CONCATENATION",
        [Fed(np.int16([8]), Quantization(0.5, 0))],
        Out("INT16", Quantization(1, 0)),
    ),
    case(
        "tflm",
        "zero point 3",
        "SPACE_TO_BATCH_ND",
        [Fed(IMAGE.astype(np.int8), A), BLOCK, EDGES],
        Out("INT8", A),
    ),
]


@pytest.fixture(scope="module")
def runtimes():
    pytest.importorskip("tflite_micro")
    with chef.open_runtime("litert") as litert, chef.open_runtime("tflm") as tflm:
        yield {"litert": litert, "tflm": tflm}


def meant(operator, inputs, outputs, options):
    """The model with its output shapes, its inputs, and the results that it stands for."""
    model, feeds = build(operator, inputs, outputs, **options)
    results = chef.Interpreter(model, arithmetic="circle").run(feeds)
    for index, result in zip(model.graphs[0].outputs, results):
        model.graphs[0].tensors[index].shape = result.shape
    return model, feeds, results


FIELDS = ("runtime", "says", "operator", "inputs", "outputs", "options")


@pytest.mark.parametrize(FIELDS, REFUSED)
def test_check_foresees_a_refusal(runtimes, runtime, says, operator, inputs, outputs, options):
    model, feeds, _ = meant(operator, inputs, outputs, options)
    errors = [f.message for f in chef.check(model, runtime) if f.severity == "error"]
    assert any(says in message for message in errors), errors
    assert not [f for f in chef.check(model, "circle") if f.severity == "error"]
    chef.Interpreter(model, arithmetic=runtime).run(feeds)
    with pytest.raises(RuntimeFaultError):
        runtimes[runtime].run(model, [Call(feeds)])


@pytest.mark.parametrize(FIELDS, MISREAD)
def test_what_is_misread_gets_no_result(
    runtimes, runtime, says, operator, inputs, outputs, options
):
    model, feeds, (right,) = meant(operator, inputs, outputs, options)
    assert any(finding.severity == "error" for finding in chef.check(model, runtime))
    with pytest.raises(chef.ChefError, match=says):
        chef.Interpreter(model, arithmetic=runtime)
    ((found,),) = runtimes[runtime].run(model, [Call(feeds)])
    assert not np.array_equal(found, right)


def test_constant_indices_are_checked_without_a_run():
    for operator, inputs in {
        "GATHER": [X, ints(2)],
        "GATHER_ND": [X, ints(0, 3)],
        "EMBEDDING_LOOKUP": [ints(-1), X],
    }.items():
        (finding,) = chef.check(build(operator, inputs, "FLOAT32")[0])
        assert "out of range" in finding.message


def test_space_to_batch_pads_with_the_zero_point():
    inputs = [
        Fed(np.int8([[[[5]]]]), Quantization(0.1, -128)),
        ints(2, 2),
        Const(np.int32([[0, 1]] * 2)),
    ]
    (y,) = assert_agrees("SPACE_TO_BATCH_ND", inputs, Out("INT8", inputs[0].quant))
    assert y.ravel().tolist() == [5, -128, -128, -128]


def test_concatenation_that_litert_refuses_keeps_its_meaning():
    parts = [Fed(np.int8([7, -9]), A), Fed(np.int8([7, 127]), B)]
    (y,) = run("CONCATENATION", parts, Out("INT8", B), fused_activation_function="RELU6")
    assert y.tolist() == [11, 3, 7, 27]


@pytest.mark.parametrize(
    ("arithmetic", "expected"), [("litert", [10, 0, 50]), ("litert-2.5", [10, 3, 47])]
)
def test_where_scattering_starts(arithmetic, expected):
    inputs = [Const(np.int32([[0], [2], [2]])), Fed(np.int8([10, 20, 30]), A), ints(3)]
    model, feeds = build("SCATTER_ND", inputs, Out("INT8", A))
    assert chef.Interpreter(model, arithmetic=arithmetic).run(feeds)[0].tolist() == expected


@pytest.mark.parametrize(("rows", "length", "places"), [(900, 1, 700), (90, 40, 50), (3, 4096, 2)])
def test_scattered_rows_add_up_in_their_order(rows, length, places):
    rng = np.random.default_rng(0)
    indices, updates = (
        rng.integers(0, places, (rows, 1), np.int32),
        rng.random((rows, length), np.float32),
    )
    assert_agrees("SCATTER_ND", [indices, updates, ints(places, length)], "FLOAT32")


@pytest.mark.parametrize("type", ["float32", "uint8", "int64"])
def test_top_k_with_ties(type):
    x = np.random.default_rng(0).integers(0, 99, (7, 300)).astype(type)
    if type == "float32":
        x[0, ::3] = x[1, 2:] = np.nan
    for count in (1, 4, 30, 300):
        assert_agrees("TOPK_V2", [x, ints(count)], [type.upper(), "INT32"])


def test_a_slice_that_moves_has_a_known_shape():
    model, feeds = build("SLICE", [X, np.int32([1, 1, 2]), ints(1, 2, 2)], "FLOAT32")
    chef.infer_shapes(model)
    assert model.graphs[0].tensor("out0").shape == (1, 2, 2)
    interpreter = chef.Interpreter(model)
    assert interpreter.run(feeds)[0].tolist() == [[[19, 20], [23, 24]]]
    with pytest.raises(chef.ChefError, match="2 values from 3 do not fit"):
        interpreter.run([X, np.int32([0, 0, 3])])


def test_a_variable_starts_at_zero_in_tflite_micro(runtimes):
    calls = [
        ("VAR_HANDLE", "", "v", {"shared_name": "v", "container": ""}),
        ("READ_VARIABLE", "v", "y"),
        ("ASSIGN_VARIABLE", "v x", ""),
    ]
    model = Model([graph(floats("x y") | {"v": ("RESOURCE", ())}, calls, "x", "y")])
    interpreter, steps = chef.Interpreter(model, arithmetic="tflm"), [[X[0, :, 0].copy()]] * 2
    theirs = runtimes["tflm"].run(model, [*map(Call, steps)])
    assert [interpreter.run(x)[0].tolist() for x in steps] == [y.tolist() for (y,) in theirs]


@pytest.mark.parametrize("operator", ["RESHAPE", "TRANSPOSE", "TILE", "BROADCAST_TO"])
def test_types_are_checked_though_the_shape_comes_with_a_run(operator):
    model, _ = build(operator, [X, np.int32([2, 1, 0])], "INT32")
    assert [finding.code for finding in chef.check(model)] == ["type-mismatch"]


@pytest.mark.parametrize("length", [6, 12, 16])
def test_reversing_bytes(length):
    x = np.random.default_rng(0).integers(-128, 128, (3, 2, length), np.int8)
    for axes in (ints(2), ints(1, 2)):
        assert_agrees("REVERSE_V2", [x, axes], "INT8")


def test_in_circle_a_new_size_of_zero_keeps_the_old_one():
    model, feeds = build("RESHAPE", [X, ints(0, -1)], "FLOAT32")
    assert chef.Interpreter(model, arithmetic="circle").run(feeds)[0].shape == (2, 12)
    assert [finding.code for finding in chef.check(model, "litert")] == ["invalid-operator"]
