"""NCHW pools and the rescaling averages against onnxruntime."""

import numpy as np
import pytest

from chef import kernels
from tests.ops.differential import random_values
from tests.ops.pool_pad_cases import pick

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def run_onnx(operator, x, constants=(), outputs=1, **attributes):
    helper = onnx.helper
    stored = [onnx.numpy_helper.from_array(c, f"c{n}") for n, c in enumerate(constants)]
    domain = "com.microsoft" if operator.startswith("QLinear") else ""
    names = ["y", "indices"][:outputs]
    inputs = ["x", *(constant.name for constant in stored)]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, names, domain=domain, **attributes)],
        "pool",
        [helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)],
        [helper.make_empty_tensor_value_info(name) for name in names],
        stored,
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=8)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


def random_case(rng, types):
    """An NCHW input, our window arguments, and ONNX's attributes for the same windows."""
    size = rng.integers(2, 20, 2)
    x = random_values(rng, pick(rng, types), (2, rng.integers(1, 20), *size))
    filter = rng.integers(1, np.minimum(size, 6), endpoint=True)
    stride = rng.integers(1, np.minimum(filter, 3), endpoint=True).tolist()
    attributes = {"kernel_shape": filter.tolist(), "strides": stride}
    if rng.random() < 0.4:
        return x, (filter, stride, "SAME"), attributes | {"auto_pad": "SAME_UPPER"}
    padding = rng.integers(0, filter[:, None], (2, 2)) * (rng.random() < 0.7)
    return x, (filter, stride, padding), attributes | {"pads": padding.T.ravel().tolist()}


def random_mappings(rng, dtype):
    """Our two arguments, and ONNX's four constants. Equal scales make ties common."""
    scales = rng.uniform(0.01, 0.1, 2).astype(np.float32)
    if rng.random() < 0.5:
        scales[1] = scales[0]
    zero_points = (random_values(rng, dtype.name.upper(), 2) // 2).astype(dtype)
    quant, output_quant = zip(scales, zero_points)
    constants = [np.array(value) for value in (*quant, *output_quant)]
    return {"quant": quant, "output_quant": output_quant}, constants


def test_max_pool_and_its_indices():
    rng = np.random.default_rng(0)
    for _ in range(60):
        x, windows, attributes = random_case(rng, ("FLOAT32", "UINT8", "INT8"))
        # It finds no index in a window that holds only the type's lowest value.
        x[x == (0 if x.dtype == np.uint8 else -128)] = 1
        values, indices = run_onnx("MaxPool", x, outputs=2, **attributes)
        got = kernels.max_pool(x, *windows, layout="NCHW")
        np.testing.assert_array_equal(got, values, strict=True)
        both = kernels.max_pool_with_argmax(x, *windows, layout="NCHW", include_batch_in_index=True)
        np.testing.assert_array_equal(both[1], indices, strict=True)


def test_float_average_within_rounding():
    rng = np.random.default_rng(1)
    for _ in range(30):
        x, windows, attributes = random_case(rng, ("FLOAT32",))
        (expected,) = run_onnx("AveragePool", x, **attributes)
        got = kernels.average_pool(x, *windows, layout="NCHW")
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_qlinear_average_pool():
    rng = np.random.default_rng(2)
    for _ in range(150):
        x, windows, attributes = random_case(rng, ("UINT8", "INT8"))
        mappings, constants = random_mappings(rng, x.dtype)
        counted = int(rng.integers(2))
        (expected,) = run_onnx(
            "QLinearAveragePool", x, constants, count_include_pad=counted, **attributes
        )
        got = kernels.average_pool(x, *windows, layout="NCHW", count_padding=counted, **mappings)
        np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_qlinear_global_average_pool(layout):
    rng = np.random.default_rng(3)
    for _ in range(50):
        shape = rng.integers(1, pick(rng, (4, 8, 40)), 4)
        x = random_values(rng, pick(rng, ("UINT8", "INT8")), shape)
        mappings, constants = random_mappings(rng, x.dtype)
        last = int(layout == "NHWC")
        (expected,) = run_onnx("QLinearGlobalAveragePool", x, constants, channels_last=last)
        got = kernels.global_average_pool(x, layout=layout, **mappings)
        np.testing.assert_array_equal(got, expected, strict=True)
