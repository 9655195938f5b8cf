import json

import ml_dtypes
import numpy as np
import pytest

import chef
from chef.runtimes.agreement import EXACT, ROUNDING, Tolerance, mismatch, suited, tolerances


def test_the_same_bytes_of_another_type_differ():
    found = mismatch(np.int8([-1, 2]), np.uint8([255, 2]))
    assert str(found) == "its type is uint8, not int8"
    assert mismatch(np.float32([1]), np.float64([1]), Tolerance(absolute=9)).kind == "type"


def test_shapes_are_not_broadcast():
    assert str(mismatch(np.zeros((1, 2)), np.zeros(2))) == "its shape is [2], not [1, 2]"
    assert mismatch(np.zeros((0, 2)), np.zeros((0, 2))) is None


def test_the_worst_value_and_its_place():
    expected, got = np.int8([[0, -128], [5, 7]]), np.int8([[1, 127], [8, 7]])
    found = mismatch(expected, got, Tolerance(steps=1))
    assert str(found) == "2 of 4 values differ, by at most 255 steps: [0, 1] is 127, not -128"
    assert mismatch(expected, got, Tolerance(steps=255)) is None


def test_wide_integers_are_compared_without_rounding():
    assert mismatch(np.int64([2**62]), np.int64([2**62 + 1])).distance == 1
    assert mismatch(np.int64([-(2**63)]), np.int64([2**63 - 1])).distance == 2**64 - 1


def test_the_worst_of_a_large_array_is_found_in_any_part():
    expected = np.zeros((3, 1 << 20), np.int8)
    got = expected.copy()
    got[0, 5], got[2, 7] = 2, -3
    found = mismatch(expected, got)
    assert (found.outside, found.place, found.got) == (2, (2, 7), -3)


@pytest.mark.parametrize(
    ("tolerance", "outside"),
    [
        (Tolerance(steps=9), 2),
        (Tolerance(absolute=0.5), 1),
        (Tolerance(relative=0.011), 1),
        (Tolerance(absolute=0.25, relative=0.01), 0),
        (Tolerance(of_range=0.009), 1),
        (Tolerance(of_range=0.011), 0),
    ],
)
def test_each_float_tolerance(tolerance, outside):
    found = mismatch(np.float32([0, 100, np.inf]), np.float32([0.25, 101, np.inf]), tolerance)
    assert (found.outside if found else 0) == outside


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16, np.complex64])
def test_values_that_are_not_finite(dtype):
    wide = Tolerance(absolute=1e30, relative=1e30)
    special = np.array([np.nan, np.inf, -np.inf, 0.0], dtype)
    assert mismatch(special, np.array([-np.nan, np.inf, -np.inf, -0.0], dtype)) is None
    found = mismatch(special, np.array([1, -np.inf, 1, np.nan], dtype), wide)
    assert found.outside == 4
    json.dumps(found.to_json(), allow_nan=False)


def test_strings_and_truth_values_have_no_steps():
    words = np.array([b"a", b"bc"], object)
    assert mismatch(words, np.array([b"a", b"bc"])) is None
    found = mismatch(words, np.array([b"a", b"b"], object), Tolerance(steps=1))
    assert str(found) == "1 of 2 values differ: [1] is b'b', not b'bc'"
    assert mismatch(np.array(True), np.array(False), Tolerance(steps=1)).place == ()


def test_a_tolerance_survives_json_and_refuses_nonsense():
    tolerance = Tolerance(steps=2, of_range=1e-3)
    assert Tolerance.from_json(json.loads(json.dumps(tolerance.to_json()))) == tolerance
    for fields in ({"steps": -1}, {"steps": 0.5}, {"absolute": np.nan}, {"step": 1}, [1]):
        with pytest.raises(chef.ChefError, match="tolerance"):
            Tolerance.from_json(fields)


def test_only_inexact_arithmetic_gets_a_tolerance():
    def allowed(operator, slack=EXACT):
        return tolerances(
            chef.from_recipe(
                "operand:\n- {name: x, shape: [1, 2, 2, 1]}\n- {name: i, type: INT32, shape: [4]}\n"
                "- {name: q, type: INT8, shape: [1], quant: {scale: 1, zero_point: 0}}\n"
                f"operation: {{type: {operator}, input: x, output: y}}\n"
                "input: [x, i, q]\noutput: [y, i, q]"
            ),
            slack=slack,
        )

    assert allowed("MaxPool2D") == [EXACT] * 3
    assert allowed("Tanh") == [Tolerance(of_range=1e-3), EXACT, Tolerance(steps=1)]
    assert allowed("MaxPool2D", Tolerance(2, 0.5)) == [Tolerance(0, 0.5), EXACT, Tolerance(2)]


@pytest.mark.parametrize(("type", "last_bit"), [("FLOAT16", 2**-10), ("BFLOAT16", 2**-7)])
def test_narrow_floats_may_round_the_other_way(type, last_bit):
    assert suited(ROUNDING, chef.Tensor("y", type)).relative == 2 * last_bit


def test_a_mask_excuses_no_error_in_the_other_values():
    lowest = np.finfo(np.float32).min
    expected = np.float32([1, 2, -1e9, lowest])
    assert not mismatch(expected, np.float32([1.001, 2, -1.0001e9, -np.inf]), ROUNDING)
    assert mismatch(expected, np.float32([1, 2.1, -1e9, lowest]), ROUNDING).place == (1,)
    assert mismatch(expected, np.float32([1, 2, -1e9, -np.inf]), EXACT).place == (3,)
