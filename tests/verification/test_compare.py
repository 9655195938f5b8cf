import json
from pathlib import Path

import numpy as np
import pytest

import chef
from tests.verification.networks import RESIDUAL, planted, residual


@pytest.mark.parametrize(
    ("fault", "scheme", "first", "together"),
    [
        ("litert", "int8", None, []),
        ("depthwise_drops_bias", "int8", 1, []),
        ("fused_add_subtracts", None, 3, [2, 3]),
    ],
)
def test_the_first_operator_to_depart_is_named(fault, scheme, first, together, runtime):
    found = chef.compare(residual(scheme), on=runtime(planted(fault))).to_json()
    assert (found["first"], found["together"], found["ok"]) == (first, together, first is None)


def test_own_error_is_told_from_what_is_inherited(runtime):
    model = residual()
    rows = chef.compare(model, on=runtime(planted("depthwise_drops_bias"))).operators
    bias = np.abs(model.graphs[0].tensor("b1").data).max()
    assert [row.departs for row in rows] == [False, True] + [False] * 5
    assert rows[1].errors.own == pytest.approx(bias, 1e-4) and rows[1].errors.inherited < 1e-5
    assert rows[2].errors.own < 1e-5 and rows[2].errors.inherited > 0.1


def test_a_fused_fault_that_no_output_shows_is_found(runtime):
    model = residual()
    model.graphs[0].tensor("w3").data = np.zeros((5, 1440))
    found = chef.compare(model, on=runtime(planted("fused_add_subtracts")))
    assert (found.first, found.together) == (3, [2, 3])


def test_a_hang_is_traced_to_its_operator():
    model = chef.from_recipe(RESIDUAL.replace("3, 3, 3]", "3, 3, 9]").replace("12, 3]", "12, 9]"))
    found = chef.compare(
        chef.extract(model, ops=range(2)), on=planted("hangs_on_stride"), timeout=0.5
    )
    assert (found.first, found.kind) == (0, "hung")


def test_float_against_quantized_in_real_units():
    floats, quantized = residual(), residual("int8")
    found = chef.compare(floats, quantized)
    step = quantized.graphs[0].tensor("d").quant.scale[0]
    assert found and 0.4 * step < found.operators[3].errors.own < 0.51 * step
    for graph in (floats.graphs[0], quantized.graphs[0]):
        for tensor in graph.tensors:
            tensor.name = None
    quantized.graphs[0].tensors[quantized.graphs[0].operators[2].outputs[0]].quant.scale /= 8
    clipped = chef.compare(floats, quantized)
    assert clipped.first == 2 and [row.departs for row in clipped.operators].count(True) == 1


def test_an_edited_copy_departs_where_it_was_edited():
    model = residual("int8")
    edited = model.clone()
    edited.graphs[0].operators[4].options.filter_width = 2
    assert chef.compare(model, model.clone()) and chef.compare(model, edited).first == 4


def test_dumps_of_a_device(tflchef):
    chef.save(model := residual("int8"), "m.tflite")
    np.random.default_rng(0).uniform(-1, 1, 432).astype("<f4").tofile("x.bin")
    tflchef("run", "m.tflite", "-i", "x.bin", "--all", "-o", "dumps/")
    command = ("compare", "m.tflite", "--on", "dumps:dumps", "-i", "x.bin")
    assert "no operator departs" in tflchef(*command).stdout
    assert "no operator departs" in tflchef(*command[:-2]).stdout  # the dumped input serves
    dump = Path(f"dumps/tensor{model.graphs[0].index('c')}.bin")
    dump.write_bytes(bytes([dump.read_bytes()[0] ^ 4]) + dump.read_bytes()[1:])
    result = tflchef(*command, "--json")
    found = json.loads(result.stdout)
    assert (result.exit_code, found["first"], found["operators"][2]["own_steps"]) == (1, 2, 4)


def test_usage(tflchef):
    chef.save(residual(), "m.tflite")
    assert tflchef("compare", "m.tflite").exit_code == 2
    said = tflchef("compare", "m.tflite", "m.tflite", "--signature", "s").stderr
    assert "no signature is named 's'" in said


def test_a_known_misreading_is_the_answer(runtime):
    model = chef.from_recipe(
        "operand: [{name: x, shape: [2]}, {name: p, type: INT64, data: [[1, 1]]}]\n"
        "operation: [{type: Neg, input: x, output: n}, {type: Pad, input: [n, p], output: y}]\n"
        "input: x\noutput: y"
    )
    found = chef.compare(model, on=runtime("tflm"))
    assert (found.first, found.kind) == (1, "misread") and "as INT32" in found.detail
