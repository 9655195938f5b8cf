"""Kernels lay large operands out in other ways than small ones. Each way equals LiteRT's result."""

import numpy as np
import pytest

from tests.ops.differential import (
    Const,
    Out,
    assert_agrees,
    ints,
    random_operand,
    random_values,
    run,
)

TYPES = pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
SUMMED = pytest.mark.parametrize("type", ["FLOAT32", "INT32"])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def with_ties(rng, type, shape):
    return rng.choice(np.append(random_values(rng, type, (40,)), [0, -0.0]), shape).astype(
        type.lower()
    )


@TYPES
@pytest.mark.parametrize("operator", ["ARG_MAX", "ARG_MIN"])
def test_position_of_extreme(rng, operator, type):
    for shape, axis in ((26_000, 21), 1), ((200, 91), 1), ((3, 3000), 1), ((2, 300, 9), 1):
        inputs = [with_ties(rng, type, shape), ints(axis)]
        assert_agrees(operator, inputs, "INT32", output_type="INT32")


@pytest.mark.parametrize("type", ["FLOAT32", "INT8", "INT16", "INT32", "INT64"])
def test_greatest_values(rng, type):
    for shape, count in ((600, 8), 3), ((40, 91), 1), ((9, 300), 200), ((200, 500), 6):
        assert_agrees("TOPK_V2", [with_ties(rng, type, shape), ints(count)], [type, "INT32"])


@pytest.mark.parametrize("rows", [1, 500])
def test_nan_is_the_least_value(rows):
    x = np.tile(np.float32([-np.nan, -np.inf, np.nan, 1]), (rows, 1))
    assert run("TOPK_V2", [x, ints(4)], ["FLOAT32", "INT32"])[1].tolist() == [[3, 1, 0, 2]] * rows
    assert run("TOPK_V2", [x, ints(1)], ["FLOAT32", "INT32"])[1].tolist() == [[3]] * rows


@SUMMED
def test_running_sums(rng, type):
    for shape, axis in (
        ((4000, 3), 1),
        ((20, 9, 60), 1),
        ((170, 100), 1),
        ((700, 16), 0),
        ((200, 1), 1),
    ):
        for exclusive, reverse in np.ndindex(2, 2):
            inputs = [random_values(rng, type, shape), np.int32(axis)]
            assert_agrees("CUMSUM", inputs, type, exclusive=bool(exclusive), reverse=bool(reverse))


@SUMMED
@pytest.mark.parametrize("width", [1, 3, 16, 1024])
@pytest.mark.parametrize("skew", [1, 9, None])
def test_rows_meet_in_their_order(rng, type, width, skew):
    """With no `skew`, the places are distinct."""
    places = np.int32(rng.random(120) ** skew * 40 if skew else rng.permutation(40))
    rows = random_values(rng, type, (len(places), width))
    for given in np.asarray, Const:
        assert_agrees("SCATTER_ND", [given(places[:, None]), rows, ints(44, width)], type)
        for name in "SUM", "PROD", "MAX":
            assert_agrees(f"UNSORTED_SEGMENT_{name}", [rows, given(places - 1), ints(39)], type)


@SUMMED
@pytest.mark.parametrize("function", ["ADD", "MAXIMUM", "ANY"])
def test_long_windows(rng, type, function):
    for lengths in (1, 500), (300, 1), (300, 500), (150, 499):
        window = [Const(np.int64(values)) for values in (lengths, (70, 1), (1, 1))]
        inputs = [random_values(rng, type, (300, 500)), random_values(rng, type, ()), *window]
        assert_agrees("REDUCE_WINDOW", inputs, type, reduce_function=function)


@pytest.mark.parametrize(
    "numbers", [(0, 9000, 0.25), (7, -900, -1.5), (0, 900, 0.1), (2**24 - 9, 2**24 + 90, 1)]
)
def test_float_ranges(numbers):
    assert_agrees("RANGE", list(np.float32(numbers)), "FLOAT32")


@TYPES
def test_transposing_and_reversing(rng, type):
    for shape in (3, 1, 12_000), (600, 1, 70):
        x = random_values(rng, type, shape)
        assert_agrees("TRANSPOSE", [x, ints(2, 1, 0)], type)
        assert_agrees("REVERSE_V2", [x.T, ints(2)], type)


@pytest.mark.parametrize("type", ["FLOAT32", "INT8", "UINT8", "INT16"])
def test_resizing_in_bands(rng, type):
    for old, new in ((9, 8), (36, 32)), ((70, 9), (23, 31)), ((40, 90), (20, 18)), ((1, 1), (5, 7)):
        x = random_operand(rng, type, (2, *old, 48))
        inputs, output = [x, ints(*new)], Out(type, x.quant)
        assert_agrees("RESIZE_BILINEAR", inputs, output, half_pixel_centers=True, atol=1e-5)
        assert_agrees("RESIZE_NEAREST_NEIGHBOR", inputs, output)


@TYPES
def test_selecting_whole_rows(rng, type):
    whole = (3, 150, 40)
    for other in (), (40,), (150, 1), whole:
        for rows in (), (3, 1, 1), (2, 1, 150, 1):
            sides = [random_values(rng, type, shape) for shape in (whole, other)]
            for a, b in sides, sides[::-1]:
                assert_agrees("SELECT_V2", [random_values(rng, "BOOL", rows), a, b], type)
