"""`verify` covers every signature and step, and tells rounding from faults."""

from dataclasses import replace

import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.ops import registry
from tests.runtimes.test_adapters import COUNTER
from tests.support import SHARED, needs_corpus
from tests.verification.networks import residual

TWO_SIGNATURES = """
operand: {name: x, shape: [4]}
operation: {type: Abs, input: x, output: y}
input: x
output: y
graph:
- operand: [{name: x, shape: [4]}, {name: y, shape: [4]}]
  operation: {type: Neg, input: x, output: y}
  input: x
  output: y
signature_def:
- {signature_key: prefill, inputs: {name: a, tensor: x}, outputs: {name: b, tensor: y}}
- {signature_key: decode, subgraph_index: 1,
   inputs: {name: a, tensor: x}, outputs: {name: b, tensor: y}}
"""


def spoil(monkeypatch, name, change):
    """Passes the results of our own kernel through `change`."""
    right = registry.definition_of(chef.Operator(name))

    def prepare(node):
        kernel = right.prepare(node)
        return lambda *inputs: change(kernel(*inputs), *inputs)

    monkeypatch.setitem(registry._definitions, right.key, replace(right, prepare=prepare))


def test_an_unknown_operator_in_another_signature_is_not_ok():
    model = chef.from_recipe(TWO_SIGNATURES.replace("type: Neg", "type: Custom, custom_code: Mine"))
    report = chef.verify(model, strict=True)
    assert not report and "signature 'decode': cannot run Mine" in report.steps[2].detail


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_a_fault_in_another_signature_is_found(name, runtime, monkeypatch):
    model = chef.from_recipe(TWO_SIGNATURES)
    assert chef.verify(model, against=runtime(name), strict=True)
    spoil(monkeypatch, "NEG", lambda y, x: y + 1)
    last = chef.verify(model, against=runtime(name)).steps[-1]
    assert last.status == "failed" and last.detail.startswith("signature 'decode', operator 0, NEG")
    found = chef.compare(model, on=runtime(name))
    assert (found.signature, found.first) == ("decode", 0)


def test_a_fault_in_the_second_step_is_found(runtime, monkeypatch):
    model = chef.from_recipe(COUNTER)
    assert chef.verify(model, against=runtime("litert"), strict=True)
    spoil(monkeypatch, "ADD", lambda total, old, x: x)
    last = chef.verify(model, against=runtime("litert")).steps[-1]
    assert last.status == "failed" and "step 2, operator 3, ADD" in last.detail


def test_rounding_that_adds_up_is_no_fault_but_a_wrong_operator_is(runtime, monkeypatch):
    model = chef.from_recipe(
        "operand: [{name: x, shape: [4096]}, {name: k, data: [300.0]}]\ninput: x\noutput: y\n"
        "operation:\n- {type: Sin, input: x, output: a}\n- {type: Mul, input: [a, k], output: b}\n"
        "- {type: Cos, input: b, output: y}"
    )
    spoil(monkeypatch, "SIN", lambda y, x: y + np.float32(1e-4))
    last = chef.verify(model, against=runtime("litert")).steps[-1]
    assert last.status == "passed" and "each operator agrees" in last.detail
    spoil(monkeypatch, "COS", lambda y, x: y + np.float32(0.1))
    last = chef.verify(model, against=runtime("litert")).steps[-1]
    assert last.status == "failed" and "first at operator 2, COS" in last.detail


def test_values_that_the_default_kernels_round_otherwise_are_shown(runtime, monkeypatch):
    spoil(monkeypatch, "ADD", lambda y, *_: np.where(y == 0, 1, y).astype(y.dtype))
    model = chef.extract(residual("int8"), ops=range(3, 4))
    assert not chef.verify(model, against=runtime("litert"))
    last = chef.verify(model, against=runtime("xnnpack")).steps[-1]
    assert last.status == "passed" and last.detail.endswith("the largest difference is 1 step")


@needs_corpus
@pytest.mark.parametrize("name", ["litert", "xnnpack"])
def test_a_hybrid_transformer_passes(name, runtime):
    path = SHARED / "corpus/modern/bert_dyn2.tflite"
    assert chef.verify(path, against=runtime(name), strict=True)


def test_inputs_that_happen_to_be_invalid_are_drawn_again():
    model = chef.from_recipe(
        "operand: [{name: a, type: BOOL, shape: [1]}, {name: d, type: INT32, shape: [1]},\n"
        "  {name: one, type: INT32, data: [1]}]\ninput: a\noutput: y\noperation:\n"
        "- {type: Cast, input: a, output: d}\n- {type: Sub, input: [one, d], output: e}\n"
        "- {type: Div, input: [one, e], output: y}"
    )
    first_draws = [seeded_inputs(model.graphs[0], seed)[0][0] for seed in range(6)]
    assert any(first_draws) and all(chef.verify(model, seed=s, strict=True) for s in range(6))
