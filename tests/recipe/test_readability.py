"""Labels, numbers, attributes and automatic shapes in reversed recipes."""

import re

import pytest
from flatbuffers import flexbuffers

import chef
from tests.generated import any_model, network
from tests.support import SHARED, check_each, corpus, over_the_corpus

SPELLINGS = ["yaml", "text"]
LONG = "my.package.Model/my.package.DecoderLayer_17/my.package.Attention_self_attn/Linear_q_proj;3"


def comes_back(model, spelling, **style):
    text = chef.to_recipe(model, spelling, **style)
    assert chef.to_bytes(chef.from_recipe(text, spelling)) == chef.to_bytes(model)
    return text


def two_layers(name):
    builder = chef.Builder()
    inner = builder.call("Relu", builder.input("x", "FLOAT32", [-1, 4]), output=name)
    builder.output(builder.call("Tanh", inner, output="y"))
    return builder.model


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_long_name_stands_once_and_operations_are_numbered(spelling):
    model = two_layers(LONG)
    label = model.graphs[0].label(1)
    text = comes_back(model, spelling)
    assert len(label) <= 48 and "17" in label and "q_proj" in label
    assert (text.count(LONG), text.count(label)) == (1, 3)
    assert re.findall(r"# (\d+)", text) == ["0", "1"]
    assert comes_back(model, spelling, names="full").count(LONG) == 3
    model.insert(chef.Tensor(LONG.replace("17", "16")), at=0)
    assert model.graphs[0].labels()[2] == label
    assert "#" not in chef.to_recipe(model, spelling, weights="digest")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("values", [{"epsilon": 0.5, "mode": "fast"}, {}])
def test_attributes_and_text_metadata_are_readable(spelling, values, tmp_path):
    operation = {"type": "STABLEHLO_COMPOSITE", "options": {"name": "odml.x"}, "attributes": values}
    notes = '{"classes": ["cat", "dog"]}\n' * 40
    model = chef.from_recipe({"operation": operation, "metadata": {"name": "n", "data": notes}})
    assert flexbuffers.Loads(model.graphs[0].operators[0].options.composite_attributes) == values
    assert "composite_attributes" not in comes_back(model, spelling)
    assert "dog" in chef.to_recipe(model, spelling, weights="digest")
    model.graphs[0].operators[0].options.composite_attributes += b"\0"
    assert "composite_attributes" in comes_back(model, spelling)


def test_with_auto_shapes_the_input_is_one_edit():
    text = comes_back(two_layers("inner"), "yaml", auto_shapes=True)
    assert text.count("4]") == 1
    model = chef.from_recipe(text.replace("[1, 4]", "[3, 5]"))
    result = model.graphs[0].tensor("y")
    assert (result.shape, result.shape_signature, chef.check(model)) == ((3, 5), (-1, 5), [])


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("seed", range(4))
def test_auto_shapes_lose_nothing(seed, spelling):
    assert "auto" in comes_back(chef.load(network(seed, seed % 2)), spelling, auto_shapes=True)
    model = chef.load(any_model(seed))
    text = chef.to_recipe(model, spelling, auto_shapes=True)
    assert chef.diff(model, chef.from_recipe(text, spelling)) == []


def test_what_inference_would_change_stays():
    model = chef.from_recipe("""
        operand:
          - {name: x, shape: [1, 4, 4, 2]}
          - {name: w, shape: [1, 1, 1, 4], data: [1, 2, 3, 4]}
          - {name: a, shape: [1, 4, 4, 4]}
          - {name: b, shape: [7]}
          - {name: q, type: INT8, shape: [1, 4, 4, 4], quant: {scale: 1, zero_point: 0}}
          - {name: p, type: INT8, shape: [1, 4, 4, 4], quant: {scale: 1, zero_point: 0}}
        operation:
          - {type: DepthwiseConv2D, input: [x, w], output: a, options: {depth_multiplier: 1}}
          - {type: Relu, input: a, output: b}
          - {type: MaxPool2D, input: q, output: p}
        input: [x, q]""")
    assert comes_back(model, "yaml", auto_shapes=True).count("auto") == 1


@over_the_corpus
def test_auto_shapes_on_the_corpus(part):
    def check(path):
        model = chef.load(path)
        text = chef.to_recipe(model, "text", auto_shapes=True)
        assert chef.diff(model, chef.from_recipe(text, "text")) == []

    paths = [row["path"] for row in corpus("models")] + sorted(
        SHARED.glob("corpus/modern/*.tflite")
    )
    check_each(check, [path for path in paths if path.stat().st_size < 20_000][part])
