"""Whole files against the independent judge: the corpus, and generated ones in its stead."""

import os

import pytest

import chef
from tests import judge
from tests.generated import any_model
from tests.support import SHARED, check_each, corpus, over_the_corpus


def corpus_models():
    circles = sorted((SHARED / "corpus/recipes/circle").glob("*.circle"))
    return [row["path"] for row in corpus("models")] + circles


def survives_both_spellings(path, tmp_path):
    expected, model = judge.meaning(path), chef.load(path)
    rebuilt = tmp_path / f"rebuilt{path.suffix}"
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


def survives_circle(path, tmp_path):
    try:
        chef.save(chef.load(path), tmp_path / "m.circle")
    except chef.ChefError as error:
        assert {finding.code for finding in error.findings} == {"not-in-format"}
        return False
    chef.save(chef.load(tmp_path / "m.circle"), tmp_path / "m.tflite")
    expected = judge.meaning(path) | {"version": 3}
    assert judge.first_difference(expected, judge.meaning(tmp_path / "m.tflite")) is None
    return True


@over_the_corpus
def test_round_trip_of_the_corpus(part, tmp_path):
    check_each(lambda path: survives_both_spellings(path, tmp_path), corpus_models()[part])


@over_the_corpus
def test_the_corpus_to_circle_and_back(part, tmp_path):
    paths = [path for path in corpus_models() if path.suffix == ".tflite"]
    check_each(lambda path: survives_circle(path, tmp_path), paths[part])


@pytest.mark.parametrize("format", ["tflite", "circle"])
@pytest.mark.parametrize("seed", range(12))
def test_generated_models(seed, format, tmp_path):
    path = tmp_path / f"original.{format}"
    path.write_bytes(any_model(seed, format))
    survives_both_spellings(path, tmp_path)
    assert format == "circle" or survives_circle(path, tmp_path)


def test_the_judge_sees_one_changed_byte(tmp_path):
    content = bytearray(any_model(0))
    (tmp_path / "a").write_bytes(content)
    model = judge.read(tmp_path / "a")[1]
    content[content.index(model.buffers[-1].data.tobytes())] ^= 1
    (tmp_path / "b").write_bytes(content)
    found = judge.first_difference(*(judge.meaning(tmp_path / name) for name in "ab"))
    assert found.startswith(".metadata[0].data")
