"""Several signatures in one interpreter, and inputs of unknown rank."""

import numpy as np
import pytest

import chef
from chef.interpreter.interpreter import unsupported
from tests.support import litert_interpreter

HANDLE = "{type: VAR_HANDLE, output: h, options: {container: '', shared_name: total}}"
STORE = f"""
operand: [{{name: x, shape: [2]}}]
operation: [{HANDLE}, {{type: ASSIGN_VARIABLE, input: [h, x]}}, {{type: Neg, input: x, output: y}}]
input: x
output: y
graph:
  - operand: [{{name: x, shape: [2]}}, {{name: kept, shape: [2]}}]
    operation:
      - {HANDLE}
      - {{type: READ_VARIABLE, input: h, output: kept}}
      - {{type: Add, input: [kept, x], output: y}}
    input: x
    output: y
signature_def:
  - {{signature_key: put, inputs: {{name: a, tensor: x}}, outputs: {{name: b, tensor: y}}}}
  - {{signature_key: add, subgraph_index: 1,
     inputs: {{name: a, tensor: x}}, outputs: {{name: b, tensor: y}}}}
"""


def test_signatures_share_variables():
    model = chef.from_recipe(STORE)
    ours, theirs = chef.Interpreter(model), litert_interpreter(chef.to_bytes(model))
    for key, x in [("put", [1, 2]), ("add", [10, 20]), ("put", [3, 4]), ("add", [10, 20])]:
        expected = theirs.get_signature_runner(key)(a=np.float32(x))
        np.testing.assert_equal(ours.run({"a": x}, signature=key), expected)
    assert expected["b"].tolist() == [13, 24]


def test_what_cannot_run_is_found_in_every_signature():
    model = chef.from_recipe(STORE)
    assert unsupported(model) == []
    model.graphs[1].operators[2].type = "STABLEHLO_SORT"
    assert unsupported(model) == ["STABLEHLO_SORT"]
    interpreter = chef.Interpreter(model)
    with pytest.raises(chef.ChefError, match="cannot run STABLEHLO_SORT"):
        interpreter.run([[1, 2]], signature="add")
    assert interpreter.run([[1, 2]])[0].tolist() == [-1, -2]


@pytest.mark.parametrize("shape", [(), (3,), (2, 1, 2)])
def test_an_input_of_unknown_rank_takes_any(shape):
    text = (
        "operand: [{name: x, shape: [], has_rank: %s}, {name: y, type: INT32, shape: [], "
        "has_rank: true}]\noperation: {type: Rank, input: x, output: y}\ninput: x\noutput: y"
    )
    x = np.zeros(shape, np.float32)
    assert chef.Interpreter(chef.from_recipe(text % "false")).run([x])[0] == len(shape)
    if shape:
        with pytest.raises(chef.ChefError, match=r"must have the shape \[\]"):
            chef.Interpreter(chef.from_recipe(text % "true")).run([x])
