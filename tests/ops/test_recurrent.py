import itertools

import numpy as np
import pytest

import chef
from chef.errors import UnsupportedError
from chef.model import Quantization, Tensor
from tests.ops.differential import Const, Fed, Out, build, random_quant, random_values
from tests.ops.weighted import TOLERANCE, pick, seeded, some
from tests.support import litert_interpreter


def stateful(type, inputs, output, states, **options):
    """A model whose inputs at the positions `states` are variable tensors."""
    model, _ = build(type, inputs, output, **options)
    graph = model.graphs[0]
    for position in states:
        index = graph.operators[0].inputs[position]
        graph.tensors[index].is_variable = True
        graph.inputs.remove(index)
    return model


def assert_runs_agree(rng, model, runs=4):
    ours, theirs = chef.Interpreter(model), litert_interpreter(chef.to_bytes(model))
    graph = model.graphs[0]
    for _ in range(runs):
        x = random_values(rng, graph.tensors[0].type, graph.tensors[0].shape, 1.0)
        theirs.set_tensor(0, x)
        theirs.invoke()
        expected, (got,) = theirs.get_tensor(graph.outputs[0]), ours.run([x])
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(got, expected, **TOLERANCE, err_msg=str(graph.operators))


def weights(rng, type, shape, largest=0.5):
    if type == "FLOAT32":
        return Const(random_values(rng, type, shape, largest))
    most = np.iinfo(type.lower()).max
    values = random_values(rng, type, shape).clip(-most, most)
    return Const(values, Quantization(rng.uniform(0.5, 2) * largest / most, 0))


def zeros(type, shape, quant=None):
    return Fed(np.zeros(shape, type.lower()), quant)


def sequence(rng, operator, batch, depth):
    """An input's shape, and the options that go with it."""
    if "SEQUENCE" not in operator:
        return (batch, depth), {}
    time_major, steps = pick(rng, False, True), some(rng, 1, 4)
    return (steps, batch, depth) if time_major else (batch, steps, depth), {
        "time_major": time_major
    }


@pytest.mark.parametrize("operator", ["RNN", "UNIDIRECTIONAL_SEQUENCE_RNN"])
@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
def test_rnn(operator, type):
    rng = seeded(operator, type)
    for activation in ["NONE", "RELU", "TANH"] * 3:
        batch, depth, units = (some(rng, 1, 6) for _ in range(3))
        shape, options = sequence(rng, operator, batch, depth)
        inputs = [zeros("FLOAT32", shape), weights(rng, type, (units, depth))]
        inputs += [weights(rng, type, (units, units), 0.2), weights(rng, "FLOAT32", (units,))]
        inputs += [zeros("FLOAT32", (batch, units))]
        options["asymmetric_quantize_inputs"] = pick(rng, False, True)
        options["fused_activation_function"] = activation
        assert_runs_agree(rng, stateful(operator, inputs, "FLOAT32", [4], **options))


def svdf(rng, input_type, feature_type, time_type):
    batch, depth, units, rank, memory = (some(rng, 1, 5) for _ in range(5))
    integer = input_type == "INT8"
    state_type = time_type if integer else "FLOAT32"
    bias = Const(rng.integers(-999, 999, units, np.int32), Quantization(1, 0))
    inputs = [
        zeros(input_type, (batch, depth), random_quant(rng, input_type, (2, 4))),
        weights(rng, feature_type, (units * rank, depth)),
        weights(rng, time_type, (units * rank, memory)),
        bias if integer else pick(rng, None, weights(rng, "FLOAT32", (units,))),
        zeros(state_type, (batch, units * rank * memory), random_quant(rng, state_type, (8, 16))),
    ]
    if integer:
        bias.quant.scale = inputs[2].quant.scale * inputs[4].quant.scale
    options = {
        "rank": rank,
        "fused_activation_function": "RELU" if integer else pick(rng, "NONE", "RELU", "TANH"),
        "asymmetric_quantize_inputs": pick(rng, False, True),
    }
    output = Out(input_type, random_quant(rng, input_type), (batch, units))
    return stateful("SVDF", inputs, output, [4], **options)


@pytest.mark.parametrize(
    "types", ["FLOAT32 FLOAT32 FLOAT32", "FLOAT32 INT8 INT8", "INT8 INT8 INT16"]
)
def test_svdf(types):
    rng = seeded(types)
    for _ in range(15):
        assert_runs_agree(rng, svdf(rng, *types.split()), runs=7)


@pytest.mark.parametrize("state", ["INT8", "INT16"])
def test_svdf_as_in_tflite_micro(state):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    rng = seeded(state)
    for _ in range(15):
        model = svdf(rng, "INT8", "INT8", state)
        ours = chef.Interpreter(model, arithmetic="tflm")
        micro = runtime.Interpreter.from_bytes(chef.to_bytes(model), arena_size=1 << 16)
        for _ in range(7):
            x = random_values(rng, "INT8", model.graphs[0].tensors[0].shape)
            micro.set_input(x, 0)
            micro.invoke()
            np.testing.assert_array_equal(ours.run([x])[0], micro.get_output(0))


def test_svdf_with_a_narrow_state_needs_the_tflm_arithmetic():
    with pytest.raises(UnsupportedError, match="SVDF: .*tflm"):
        chef.Interpreter(svdf(seeded(), "INT8", "INT8", "INT8"))


def test_reset_forgets_the_state():
    rng = seeded("reset")
    interpreter = chef.Interpreter(lstm(rng, "LSTM", "FLOAT32", "FLOAT32", *[False] * 4))
    x = random_values(rng, "FLOAT32", interpreter.graph.tensors[0].shape)
    first, second = interpreter.run([x])[0], interpreter.run([x])[0]
    interpreter.reset()
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(interpreter.run([x])[0], first)


def lstm(rng, operator, input_type, matrix_type, coupled, peephole, projected, normalized):
    integer = input_type == "INT8"
    batch, depth, cells = some(rng, 1, 3), some(rng, 1, 20), some(rng, 3, 20)
    # LiteRT's integer peephole covers as many cells as there are outputs.
    outputs = some(rng, 2, 9) if projected and not (integer and peephole) else cells
    shape, options = sequence(rng, operator, batch, depth)
    vector_type = "INT16" if integer else "FLOAT32"

    def per_gate(make, present=True, gates=4):
        return [make() if present and (n or not coupled) else None for n in range(gates)]

    def bias(count):
        stored = Const(rng.integers(-9999, 9999, count, np.int32), Quantization(1, 0))
        return stored if integer else weights(rng, "FLOAT32", (count,))

    coding = Quantization(rng.uniform(1, 3) / 200, some(rng, -20, 20)) if integer else None
    cell_coding = Quantization(2.0 ** some(rng, -15, -9), 0) if integer else None
    inputs = [
        zeros(input_type, shape, random_quant(rng, input_type, (2, 8))),
        *per_gate(lambda: weights(rng, matrix_type, (cells, depth))),
        *per_gate(lambda: weights(rng, matrix_type, (cells, outputs))),
        *per_gate(lambda: weights(rng, "INT16" if integer else matrix_type, (cells,)), peephole, 3),
        *per_gate(lambda: bias(cells)),
        weights(rng, matrix_type, (outputs, cells)) if projected else None,
        pick(rng, None, bias(outputs)) if projected else None,
        zeros(input_type, (batch, outputs), coding),
        zeros(vector_type, (batch, cells), cell_coding),
        *per_gate(lambda: weights(rng, vector_type, (cells,)), normalized),
    ]
    options |= {
        "fused_activation_function": pick(rng, "TANH", "RELU6"),
        "cell_clip": pick(rng, 0.0, 0.7),
        "proj_clip": pick(rng, 0.0, 0.4),
        "asymmetric_quantize_inputs": pick(rng, False, True),
    }
    model = stateful(operator, inputs, Out(input_type, coding), [18, 19], **options)
    if integer:
        graph, gate = model.graphs[0], Quantization(rng.uniform(1, 2) / 4096, 0)
        graph.operators[0].intermediates = tuple(range(len(graph.tensors), len(graph.tensors) + 5))
        graph.tensors += [Tensor("gate", "INT16", (0,), gate)] * 4
        graph.tensors.append(Tensor("hidden", "INT8", (0,), coding))
    return model


@pytest.mark.parametrize("operator", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("types", ["FLOAT32 FLOAT32", "FLOAT32 INT8", "INT8 INT8"])
def test_lstm(operator, types):
    rng = seeded(operator, types)
    for features in itertools.product([False, True], repeat=4):
        assert_runs_agree(rng, lstm(rng, operator, *types.split(), *features))


def test_lstm_weights_of_the_wrong_shape():
    model = lstm(seeded(), "LSTM", "FLOAT32", "FLOAT32", *[False] * 4)
    model.graphs[0].tensors[2].data = np.zeros((1, 99), np.float32)
    with pytest.raises(chef.ChefError, match="LSTM: input 2 must have the shape"):
        chef.Interpreter(model)
