import numpy as np
import pytest

import chef
from tests.support import run_litert


def test_each_result_is_inferred_at_once():
    builder = chef.Builder()
    image = builder.input("image", "FLOAT32", [-1, 4, 4, 1])
    weights, bias = np.ones((2, 3, 3, 1), np.float32), np.float32([0, -20])
    features = builder.call("Conv2D", image, weights, bias, activation="RELU")
    assert (features.shape, features.shape_signature) == ((1, 2, 2, 2), (-1, 2, 2, 2))
    left, right = builder.operator("SPLIT", [np.int32(3), features], 2, {"num_splits": 2})
    builder.output(builder.call("LESS", right, left, output="less"), left)
    assert builder.graph.tensor("less").type == "BOOL" and chef.check(builder.model) == []
    less, sums = run_litert(chef.to_bytes(builder.model), [np.ones((1, 4, 4, 1), np.float32)])
    assert less.all() and sums.ravel().tolist() == [9] * 4


def test_a_declared_output_keeps_its_type_and_gives_the_version():
    builder = chef.Builder()
    declared = chef.Tensor("q", "INT8", quant=chef.Quantization([0.5], [1]))
    builder.call("QUANTIZE", builder.input("x", "FLOAT32", [1, 2, 2, 1]), output=declared)
    pooled = builder.call("MAX_POOL_2D", "q")
    assert (declared.shape, pooled.type, pooled.quant.scale[0]) == ((1, 2, 2, 1), "INT8", 0.5)
    assert builder.graph.operators[1].version == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b: b.call("ADD", "x", np.float32([1, 2, 3])), "ADD: .*broadcast"),
        (lambda b: b.call("ADD", "x", [1, 2]), "a NumPy value or None"),
        (lambda b: b.call("ADD", "x", "x", activaton="RELU"), "has no field 'activaton'"),
        (lambda b: b.call("MaxPol2D", "x"), "did you mean 'MaxPool2D'"),
        (lambda b: b.operator("Custom", ["x"], custom_code="Mine"), "Mine: .*give its output as"),
    ],
)
def test_a_refused_operator_adds_nothing(call, cause):
    builder = chef.Builder()
    builder.input("x", "FLOAT32", [2])
    with pytest.raises(chef.ChefError, match=cause):
        call(builder)
    assert (len(builder.graph.tensors), builder.graph.operators) == (1, [])


def test_tensors_outlast_edits():
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [2])
    y = builder.call("NEG", x)
    builder.model.insert(chef.Tensor("first", "INT8", (7,)), 0)
    assert builder.call("ADD", x, y).shape == (2,)
    assert builder.graph.operators[1].inputs == [1, 2]
