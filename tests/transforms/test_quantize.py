import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.recipe.message import SCHEMES
from tests.support import run_litert

NETWORK = """
operand:
  - {name: x, type: FLOAT32, shape: [1, 9, 9, 3]}
  - {name: w, type: FLOAT32, shape: [8, 3, 3, 3], filler: {tag: gaussian, arg: [0, 0.2]}}
  - {name: b, type: FLOAT32, shape: [8], filler: {tag: gaussian, arg: [0, 0.2]}}
  - {name: d, type: FLOAT32, shape: [1, 3, 3, 8], filler: {tag: gaussian, arg: [0, 0.3]}}
  - {name: f, type: FLOAT32, shape: [6, 16], filler: {tag: gaussian, arg: [0, 0.2]}}
operation:
  - {type: Conv2D, input: [x, w, b], output: c, options: {padding: SAME, activation: RELU6}}
  - {type: DepthwiseConv2D, input: [c, d, b], output: e, options: {padding: SAME}}
  - {type: Tanh, input: e, output: t}
  - {type: Concatenation, input: [c, t], output: j, options: {axis: 3}}
  - {type: MaxPool2D, input: j, output: p, options: {filter_width: 2, filter_height: 2}}
  - {type: Sin, input: p, output: s}
  - {type: FullyConnected, input: [s, f, ""], output: y}
input: x
output: y
"""

WITHOUT_SCALE = """
operand:
  - {name: x, type: INT8, shape: [1, 8, 8, 3], quant: {scale: 0.05, zero_point: -3}}
  - {name: w, type: INT8, shape: [4, 3, 3, 3], filler: {tag: uniform}, quant: {scale: 0.01, zero_point: 0}}
  - {name: b, type: INT32, shape: [4], filler: {tag: uniform, arg: [-100, 100]}}
operation:
  - {type: Conv2D, input: [x, w, b], output: c}
  - {type: MaxPool2D, input: c, output: y}
  - {type: Logistic, input: y, output: l}
  - {type: Dequantize, input: y, output: f}
input: x
output: [y, l, f]
"""  # noqa: E501


def real(tensor, values):
    quant = tensor.scaling
    return (values.astype(float) - quant.zero_point[0]) * quant.scale[0] if quant else values


@pytest.mark.parametrize("scheme", SCHEMES)
def test_each_scheme_gives_a_valid_model_that_follows_the_float_one(scheme):
    plain, model = chef.from_recipe(NETWORK), chef.from_recipe(f"quantize: {scheme}{NETWORK}")
    assert {finding.code for finding in chef.check(model)} <= {"stays-float"}
    graph = model.graphs[0]
    assert graph.tensor("w").type != "FLOAT32"
    inputs = seeded_inputs(graph, 1)
    (got,) = run_litert(chef.to_bytes(model), inputs)
    floats = np.float32(real(graph.tensor("x"), inputs[0]))
    (expected,) = run_litert(chef.to_bytes(plain), [floats])
    error = np.abs(real(graph.tensor("y"), got) - expected).mean() / np.ptp(expected)
    assert error < (0.04 if scheme == "int4-weights" else 0.01)
    assert chef.to_bytes(chef.quantize(plain, scheme)) == chef.to_bytes(model)


def test_an_inferred_output_gets_the_scale_that_it_needs():
    model = chef.from_recipe(WITHOUT_SCALE)
    graph = model.graphs[0]
    assert [finding for finding in chef.check(model) if finding.severity == "error"] == []
    assert graph.tensor("c").quant.maps_like(graph.tensor("y").quant)
    assert graph.tensor("l").quant.maps_like(chef.Quantization(1 / 256, -128))
    pooled = run_litert(chef.to_bytes(model), seeded_inputs(graph, 1))[0]
    assert np.ptp(pooled.astype(int)) > 128
    assert np.isin(pooled, [-128, 127]).mean() < 0.05
