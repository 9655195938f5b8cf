import tracemalloc
import warnings

import numpy as np
import pytest

import chef
from chef.errors import UnsupportedError
from chef.interpreter.interpreter import unsupported
from chef.model import Buffer, Model, Operator, Origin, Signature
from tests.ops.graphs import floats, graph, one_call
from tests.support import litert_interpreter

X = np.float32([1, -2, 3])


def sample_model():
    """y = |x| + 2c, where 2c is computed from constants alone."""
    calls = [("ABS", "x", "a"), ("ADD", "c c", "d"), ("ADD", "a d", "y")]
    main = graph(floats("x a d y") | {"c": np.float32([10, 20, 30])}, calls, "x", "y")
    return Model([main], origin=Origin("net.tflite"))


def chain(length, shape):
    tensors = floats(" ".join(f"t{n}" for n in range(length + 1)), shape)
    calls = [("NEG", f"t{n}", f"t{n + 1}") for n in range(length)]
    return Model([graph(tensors, calls, "t0", f"t{length}")])


def test_a_list_gives_a_list_and_a_dictionary_a_dictionary():
    interpreter = chef.Interpreter(sample_model())
    assert [y.tolist() for y in interpreter.run([X])] == [[21, 42, 63]]
    assert {k: v.tolist() for k, v in interpreter.run({"x": X}).items()} == {"y": [21, 42, 63]}
    assert interpreter.run([[1, -2, 3]])[0].dtype == np.float32


def test_run_all_gives_every_tensor_but_the_constants():
    values = chef.Interpreter(sample_model()).run_all([X])
    expected = {0: [1, -2, 3], 1: [1, 2, 3], 2: [20, 40, 60], 3: [21, 42, 63]}
    assert {index: value.tolist() for index, value in values.items()} == expected


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], r"takes 1 input\(s\) \('x'\), but got 0"),
        ([X.astype(np.float64)], "input 'x' must be float32, not float64"),
        ([X[:2]], r"input 'x' must have the shape \[3\], not \[2\]"),
        ([X[None]], r"must have the shape \[3\], not \[1, 3\]"),
        ([[[1], [1, 2]]], "input 'x': "),
        ([None], "input 'x': "),
        (X, "a list or a dictionary, not ndarray"),
        ({"xx": X}, "no input is named 'xx'; did you mean 'x'"),
        ({}, "no value is given for input 'x'"),
    ],
)
def test_wrong_inputs(inputs, message):
    with pytest.raises(chef.ChefError, match=f"^net.tflite: .*{message}"):
        chef.Interpreter(sample_model()).run(inputs)


@pytest.mark.parametrize(
    "arguments",
    [{"threads": 0}, {"threads": "2"}, {"arithmetic": "x"}, {"max_bytes": -1}, {"signature": "x"}],
)
def test_wrong_settings(arguments):
    with pytest.raises(chef.ChefError, match=next(iter(arguments))):
        chef.Interpreter(sample_model(), **arguments)


def test_dynamic_dimensions_may_change_from_run_to_run():
    weights = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensors = floats("x h y", (1, 3)) | {"w": weights, "size": ("INT32", (2,))}
    calls = [("FULLY_CONNECTED", "x w", "h"), ("SHAPE", "h", "size", {"out_type": "INT32"})]
    main = graph(tensors, [*calls, ("RESHAPE", "h size", "y")], "x", "y")
    main.tensors[0].shape_signature = (-1, 3)
    interpreter = chef.Interpreter(Model([main]))
    for rows in (4, 1, 0, 4):
        x = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
        np.testing.assert_array_equal(interpreter.run([x])[0], x @ weights.T, strict=True)
    with pytest.raises(chef.ChefError, match=r"shape \[-1, 3\] \(-1 is any size\), not \[3, 4\]"):
        interpreter.run([np.zeros((3, 4), np.float32)])


def test_a_shape_given_at_run_time_is_read_at_every_run():
    tensors = floats("x y", (6,)) | {"size": ("INT32", (2,))}
    main = graph(tensors, [("RESHAPE", "x size", "y")], "x size", "y")
    interpreter, size = chef.Interpreter(Model([main])), np.int32([2, 3])
    assert interpreter.run([np.zeros(6, np.float32), size])[0].shape == (2, 3)
    size[:] = 3, 2
    assert interpreter.run([np.zeros(6, np.float32), size])[0].shape == (3, 2)


def test_signatures():
    second = graph(floats("a b d s"), [("SUB", "a b", "d"), ("ADD", "a b", "s")], "a b", "d s")
    signature = Signature("both", 1, [("right", 1), ("left", 0)], [("sum", 3), ("gap", 2)])
    model = Model([one_call("ABS"), second], signatures=[signature])
    interpreter = chef.Interpreter(model, signature="both")
    ours = interpreter.run({"left": X, "right": X * X})
    theirs = litert_interpreter(chef.to_bytes(model)).get_signature_runner("both")
    np.testing.assert_equal(ours, theirs(left=X, right=X * X))
    np.testing.assert_equal(interpreter.run([X, X * X]), [ours["gap"], ours["sum"]])
    assert interpreter.graph is second
    with pytest.raises(chef.ChefError, match="the model has 'both'"):
        chef.Interpreter(model, signature="other")


def test_equal_names_cannot_be_keys():
    model = Model([graph(floats("a b y"), [("ADD", "a b", "y")], "a b", "y")])
    model.graphs[0].tensors[1].name = "a"
    with pytest.raises(chef.ChefError, match="no distinct names"):
        chef.Interpreter(model).run({"a": X})


@pytest.mark.parametrize("count", [3, 50_000])
def test_outputs_share_memory_with_nothing(count):
    constant, x = np.ones(count, np.float32), np.full(count, 2, np.float32)
    tensors = floats("x same n view folded", (count,)) | {"c": constant, "s": np.int32([count])}
    calls = [("RESHAPE", "x s", "same"), ("NEG", "x", "n"), ("RESHAPE", "n s", "view")]
    main = graph(tensors, [*calls, ("NEG", "c", "folded")], "x", "x same n view n c folded")
    interpreter = chef.Interpreter(Model([main]))
    for _ in range(2):
        outputs = interpreter.run([x])
        for output, expected in zip(outputs, [2, 2, -2, -2, -2, 1, -1], strict=True):
            assert (output == expected).all()
            output[...] = 99
    assert x.flags.writeable


def test_everything_unsupported_is_named_at_once():
    model = sample_model()
    main = model.graphs[0]
    main.operators[1] = Operator("CUSTOM", [4], [2], custom_code="Mystery")
    main.operators[2].type = 9999
    main.tensors[0].type = main.tensors[1].type = "STRING"
    names = ["ABS on STRING", "Mystery", "operator 9999"]
    assert unsupported(model) == names
    assert unsupported(sample_model()) == []
    with pytest.raises(UnsupportedError, match=f"^net.tflite: .*{'; '.join(names)}") as caught:
        chef.Interpreter(model)
    assert [finding.message for finding in caught.value.findings] == names


def test_graphs_that_never_run_may_hold_anything():
    model = sample_model()
    model.graphs.append(one_call("STABLEHLO_SORT"))
    assert chef.Interpreter(model).run([X])[0][0] == 21


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("operators 0", "inputs", [9], r"operators\[0\].*no tensor 9"),
        ("operators 0", "outputs", [-1], "no tensor -1"),
        ("operators 0", "inputs", [-1], "ABS: input 0 is required"),
        ("operators 0", "inputs", [0, 0], r"ABS: takes 1 input\(s\), but has 2"),
        ("operators 0", "inputs", [3], "'y' is used before operator 2 makes it"),
        ("operators 1", "outputs", [1], "'a' is already the output of operator 0"),
        ("tensors 3", "type", "INT32", "declared INT32, but ADD gives FLOAT32"),
        ("tensors 4", "buffer", Buffer(b"123"), "ADD: tensor 'c' holds 3 bytes"),
        ("tensors 4", "extra", {"external_buffer": 1}, "ADD: tensor 'c' .* external buffer"),
        ("tensors 0", "shape", (2**31 - 1,) * 2, "ABS: needs .* bytes, over the limit"),
    ],
)
def test_invalid_models(part, field, value, message):
    model, (kind, position) = sample_model(), part.split()
    setattr(getattr(model.graphs[0], kind)[int(position)], field, value)
    with pytest.raises(chef.ChefError, match=f"^net.tflite: .*{message}"):
        chef.Interpreter(model)


def test_a_model_needs_a_graph():
    with pytest.raises(chef.ChefError, match="no graph"):
        chef.Interpreter(Model())


def test_declared_output_shapes_give_way():
    model = sample_model()
    model.graphs[0].tensors[3].shape = (7, 7)
    assert chef.Interpreter(model).run([X])[0].shape == (3,)


def test_overflow_raises_no_warning():
    huge = np.float32([[3e38, 3e38]])
    main = graph(floats("x y", (1, 2)) | {"w": huge}, [("FULLY_CONNECTED", "x w", "y")], "x", "y")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert chef.Interpreter(Model([main])).run([huge])[0] == np.finfo(np.float32).max


def test_tensors_are_freed_after_their_last_use():
    x = np.ones(250_000, np.float32)
    interpreter = chef.Interpreter(chain(40, x.shape), max_bytes=3 * x.nbytes)
    tracemalloc.start()
    try:
        assert (interpreter.run([x])[0] == 1).all()
        assert tracemalloc.get_traced_memory()[1] < 4 * x.nbytes
    finally:
        tracemalloc.stop()
    with pytest.raises(chef.ChefError, match=r"operators\[3\].*max_bytes"):
        interpreter.run_all([x])


def test_a_long_chain():
    np.testing.assert_array_equal(chef.Interpreter(chain(5001, (3,))).run([X])[0], -X)
