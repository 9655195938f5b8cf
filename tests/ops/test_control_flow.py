import numpy as np
import pytest

import chef
from chef.model import Model
from tests.ops.differential import random_values
from tests.ops.graphs import floats, graph, one_call
from tests.ops.weighted import seeded
from tests.support import litert_interpreter, run_litert

TYPES = ["FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL"]
COUNTER = ("INT32", ())
BRANCHES = {"then_subgraph_index": 1, "else_subgraph_index": 2}
LOOP = {"cond_subgraph_index": 1, "body_subgraph_index": 2}


def assert_same(model, inputs):
    ours = chef.Interpreter(model).run(inputs)
    for got, expected in zip(ours, run_litert(chef.to_bytes(model), inputs), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    return ours


def joining(type, order):
    """A graph that joins its two inputs in some order."""
    tensors = {"a": (type, (2,)), "b": (type, (2,)), "y": (type, (2 * len(order.split()),))}
    return graph(tensors, [("CONCATENATION", order, "y")], "a b", "y")


def branching(type):
    tensors = {"c": ("BOOL", (1,)), **dict.fromkeys("aby", (type, (2,)))}
    main = graph(tensors, [("IF", "c a b", "y", BRANCHES)], "c a b", "y")
    return Model([main, joining(type, "a b"), joining(type, "b a b")])


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("condition", [False, True])
def test_if(type, condition):
    a, b = random_values(seeded(type), type, (2, 2))
    (result,) = assert_same(branching(type), [np.array([condition]), a, b])
    assert len(result) == (4 if condition else 6)


def doubling(type):
    """Doubles a vector's length as often as the first input says."""
    carried, vector = {"n": COUNTER, "x": (type, (2,))}, (type, (2,))
    results = {"m": COUNTER, "y": vector}
    main = graph(carried | results, [("WHILE", "n x", "m y", LOOP)], "n x", "m y")
    tensors = carried | {"zero": np.int32(0), "more": ("BOOL", ())}
    condition = graph(tensors, [("NOT_EQUAL", "n zero", "more")], "n x", "more")
    calls = [("SUB", "n one", "m"), ("CONCATENATION", "x x", "y")]
    body = graph(carried | results | {"one": np.int32(1)}, calls, "n x", "m y")
    return Model([main, condition, body])


@pytest.mark.parametrize("type", TYPES)
@pytest.mark.parametrize("passes", [0, 1, 5])
def test_while(type, passes):
    x = random_values(seeded(type), type, (2,))
    assert assert_same(doubling(type), [np.int32(passes), x])[1].size == 2 << passes


def test_the_iteration_limit_holds_for_each_run():
    interpreter, x = chef.Interpreter(doubling("INT8"), max_iterations=4), np.int8([1, 2])
    for _ in range(2):
        assert interpreter.run([4, x])[1].size == 32
    with pytest.raises(chef.ChefError, match="WHILE: .* limit of 4 iterations"):
        interpreter.run([5, x])


def test_a_loop_cannot_outgrow_the_memory_limit():
    interpreter = chef.Interpreter(doubling("INT8"), max_bytes=10_000)
    with pytest.raises(chef.ChefError, match=r"graphs\[2\].operators\[1\].*max_bytes"):
        interpreter.run([-1, np.int8([1, 2])])


def composite(tensors, reads, callee):
    options = {"name": "test.part", "decomposition_subgraph_index": callee}
    options["composite_attributes"] = np.uint8([0, 0, 1, 0, 36, 1])
    return graph(tensors, [("STABLEHLO_COMPOSITE", reads, "y", options)], reads, "y")


@pytest.mark.parametrize("type", TYPES)
def test_composite(type):
    main = composite({"a": (type, (2,)), "b": (type, (2,)), "y": (type, (4,))}, "a b", 1)
    a, b = random_values(seeded(type), type, (2, 2))
    assert_same(Model([main, joining(type, "b a")]), [a, b])


@pytest.mark.parametrize(
    ("callees", "message"),
    [
        ([0], "calls graph 0, which leads back here"),
        ([1, 2, 1], "calls graph 1, which leads back here"),
        ([7], "calls graph 7, but there are 2"),
        (range(1, 2001), "nesting over 64 calls"),
    ],
)
def test_calls_that_cannot_end_well(callees, message):
    graphs = [composite(floats("x y"), "x", callee) for callee in callees]
    with pytest.raises(chef.ChefError, match=f"STABLEHLO_COMPOSITE: .*{message}"):
        chef.Interpreter(Model([*graphs, one_call("ABS")]))


def test_branches_must_take_the_operator_s_inputs():
    model = branching("FLOAT32")
    model.graphs[2] = joining("INT32", "a b")
    with pytest.raises(chef.ChefError, match="else branch takes INT32 in place 0, not FLOAT32"):
        chef.Interpreter(model)
    model.graphs[2] = one_call("ABS")
    with pytest.raises(chef.ChefError, match=r"else branch takes 1 tensor\(s\), not 2"):
        chef.Interpreter(model)


def delay_line(start):
    """Gives the input of the run before; `start` at first."""
    vector, handle = (start.dtype.name.upper(), start.shape), {"h": ("RESOURCE", ())}
    named = ("VAR_HANDLE", "", "h", {"container": "", "shared_name": "last"})
    once = ("CALL_ONCE", "", "", {"init_subgraph_index": 1})
    calls = [once, named, ("READ_VARIABLE", "h", "y"), ("ASSIGN_VARIABLE", "h x", "")]
    main = graph({"x": vector, "y": vector} | handle, calls, "x", "y")
    setup = graph(handle | {"start": start}, [named, ("ASSIGN_VARIABLE", "h start", "")], "", "")
    return Model([main, setup])


@pytest.mark.parametrize("type", TYPES)
def test_variables_persist_until_reset(type):
    start, *inputs = random_values(seeded(type), type, (4, 20))
    model = delay_line(start)
    ours, theirs = chef.Interpreter(model), litert_interpreter(chef.to_bytes(model))
    for x in inputs:
        theirs.set_tensor(0, x)
        theirs.invoke()
        np.testing.assert_array_equal(ours.run([x])[0], theirs.get_tensor(1), strict=True)
    ours.reset()
    np.testing.assert_array_equal(ours.run([inputs[0]])[0], start)


def test_a_variable_keeps_no_array_of_the_caller():
    interpreter, x = (
        chef.Interpreter(delay_line(np.zeros(50_000, np.float32))),
        np.ones(50_000, "f"),
    )
    interpreter.run([x])
    x[...] = 7
    assert (interpreter.run([x])[0] == 1).all()


def test_reading_an_unassigned_variable():
    model = delay_line(np.float32([1]))
    del model.graphs[0].operators[0]
    with pytest.raises(chef.ChefError, match="READ_VARIABLE: reads a variable that nothing"):
        chef.Interpreter(model).run([np.float32([1])])
