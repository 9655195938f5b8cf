"""StableHLO's operators, against LiteRT. Every result must be equal."""

import numpy as np
import pytest

import chef
from chef.model import Model
from tests.ops.differential import (
    Const,
    Out,
    assert_agrees,
    build,
    each_type,
    infer,
    random_shape,
    random_values,
    run,
    trials,
)
from tests.ops.graphs import floats, graph, one_call
from tests.support import run_litert

ARITHMETIC = ["STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"]


@each_type(*ARITHMETIC, "STABLEHLO_AND")
def test_elementwise(operator, type):
    a, b = random_values(np.random.default_rng(0), type, (2, 40))
    if a.dtype.kind == "f":
        a[:2] = b[1:3] = np.nan
    assert_agrees(operator, [a, b], type)


@each_type("STABLEHLO_SHIFT_LEFT")
def test_shift_left(operator, type):
    x = random_values(np.random.default_rng(0), type, 32)
    assert_agrees(operator, [x, np.arange(32, dtype=x.dtype)], type)
    with pytest.raises(chef.ChefError, match="shift by 32 is undefined"):
        run(operator, [x, np.arange(1, 33, dtype=x.dtype)], type)


def test_pad_cuts_and_spreads():
    for rng in trials(40):
        x = random_values(rng, "INT16", random_shape(rng, 1, 3))
        low, high = rng.integers(-3, 4, (2, x.ndim))
        gaps = rng.integers(0, 3, x.ndim)
        high += np.maximum(1 - (low + high + x.shape + gaps * np.subtract(x.shape, 1)), 0)
        options = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": gaps}
        assert_agrees("STABLEHLO_PAD", [x, np.int16(7)], "INT16", **options)


def with_body(operator, inputs, type, body, **options):
    """Our output and LiteRT's, with a body of one operator or of none."""
    model, feeds = build(operator, inputs, type, **options)
    calls = [(body, "a b", "y")] if body else []
    model.graphs.append(graph(dict.fromkeys("aby", (type, ())), calls, "a b", "y" if body else "b"))
    return chef.Interpreter(model).run(feeds)[0], run_litert(chef.to_bytes(model), feeds)[0]


@pytest.mark.parametrize(
    ("body", "type"),
    [
        *((body, type) for body in ARITHMETIC for type in ("FLOAT32", "INT8")),
        *(("ADD", "FLOAT32"), ("MUL", "INT32"), ("LOGICAL_OR", "BOOL"), ("LOGICAL_AND", "BOOL")),
    ],
)
def test_reduce_window(body, type):
    for rng in trials(6):
        x = random_values(rng, type, random_shape(rng, 1, 3, 9), 1)
        names = ("window_strides", "base_dilations", "window_dilations")
        options = dict(zip(names, rng.integers(1, 3, (3, x.ndim))))
        lengths = rng.integers(1, np.add(x.shape, 1)) // options["window_dilations"] + 1
        padding = rng.integers([-1, 3], [3, 5], (x.ndim, 2)).ravel()
        options |= {"window_dimensions": lengths, "padding": padding, "body_subgraph_index": 1}
        inputs = [x, random_values(rng, type, (), 1)]
        ours, theirs = with_body("STABLEHLO_REDUCE_WINDOW", inputs, type, body, **options)
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("function", ["ADD", "MUL", "ALL", "ANY"])
@pytest.mark.parametrize("lengths", [(2, 2), (30, 29)])
def test_reduce_window_by_a_named_function(function, lengths):
    x = random_values(np.random.default_rng(0), "FLOAT32", (30, 30), 1).round(1)
    window = [Const(np.int64(values)) for values in (lengths, (1, 1), (1, 1))]
    assert_agrees(
        "REDUCE_WINDOW", [x, np.float32(0.5), *window], "FLOAT32", reduce_function=function
    )


def windows(rng, shape):
    """Starts, some out of range; a window; and the options of a gather or a scatter, in order."""
    rank, batch = len(shape), random_shape(rng, 0, 2, 3)
    mapped = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    dropped = np.flatnonzero(rng.random(rank) < 0.4)
    window = [1 if a in dropped else int(rng.integers(1, n + 1)) for a, n in enumerate(shape)]
    kept = rank - len(dropped)
    places = np.sort(rng.permutation(len(batch) + kept)[:kept])
    axis = int(rng.integers(len(batch) + 1))
    starts = rng.integers(-1, 5, (*batch[:axis], len(mapped), *batch[axis:]))
    return starts.astype(rng.choice(["int32", "int64"])), window, (places, dropped, mapped, axis)


GATHER_OPTIONS = ("offset_dims", "collapsed_slice_dims", "start_index_map", "index_vector_dim")
SCATTER_OPTIONS = (
    *("update_window_dims", "inserted_window_dims"),
    *("scatter_dims_to_operand_dims", "index_vector_dim"),
)


def gathered_shape(x, starts, window, values):
    options = dict(zip(GATHER_OPTIONS, values), slice_sizes=window)
    return infer("STABLEHLO_GATHER", [x, starts], **options)[0].shape, options


def test_gather():
    for rng in trials(60):
        x = random_values(rng, "FLOAT32", random_shape(rng))
        starts, window, values = windows(rng, x.shape)
        shape, options = gathered_shape(x, starts, window, values)
        assert_agrees("STABLEHLO_GATHER", [x, starts], Out("FLOAT32", shape=shape), **options)


def test_litert_needs_an_axis_of_coordinates():
    x, starts = np.float32([5, 6, 7]), np.int32([2, 0])
    shape, options = gathered_shape(x, starts, [1], ([], [0], [0], 1))
    model, feeds = build("STABLEHLO_GATHER", [x, starts], Out("FLOAT32", shape=shape), **options)
    assert [finding.code for finding in chef.check(model)] == ["runtime-shape"]
    assert chef.Interpreter(model).run(feeds)[0].tolist() == [7, 5]


@pytest.mark.parametrize("body", [None, *ARITHMETIC])
def test_scatter(body):
    for rng in trials(16):
        type = str(rng.choice(["FLOAT32", "FLOAT16", "INT8", "UINT64", "BOOL"]))
        x = random_values(rng, type, random_shape(rng))
        starts, window, values = windows(rng, x.shape)
        updates = random_values(rng, type, gathered_shape(x, starts, window, values)[0])
        options = dict(zip(SCATTER_OPTIONS, values), update_computation_subgraph_index=1)
        ours, theirs = with_body("STABLEHLO_SCATTER", [x, starts, updates], type, body, **options)
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("index", [-1, 0, 1, 2, 3])
def test_case_takes_the_last_branch_for_an_index_out_of_range(index):
    call = ("STABLEHLO_CASE", "n x", "y", {"branch_subgraph_indices": [2, 1, 3]})
    main = graph(floats("x y") | {"n": ("INT32", ())}, [call], "n x", "y")
    model = Model([main, *map(one_call, ("NEG", "ABS", "SQUARE"))])
    inputs = [np.int32(index), np.float32([-2, 3, 0.5])]
    (ours,) = chef.Interpreter(model).run(inputs)
    assert ours.tolist() == run_litert(chef.to_bytes(model), inputs)[0].tolist()


def test_litert_adds_truth_values_as_bytes():
    builder = chef.Builder()
    window = [np.array([n], np.int64) for n in (2, 1, 1)]
    x = builder.input("x", "BOOL", [2])
    builder.output(builder.call("REDUCE_WINDOW", x, np.False_, *window, reduce_function="ADD"))
    (theirs,) = run_litert(chef.to_bytes(builder.model), [np.ones(2, bool)])
    assert theirs.view(np.uint8).tolist() == [2]
    assert [finding.code for finding in chef.check(builder.model)] == ["runtime-misreads"]
