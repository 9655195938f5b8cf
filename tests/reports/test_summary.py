import html
import io
import json
import re
import urllib.error
import urllib.request
import zipfile

import pytest

import chef
from chef.reports.mermaid import flowchart
from chef.reports.summary import as_text
from chef.reports.view import serving
from tests.support import ROOT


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
