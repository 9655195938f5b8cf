import pytest

import chef
from tests.support import ROOT

BOMB = "x-0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
    f"x-{i + 1}: &a{i + 1} [{', '.join([f'*a{i}'] * 9)}]\n" for i in range(12)
)


def failure(text, spelling):
    with pytest.raises(chef.ChefError) as caught:
        chef.from_recipe(text, spelling, name="r")
    return caught.value


def test_message_has_place_source_line_and_caret():
    error = failure("operand:\n  - {name: a, type: FLOT32}\n", "yaml")
    assert str(error) == (
        "r:2:21: error: 'FLOT32' is not a TensorType; did you mean 'FLOAT32'? [bad-value]\n"
        "      - {name: a, type: FLOT32}\n"
        "                        ^"
    )


@pytest.mark.parametrize(
    ("spelling", "text"),
    [
        (
            "yaml",
            "operand: {name: image, shap: [1]}\n"
            "operation:\n"
            "- {type: MaxPol2D, input: image}\n"
            "- {type: MaxPool2D, input: imgae,\n"
            "   options: {padding: SAM}}\n",
        ),
        (
            "text",
            'operand { name: "image" shap { dim: 1 } }\n\n'
            'operation { type: "MaxPol2D" input: "image" }\n'
            'operation { type: "MaxPool2D" input: "imgae"\n'
            "  maxpool2d_options { padding: SAM } }\n",
        ),
    ],
)
def test_several_mistakes_each_with_a_suggestion(spelling, text):
    found = [
        (
            f.place.line,
            f.place.source_line[f.place.column - 1 :].lstrip('"')[:3],
            f.message.split()[-1],
        )
        for f in failure(text, spelling).findings
    ]
    assert found == [
        (1, "sha", "'shape'?"),
        (3, "Max", "'MaxPool2D'?"),
        (4, "img", "'image'?"),
        (5, "SAM", "'SAME'?"),
    ]


@pytest.mark.parametrize(
    ("spelling", "text", "cause"),
    [
        ("yaml", "name: a\nname: b", "r:2:1: .*'name' is repeated"),
        ("text", 'name: "a"\nname: "b"', "r:2:7: .*only once"),
        ("text", 'operand { name: "a" shape {} shape {} }', "only once"),
        ("yaml", "operand: {name: a, type: INT8, data: [[1], [128]]}", "r:1:45: .*outside INT8"),
        ("yaml", "operand: {name: a, type: UINT4, data: [16]}", "outside UINT4"),
        ("yaml", "operand: {name: a, type: FLOAT16, data: [1e6]}", "outside the range of FLOAT16"),
        ("yaml", "operand: {name: a, quant: {scale: 1e39}}", "too large for a float32"),
        ("yaml", "operand: {name: a, shape: [1, 2.5]}", "r:1:31: .*not a whole number"),
        ("yaml", "operand: {name: a, shape: [3], data: [1, 2]}", "2 value.*needs 3"),
        ("yaml", "operand: {name: a, data: [[1, 2], [3]]}", "differ in length"),
        ("yaml", "operand: {name: a, data: 1, base64: AAAA}", "not both"),
        ("yaml", "operand: {name: a, base64: '!!'}", "not base64"),
        ("yaml", "operand: {name: a, filler: {tag: gausian}}", "did you mean 'gaussian'"),
        ("yaml", "operand: {type: INT8}", "needs a name"),
        ("yaml", "operand: {name:a}", "space after the colon"),
        ("yaml", "operation: {type: Tanh, options: {a: 1}}", "takes no options"),
        ("yaml", "operand:\n\t- a", "tabs"),
        ("yaml", "name: a\n---\nname: b", "second YAML document"),
        ("yaml", "name: !!python/object:os.system a", "no meaning"),
        ("yaml", "name: &a [*a]", "no complete anchor"),
        ("yaml", "- a\n- b", "a recipe needs fields"),
        ("yaml", "version: 2", "newer"),
        ("yaml", "x-a: &a 1\nx-b: &a {typ: 1}\noperand: {<<: *a}\n---\n", "r:2:10: .*'typ'"),
        ("yaml", "operand: [{}, {name: a, same_data_as: b}]", "no earlier operand is named 'b'"),
        ("text", 'operand { name: "a }', "not closed"),
        ("text", 'operand { name: "a"', "the file ends"),
        ("text", "// note", "comments start with #"),
        ("text", "name: “a”", "plain quotation marks"),
        ("text", "operand:\n  - name: a", "YAML"),
        ("yaml", "# nothing\n", "empty"),
        ("yaml", "name: a".encode("utf-16"), "UTF-16"),
        ("yaml", "name: a".encode("utf-16-le"), "UTF-16"),
        ("yaml", '\nname: "é"'.encode("latin-1"), "r:2: .*not UTF-8"),
        ("text", "\nénormous: 1".encode("latin-1"), "r:2:1: .*not UTF-8"),
        ("text", 'name: "a"'.encode("utf-16"), "UTF-16"),
        ("text", "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        ("text", chef.to_bytes(chef.load(ROOT / "recipes/pad.yaml")), "is a TFLite model"),
        (
            "yaml",
            "operand: {name: a, shape: [524288, 524288], filler: {tag: uniform}}",
            "1,024.0 GiB",
        ),
        ("yaml", "appended: {position: 99999999999999, data: x}", "--max-bytes"),
        ("text", "graph {" * 10_000, "nest more than 64"),
        ("yaml", "{a: " * 10_000, "nest more than 64"),
        ("yaml", BOMB, "aliases unfold"),
    ],
    ids=lambda value: repr(value[:40]),
)
def test_cause_is_named(spelling, text, cause):
    with pytest.raises(chef.ChefError, match=cause):
        chef.from_recipe(text, spelling, name="r")


def test_messages_cannot_drive_the_terminal():
    assert "\x1b" not in str(failure('input: "\x1b[2J" nonsense: 1', "text"))


def test_an_unknown_scheme_is_located():
    assert "r:2:11: error: quantize takes int8, " in str(failure("name: a\nquantize: int7", "yaml"))
