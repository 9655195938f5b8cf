import numpy as np
import pytest

import chef
from chef.errors import UnsupportedError
from chef.model import Dimension, Quantization, Sparsity
from tests.ops.differential import Const, Fed, Out, assert_agrees, build, random_values, run
from tests.ops.weighted import ACTIVATIONS, TOLERANCE, operands, pick, seeded, some
from tests.support import run_litert


def fully_connected_case(rng, form, rows=None):
    units, depth = some(rng, 2, 40), 4 * some(rng, 1, 10)
    shape = (*pick(rng, (3,), (1,), (2, 5), (2, 1, 3)), depth) if rows is None else (rows, depth)
    *inputs, output = operands(rng, form, shape, (units, depth), 0)
    options = {"fused_activation_function": pick(rng, *ACTIVATIONS)}
    if form.startswith("INT16") and "INT32" in form:
        options["quantized_bias_type"] = "INT32"
    return inputs, output, options


@pytest.mark.parametrize(
    "form",
    [
        "FLOAT32 FLOAT32 FLOAT32",
        "FLOAT32 FLOAT32 none fed",
        "FLOAT32 INT8 FLOAT32",
        "FLOAT32 INT8 none per-channel",
        "FLOAT32 UINT8 FLOAT32",
        "FLOAT32 INT4 FLOAT32 per-channel",
        "FLOAT32 INT2 FLOAT32",
        "UINT8 UINT8 INT32",
        "UINT8 UINT8 INT32 to-INT16",
        "INT8 INT8 INT32",
        "INT8 INT8 INT32 offset fed",
        "INT8 INT8 none per-channel",
        "INT8 INT4 INT32 per-channel",
        "INT8 INT2 INT32",
        "INT16 INT8 INT64",
        "INT16 INT8 INT32",
        "INT16 INT8 none",
        "INT16 INT8 INT64 per-channel",
        "INT16 INT4 INT64 per-channel",
        "INT16 INT16 INT64",
        "INT16 INT16 INT64 per-channel",
    ],
)
def test_fully_connected(form):
    rng = seeded(form)
    for _ in range(25):
        inputs, output, options = fully_connected_case(rng, form)
        options["keep_num_dims"] = pick(rng, False, True)
        options["asymmetric_quantize_inputs"] = pick(rng, False, True)
        assert_agrees("FULLY_CONNECTED", inputs, output, **TOLERANCE, **options)


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_hybrid_layers_apply_every_activation(activation):
    inputs, output, _ = fully_connected_case(seeded(activation), "FLOAT32 INT8 FLOAT32")
    inputs[0].values[0] = 0
    options = {"fused_activation_function": activation}
    assert_agrees("FULLY_CONNECTED", inputs, output, **TOLERANCE, **options)


@pytest.mark.parametrize("form", ["FLOAT32 INT8 FLOAT32", "INT8 INT8 INT32"])
def test_block_sparse_weights(form):
    rng = seeded(form)
    *inputs, output = operands(rng, form, (300, 64), (8, 64), 0)
    model, feeds = build("FULLY_CONNECTED", inputs, output)
    kept, tensor = rng.random((8, 4)) < 0.6, model.graphs[0].tensors[1]
    stored = tensor.data.reshape(8, 4, 16)[kept].ravel()
    segments, blocks = np.int32([0, *kept.sum(1).cumsum()]), np.int32(kept.nonzero()[1])
    levels = [Dimension("DENSE", 8), Dimension("SPARSE_CSR", 0, segments, blocks)]
    tensor.sparsity = Sparsity((0, 1, 2), (1,), [*levels, Dimension("DENSE", 16)])
    tensor.data = stored
    (expected,) = run_litert(chef.to_bytes(model), feeds)
    np.testing.assert_allclose(chef.Interpreter(model).run(feeds)[0], expected, **TOLERANCE)


def test_rows_need_not_be_the_last_axis():
    *inputs, output = operands(seeded(), "INT8 INT8 INT32", (2, 3, 4), (5, 12), 0)
    assert assert_agrees("FULLY_CONNECTED", inputs, output)[0].shape == (2, 5)


@pytest.mark.parametrize(
    "form",
    [
        "INT8 INT8 INT32",
        "INT8 INT8 INT32 per-channel",
        "INT16 INT8 INT64",
        "INT16 INT8 INT64 per-channel",
        "INT16 INT8 INT32",
        "INT16 INT8 none",
    ],
)
def test_tflm_arithmetic_is_that_of_tflite_micro(form):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    rng, differs = seeded(form), False
    for _ in range(20):
        inputs, output, options = fully_connected_case(rng, form, rows=200)
        output = output._replace(shape=(200, len(inputs[1].values)))
        model, feeds = build("FULLY_CONNECTED", inputs, output, **options)
        micro = runtime.Interpreter.from_bytes(chef.to_bytes(model), arena_size=1 << 20)
        micro.set_input(feeds[0], 0)
        micro.invoke()
        (ours,) = chef.Interpreter(model, arithmetic="tflm").run(feeds)
        np.testing.assert_array_equal(ours, micro.get_output(0))
        differs |= not np.array_equal(ours, chef.Interpreter(model).run(feeds)[0])
    assert differs


@pytest.mark.parametrize(
    "form",
    [
        "FLOAT32 FLOAT32 none fed",
        "FLOAT32 INT8 none",
        "FLOAT32 INT8 none per-channel",
        "INT8 INT8 none offset fed",
        "INT8 INT8 none to-INT32",
        "INT16 INT16 none fed",
        "INT16 INT8 none",
    ],
)
def test_batch_matmul(form):
    rng = seeded(form)
    for _ in range(30):
        rows, depth, columns = (some(rng, 2, 12) for _ in range(3))
        adj_x, adj_y = pick(rng, False, True), pick(rng, False, True)
        batches = pick(rng, ((), ()), ((3,), ()), ((2, 3), (2, 3)), ((2, 1), (3,)), ((), (2,)))
        if form.startswith("FLOAT32 INT8"):
            # LiteRT mixes up the rows' scales when two batch dimensions exceed 1.
            batches = (batches[0][-1:], ())
        left = (*batches[0], *((depth, rows) if adj_x else (rows, depth)))
        right = (*batches[1], *((columns, depth) if adj_y else (depth, columns)))
        x, y, _, output = operands(rng, form, left, right, -2 if adj_y else -1)
        if output.type == "INT32":
            x = x._replace(quant=Quantization(1, 0))
        asymmetric = pick(rng, False, True)
        options = {"adj_x": adj_x, "adj_y": adj_y, "asymmetric_quantize_inputs": asymmetric}
        assert_agrees("BATCH_MATMUL", [x, y], output, **TOLERANCE, **options)


def test_per_channel_integer_batch_matmul_is_refused():
    x, y, _, output = operands(seeded(), "INT16 INT8 none per-channel", (2, 3), (3, 4), -1)
    with pytest.raises(UnsupportedError, match="BATCH_MATMUL: .* scale for each channel"):
        run("BATCH_MATMUL", [x, y], output)


def test_weights_fed_at_run_time_are_read_at_every_run():
    x, weights = np.float32([[1, 2]]), np.float32([[1, 1]])
    interpreter = chef.Interpreter(build("FULLY_CONNECTED", [x, weights], "FLOAT32")[0])
    assert interpreter.run([x, weights])[0] == 3
    assert interpreter.run([x, weights * 2])[0] == 6


@pytest.mark.parametrize(
    ("operator", "left", "right", "message"),
    [
        ("FULLY_CONNECTED", (2, 5), (3, 4), "does not divide into rows of 4"),
        ("FULLY_CONNECTED", (2, 4), (4,), "must have rank 2"),
        ("BATCH_MATMUL", (2, 5), (3, 4), "rows of 5 meet columns of 3"),
        ("BATCH_MATMUL", (2, 1, 1), (3, 1, 1), "do not broadcast"),
        ("BATCH_MATMUL", (2,), (2, 2), "must be matrices"),
    ],
)
def test_shapes_that_do_not_fit(operator, left, right, message):
    with pytest.raises(chef.ChefError, match=message):
        run(operator, [np.zeros(left, np.float32), np.zeros(right, np.float32)], "FLOAT32")


@pytest.mark.parametrize(
    ("input", "weights", "output", "message"),
    [
        (None, (1, 0), (1, 0), "input is INT8, and needs a scale"),
        ((1, 0), ([1, 1], [0, 0]), (1, 0), "has 2 scales"),
        ((1, 0), (1, 0), (0, 0), "cannot have the scale 0"),
        ((1, 300), (1, 0), (1, 0), "zero point 300"),
    ],
)
def test_bad_quantization(input, weights, output, message):
    values = random_values(seeded(), "INT8", (3, 3))
    inputs = [Fed(values, input and Quantization(*input)), Const(values, Quantization(*weights))]
    with pytest.raises(chef.ChefError, match=f"{message}.*bad-quantization"):
        run("FULLY_CONNECTED", inputs, Out("INT8", Quantization(*output)))


@pytest.mark.parametrize(
    "form", ["UINT8 UINT8 INT32", "INT8 INT8 INT32 per-channel", "FLOAT32 INT8 none"]
)
@pytest.mark.parametrize("rows", [1, 3])
def test_weights_too_many_to_keep_as_floats(form, rows):
    *inputs, output = operands(seeded(form), form, (rows, 1100), (1000, 1100), 0)
    assert_agrees("FULLY_CONNECTED", inputs, output, **TOLERANCE)


@pytest.mark.parametrize("length", [6, 24])
def test_a_hybrid_layer_rounds_ties_before_it_adds_the_offset(length):
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [1, length])
    weights = builder.constant(np.eye(length, dtype=np.int8), quant=chef.Quantization(1, 0))
    builder.output(
        builder.call("FULLY_CONNECTED", x, weights, None, asymmetric_quantize_inputs=True)
    )
    values = np.resize(np.arange(1, 7, dtype=np.float32), (1, length))  # 1 is 42.5 steps
    (ours,) = chef.Interpreter(builder.model).run([values])
    assert ours[0, 0] == pytest.approx(43 * 6 / 255)
    np.testing.assert_allclose(ours, run_litert(chef.to_bytes(builder.model), [values])[0], 1e-6)
