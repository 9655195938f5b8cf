import importlib.util
import pickle

import ml_dtypes
import numpy as np
import pytest

import chef
from chef.runtimes.catalog import open_runtime
from chef.runtimes.protocol import Call, RuntimeFaultError

ADD = """
operand: [{name: a, shape: [2]}, {name: b, shape: [2]}]
operation: [{type: Add, input: [a, b], output: sum}, {type: Sub, input: [a, b], output: gap}]
input: [b, a]
output: [gap, sum]
"""
COUNTER = """
operand:
- {name: x, shape: [1]}
- {name: zero, data: [0.0]}
- {name: handle, type: RESOURCE, shape: []}
- {name: old, shape: [1]}
operation:
- {type: CallOnce, options: {init_subgraph_index: 1}}
- {type: VarHandle, output: handle, options: {shared_name: total}}
- {type: ReadVariable, input: handle, output: old}
- {type: Add, input: [old, x], output: new}
- {type: AssignVariable, input: [handle, new]}
input: x
output: new
graph:
- operand: [{name: zero, data: [0.0]}, {name: handle, type: RESOURCE, shape: []}]
  operation:
  - {type: VarHandle, output: handle, options: {shared_name: total}}
  - {type: AssignVariable, input: [handle, zero]}
- operand: [{name: handle, type: RESOURCE, shape: []}, {name: total, shape: [1]}]
  operation:
  - {type: VarHandle, output: handle, options: {shared_name: total}}
  - {type: ReadVariable, input: handle, output: total}
  output: total
"""


def listed(steps):
    return [[value.tolist() for value in outputs] for outputs in steps]


@pytest.mark.parametrize("name", ["litert", "litert-optimized", "xnnpack", "tflm"])
def test_order_state_and_refusal(name, runtime):
    running = runtime(name)
    call = Call([np.float32([1, 2]), np.float32([10, 20])])
    assert listed(running.run(chef.from_recipe(ADD), [call])) == [[[9, 18], [11, 22]]]
    for _ in range(2):
        steps = running.run(chef.from_recipe(COUNTER), [Call([np.float32([2])])] * 3)
        assert listed(steps) == [[[2]], [[4]], [[6]]]
    custom = ADD.replace("type: Sub", "type: Custom, custom_code: Mine")
    with pytest.raises(RuntimeFaultError, match="refuses it.*(Mine|CUSTOM)") as caught:
        running.run(chef.from_recipe(custom.replace("}]", "}, {name: gap, shape: 2}]", 1)), [call])
    assert caught.value.kind == "refused"


def test_onert_keeps_the_graph_s_order(runtime):
    call = Call([np.float32([1, 2]), np.float32([10, 20])])
    assert listed(runtime("onert").run(chef.from_recipe(ADD), [call])) == [[[9, 18], [11, 22]]]


def test_graphs_share_variables_in_litert_only(runtime):
    calls = [Call([np.float32([2])]), Call([], graph=2)]
    assert listed(runtime("litert").run(chef.from_recipe(COUNTER), calls)) == [[[2]], [[2]]]
    with pytest.raises(RuntimeFaultError, match="only a model's first graph"):
        runtime("tflm").run(chef.from_recipe(COUNTER), calls)


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("BFLOAT16", np.array([1.5, -2], ml_dtypes.bfloat16)),
        ("STRING", np.array([b"a", b"", b"b\0"], object)),
        ("STRING", np.array(b"word", object)),
        ("INT32", np.zeros((0, 2), np.int32)),
    ],
)
def test_unusual_values_pass_through_litert(type, value, runtime):
    model = chef.Model([chef.Graph([chef.Tensor("x", type, value.shape)], [], [0], [0])])
    ((back,),) = runtime("litert").run(model, [Call([value])])
    assert (back.dtype, back.shape, back.tolist()) == (value.dtype, value.shape, value.tolist())


def test_a_missing_package_gets_its_install_line(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(chef.ChefError, match="pip install tflite-micro"):
        open_runtime("tflm")


def test_a_mistyped_name():
    with pytest.raises(chef.ChefError, match="did you mean 'xnnpack'"):
        open_runtime("xnpack")


def test_copies_sent_to_one_process_share_a_child():
    sent = pickle.dumps(open_runtime("litert"))
    assert pickle.loads(sent) is pickle.loads(sent)
