import shutil

import numpy as np
import pytest

import chef
from chef.model import Appendix
from tests.support import ROOT, run_litert

NETWORK = """
operand:
  - {name: x, shape: [1, 2, 32]}
  - {name: flat_shape, type: INT32, data: [1, 64]}
  - {name: w, shape: [3, 64], filler: {tag: gaussian, arg: [0, 1]}}
  - {name: bias, data: [0.123, 4.56, 7.89]}
operation:
  - {type: Reshape, input: [x, flat_shape], output: flat}
  - {type: FullyConnected, input: [flat, w, bias], output: y}
input: x
output: y
"""


@pytest.fixture
def saved(tmp_path):
    model = chef.from_recipe(NETWORK)
    chef.save(model, tmp_path / "m.yaml")
    return model, tmp_path / "m.yaml", tmp_path / "m.yaml.npz"


def test_large_constants_go_to_an_npz_that_numpy_reads(saved):
    model, recipe, weights = saved
    with np.load(weights) as arrays:
        (stored,) = arrays.values()
    np.testing.assert_array_equal(stored, model.graphs[0].tensor("w").data)
    assert "data: [0.123, 4.56, 7.89]" in recipe.read_text()


def test_recompressed_weights_still_serve(saved):
    model, recipe, weights = saved
    np.savez_compressed(weights, **dict(np.load(weights)))
    assert chef.diff(model, recipe) == []


@pytest.mark.parametrize("damage", ["other model", "edited", "flipped bit", "truncated", "absent"])
def test_wrong_weights_are_refused(saved, damage, tmp_path):
    _, recipe, weights = saved
    content = weights.read_bytes()
    if damage == "other model":
        chef.save(chef.from_recipe(NETWORK, seed=1), tmp_path / "other.yaml")
        shutil.copy(tmp_path / "other.yaml.npz", weights)
    elif damage == "edited":
        np.savez(weights, **{key: value * 2 for key, value in dict(np.load(weights)).items()})
    elif damage == "flipped bit":
        weights.write_bytes(content[:400] + bytes([content[400] ^ 1]) + content[401:])
    elif damage == "truncated":
        weights.write_bytes(content[:400])
    else:
        weights.unlink()
    with pytest.raises(chef.ChefError, match=r"(?s)m\.yaml:1:.*m\.yaml\.npz"):
        chef.load(recipe)


def test_random_weights_keep_shapes_and_nothing_trained():
    model = chef.from_recipe(NETWORK)
    model.appended = [Appendix(chef.Buffer(b"compiled weights"))]
    text = chef.to_recipe(model, weights="random")
    assert "4.56" not in text and "compiled" not in text and len(text) < 900
    shared = chef.from_recipe(text)
    assert shared.graphs[0].tensor("flat_shape").data.tolist() == [1, 64]
    assert run_litert(chef.to_bytes(shared), [np.ones((1, 2, 32), "f")])[0].shape == (1, 3)


def test_random_weights_keep_an_axis_that_shares_its_buffer_with_a_bias():
    model = chef.from_recipe(
        "operand: [{name: bias, data: [0]}, "
        "{name: axis, type: INT32, shape: [], same_data_as: bias}]"
        "\noperation: [{type: FullyConnected, input: ['', '', bias]}, {type: Split, input: axis}]"
    )
    shared = chef.from_recipe(chef.to_recipe(model, weights="random"))
    assert shared.graphs[0].tensor("axis").data == 0


@pytest.mark.parametrize("name", ["model.yaml", "model.recipe"])
def test_version_1_recipes_and_weights_still_open(name):
    stored = ROOT / "tests/stored/version1"
    assert chef.diff(stored / name, stored / "model.tflite") == []
