"""Recipes as dictionaries, protobuf messages and binary files."""

import numpy as np
import pytest
import yaml
from flatbuffers import flexbuffers
from google.protobuf import text_format

import chef
from tests import judge
from tests.generated import any_model
from tests.support import ROOT


@pytest.mark.parametrize("path", sorted((ROOT / "recipes").glob("*.recipe")), ids=lambda p: p.stem)
def test_other_libraries_trees_give_the_same_model(path):
    expected = chef.to_bytes(chef.load(path))
    message = text_format.Parse(path.read_text(), chef.ModelRecipe())
    plain = yaml.safe_load(path.with_suffix(".yaml").read_text())
    for recipe in (message, plain):
        assert chef.to_bytes(chef.from_recipe(recipe)) == expected
    assert chef.to_bytes(chef.from_recipe(message.SerializeToString(), "binary")) == expected


def test_python_values_keep_their_types():
    values = np.float32([[0.1, -np.inf], [3e-40, 7]])
    options = {"text": "12", "whole": 12, "real": 1e-5, "flag": True, "sizes": (1, 2)}
    operation = {"type": "Custom", "custom_code": "Mine", "input": "w", "options": options}
    graph = chef.from_recipe({"operand": [{"name": "w", "data": values}], "operation": operation})
    (graph,) = graph.graphs
    assert np.array_equal(graph.tensors[0].data, values)
    assert flexbuffers.Loads(bytes(graph.operators[0].custom_options)) == options | {
        "sizes": [1, 2]
    }


@pytest.mark.parametrize("format", ["tflite", "circle"])
@pytest.mark.parametrize("seed", range(6))
def test_binary_recipes_lose_nothing(seed, format, tmp_path):
    original, recipe, again = (tmp_path / name for name in ("a", "r.binpb", f"b.{format}"))
    original.write_bytes(any_model(seed, format))
    try:
        chef.save(chef.load(original), recipe)
    except chef.ChefError as error:
        assert "is not UTF-8" in str(error)
        return
    assert chef.ModelRecipe.FromString(recipe.read_bytes()) == chef.to_message(chef.load(original))
    chef.save(chef.load(recipe), again)
    assert judge.first_difference(judge.meaning(original), judge.meaning(again)) is None


def test_field_numbers_stay():
    stored = b"\x0a\x05\x0a\x01x\x10\x02\x12\x10\x0a\x09MaxPool2D\x82\x0b\x02\x10\x02"
    (graph,) = chef.from_recipe(stored, "binary").graphs
    assert (graph.tensors[0].type, graph.operators[0].options.stride_w) == ("INT32", 2)


def test_mistakes_name_their_place():
    looped = {}
    looped["graph"] = [looped]
    for recipe, spelling, cause in (
        ({"operand": [{"name": "x", "shap": [1]}]}, "yaml", r"operand\[0\].shap.*'shape'"),
        ({"operand": [{"name": object()}]}, "yaml", r"operand\[0\].name.*object"),
        ({"operand": {"name": "x", "shape": [10**5000]}}, "yaml", "outside int32"),
        (looped, "yaml", "nest more than"),
        (b"\x0a\x05\x0a", "binary", "not a whole ModelRecipe"),
        (b"\xf8\x07\x01", "binary", "no field numbered 127"),
    ):
        with pytest.raises(chef.ChefError, match=cause):
            chef.from_recipe(recipe, spelling)


def test_an_array_gives_its_type_where_none_is_stated():
    def cooked(**operand):
        (tensor,) = chef.from_recipe({"operand": [{"name": "w", **operand}]}).graphs[0].tensors
        return tensor.type, tensor.data.tolist()

    assert cooked(data=np.int32([2**24 + 1])) == ("INT32", [2**24 + 1])
    assert cooked(data=np.array([True, False])) == ("BOOL", [True, False])
    assert cooked(data=np.int8(3)) == ("INT8", 3)
    assert cooked(data=np.float64([0.5])) == ("FLOAT32", [0.5])
    assert cooked(data=np.int32([3]), type="UINT8") == ("UINT8", [3])
    assert cooked(data=np.int32([3, 4]), type="uint8", shape=[2, 1]) == ("UINT8", [[3], [4]])
    assert cooked(data=np.arange(4, dtype=">i2").reshape(2, 2).T) == ("INT16", [[0, 2], [1, 3]])
    assert cooked(data=np.array(["a", "é"])) == ("STRING", [b"a", "é".encode()])
    with pytest.raises(chef.ChefError, match=r"data: .* do not fit INT8"):
        cooked(data=np.int32([300]), type="INT8")
