import json

import jsonschema
import numpy as np
import pytest
import yaml
from flatbuffers import flexbuffers
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st

import chef
from tests.recipe.oracles import parse_with_protobuf, validate_with_json_schema
from tests.support import ROOT

EXAMPLES = sorted((ROOT / "recipes").glob("*.yaml"))


def first_tensor(text, spelling="yaml"):
    return chef.from_recipe(text, spelling).graphs[0].tensors[0]


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_agree_in_both_spellings_and_as_json(path):
    expected = chef.to_bytes(chef.load(path))
    data = yaml.safe_load(path.read_text())
    validate_with_json_schema(data)
    assert chef.to_bytes(chef.load(path.with_suffix(".recipe"))) == expected
    assert chef.to_bytes(chef.from_recipe(json.dumps(data, indent="\t"))) == expected


@pytest.mark.parametrize("name", ["pad.yaml", "pad.recipe"])
@pytest.mark.parametrize(
    "save",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\r"),
        lambda data: data.replace(b"\n", " # größe\n\n".encode()),
        lambda data: data.rstrip(),
    ],
)
def test_files_as_people_save_them(name, save, tmp_path):
    original = ROOT / "recipes" / name
    (tmp_path / name).write_bytes(save(original.read_bytes()))
    assert chef.to_bytes(chef.load(tmp_path / name)) == chef.to_bytes(chef.load(original))


@pytest.mark.parametrize("name", ["no", "007", "1e3", "true", "größe"])
def test_yaml_scalars_take_their_fields_type(name):
    tensor = first_tensor(
        f"operand: {{name: {name}, type: float32, data: [1e-3, 0.5f, -.inf, 010]}}"
    )
    assert tensor.name == name
    np.testing.assert_array_equal(tensor.data, np.float32([1e-3, 0.5, -np.inf, 10]))


def test_yaml_anchors_and_merge_keys():
    model = chef.from_recipe(
        "x-int8: &int8 {type: INT8, shape: &s [2, 3]}\n"
        "operand: [{<<: *int8, name: a}, {name: b, type: INT16, <<: *int8}, {name: c, shape: *s}]"
    )
    forms = [(tensor.type, tensor.shape) for tensor in model.graphs[0].tensors]
    assert forms == [("INT8", (2, 3)), ("INT16", (2, 3)), ("FLOAT32", (2, 3))]


@pytest.mark.parametrize(
    "text",
    [
        "operand: < name: 'a' \"b\", type: 9; shape: { dim: [1, 0x10] dim: 010 } >",
        'operand [{ name: "\\303\\244\\x41\\n\\"" quant { scale: 1.5f scale: -inf scale: 1e-3 } }]',
        'operand { name: "a#b" is_variable: t } # a comment with "a quote',
    ],
)
def test_text_means_what_protobuf_says(text):
    normalized = text_format.MessageToString(parse_with_protobuf(text))
    expected, ours = parse_with_protobuf(text).operand[0], first_tensor(text, "text")
    assert (ours.name, list(ours.shape or ())) == (expected.name, list(expected.shape.dim))
    assert chef.diff(chef.from_recipe(text, "text"), chef.from_recipe(normalized, "text")) == []


@given(st.text(min_size=1), st.floats(width=32, allow_nan=False))
def test_other_libraries_read_what_we_print(name, scale):
    tensor = chef.Tensor(f"n{name}", quant=chef.Quantization([scale], [0]))
    model = chef.Model([chef.Graph([tensor], name=name)])
    from_yaml = yaml.safe_load(chef.to_recipe(model, "yaml"))
    from_text = parse_with_protobuf(chef.to_recipe(model, "text"))
    assert from_yaml.get("name", "main") == from_text.name == name
    scales = [from_yaml["operand"][0]["quant"]["scale"], from_text.operand[0].quant.scale[0]]
    assert np.float32(scales).tobytes() == np.float32([scale, scale]).tobytes()
    assert isinstance(scales[0], float)


@pytest.mark.parametrize(
    "recipe",
    [
        {"operand": [{"name": "a", "typ": "INT8"}]},
        {"operand": [{"name": "a", "type": "INT7"}]},
        {"operation": [{"type": "maxpool2d", "options": {"beta": 1}}]},
        {"operation": [{"type": "MaxPol"}]},
    ],
)
def test_json_schema_rejects_mistakes(recipe):
    with pytest.raises(jsonschema.ValidationError):
        validate_with_json_schema(recipe)


@pytest.mark.parametrize(
    ("text", "plain"),
    [
        (b'operand { name: "ab" } input: ["a" "b"]', 'operand { name: "ab" } input: "ab"'),
        (
            b'operand { name: "a" quant { min: - 1.5 } }',
            'operand { name: "a" quant { min: -1.5 } }',
        ),
        (rb'name: "\ud83d\ude00"', 'name: "😀"'),
        (b'operand { name: "a" type: 0x9 }', 'operand { name: "a" type: INT8 }'),
        (b"# nothing", 'name: "main"'),
        (b'# gr\xf6\xdfe\nname: "a"', 'name: "a"'),
        (b'name: "\xf6"', r'name: "\366"'),
    ],
)
def test_what_ones_protobuf_reads(text, plain):
    cooked, expected = (chef.to_bytes(chef.from_recipe(t, "text")) for t in (text, plain))
    assert cooked == expected


def test_json_as_python_writes_it():
    operation = {"type": "Add", "input": ["😀", None], "custom_code": None}
    recipe = {"description": None, "operand": {"name": "😀", "shape": None}, "operation": operation}
    model = chef.from_recipe(json.dumps(recipe))
    (graph,) = model.graphs
    assert (model.description, graph.tensors[0].name) == (None, "😀")
    assert (graph.operators[0].inputs, graph.operators[0].custom_code) == ([0, -1], None)


def test_only_double_quotes_hold_escapes():
    pair = r"\ud83d\ude00"
    model = chef.from_recipe(f'# größe\ndescription: \'"{pair}"\'\nname: "{pair}\\\\ud83d"')
    assert (model.description, model.graphs[0].name) == (f'"{pair}"', "😀\\ud83d")


@pytest.mark.parametrize("name", ["y", "N"])
def test_what_yaml_1_1_takes_for_a_boolean_is_quoted(name):
    assert f'name: "{name}"' in chef.to_recipe(chef.Model([chef.Graph(name=name)]))


@pytest.mark.parametrize("options", [{"k" * 2000: 1}, {"k" * 2000: {"a": [1]}}, {"max": [1e300]}])
def test_unusual_custom_options_are_read_back(options):
    key, value = next(iter(options.items()))
    text = (
        f"operation: {{type: Custom, custom_code: C, options: {{? {key} : {json.dumps(value)}}}}}"
    )
    model = chef.from_recipe(text)
    assert flexbuffers.Loads(bytes(model.graphs[0].operators[0].custom_options)) == options
    assert yaml.safe_load(chef.to_recipe(model))["operation"][0]["options"] == options
    assert chef.to_bytes(chef.from_recipe(chef.to_recipe(model))) == chef.to_bytes(model)
