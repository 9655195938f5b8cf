"""The pools of the array API, against definitions that go window by window."""

import multiprocessing
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from chef import ChefError, kernels
from tests.ops.differential import random_values
from tests.ops.pool_pad_cases import awkward_values, pick

IMAGE = np.zeros((1, 4, 4, 2), np.float32)
BYTES = IMAGE.astype(np.int8)


def random_windows(rng, size):
    padding = rng.integers(0, 3, (2, 2))
    filter = rng.integers(padding.max(axis=1) + 1, size + padding.sum(axis=1), endpoint=True)
    return filter.tolist(), rng.integers(1, 4, 2).tolist(), padding.tolist()


def by_window(x, filter, stride, padding, combine):
    """`combine` gets the cells of one window and channel in row order, and their positions."""
    positions = np.arange(x.size).reshape(x.shape)
    rows, columns = (
        [slice(max(at, 0), at + f) for at in range(-before, n + after - f + 1, s)]
        for n, f, s, (before, after) in zip(x.shape[1:3], filter, stride, padding)
    )
    results = np.empty((len(x), len(rows), len(columns), x.shape[3]), object)
    for n, row, column, c in np.ndindex(results.shape):
        window = n, rows[row], columns[column], c
        results[n, row, column, c] = combine(x[window].ravel(), positions[window].ravel())
    return results


def mean(cells, positions=None):
    if cells.dtype.kind == "f":
        return np.cumsum(cells)[-1] / np.float32(cells.size)
    total = sum(cells.tolist())
    return np.sign(total) * ((abs(total) + cells.size // 2) // cells.size)


def first_maximum(cells, positions):
    best = 0
    for position, cell in enumerate(cells):
        if cells[best] < cell:
            best = position
    return positions[best]


DEFINITIONS = {
    "max_pool": lambda cells, _: cells.max(),
    "average_pool": mean,
    "l2_pool": lambda cells, _: np.sqrt(mean(cells * cells)),
}


@pytest.mark.parametrize("name", DEFINITIONS)
def test_explicit_padding_in_both_layouts(name):
    rng = np.random.default_rng(1)
    for _ in range(40):
        type = "FLOAT32" if name == "l2_pool" else pick(rng, ("FLOAT32", "UINT8", "INT8", "INT16"))
        size = rng.integers(1, 9, 2)
        x = random_values(rng, type, (2, *size, 3))
        windows = random_windows(rng, size)
        expected = by_window(x, *windows, DEFINITIONS[name]).astype(x.dtype)
        pool = getattr(kernels, name)
        np.testing.assert_array_equal(pool(x, *windows), expected, strict=True)
        planar = pool(x.transpose(0, 3, 1, 2), *windows, layout="NCHW")
        np.testing.assert_array_equal(planar.transpose(0, 2, 3, 1), expected, strict=True)
        assert kernels.pool_shape(x.shape, *windows) == expected.shape


@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
def test_global_average_in_both_layouts(type):
    x = random_values(np.random.default_rng(2), type, (2, 30, 41, 5))
    expected = by_window(x, (30, 41), (1, 1), [(0, 0)] * 2, mean).astype(x.dtype)
    np.testing.assert_array_equal(kernels.global_average_pool(x), expected, strict=True)
    planar = kernels.global_average_pool(x.transpose(0, 3, 1, 2), layout="NCHW")
    np.testing.assert_array_equal(planar, expected.transpose(0, 3, 1, 2), strict=True)


def test_argmax_is_the_first_maximum_in_row_order():
    rng = np.random.default_rng(3)
    for _ in range(80):
        size = rng.integers(1, 9, 2)
        x = awkward_values(rng, pick(rng, ("FLOAT32", "INT8")), (2, *size, 2))
        windows = random_windows(rng, size)
        expected = by_window(x, *windows, first_maximum).astype(np.int64)
        values, indices = kernels.max_pool_with_argmax(x, *windows, include_batch_in_index=True)
        np.testing.assert_array_equal(indices, expected, strict=True)
        assert values.tobytes() == x.take(expected).tobytes()
        indices = kernels.max_pool_with_argmax(x, *windows, index_dtype="int32")[1]
        np.testing.assert_array_equal(indices, (expected % x[0].size).astype("i4"), strict=True)


def test_argmax_across_bands_of_rows():
    x = np.random.default_rng(4).integers(0, 3, (1, 40, 9000, 1)).astype(np.uint8)
    windows = (5, 2), (3, 500), ((2, 1), (1, 0))
    expected = by_window(x, *windows, first_maximum)
    np.testing.assert_array_equal(kernels.max_pool_with_argmax(x, *windows)[1], expected)


@pytest.mark.parametrize(("filter", "rows"), [(5, (1, 2)), (7, (2, 3))])
def test_same_padding_of_1080_rows_at_stride_11(filter, rows):
    assert kernels.pool_padding((1080, 1), (filter, 1), (11, 1)) == (rows, (0, 0))
    heights = np.arange(1080, dtype=np.float32).reshape(1, -1, 1, 1)
    lowest = -kernels.max_pool(-heights, (filter, 1), (11, 1), "SAME").ravel()
    assert lowest.tolist() == [max(0, 11 * row - rows[0]) for row in range(99)]


def test_a_tie_goes_away_from_zero_in_litert_and_to_even_in_onnx():
    x = np.array([2, 3, -2, -3], np.int8).reshape(1, 1, 4, 1)
    assert kernels.average_pool(x, (1, 2), 2).ravel().tolist() == [3, -3]
    onnx = kernels.average_pool(x, (1, 2), 2, quant=(1, 0), output_quant=(1, 0))
    assert onnx.ravel().tolist() == [2, -2]


def test_activation_bounds_come_from_the_quantization():
    x = np.array([-128, 0, 127], np.int8).reshape(1, 1, 3, 1)
    result = kernels.max_pool(x, 1, activation="relu6", quant=(0.5, -3))
    assert result.ravel().tolist() == [-3, 0, 9]


def test_any_memory_order_and_byte_order_is_accepted():
    x = np.arange(48, dtype=">i2").reshape(1, 4, 6, 2)[:, ::-1, ::2]
    assert kernels.max_pool(x, (4, 3)).tolist() == [[[[44, 45]]]]


def test_overflow_is_a_result_and_not_a_warning(recwarn):
    x = np.full((1, 600, 600, 4), 3e38, np.float32)
    assert (kernels.average_pool(x, 2, threads=2) == np.finfo(np.float32).max).all()
    assert not recwarn.list


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.max_pool(IMAGE, 2, 0), "stride height is 0"),
        (lambda: kernels.max_pool(IMAGE, (2, -1)), "filter width is -1"),
        (lambda: kernels.max_pool(IMAGE, (5, 1)), "VALID window of height 5 is larger"),
        (lambda: kernels.max_pool(IMAGE, 2, 1, 2), "without input cells"),
        (lambda: kernels.max_pool(IMAGE, 2, 1, -1), "cannot be negative"),
        (lambda: kernels.max_pool(IMAGE, 2, 1, "SANE"), "did you mean 'SAME'"),
        (lambda: kernels.max_pool(IMAGE, 2.0), "filter must be an integer"),
        (lambda: kernels.max_pool(IMAGE, (1, 2, 3)), "one value or two"),
        (lambda: kernels.max_pool(IMAGE, 2**40, 1, "SAME"), "overflows int32"),
        (lambda: kernels.max_pool(IMAGE, 2**30, 1, 2**30 - 1), "does not fit in memory"),
        (lambda: kernels.max_pool(IMAGE[0], 2), "four dimensions"),
        (lambda: kernels.max_pool(IMAGE.astype(float), 2), "not float64"),
        (lambda: kernels.max_pool([[1], [1, 2]], 2), "not an array"),
        (lambda: kernels.max_pool("image", 2), "must hold numbers"),
        (lambda: kernels.max_pool(IMAGE, 2, layout=None), "NHWC or NCHW"),
        (lambda: kernels.max_pool(IMAGE, 2, threads=0), "at least 1"),
        (lambda: kernels.max_pool(IMAGE, 2, activation="GELU"), "activation is 'GELU'"),
        (lambda: kernels.max_pool(IMAGE, 2, quant=(1, 0)), "is for integers"),
        (lambda: kernels.max_pool(BYTES, 2, activation="RELU"), "needs quant"),
        (lambda: kernels.max_pool(BYTES, 2, quant=(0, 0)), "positive float32"),
        (lambda: kernels.max_pool(BYTES, 2, quant=(1, 200)), "int8 cannot hold"),
        (lambda: kernels.max_pool(BYTES, 2, activation="RELU6", quant=(1e-10, 0)), "overflows"),
        (lambda: kernels.l2_pool(BYTES, 2), "not int8"),
        (lambda: kernels.average_pool(BYTES, 2, output_quant=(1, 0)), "quant must be"),
        (lambda: kernels.average_pool(BYTES, 2, quant=(1e30, 0), output_quant=(1, 0)), "1e18"),
        (lambda: kernels.average_pool(BYTES, 2, count_padding=True), "give output_quant"),
        (lambda: kernels.global_average_pool(np.zeros((1, 257, 257, 1), "i2")), "accumulator"),
        (lambda: kernels.global_average_pool(np.full((1, 256, 256, 1), -32768, "i2")), "overflows"),
        (lambda: kernels.max_pool_with_argmax(IMAGE, 2, index_dtype="int8"), "int32 or int64"),
        (lambda: kernels.pool_shape((1, -4, 4, 1), 2), "negative"),
    ],
)
def test_a_bad_argument_is_an_error_that_names_it(call, message):
    with pytest.raises(ChefError, match=message):
        call()


@pytest.mark.parametrize(
    ("name", "dtype", "filter", "stride"),
    [
        ("max_pool", "float32", 31, 1),
        ("average_pool", "int8", 3, 1),
        ("average_pool", "int8", (1080, 1920), 1920),
        ("average_pool", "float32", 5, 2),
        ("l2_pool", "float32", (1080, 1920), 1920),
    ],
)
def test_working_memory_is_a_few_mebibytes(name, dtype, filter, stride):
    x = np.ones((1, 1080, 1920, 3), dtype)
    tracemalloc.start()
    try:
        # A new thread has no scratch memory yet.
        with ThreadPoolExecutor(1) as fresh:
            out = fresh.submit(
                getattr(kernels, name), x, filter, stride, "SAME", threads=2
            ).result()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (out == 1).all()
    assert peak - out.nbytes < 8 << 20


def pool_on_two_threads(level):
    x = np.full((1, 700, 700, 8), level, np.int8)
    return np.unique(kernels.average_pool(x, 3, 2, "SAME", threads=2)).tolist()


def test_callers_on_several_threads_do_not_disturb_each_other():
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(pool_on_two_threads, range(12))) == [[n] for n in range(12)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_in_a_forked_process():
    assert pool_on_two_threads(1) == [1]
    with multiprocessing.get_context("fork").Pool(1) as workers:
        assert workers.apply_async(pool_on_two_threads, (2,)).get(timeout=60) == [2]
