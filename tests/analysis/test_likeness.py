"""Work on one operator serves those like it, and no others."""

import numpy as np
import pytest

import chef
from chef.model import Quantization, Tensor

ROWS = np.arange(6, dtype=np.float32).reshape(2, 3)


def side_by_side(type, *others, **options):
    """One operator on the same input for each of `others`, which make its second operand."""
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [2, 3])
    builder.output(*(builder.call(type, x, other(builder), **options) for other in others))
    return builder.model


def test_computed_constants_tell_operators_apart():
    def order(*values):
        return lambda builder: builder.call("NEG", np.negative(values, dtype=np.int32))

    model = side_by_side("REVERSE_V2", order(0), order(1))
    first, second = chef.Interpreter(model).run([ROWS])
    assert (first.tolist(), second.tolist()) == (ROWS[::-1].tolist(), ROWS[:, ::-1].tolist())


def test_a_given_value_replaces_a_constant_that_another_operator_shares():
    model = side_by_side("REVERSE_V2", *[lambda builder: np.array([0], np.int32)] * 2)
    graph = model.graphs[0]
    kept, given = (operator.inputs[1] for operator in graph.operators)
    graph.tensors[given].buffer = graph.tensors[kept].buffer
    graph.inputs.append(given)
    first, second = chef.Interpreter(model).run([ROWS, np.array([1], np.int32)])
    assert (first.tolist(), second.tolist()) == (ROWS[::-1].tolist(), ROWS[:, ::-1].tolist())


def test_options_tell_operators_apart():
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [1])
    builder.output(*(builder.call("LEAKY_RELU", x, alpha=alpha) for alpha in (0.5, 0.25)))
    assert np.ravel(chef.Interpreter(builder.model).run([[-1.0]])).tolist() == [-0.5, -0.25]


def pools(count):
    builder, quant = chef.Builder(), Quantization(0.5, 0)
    y = builder.input("x", "INT8", [1, 4, 4, 1], quant)
    for number in range(count):
        result = Tensor(f"y{number}", "INT8", (1, 4, 4, 1), quant.clone())
        (y,) = builder.operator("MAX_POOL_2D", [y], [result], {"padding": "SAME"})
    builder.output(y)
    return builder.model


@pytest.mark.parametrize(
    ("field", "value", "code"),
    [("shape", (1, 4, 4, 2), "shape-mismatch"), ("type", "UINT8", "type-mismatch")],
)
def test_a_fault_is_found_after_many_sound_operators(field, value, code):
    model = pools(5)
    setattr(model.graphs[0].tensors[-1], field, value)
    assert [finding.code for finding in chef.check(model)] == [code]


def test_a_low_version_is_reported_once_with_its_count():
    model = pools(5)
    for operator in model.graphs[0].operators[1:]:
        operator.version = 1
    (finding,) = chef.check(model)
    assert (finding.code, finding.path) == ("low-version", ("graphs", 0, "operators", 1))
    assert finding.message.endswith("(and so for 3 more)")
