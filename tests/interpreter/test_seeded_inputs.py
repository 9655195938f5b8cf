"""Seeded inputs suit what the graph does with them."""

import zipfile

import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs, steering_inputs, value_ranges
from chef.model import Model, Quantization, Tensor
from chef.ops.versions import required_version
from chef.runtimes.protocol import Call
from tests.ops.graphs import floats, graph
from tests.support import SHARED, needs_corpus, run_litert


def seeded(main, *others, seeds=8):
    """For each seed, the inputs and the outputs that they give."""
    model = Model([main, *others])
    interpreter = chef.Interpreter(model)
    samples = [seeded_inputs(main, seed, model=model) for seed in range(seeds)]
    return [(inputs, interpreter.run(inputs)) for inputs in samples]


def opened(main, name, signature):
    main.tensor(name).shape_signature = signature
    return main


def test_token_numbers_span_the_vocabulary_through_a_reshape_and_a_cast():
    tensors = {
        "ids": ("INT64", (2, 100)),
        "flat": ("INT64", (200,)),
        "narrow": ("INT32", (200,)),
        "shape": np.int32([200]),
        "table": np.ones((50, 2), np.float32),
        "y": ("FLOAT32", (200, 2)),
    }
    calls = [
        ("RESHAPE", "ids shape", "flat"),
        ("CAST", "flat", "narrow"),
        ("EMBEDDING_LOOKUP", "narrow table", "y"),
    ]
    ids = [inputs[0] for inputs, _ in seeded(graph(tensors, calls, "ids", "y"))]
    assert np.unique(ids).tolist() == list(range(50))


def test_indices_are_in_range_for_a_called_graph():
    tensors = {"i": ("INT32", (300,)), "x": ("FLOAT32", (9,)), "y": ("FLOAT32", (300,))}
    options = {"decomposition_subgraph_index": 1, "name": "pick"}
    main = graph(tensors, [("STABLEHLO_COMPOSITE", "x i", "y", options)], "x i", "y")
    for (x, i), (y,) in seeded(main, graph(tensors, [("GATHER", "x i", "y")], "x i", "y"), seeds=2):
        assert (i.min(), i.max()) == (0, 8)
        assert y.tolist() == x[i].tolist()


def test_a_permutation_gives_the_declared_shape_or_any():
    tensors = {
        "x": ("FLOAT32", (2, 3, 4)),
        "wide": ("INT64", (3,)),
        "order": ("INT32", (3,)),
        "y": ("FLOAT32", (4, 2, 3)),
    }
    calls = [("CAST", "wide", "order"), ("TRANSPOSE", "x order", "y")]
    main = graph(tensors, calls, "x wide", "y")
    assert steering_inputs(main) == {1}
    assert {tuple(inputs[1]) for inputs, _ in seeded(main)} == {(2, 0, 1)}
    orders = {tuple(inputs[1]) for inputs, _ in seeded(opened(main, "y", (-1, -1, -1)))}
    assert len(orders) > 2
    assert {tuple(sorted(order)) for order in orders} == {(0, 1, 2)}


def test_a_size_that_is_computed_from_inputs_is_small_and_not_empty():
    tensors = dict.fromkeys(("a", "b"), ("INT32", (1,))) | {"shape": ("INT32", (2,))}
    tensors |= {"one": np.float32(1), "y": ("FLOAT32", (1, 1))}
    calls = [("CONCATENATION", "a b", "shape"), ("FILL", "shape one", "y")]
    shapes = {y.shape for _, (y,) in seeded(graph(tensors, calls, "a b", "y"))}
    assert len(shapes) > 1
    assert all(1 <= size <= 4 for shape in shapes for size in shape)


@pytest.mark.parametrize("type", ["FLOAT32", "INT32"])
def test_divisors_are_not_zero_and_quotients_vary(type):
    tensors = dict.fromkeys("aby", (type, (500,)))
    for (a, b), (y,) in seeded(graph(tensors, [("DIV", "a b", "y")], "a b", "y"), seeds=2):
        assert a.min() < 0 < b.min()
        assert len(np.unique(y)) > 100


def test_a_root_stays_positive_once_it_is_quantized():
    main = graph(
        floats("x", (2000,)) | dict.fromkeys("qy", ("INT8", (2000,))),
        [("QUANTIZE", "x", "q"), ("RSQRT", "q", "y")],
        "x",
        "y",
    )
    main.tensor("q").quant, main.tensor("y").quant = Quantization(0.25, 3), Quantization(0.02, 0)
    assert value_ranges(main, (-1, 1)) == [(0.25, 1)]
    main.inputs, main.operators = [main.index("q")], main.operators[1:]
    assert value_ranges(main, (-1, 1)) == [(4, 127)]


def test_an_image_keeps_its_range_though_indices_are_computed_from_it():
    tensors = {
        "x": ("UINT8", (4, 3)),
        "axis": np.int32(1),
        "best": ("INT32", (4,)),
        "table": np.ones(3, np.float32),
        "y": ("FLOAT32", (4,)),
    }
    calls = [("ARG_MAX", "x axis", "best", {"output_type": "INT32"}), ("GATHER", "table best", "y")]
    assert value_ranges(graph(tensors, calls, "x", "y"), (-1, 1)) == [(0, 255)]


def test_an_open_size_grows_until_the_graph_works():
    tensors = {"x": ("FLOAT32", (1, 1, 1, 2)), "y": ("FLOAT32", (1, 1, 1, 32))}
    main = graph(tensors, [("SPACE_TO_DEPTH", "x", "y", {"block_size": 4})], "x", "y")
    (((x,), _),) = seeded(opened(main, "x", (1, -1, -1, 2)), seeds=1)
    assert x.shape == (1, 4, 4, 2)


def test_an_input_of_unknown_rank_gets_one_that_works():
    tensors = floats("x y", ()) | {"w": np.ones((5, 7), np.float32)}
    main = graph(tensors, [("BATCH_MATMUL", "x w", "y", {"adj_y": True})], "x", "y")
    main.tensor("w").has_rank = True
    (((x,), (y,)),) = seeded(main, seeds=1)
    assert (x.shape, y.shape) == ((2, 7), (2, 5))


def test_a_graph_that_no_values_suit_still_gets_inputs():
    tensors = {"x": ("FLOAT32", (2, 3)), "order": ("INT32", (5,)), "y": ("FLOAT32", (3, 2))}
    main = graph(tensors, [("TRANSPOSE", "x order", "y")], "x order", "y")
    main.tensors.append(Tensor("unused"))
    assert [x.shape for x in seeded_inputs(main, 0)] == [(2, 3), (5,)]


@pytest.mark.parametrize(
    ("operator", "operands", "rank", "options"),
    [
        ("RESHAPE", {"x": (21, 5, 2), "n": [3]}, 3, {}),
        ("BROADCAST_TO", {"x": (7, 1, 9), "n": [4]}, 4, {}),
        ("SCATTER_ND", {"i": [4, 2], "x": (4, 7), "n": [3]}, 3, {}),
        ("SLICE", {"x": (9, 1, 5), "i": [3], "n": [3]}, 3, {}),
        (
            "TRANSPOSE_CONV",
            {"n": [4], "w": (5, 3, 2, 2), "x": (1, 6, 7, 2)},
            4,
            {"padding": "VALID", "stride_h": 2, "stride_w": 3},
        ),
    ],
)
def test_sizes_fit_the_other_operands(operator, operands, rank, options):
    """A list is the shape of integers."""
    tensors = {
        n: ("INT32" if type(s) is list else "FLOAT32", tuple(s)) for n, s in operands.items()
    }
    names = " ".join(tensors)
    main = graph(tensors | floats("y", (1,) * rank), [(operator, names, "y", options)], names, "y")
    for inputs, (y,) in seeded(opened(main, "y", (-1,) * rank), seeds=3):
        main.operators[0].version = required_version(main.operators[0], main)
        (expected,) = run_litert(chef.to_bytes(Model([main])), inputs)
        assert y.size and y.shape == expected.shape


def test_margins_lead_to_the_declared_shape():
    tensors = {
        "x": ("FLOAT32", (2, 3, 4)),
        "edges": ("INT32", (3, 2)),
        "y": ("FLOAT32", (2, 12, 9)),
    }
    main = graph(tensors, [("PAD", "x edges", "y")], "x edges", "y")
    assert {y.shape for _, (y,) in seeded(main, seeds=3)} == {(2, 12, 9)}


def test_floats_span_a_quantizer_that_would_round_them_all_to_zero():
    main = graph(floats("x") | {"q": ("INT8", (3,))}, [("QUANTIZE", "x", "q")], "x", "q")
    main.tensor("q").quant = Quantization(4, 8)
    assert value_ranges(main, (-1, 1)) == [(-544, 476)]
    assert value_ranges(main, (0, 1)) == [(0, 1)]


@needs_corpus
def test_converted_models_pass_check_and_take_seeded_inputs():
    names = ["transpose_03", "cast_11", "matrix_band_part_05", "keras3_nms_padded_f32"]
    with zipfile.ZipFile(SHARED / "corpus/converted.zip") as archive:
        models = [chef.load(archive.read(f"{name}.tflite")) for name in names]
    with chef.open_runtime("litert") as litert:
        for model in models:
            assert not [finding for finding in chef.check(model) if finding.severity == "error"]
            for inputs, ours in seeded(*model.graphs, seeds=3):
                for got, expected in zip(ours, litert.run(model, [Call(inputs)])[0], strict=True):
                    np.testing.assert_allclose(got.astype(float), expected.astype(float), atol=1e-5)
