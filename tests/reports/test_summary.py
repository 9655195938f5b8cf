import html
import io
import json
import re
import urllib.error
import urllib.request
import zipfile
from pathlib import Path

import numpy as np
import pytest

import chef
from chef.reports.mermaid import flowchart
from chef.reports.summary_text import as_text
from chef.reports.view import serving
from tests.support import ROOT, SHARED, needs_corpus


def test_info():
    file = io.BytesIO(chef.to_bytes(chef.load(ROOT / "recipes/pad.yaml")))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat")
    model = chef.load(file.getvalue())
    model.graphs[0].operators.append(chef.Operator("CUSTOM", custom_code="Mine\x1b[2J"))
    facts = json.loads(json.dumps(chef.info(model)))
    assert facts["graphs"][0]["inputs"][0]["quant"]["zero_point"] == [7]
    assert facts["operators"][1] == {"type": "PAD", "version": 2, "count": 1}
    assert facts["attached_files"] == [{"name": "labels.txt", "bytes": 3}]
    assert (facts["weight_bytes"], facts["unsupported"]) == (32, ["Mine\x1b[2J"])
    text = as_text(facts)
    assert "'image': INT8 [1, 3, 4, 2], scale 0.5, zero point 7" in text and "\x1b" not in text


def test_costs_and_operator_lines(tflchef):
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [1, 8, 8, 3])
    weights, bias = np.ones((4, 3, 3, 3), np.float32), np.ones(4, np.float32)
    features = builder.call("Conv2D", x, weights, bias, activation="RELU", output="f" * 60)
    builder.output(builder.call("Mean", features, np.int32([1, 2]), output="y"))
    chef.save(builder.model, "m.tflite")
    facts = chef.info("m.tflite")
    assert facts["parameters"] == 4 * 27 + 4
    assert facts["multiply_adds"] == 6 * 6 * 4 * 27
    assert facts["peak_activation_bytes"] == 4 * (8 * 8 * 3 + 6 * 6 * 4)
    assert (facts["oldest_runtime"], facts["unsupported"]) == ("1.6.0", [])
    (line,) = re.findall(" 0 CONV_2D .*", tflchef("info", "m.tflite", "--ops").stdout)
    assert "FLOAT32[1,8,8,3], const FLOAT32[4,3,3,3]" in line and "=RELU" in line
    assert f"-> {builder.graph.label(3)} FLOAT32[1,6,6,4]" in line and "f" * 60 not in line


@pytest.mark.parametrize(
    "operation", ["{type: Relu, input: x, output: y}", "{type: Add, input: [x, z], output: y}"]
)
@pytest.mark.parametrize("type", ["FLOAT32", "STRING", "INT32"])
def test_info_says_what_run_does(operation, type, tflchef):
    operands = (
        f"[{{name: x, type: {type}, shape: 2}}, {{name: y, shape: 3}}, {{name: z, shape: 3}}]"
    )
    for size in "23":
        recipe = f"{{operand: {operands}, operation: {operation}, input: [x, z], output: y}}"
        Path("r.yaml").write_text(recipe.replace("2", size))
        runs = tflchef("run", "r.yaml").exit_code == 0
        assert ("interpreter: runs it" in tflchef("info", "r.yaml").stdout) == runs


def test_a_bundle_lists_its_members(tflchef):
    with zipfile.ZipFile("b.task", "w") as archive:
        for name in ("a.tflite", "b.tflite"):
            archive.writestr(name, chef.to_bytes(chef.load(ROOT / "recipes/pad.yaml")))
        archive.writestr("words.txt", "cat")
    members = json.loads(tflchef("info", "b.task", "--json").stdout)["members"]
    assert [(m["name"], m["format"]) for m in members][1:] == [
        ("b.tflite", "tflite"),
        ("words.txt", None),
    ]
    assert "b.task:a.tflite" in tflchef("info", "b.task").stdout
    assert "PAD" in tflchef("info", "b.task:a.tflite").stdout


@needs_corpus
def test_a_real_model_s_metadata_and_published_costs():
    facts = chef.info(SHARED / "corpus/models/support/mobilenet_v1_0.25_224_1_metadata_1.tflite")
    (graph,) = json.loads(json.dumps(facts))["tflite_metadata"]["graphs"]
    assert graph["inputs"][0]["normalization"] == {"mean": [127.5], "std": [127.5]}
    (labels,) = graph["outputs"][0]["labels"]
    assert (labels["count"], labels["first"][1]) == (1001, "tench")
    assert (round(facts["multiply_adds"], -6), round(facts["parameters"], -4)) == (41e6, 47e4)


def test_mermaid_keeps_any_name_as_text():
    name = '"]) --> x; <b>#1; `_a_` %% end'
    model = chef.load(ROOT / "recipes/pad.yaml")
    model.graphs[0].tensors[0].name = name
    label = re.search(r'g0i0\(\["(.*)"\]\)', flowchart(model))[1]
    assert re.fullmatch(r"([A-Za-z0-9 ]|#\d+;)*", label)
    assert html.unescape(label.replace("#", "&#")) == name


def test_view_serves_the_model_alone_on_loopback(tmp_path):
    (tmp_path / "secret.txt").write_text("secret")
    recipe = tmp_path / "my <model>.yaml"
    recipe.write_text((ROOT / "recipes/pad.yaml").read_text())
    model = chef.load(recipe)
    fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
    with serving(model) as address:
        assert address.startswith("http://127.0.0.1:")
        assert fetch(f"{address}/data/my__model_.tflite").read() == chef.to_bytes(model)
        with pytest.raises(urllib.error.HTTPError):
            fetch(f"{address}/data/secret.txt")
