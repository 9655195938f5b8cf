import os

import pytest

import chef
from tests.support import SHARED, corpus, needs_corpus

pytestmark = needs_corpus
MODELS = [row["path"] for row in corpus("models")]
MODELS += sorted((SHARED / "corpus/recipes/circle").glob("*.circle"))


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_round_trip(path, judge, tmp_path):
    expected, model = judge.meaning(path), chef.load(path)
    rebuilt = tmp_path / path.name
    for recipe in (tmp_path / "m.recipe", tmp_path / "m.yaml"):
        chef.save(model, recipe)
        text = recipe.read_bytes()
        chef.save(chef.load(recipe), rebuilt)
        assert judge.first_difference(expected, judge.meaning(rebuilt)) is None
        chef.save(chef.load(rebuilt), recipe)
        assert recipe.read_bytes() == text
        assert len(text) < 150_000 or "mobilenet_v2_quantized" not in path.name
    buffers = sum(b.data is not None or b.size > 0 for b in judge.read(path)[1].buffers or [])
    # Up to 15 bytes before each buffer's data, and before the root.
    assert os.path.getsize(rebuilt) <= os.path.getsize(path) + 15 * (buffers + 1)


@pytest.mark.parametrize("path", [p for p in MODELS if p.suffix == ".tflite"], ids=lambda p: p.name)
def test_to_circle_and_back(path, judge, tmp_path):
    try:
        chef.save(chef.load(path), tmp_path / "m.circle")
    except chef.ChefError as error:
        assert {finding.code for finding in error.findings} == {"not-in-format"}
        return
    chef.save(chef.load(tmp_path / "m.circle"), tmp_path / "m.tflite")
    expected = judge.meaning(path) | {"version": 3}
    assert judge.first_difference(expected, judge.meaning(tmp_path / "m.tflite")) is None
