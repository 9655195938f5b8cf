from dataclasses import replace

import numpy as np
import pytest

import chef
from chef.ops import registry
from chef.recipe.syntax import yaml_printer
from tests.support import ROOT, corpus, needs_corpus

POOLS_AND_PADS = {"MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D", "PAD", "PADV2", "MIRROR_PAD"}


@pytest.fixture
def litert(runtime):
    return runtime("litert")


def statuses(report):
    return [step.status for step in report.steps]


@pytest.mark.parametrize("path", sorted((ROOT / "recipes").glob("*.*")), ids=lambda path: path.name)
def test_examples_pass_every_step(path, litert):
    assert statuses(chef.verify(path, against=litert)) == ["passed"] * 4


@needs_corpus
def test_pool_and_pad_models_of_the_corpus_pass(litert):
    rows = [row for row in corpus("models") + corpus("recipes") if row["litert_ref"] == "ok"]
    operators = {row["path"]: chef.load(row["path"]).graphs[0].operators for row in rows}
    paths = [p for p, ops in operators.items() if ops and {o.type for o in ops} <= POOLS_AND_PADS]
    assert len(paths) > 15
    for path in paths:
        assert statuses(chef.verify(path, against=litert)) == ["passed"] * 4, path


@pytest.mark.parametrize(
    ("example", "right", "wrong", "named"),
    [("max_pool", "stride_w: 2", "stride_w: 3", "stride_w"), ("pad_v2", "-1.5", "-1.25", "'fill'")],
)
def test_a_wrong_stride_or_weight_in_the_recipe_fails(example, right, wrong, named, monkeypatch):
    printed = yaml_printer.print_yaml
    monkeypatch.setattr(
        yaml_printer, "print_yaml", lambda *a, **k: printed(*a, **k).replace(right, wrong)
    )
    report = chef.verify(ROOT / f"recipes/{example}.yaml")
    assert not report and statuses(report) == ["passed", "failed", "failed"]
    assert named in report.steps[1].detail


def test_a_wrong_kernel_fails_against_litert_and_is_named(litert, monkeypatch):
    right = registry.definition_of(chef.Operator("L2_POOL_2D"))

    def prepare(node):
        kernel = right.prepare(node)
        return lambda x: np.nextafter(kernel(x), np.float32(9))

    monkeypatch.setitem(registry._definitions, right.key, replace(right, prepare=prepare))
    model = chef.from_recipe(
        "operand: {name: x, shape: [1, 4, 4, 1]}\ninput: x\noutput: z\noperation:\n"
        "- {type: MaxPool2D, input: x, output: w}\n- {type: L2Pool2D, input: w, output: y}\n"
        "- {type: MaxPool2D, input: y, output: z}"
    )
    report = chef.verify(model, against=litert)
    assert statuses(report) == ["passed"] * 3 + ["failed"]
    assert "operator 1, L2_POOL_2D -> 'y': 16 of 16 values differ, by" in str(report)


def test_a_pass_states_the_largest_difference_and_a_nan_is_stated_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tanh.py").write_text(
        "import numpy as np\n"
        "near = lambda _: lambda xs: [np.tanh(xs[0]) + np.float32(2**-13)]\n"
        "nan = lambda _: lambda xs: [xs[0] * np.nan]"
    )
    model = chef.from_recipe(
        "operand: {name: x, shape: [8]}\ninput: x\noutput: y\n"
        "operation: {type: Tanh, input: x, output: y}"
    )
    near, nan = (chef.verify(model, against=f"python:tanh:{f}").steps[-1] for f in ("near", "nan"))
    assert near.status == "passed" and near.detail.endswith("; the largest difference is 0.000122")
    assert nan.status == "failed" and nan.detail.count("8 of 8 values differ: [0] is nan") == 1


def test_what_was_not_run_is_named():
    model = chef.from_recipe(
        "operand: [{name: x, shape: 1}, {name: y, shape: 1}]\ninput: x\noutput: y\n"
        "operation: {type: Custom, custom_code: Mine, input: x, output: y}"
    )
    report = chef.verify(model, against="litert")
    assert not report and statuses(report) == ["passed", "passed", "not run", "not run"]
    assert "cannot run Mine" in str(report) and "LiteRT refuses" in str(report)
    assert chef.verify(model) and not chef.verify(model, strict=True)


def test_litert_aborting_does_not_end_the_run(litert):
    model = chef.from_recipe(
        "x-q: &q {type: INT8, shape: [4], quant: {scale: 1, zero_point: 0}}\n"
        "operand: [{name: x, <<: *q}, {name: y, <<: *q, quant: {scale: 1e-7, zero_point: 0}}]\n"
        "operation: {type: Add, input: [x, x], output: y}\ninput: x\noutput: y"
    )
    assert "LiteRT crashed" in str(chef.verify(model, against=litert))
    assert statuses(chef.verify(ROOT / "recipes/pad.yaml", against=litert))[-1] == "passed"
