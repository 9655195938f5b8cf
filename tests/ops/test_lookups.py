"""Hash tables, embeddings and features of text, against LiteRT."""

import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.model import Model, Options, Quantization, Tensor
from chef.ops.registry import all_definitions
from tests.ops.differential import (
    Const,
    Out,
    assert_agrees,
    build,
    ints,
    node_of,
    random_values,
    run,
    run_both,
    trials,
)
from tests.ops.graphs import graph
from tests.support import run_litert

WORDS, NUMBERS = np.array([b"a", b"bb", b"", b"a"], object), np.int64([5, -7, 1 << 40, 9])


def table_model(keys, values, filled=True):
    key, value = ("STRING" if x.dtype == object else "INT64" for x in (keys, values))
    tensors = {"keys": keys, "values": values, "other": values[::-1].copy(), "none": values[1:2]}
    tensors |= {"table": ("RESOURCE", (1,)), "x": (key, (2, 2)), "y": (value, (2, 2))}
    imports = [("HASHTABLE_IMPORT", f"table keys {name}", "") for name in ("values", "other")]
    calls = [
        ("HASHTABLE", "", "table", {"table_id": 3, "key_dtype": key, "value_dtype": value}),
        *imports * filled,
        ("HASHTABLE_FIND", "table x none", "y"),
        ("HASHTABLE_SIZE", "table", "size"),
    ]
    return Model([graph(tensors | {"size": ("INT64", (1,))}, calls, "x", "y size")])


@pytest.mark.parametrize(
    ("keys", "values", "unknown"), [(WORDS, NUMBERS, b"c"), (NUMBERS, WORDS, 0)]
)
def test_the_first_import_and_the_first_of_equal_keys_count(keys, values, unknown):
    model, x = table_model(keys, values), np.array([*keys[:3], unknown], keys.dtype).reshape(2, 2)
    assert chef.check(model) == []
    ours, theirs = chef.Interpreter(model).run([x]), run_litert(chef.to_bytes(model), [x])
    assert [y.tolist() for y in ours] == [y.tolist() for y in theirs]
    with pytest.raises(chef.ChefError, match="nothing has filled"):
        chef.Interpreter(table_model(keys, values, filled=False)).run([x])


def test_litert_has_no_table_of_numbers_alone():
    assert {f.code for f in chef.check(table_model(NUMBERS, NUMBERS))} == {"runtime-type"}


def test_lookup_of_strings_and_in_unsorted_keys():
    assert_agrees(
        "HASHTABLE_LOOKUP", [np.int32([4, 3, 9]), ints(1, 2, 4, 9), WORDS], ["STRING", "UINT8"]
    )
    with pytest.raises(chef.ChefError, match="must rise"):
        run("HASHTABLE_LOOKUP", [np.int32([4]), ints(4, 2, 1, 9), WORDS], ["STRING", "UINT8"])


@pytest.mark.parametrize("type", ["INT8", "UINT8", "INT4", "INT2"])
@pytest.mark.parametrize("scales", [1, 5])
@pytest.mark.parametrize("result", ["FLOAT32", "FLOAT16"])
def test_embedding_lookup_in_a_quantized_table(type, scales, result):
    for rng in trials(1):
        quant = Quantization(rng.uniform(0.1, 1, scales), [0] * scales)
        table = Const(random_values(rng, type, (5, 2, 4)), quant, type)
        assert_agrees("EMBEDDING_LOOKUP", [np.int32([4, 0, 4, 2]), table], result)


def blockwise_model(type, result, scale_type=np.float16):
    rng = np.random.default_rng(1)
    table = Const(random_values(rng, type, (5, 64)), None, type)
    model, feeds = build("EMBEDDING_LOOKUP", [np.int32([4, 0, 2]), table], result)
    scales = model.insert(Tensor.constant("scales", rng.uniform(0.1, 1, (5, 2)).astype(scale_type)))
    details = Options.of("BlockwiseQuantization", scales=scales, zero_points=-1, block_size=32)
    model.graphs[0].tensor("in1").quant = Quantization(details=details)
    return model, feeds


@pytest.mark.parametrize("type", ["INT4", "INT2"])
@pytest.mark.parametrize("result", ["FLOAT32", "FLOAT16"])
def test_embedding_lookup_in_a_blockwise_table(type, result):
    model, feeds = blockwise_model(type, result)
    (ours,), (theirs,) = chef.Interpreter(model).run(feeds), run_litert(chef.to_bytes(model), feeds)
    np.testing.assert_array_equal(ours, theirs, strict=True)


def test_tables_that_litert_misreads_get_no_result():
    odd = Const(np.ones((3, 3), np.int8), Quantization(1, 0), "INT4")
    for (model, _), cause in (
        (blockwise_model("INT4", "FLOAT32", np.float32), "scales as FLOAT16"),
        (build("EMBEDDING_LOOKUP", [np.int32([1]), odd], "FLOAT32"), "multiple of 2"),
    ):
        with pytest.raises(chef.ChefError, match=cause):
            chef.Interpreter(model)


def test_circle_tables_have_a_zero_point_for_each_row():
    table = Const(np.uint8([[200, 10], [7, 9]]), Quantization([0.5, 2], [100, 8]))
    model, feeds = build("EMBEDDING_LOOKUP", [np.int32([1, 0]), table], "FLOAT32")
    (rows,) = chef.Interpreter(model, arithmetic="circle").run(feeds)
    assert rows.tolist() == [[-2, 2], [50, -45]]


@pytest.mark.parametrize("every", [False, True])
@pytest.mark.parametrize("sentence", [b"a b  c\td e f ", b" lost a b c", b"  a b c", b" a", b"a"])
def test_skip_grams(sentence, every):
    for size, skip in ((1, 0), (2, 0), (2, 2), (3, 1), (4, 9)):
        options = {"ngram_size": size, "max_skip_size": skip, "include_all_ngrams": every}
        (ours,), (theirs,) = run_both(
            "SKIP_GRAM", [np.array([sentence], object)], "STRING", **options
        )
        assert ours.tolist() == theirs.tolist()
        node = node_of("SKIP_GRAM", [Const(np.array([sentence], object))], "STRING", **options)
        assert all_definitions()["SKIP_GRAM"].output_specs(node)[0].shape == theirs.shape


def test_skip_grams_stop_at_the_memory_limit():
    model, feeds = build(
        "SKIP_GRAM", [np.array([b"a " * 99], object)], "STRING", ngram_size=9, max_skip_size=9
    )
    with pytest.raises(chef.ChefError, match="max_bytes"):
        chef.Interpreter(model).run(feeds)


@pytest.mark.parametrize("length", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
def test_projection_hashes_items_of_any_length(length):
    rng = np.random.default_rng(length)
    inputs = [rng.random((3, 32), np.float32), random_values(rng, "UINT8", (4, length))]
    assert_agrees("LSH_PROJECTION", inputs, "INT32", type="SPARSE")


def test_projection_of_strings():
    seeds = np.random.default_rng(0).random((4, 8), np.float32)
    assert_agrees(
        "LSH_PROJECTION", [seeds, WORDS[:3], np.float32([1, 2, -1])], "INT32", type="DENSE"
    )


def test_seeded_inputs_reach_tables_and_make_grams():
    model = table_model(WORDS, NUMBERS)
    keys = {key for n in range(8) for key in seeded_inputs(model.graphs[0], n, model=model)[0].flat}
    assert keys == {*WORDS, b"unknown"}
    model, _ = build("SKIP_GRAM", [WORDS[:1]], Out("STRING", shape=(1,)), ngram_size=3)
    assert chef.Interpreter(model).run(seeded_inputs(model.graphs[0], 0))[0].size > 1
