"""What a run takes over from the last one must still hold."""

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import chef


def floats(*values):
    return np.array(values, np.float32)


def test_shapes_that_follow_a_value_are_prepared_again():
    builder = chef.Builder()
    x, count = builder.input("x", "FLOAT32", [2]), builder.input("count", "INT32", [1])
    tiled = builder.call("TILE", x, count, output=chef.Tensor("tiled", "FLOAT32", (2,)))
    builder.output(builder.call("PAD", tiled, np.array([[1, 0]], np.int32)))
    interpreter = chef.Interpreter(builder.model)
    for times in (1, 1, 3, 3, 2):
        (y,) = interpreter.run([floats(4, 5), np.array([times], np.int32)])
        assert y.tolist() == [0, *[4, 5] * times]


def test_a_variable_may_change_its_shape_while_the_inputs_keep_theirs():
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [1])
    seen = builder.add(chef.Tensor("seen", "FLOAT32", (1,), is_variable=True))
    padded = builder.call("PAD", seen, np.array([[0, 1]], np.int32))
    builder.operator("ADD", [padded, x], [seen], infer=False)
    builder.output(padded)
    interpreter = chef.Interpreter(builder.model)
    results = [interpreter.run([floats(1)])[0].tolist() for _ in range(3)]
    assert results == [[0, 0], [1, 1, 0], [2, 2, 1, 0]]


def test_keeping_every_tensor_is_counted_anew():
    builder = chef.Builder()
    y = builder.input("x", "FLOAT32", [1000])
    for _ in range(10):
        y = builder.call("NEG", y)
    builder.output(y)
    interpreter, inputs = chef.Interpreter(builder.model, max_bytes=20_000), [np.ones(1000, "f")]
    assert interpreter.run(inputs)[0].sum() == 1000
    with pytest.raises(chef.ChefError, match="over the limit of 20,000"):
        interpreter.run_all(inputs)
    assert interpreter.run(inputs)[0].sum() == 1000


def test_threads_govern_blas_during_a_run_only():
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("this NumPy has no BLAS whose threads can be set")
    seen = []

    def counts():
        return {library["num_threads"] for library in blas.info()}

    spy = chef.Definition(
        "Spy", lambda node: node.input(0), lambda _: lambda x: seen.append(counts()) or x
    )
    builder = chef.Builder()
    x, y = builder.input("x", "FLOAT32", [100_000]), chef.Tensor("y", "FLOAT32", (100_000,))
    builder.output(*builder.operator("CUSTOM", [x], [y], custom_code="Spy"))
    with blas.limit(limits=2):
        for threads in (1, 3, None):
            chef.Interpreter(builder.model, threads, definitions=[spy]).run([np.ones(100_000, "f")])
        assert (seen, counts()) == ([{1}, {3}, {2}], {2})
