import math
from pathlib import Path

import numpy as np
import pytest

import chef
from tests.support import ROOT
from tests.verification import planted as faults
from tests.verification.networks import planted, residual


def summary(model):
    graph = model.graphs[0]
    return [op.type for op in graph.operators], max(math.prod(t.shape) for t in graph.tensors)


@pytest.mark.parametrize(
    ("fault", "scheme", "operators", "values"),
    [
        ("many_channels_swap", "int8", ["CONV_2D"], 32),
        ("fused_add_subtracts", None, ["CONV_2D", "ADD"], 1),
    ],
)
def test_the_least_that_shows_a_fault(fault, scheme, operators, values, runtime):
    found = chef.reduce(residual(scheme), on=runtime(planted(fault)))
    assert summary(found.model) == (operators, values) and not chef.check(found.model)
    content = chef.to_bytes(found.model)
    right, wrong = (load(content)(found.inputs) for load in (faults.litert, faults.FAULTS[fault]))
    assert not np.array_equal(right[0], wrong[0])


def test_tied_sizes_shrink_together():
    def holds(model, inputs):
        types = [operator.type for operator in model.graphs[0].operators]
        return types[-2:] == ["RESHAPE", "FULLY_CONNECTED"] and inputs[0].shape[3] >= 3

    found = chef.reduce(residual("int8"), while_=holds)
    assert summary(found.model) == (["RESHAPE", "FULLY_CONNECTED"], 3)
    assert found.inputs[0].shape == (1, 1, 1, 3) and not chef.check(found.model)


def test_a_command_decides_and_the_files_show_the_fault(tflchef):
    chef.save(chef.extract(residual(), ops=range(3, 6)), "m.tflite")
    Path("big.sh").write_text('test "$(wc -c < "$1")" -gt 20')
    result = tflchef(
        "reduce", "m.tflite", "-o", "bug.yaml", "--while", "sh big.sh {inputs} {model}"
    )
    assert result.exit_code == 0 and len(chef.load("bug.yaml").graphs[0].operators) == 1
    assert np.load("bug.inputs.npz")["x"].size == 6
    assert tflchef("run", "bug.yaml", "-i", "bug.inputs.npz").exit_code == 0


def test_the_best_so_far_survives_an_interruption(tflchef, monkeypatch):
    from chef.verification.reducing import reducer

    def interrupt(*_):
        raise KeyboardInterrupt

    chef.save(residual(), "m.tflite")
    monkeypatch.setattr(reducer.Reducer, "_repeat", interrupt)
    result = tflchef("reduce", "m.tflite", "-o", "bug.yaml", "--while", "true")
    assert result.exit_code == 1 and "the best so far is bug.yaml, with" in result.stderr
    assert summary(chef.load("bug.yaml"))[0] == ["CONV_2D"]
    assert tflchef("run", "bug.yaml", "-i", "bug.inputs.npz").exit_code == 0


def test_the_inputs_never_replace_those_of_another_file(tflchef):
    chef.save(chef.extract(residual(), ops=range(1)), "m.tflite")
    Path("bug.inputs.npz").write_text("mine")
    for _ in range(2):
        said = tflchef("reduce", "m.tflite", "-o", "bug.yaml", "--while", "true").stderr
        assert "with bug.yaml.inputs.npz" in said and Path("bug.inputs.npz").read_text() == "mine"
    Path("bug.yaml").unlink()
    said = tflchef("reduce", "m.tflite", "-o", "bug.yaml", "--while", "true").stderr
    assert "bug.yaml.inputs.npz is in the way" in said


def test_a_single_input_needs_no_list():
    model, image = chef.load(ROOT / "recipes/max_pool.yaml"), np.full((1, 8, 8, 3), 77, np.int8)
    small = chef.reduce(model, while_=lambda _, inputs: 77 in inputs[0], inputs=image)
    assert 77 in small.inputs[0]
    assert chef.compare(model, model, inputs=image)


def test_refusals(tflchef):
    chef.save(residual(), "m.tflite")
    before = Path("m.tflite").read_bytes()
    for words, said in (
        (("-o", "bug.yaml", "--while", "false"), "not there to begin with"),
        (("-o", "bug.yaml", "--while", "true | true"), "no shell runs it"),
        (("-o", "bug.yaml", "--on", "dumps:."), "cannot run smaller models"),
        (("-o", "m.tflite", "--while", "true"), "is an input of this command"),
    ):
        result = tflchef("reduce", "m.tflite", *words)
        assert result.exit_code == 1 and said in result.stderr
    assert [path.name for path in Path().iterdir()] == ["m.tflite"]
    assert Path("m.tflite").read_bytes() == before
