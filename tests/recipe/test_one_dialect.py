import csv
import struct

import pytest

import chef
from tests.recipe.oracles import parse_with_protobuf
from tests.support import ROOT, SHARED, corpus, needs_corpus

RECIPE = """
description: mine
metadata: {name: note, data: text}
operand:
  - {name: x, shape: [2], has_rank: true}
  - {name: w, data: [1.5, 1.0e-40]}
  - {name: v, shape: [2], same_data_as: w, unnamed: true}
operation:
  - {type: Add, input: [x, w], output: y, no_options: true}
  - {type: Add, input: [y, v], output: z, version: 2}
input: x
output: z
"""


def test_what_changes_no_result_is_left_out_and_listed(tflchef):
    chef.save(chef.from_recipe(RECIPE), "m.tflite")
    result = tflchef("reverse", "m.tflite", "--dialect", "one", "-o", "m.recipe")
    for words in (
        "description",
        "'note'",
        "has_rank",
        "sharing",
        "tensor names",
        "version 1 of ADD",
    ):
        assert words in result.stderr
    with open("m.recipe") as file:
        recipe = parse_with_protobuf(file.read())
    said = {field.name for part in (recipe, *recipe.operand) for field, _ in part.ListFields()}
    assert said == {"operand", "operation", "input", "output", "name", "type", "shape", "filler"}
    assert all(operation.HasField("add_options") for operation in recipe.operation)
    # C's strtof reports an error for a subnormal number unless it is exact.
    assert float(recipe.operand[1].filler.arg[1]) == struct.unpack("f", struct.pack("f", 1e-40))[0]
    results = (chef.Interpreter(chef.load(name)).run([[1, 0]]) for name in ("m.tflite", "m.recipe"))
    assert len({result.tobytes() for (result,) in results}) == 1


@pytest.mark.parametrize(
    ("recipe", "cause"),
    [
        ("operation: {type: EMBEDDING_LOOKUP}", "EMBEDDING_LOOKUP.*this operator"),
        ("operation: {type: Custom, custom_code: Mine}", "Mine.*custom operator"),
        ("operation: {type: Gather, options: {batch_dims: 1}}", "batch_dims: 1"),
        ("operation: {type: Relu, input: '#7'}", "does not exist"),
        ("{format: circle, operation: {type: Relu}}", "circlechef.*convert to TFLite"),
        ("operand: {name: x, type: FLOAT64}", "the type FLOAT64"),
        ("operand: {name: x, shape: [-1]}", "the dim -1"),
        ("{operand: {name: x, data: [1]}, output: x}", "a constant as a graph's"),
        ("operand: {name: x, shape: [2], base64: AQID}", "bytes that no list"),
    ],
)
def test_what_one_cannot_express_is_refused(recipe, cause):
    with pytest.raises(chef.ChefError, match=cause):
        chef.to_recipe(chef.from_recipe(recipe), dialect="one")


def test_random_weights_use_only_ones_fillers():
    operands = [{"name": t, "type": t, "data": [1] * 40} for t in ("FLOAT32", "INT8", "INT64")]
    text = chef.to_recipe(chef.from_recipe({"operand": operands}), dialect="one", weights="random")
    tags = {operand.filler.tag for operand in parse_with_protobuf(text).operand}
    assert tags <= {"gaussian", "explicit", "constant"}


@pytest.mark.parametrize("arguments", ["--yaml", "--auto-shapes", "--weights file -o r.recipe"])
def test_contradictions(arguments, tflchef):
    result = tflchef("reverse", ROOT / "recipes/pad.yaml", "--dialect", "one", *arguments.split())
    assert result.exit_code == 2


@needs_corpus
def test_ones_own_models_use_only_its_fields():
    with open(SHARED / "facts/recipe_fields.tsv") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    known = {(r["message"], r["field"], t): r["type"] for r in rows for t in r["tools"].split()}

    def walk(message, name, tool):
        for field, value in message.ListFields():
            type = known[name, field.name, tool].removeprefix("list of ")
            if field.message_type:
                for inner in [value] if hasattr(value, "ListFields") else value:
                    walk(inner, type, tool)

    recipes = [row["path"] for row in corpus("recipes")]
    paths = [p.with_suffix(s) for p in recipes for s in (".tflite", ".circle")]
    written = 0
    for path in (paths := [p for p in paths if p.exists() and p.stat().st_size < 3000]):
        model = chef.load(path)
        try:
            text = chef.to_recipe(model, dialect="one")
        except chef.ChefError:
            continue
        tool = "circlechef" if model.format == "circle" else "tflchef"
        walk(parse_with_protobuf(text), "ModelRecipe", tool)
        written += 1
    assert written >= 0.97 * len(paths) > 0
