import itertools
import math

import numpy as np
import pytest

import chef
from chef.errors import UnsupportedError
from chef.model import Operator, Quantization, Tensor
from chef.runtimes.protocol import Call
from tests.ops.differential import Const, Fed, Out, build, random_quant, random_values, run, trials
from tests.ops.weighted import TOLERANCE, pick, seeded, some


def stateful(type, inputs, output, states, **options):
    """A model whose inputs at the positions `states` are variable tensors."""
    model, _ = build(type, inputs, output, **options)
    graph = model.graphs[0]
    for position in states:
        index = graph.operators[0].inputs[position]
        graph.tensors[index].is_variable = True
        graph.inputs.remove(index)
    return model


def assert_runs_agree(rng, runtime, model, runs=4):
    chef.infer_shapes(model)
    graph, arithmetic = model.graphs[0], runtime.runtime.arithmetic
    sources = [graph.tensors[index] for index in graph.inputs]
    steps = [[random_values(rng, t.type, t.shape, 1.0) for t in sources] for _ in range(runs)]
    ours = chef.Interpreter(model, arithmetic=arithmetic)
    results = [ours.run(step) for step in steps]
    assert [f.message for f in chef.check(model, arithmetic) if f.severity == "error"] == []
    for got, expected in zip(results, runtime.run(model, [*map(Call, steps)]), strict=True):
        for a, b in zip(got, expected, strict=True):
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            tolerance = TOLERANCE if a.dtype.kind == "f" else {"rtol": 0}
            np.testing.assert_allclose(a, b, **tolerance, err_msg=str(graph.operators))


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
def test_rnn(runtime, operator, type):
    rng = seeded(operator, type)
    for activation in ["NONE", "RELU", "TANH"] * 3:
        batch, depth, units = (some(rng, 1, 6) for _ in range(3))
        shape, options = sequence(rng, operator, batch, depth)
        inputs = [zeros("FLOAT32", shape), weights(rng, type, (units, depth))]
        inputs += [weights(rng, type, (units, units), 0.2), weights(rng, "FLOAT32", (units,))]
        inputs += [zeros("FLOAT32", (batch, units))]
        options["asymmetric_quantize_inputs"] = pick(rng, False, True)
        options["fused_activation_function"] = activation
        assert_runs_agree(
            rng, runtime("litert"), stateful(operator, inputs, "FLOAT32", [4], **options)
        )


def svdf(rng, input_type, feature_type, time_type, biased=False):
    batch, depth, units, rank, memory = (some(rng, 1, 5) for _ in range(5))
    integer = input_type == "INT8"
    state_type = time_type if integer else "FLOAT32"
    bias = Const(rng.integers(-999, 999, units, np.int32), Quantization(1, 0))
    inputs = [
        zeros(input_type, (batch, depth), random_quant(rng, input_type, (2, 4))),
        weights(rng, feature_type, (units * rank, depth)),
        weights(rng, time_type, (units * rank, memory)),
        bias if integer else pick(rng, weights(rng, "FLOAT32", (units,)), *[None] * (not biased)),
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
def test_svdf(runtime, types):
    rng = seeded(types)
    for _ in range(15):
        assert_runs_agree(rng, runtime("litert"), svdf(rng, *types.split()), runs=7)


@pytest.mark.parametrize("types", ["FLOAT32 FLOAT32 FLOAT32", "INT8 INT8 INT8", "INT8 INT8 INT16"])
def test_svdf_as_in_tflite_micro(runtime, types):
    rng = seeded(types)
    for _ in range(15):
        assert_runs_agree(rng, runtime("tflm"), svdf(rng, *types.split(), biased=True), runs=7)


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_svdf_multiplies_its_scales_in_the_runtime_s_precision(runtime, name):
    rng, step = seeded(), Quantization(1.37 / 8192, 0)
    x = zeros("INT8", (40, 30), Quantization(0.0123, 5))
    time, bias = (
        Const(np.ones((400, 1), np.int16), Quantization(1, 0)),
        Const(np.zeros(400, "i"), step),
    )
    inputs = [x, weights(rng, "INT8", (400, 30)), time, bias, zeros("INT16", (40, 400), step)]
    options = {"rank": 1, "fused_activation_function": "RELU"}
    model = stateful("SVDF", inputs, Out("INT8", step), [4], **options)
    model.graphs[0].outputs.append(4)
    assert_runs_agree(rng, runtime(name), model, runs=3)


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


def lstm_operands(rng, types, batch, depth, features, cells=None):
    """The 17 learned operands, the two states and the four of the normalization."""
    (input_type, matrix_type), (coupled, peephole, projected, normalized) = types, features
    integer, cells = input_type != "FLOAT32", cells or some(rng, 3, 20)
    # LiteRT's integer peephole covers as many cells as there are outputs.
    outputs = cells // 2 + 1 if projected and not (integer and peephole) else cells
    vector_type = "INT16" if integer else "FLOAT32"

    def per_gate(make, present=True, gates=4):
        return [make() if present and (n or not coupled) else None for n in range(gates)]

    def bias(count):
        values = rng.integers(-9999, 9999, count, np.int32 if input_type == "INT8" else np.int64)
        return Const(values, Quantization(1, 0)) if integer else weights(rng, "FLOAT32", (count,))

    coding = Quantization(rng.uniform(1, 3) / 200, some(rng, -20, 20)) if integer else None
    coding = Quantization(coding.scale / 256, 0) if input_type == "INT16" else coding
    cell_coding = Quantization(2.0 ** some(rng, -15, -9), 0) if integer else None
    return [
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


def lstm_options(rng):
    return {
        "fused_activation_function": pick(rng, "TANH", "RELU6"),
        "cell_clip": pick(rng, 0.0, 0.7),
        "proj_clip": pick(rng, 0.0, 0.4),
        "asymmetric_quantize_inputs": pick(rng, False, True),
    }


def lstm(rng, operator, input_type, matrix_type, *features, cells=None, **given):
    batch, depth = some(rng, 1, 3), some(rng, 1, 20)
    shape, options = sequence(rng, operator, batch, depth)
    inputs = [zeros(input_type, shape, random_quant(rng, input_type, (2, 8)))]
    inputs += lstm_operands(rng, (input_type, matrix_type), batch, depth, features, cells)
    coding, options = inputs[18].quant, options | lstm_options(rng) | given
    model = stateful(operator, inputs, Out(input_type, coding), [18, 19], **options)
    if coding:
        graph, gate = model.graphs[0], Quantization(rng.uniform(1, 2) / 4096, 0)
        graph.operators[0].intermediates = tuple(range(len(graph.tensors), len(graph.tensors) + 5))
        graph.tensors += [Tensor("gate", "INT16", (0,), gate) for _ in range(4)]
        graph.tensors.append(Tensor("hidden", "INT8", (0,), coding))
    return model


@pytest.mark.parametrize("operator", ["LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM"])
@pytest.mark.parametrize("types", ["FLOAT32 FLOAT32", "FLOAT32 INT8", "INT8 INT8"])
def test_lstm(runtime, operator, types):
    rng = seeded(operator, types)
    for features in itertools.product([False, True], repeat=4):
        assert_runs_agree(rng, runtime("litert"), lstm(rng, operator, *types.split(), *features))


def test_lstm_weights_of_the_wrong_shape():
    model = lstm(seeded(), "LSTM", "FLOAT32", "FLOAT32", *[False] * 4)
    model.graphs[0].tensors[2].data = np.zeros((1, 99), np.float32)
    with pytest.raises(chef.ChefError, match="LSTM: input 2 must have the shape"):
        chef.Interpreter(model)


SEQUENCE, PLAIN = "UNIDIRECTIONAL_SEQUENCE_LSTM", [False] * 4


@pytest.mark.parametrize("types", ["FLOAT32 FLOAT32", "INT8 INT8", "INT16 INT8"])
def test_lstm_as_in_tflite_micro(runtime, types):
    for rng in trials(10):
        model = lstm(rng, SEQUENCE, *types.split(), *PLAIN, fused_activation_function="TANH")
        assert_runs_agree(rng, runtime("tflm"), model)


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_a_long_integer_lstm_shows_the_last_bits_of_its_multipliers(runtime, name):
    for rng in trials(2):
        options = {"cells": 150, "fused_activation_function": "TANH", "cell_clip": 0.0}
        model = lstm(rng, SEQUENCE, "INT8", "INT8", *PLAIN, **options)
        assert_runs_agree(rng, runtime(name), model, runs=100)


def operand(model, position):
    graph = model.graphs[0]
    return graph.tensors[graph.operators[0].inputs[position]]


def test_litert_has_no_tanh_for_a_cell_that_stays_below_a_half(runtime):
    """The converter gives such cells to small LSTMs. LiteRT then uses stale memory instead."""
    model = lstm(seeded(), SEQUENCE, "INT8", "INT8", *PLAIN, fused_activation_function="TANH")
    operand(model, 19).quant = Quantization(2**-16, 0)
    with pytest.raises(UnsupportedError, match=r"from 2\*\*-15 to 2\*\*-9, not 2\*\*-16"):
        chef.Interpreter(model)
    assert_runs_agree(seeded(), runtime("tflm"), model)


@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
def test_diagonal_recurrent_weights(runtime, type):
    for rng in trials(4):
        model = lstm(rng, SEQUENCE, "FLOAT32", type, *PLAIN, diagonal_recurrent_tensors=True)
        for position in range(5, 9):
            tensor = operand(model, position)
            tensor.type, tensor.quant = "FLOAT32", None
            tensor.data = random_values(rng, "FLOAT32", tensor.shape[:1], 0.5)
        assert_runs_agree(rng, runtime("litert"), model)


def test_a_projection_may_be_no_wider_than_litert_s_buffer():
    def codes(operator, outputs):
        shapes = [(2, 3)] * 4 + [(2, outputs)] * 4 + [None] * 3 + [(2,)] * 4 + [(outputs, 2), None]
        learned = [shape and Const(np.ones(shape, np.float32)) for shape in shapes]
        shape = (1, 3) if operator == "LSTM" else (1, 1, 3)
        states = zeros("FLOAT32", (1, outputs)), zeros("FLOAT32", (1, 2))
        output = Out("FLOAT32", None, (*shape[:-1], outputs))
        inputs = [zeros("FLOAT32", shape), *learned, *states]
        model = stateful(operator, inputs, output, [18, 19], fused_activation_function="TANH")
        return [finding.code for finding in chef.check(model)]

    assert codes("LSTM", 2) == codes(SEQUENCE, 18) == []
    assert codes("LSTM", 3) == codes(SEQUENCE, 19) == ["runtime-shape"]


def test_litert_misreads_a_float_lstm_without_an_activation(runtime):
    shapes = [(1, 1)] * 8 + [None] * 3 + [(1,)] * 4 + [None, None]
    learned = [shape and Const(np.ones(shape, np.float32)) for shape in shapes]
    inputs = [zeros("FLOAT32", (1, 1)), *learned, *[zeros("FLOAT32", (1, 1))] * 2]
    model = stateful("LSTM", inputs, Out("FLOAT32", None, (1, 1)), [18, 19])
    x, gate = [np.float32([[1]])], 1 / (1 + np.exp(-2))
    assert chef.Interpreter(model, arithmetic="circle").run(x)[0] == pytest.approx(gate * gate * 2)
    assert runtime("litert").run(model, [Call(x)])[0][0] == pytest.approx(gate * 2)
    assert [finding.code for finding in chef.check(model)] == ["runtime-misreads"]


def test_tflite_micro_reads_hybrid_weights_as_floats():
    model = lstm(seeded(), SEQUENCE, "FLOAT32", "INT8", *PLAIN, fused_activation_function="TANH")
    chef.infer_shapes(model)
    with pytest.raises(UnsupportedError, match="reads weights of INT8 as FLOAT32"):
        chef.Interpreter(model, arithmetic="tflm")


def test_a_state_that_is_no_variable_is_refused_by_runtimes_and_does_not_last():
    model = lstm(seeded(), SEQUENCE, "FLOAT32", "FLOAT32", *PLAIN)
    for state in (operand(model, 18), operand(model, 19)):
        state.is_variable, state.data = False, np.ones(state.shape, np.float32)
    assert "runtime-operands" in {finding.code for finding in chef.check(model)}
    interpreter, x = chef.Interpreter(model), np.ones(operand(model, 0).shape, np.float32)
    np.testing.assert_array_equal(interpreter.run([x])[0], interpreter.run([x])[0])


def test_a_dequantized_constant_only_starts_a_state(runtime):
    """So the converter writes the states of a float16 model."""
    model = lstm(seeded(), SEQUENCE, "FLOAT32", "FLOAT32", *PLAIN)
    graph = model.graphs[0]
    for index in graph.operators[0].inputs[18:20]:
        graph.tensors.append(
            Tensor.constant(f"start {index}", np.ones(graph.tensors[index].shape, "e"))
        )
        graph.operators.insert(0, Operator("DEQUANTIZE", [len(graph.tensors) - 1], [index]))
    assert_runs_agree(seeded(), runtime("litert"), model)


@pytest.mark.parametrize("type", ["FLOAT32", "UINT8"])
@pytest.mark.parametrize("states", [[], [1, 4]])
def test_the_basic_lstm_kernel(runtime, type, states):
    for rng in trials(5):
        batch, depth, cells = some(rng, 1, 3), some(rng, 1, 20), some(rng, 1, 20)
        matrix, bias = (weights(rng, "FLOAT32", (4 * cells, *n)) for n in ([depth + cells], []))
        coding, cell = None, Out("FLOAT32")
        if type == "UINT8":
            coding, cell = Quantization(1 / 128, 128), Out("INT16", Quantization(2**-11, 0))
            matrix = Const(random_values(rng, type, matrix.values.shape), Quantization(0.007, 120))
            bias = Const(rng.integers(-9999, 9999, 4 * cells, np.int32), Quantization(5e-5, 0))
        inputs = [zeros(type, (batch, depth), coding), zeros(type, (batch, cells), coding)]
        inputs += [matrix, bias, zeros(cell.type, (batch, cells), cell.quant)]
        options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
        model = stateful("LSTM", inputs, [Out(type, coding), cell] * 2, states, **options)
        assert_runs_agree(rng, runtime("litert"), model)


def bidirectional(rng, kind, type, auxiliary):
    """`auxiliary` is None, "stacked" beside weights of its own, or "backward" without them."""
    batch, depth, merged = some(rng, 1, 3), some(rng, 1, 6), pick(rng, False, True)
    shape, options = sequence(rng, "SEQUENCE", batch, depth)
    extra_shape = (*shape[:2], pick(rng, depth, depth + 1) if auxiliary == "stacked" else depth)
    extra_weights = []
    if kind == "LSTM":
        flags = [pick(rng, False, True) for _ in range(3)]
        cells = some(rng, 2, 9)
        ways = [
            lstm_operands(rng, ("FLOAT32", type), batch, depth, (*flags, False), cells)
            for _ in "fb"
        ]
        own, states = (
            [*ways[0][:17], *ways[1][:17], *ways[0][17:19], *ways[1][17:19]],
            range(35, 39),
        )
        matrices, options = ways[0][:4] + ways[1][:4], options | lstm_options(rng)
    else:
        own, states = [], (4, 8)
        for units in (some(rng, 1, 5), some(rng, 1, 5)):
            own += [weights(rng, type, (units, depth)), weights(rng, type, (units, units), 0.2)]
            own += [weights(rng, "FLOAT32", (units,)), zeros("FLOAT32", (batch, units))]
        matrices = own[::4]
        options |= {"fused_activation_function": "TANH"}
        options |= {"asymmetric_quantize_inputs": pick(rng, False, True)}
    for matrix in matrices:
        is_given = matrix and auxiliary == "stacked"
        extra_weights.append(
            weights(rng, type, (len(matrix.values), extra_shape[2])) if is_given else None
        )
    inputs = [zeros("FLOAT32", shape), *own, auxiliary and zeros("FLOAT32", extra_shape)]
    name, outputs = f"BIDIRECTIONAL_SEQUENCE_{kind}", ["FLOAT32"] * (2 - merged)
    return stateful(name, inputs + extra_weights, outputs, states, merge_outputs=merged, **options)


@pytest.mark.parametrize("kind", ["LSTM", "RNN"])
@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
@pytest.mark.parametrize("auxiliary", [None, "stacked", "backward"])
def test_bidirectional_layers(runtime, kind, type, auxiliary):
    compared = 0
    for rng in trials(10):
        model = bidirectional(rng, kind, type, auxiliary)
        if not any(finding.code == "runtime-misreads" for finding in chef.check(model)):
            assert_runs_agree(rng, runtime("litert"), model)
            compared += 1
    assert compared


@pytest.mark.parametrize("depth", [2, 3])
def test_gru(depth):
    """Against the equations of a GRU that resets after its product, one number at a time."""
    rng = seeded(depth)
    shapes = (4, 1, depth), (6, depth), (6,), (6, 2), (6,), (1, 2)
    x, w, b, r, c, state = inputs = [rng.normal(size=shape).astype("f") for shape in shapes]
    h, expected = state[0].tolist(), []
    for (row,) in x:
        given, recalled = w @ row + b, r @ h + c
        gates = [1 / (1 + math.exp(-total)) for total in given + recalled]
        news = [math.tanh(given[4 + n] + gates[2 + n] * recalled[4 + n]) for n in (0, 1)]
        h = [gates[n] * h[n] + (1 - gates[n]) * news[n] for n in (0, 1)]
        expected.append([h])
    np.testing.assert_allclose(run("GRU", inputs, "FLOAT32")[0], expected[-1:], **TOLERANCE)
    if depth != 2:
        inputs = [x, r, c, w, b, state]
    (got,) = run("GRU", inputs, "FLOAT32", return_sequences=True)
    np.testing.assert_allclose(got, expected, **TOLERANCE)
