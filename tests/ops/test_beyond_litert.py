"""Circle's own operators, and custom ones, that have no weights to multiply by."""

import struct

import numpy as np
import pytest

import chef
from chef.model import Quantization
from chef.runtimes.protocol import Call
from tests.ops.differential import Const, Fed, Out, build, ints, run, trials


@pytest.mark.parametrize("mode", [0, 1])
def test_rope_turns_each_pair_by_its_angle(mode):
    rng = np.random.default_rng(mode)
    x, angles = rng.normal(size=(1, 2, 3, 8)).astype("f"), rng.uniform(0, 6, (1, 1, 3, 4))
    halves = (np.s_[..., ::2], np.s_[..., 1::2]) if mode else (np.s_[..., :4], np.s_[..., 4:])
    table = (angles.repeat(2, -1) if mode else np.tile(angles, 2)).astype("f")
    (y,) = run("ROPE", [x, np.sin(table), np.cos(table)], "FLOAT32", mode=mode)
    before, after = (values[halves[0]] + 1j * values[halves[1]] for values in (x, y))
    np.testing.assert_allclose(after, before * np.exp(1j * angles), atol=1e-5)


def test_a_quantized_norm_reads_a_scale_and_zero_point_for_each_channel():
    x = Fed(np.uint8([[[131, 124]]]), Quantization(1, 128))
    gamma = Const(np.uint8([12, 9]), Quantization([0.5, 2], [10, 8]))
    (y,) = run("RMS_NORM", [x, gamma], Out("UINT8", Quantization(0.25, 100)), epsilon=3.5)
    assert y.tolist() == [[[103, 92]]]  # 3 / 4 * 1 and -4 / 4 * 2


def test_tensorflow_s_operators_in_one_s_recipes():
    assert run("AddV2", [np.int64([[1], [2]]), np.int64([5, 7])], "INT64")[0].tolist() == [
        [6, 8],
        [7, 9],
    ]
    np.testing.assert_allclose(
        run("Erf", [np.float32([-1, 0.5])], "FLOAT32")[0], [-0.8427008, 0.5204999], 1e-6
    )
    rows = np.array([[True, False], [True, True]])
    assert run("All", [rows, ints(1)], "BOOL", keep_dims=True)[0].tolist() == [[False], [True]]


def with_struct(case, size, stride=None, padding=1):
    model, feeds = case
    numbers = padding, *reversed(stride or size), *reversed(size), 0
    for operator in model.graphs[0].operators:
        operator.custom_options = chef.Buffer(struct.pack("<6i16x", *numbers))
    return model, feeds


def test_mediapipe_s_indices_count_through_the_padded_window():
    image = np.float32([[1, 9, 2], [7, 3, 8]])[None, :, :, None]
    case = build("MaxPoolingWithArgmax2D", [image], ["FLOAT32"] * 2)
    model, feeds = with_struct(case, (2, 3), (2, 1))
    values, indices = chef.Interpreter(model).run(feeds)
    assert values.ravel().tolist() == [9, 9, 9]
    np.testing.assert_allclose(indices.ravel(), [2.1, 1.1, 0.1])


def test_pooling_and_unpooling_agree_with_xnnpack():
    pytest.importorskip("ai_edge_litert")
    with chef.open_runtime("xnnpack") as xnnpack:
        for rng in trials(5):
            size = rng.integers(2, 4, 2).tolist()
            shape = [2, *(size * rng.integers(1, 4, 2)).tolist(), 3]
            builder = chef.Builder()
            x = builder.input("x", "FLOAT32", shape)
            pooled = [chef.Tensor(name, "FLOAT32") for name in ("maxima", "indices")]
            y = chef.Tensor("y", "FLOAT32")
            builder.operator(
                "CUSTOM", [x], pooled, custom_code="MaxPoolingWithArgmax2D", infer=False
            )
            builder.operator("CUSTOM", pooled, [y], custom_code="MaxUnpooling2D", infer=False)
            builder.output(y)
            model, feeds = with_struct(
                (builder.model, [rng.normal(size=shape).astype("f")]), size, padding=2
            )
            chef.infer_shapes(model)
            ((expected,),) = xnnpack.run(model, [Call(feeds)])
            np.testing.assert_array_equal(chef.Interpreter(model).run(feeds)[0], expected)


def test_unpooling_refuses_an_index_beyond_the_output():
    cell = np.ones((1, 1, 1, 1), "f")
    model, feeds = with_struct(build("MaxUnpooling2D", [cell, 4 * cell], "FLOAT32"), (2, 2))
    with pytest.raises(chef.ChefError, match="beyond the edge"):
        chef.Interpreter(model).run(feeds)


def test_float16_runs_on_operators_that_only_delegates_have_it_for():
    x = np.float16([[60000, 60000], [1, 7]])
    (mean,) = run("MEAN", [x, ints(1)], "FLOAT16")
    assert (mean.dtype, mean.tolist()) == (np.float16, [60000, 4])
    assert run("RSQRT", [np.float16([4, 16])], "FLOAT16")[0].tolist() == [0.5, 0.25]
