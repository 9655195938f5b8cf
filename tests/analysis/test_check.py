import pytest

import chef
from tests.support import ROOT, SHARED, corpus, needs_corpus

X, Y = "{name: x, shape: [1, 4, 4, 1]}", "{name: y, shape: [1, 4, 4, 1]}"
TANH = "{type: Tanh, input: x, output: y}"


def int8(name, quant):
    return f"{{name: {name}, type: INT8, shape: [1, 4, 4, 2], quant: {quant}}}"


def findings(operands, operations=TANH, more=""):
    text = f"operand: [{operands}]\noperation: [{operations}]\ninput: x\noutput: y\n{more}"
    return chef.check(chef.from_recipe(text))


@pytest.mark.parametrize(
    ("severity", "code", "line", "recipe"),
    [
        ("error", "shape-mismatch", 1, (f"{X}, {{name: y, shape: [1, 4, 5, 1]}}",)),
        ("warning", "shape-mismatch", 1, (f"{X}, {{name: y}}",)),
        ("error", "type-mismatch", 1, (f"{X}, {{name: y, type: INT32, shape: [1, 4, 4, 1]}}",)),
        ("error", "operand-count", 2, (f"{X}, {Y}", "{type: Tanh, input: [x, x], output: y}")),
        ("error", "unproduced", 4, (f"{X}, {Y}", "")),
        ("error", "produced-twice", 2, (f"{X}, {Y}", f"{TANH}, {TANH}")),
        (
            "error",
            "out-of-order",
            2,
            (
                f"{X}, {Y}, {{name: z, shape: [1, 4, 4, 1]}}",
                "{type: Tanh, input: z, output: y}, {type: Tanh, input: x, output: z}",
            ),
        ),
        ("error", "data-size", 1, (f"{X}, {Y}, {{name: c, shape: [2], base64: AAAA}}",)),
        (
            "warning",
            "filler-count",
            1,
            (f"{X}, {Y}, {{name: c, shape: 2, filler: {{tag: explicit}}}}",),
        ),
        ("warning", "constant-input", 3, ("{name: x, data: [1]}, {name: y, shape: [1]}",)),
        ("error", "bad-quantization", 1, (f"{X}, {Y}, {int8('q', '{zero_point: 3}')}",)),
        (
            "error",
            "bad-quantization",
            1,
            (f"{X}, {Y}, {int8('q', '{scale: 1, zero_point: 128}')}",),
        ),
        ("error", "bad-quantization", 1, (f"{X}, {Y}, {int8('q', '{scale: 0, zero_point: 0}')}",)),
        (
            "error",
            "bad-quantization",
            1,
            (f"{X}, {Y}, {int8('q', '{scale: [1, 2], zero_point: [0, 0]}')}",),
        ),
        (
            "warning",
            "bad-quantization",
            2,
            (
                ", ".join(int8(n, f"{{scale: {s}, zero_point: 0}}") for n, s in ("x1", "y2")),
                "{type: MaxPool2D, version: 2, input: x, output: y}",
            ),
        ),
        ("warning", "softmax-beta", 2, (X, "{type: Softmax, input: x, output: y}")),
        ("error", "index-out-of-range", 2, (f"{X}, {Y}", "{type: Tanh, input: '#9', output: y}")),
        (
            "error",
            "invalid-operator",
            2,
            (f"{X}, {Y}", "{type: MaxPool2D, input: x, output: y, options: {stride_w: 0}}"),
        ),
        ("error", "dangling-signature", 5, (X, TANH, "signature_def: {inputs: {tensor_index: 7}}")),
        ("error", "dangling-signature", 5, (X, TANH, "signature_def: {subgraph_index: 1}")),
    ],
)
def test_one_fault_gives_one_finding(severity, code, line, recipe):
    assert [(f.severity, f.code, f.place.line) for f in findings(*recipe)] == [
        (severity, code, line)
    ]


def test_findings_in_models_have_a_path():
    model = chef.load(ROOT / "recipes/pad.yaml")
    model.graphs[0].tensors[2].shape = (1, 2)
    (finding,) = chef.check(chef.to_bytes(model))
    assert str(finding).startswith("graphs[0].tensors[2].shape: error: tensor 'padded' is declared")


@pytest.mark.parametrize("path", sorted((ROOT / "recipes").glob("*.*")), ids=lambda path: path.name)
def test_examples_are_clean(path):
    assert chef.check(path) == []


@needs_corpus
def test_errors_in_what_litert_runs_are_real_faults():
    rows = [row for row in corpus("models") + corpus("recipes") if row["litert_ref"] == "ok"]
    errors = {
        (row["path"].stem, finding.code)
        for row in rows
        for finding in chef.check(row["path"])
        if finding.severity == "error"
    }
    assert errors == {
        ("add_quantized", "type-mismatch"),  # a FLOAT32 tensor between two UINT8 additions
        ("Logistic_U8_000", "bad-quantization"),  # UINT8 with the zero point -128
        ("keyword_scrambled_8bit", "runtime-misreads"),  # an SVDF state that it reads as 16-bit
        # A BATCH_MATMUL with a scale for each channel, for which it gives only zeros.
        *((f"static_w8_a16_quantized_{part}_einsum", "runtime-misreads") for part in "qkv"),
        ("Net_Dangle_001", "unproduced"),  # an output that nothing writes
    }


@needs_corpus
def test_finds_a_pad_value_of_another_type():
    (finding,) = chef.check(SHARED / "corpus/recipes/tflite/PadV2_000.recipe")
    assert (finding.severity, finding.code) == ("error", "type-mismatch")
