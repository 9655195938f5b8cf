"""The fixed-point functions against their definitions in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest

from chef.errors import InvalidError
from chef.kernels.numerics import fixed_point


def ties_up(x):
    return math.floor(x + Fraction(1, 2))


def ties_away(x):
    return ties_up(x) if x >= 0 else -ties_up(-x)


def cases(bits, shifts):
    rng = np.random.default_rng(bits)
    values = rng.integers(-(2**bits), 2**bits, 2000)
    multipliers = rng.choice([2**30, 3 * 2**29, 2**31 - 1, 1234567891, -(2**30), 0], 2000)
    return values, multipliers, rng.integers(*shifts, 2000)


@pytest.mark.parametrize(("bits", "shifts"), [(4, (-5, 5)), (20, (-31, 10)), (31, (-31, 1))])
def test_the_32_bit_form_rounds_twice(bits, shifts):
    columns = cases(bits, shifts)
    expected = [
        ties_away(Fraction(ties_up(Fraction(x * m << max(s, 0), 2**31)), 2 ** max(-s, 0)))
        for x, m, s in zip(*(column.tolist() for column in columns))
    ]
    assert fixed_point.multiply_by_quantized_multiplier(*columns).tolist() == expected


def test_the_64_bit_form_rounds_once():
    columns = cases(40, (-31, -10))
    expected = [
        ties_up(Fraction(x * min(ties_up(Fraction(m, 2**16)), 32767), 2 ** (15 - s)))
        for x, m, s in zip(*(column.tolist() for column in columns))
    ]
    assert fixed_point.multiply_by_quantized_multiplier_64(*columns).tolist() == expected


def test_rounding_right_shift():
    x = np.arange(-20, 20)
    for places in range(4):
        expected = [ties_away(Fraction(n, 2**places)) for n in x.tolist()]
        assert fixed_point.rounding_right_shift(x, places).tolist() == expected


def test_minus_one_squared_saturates():
    assert fixed_point.rounding_doubling_high_multiply(-(2**31), -(2**31)) == 2**31 - 1


@pytest.mark.parametrize(
    ("real", "expected"),
    [
        (0.0, (0, 0)),
        (1.0, (2**30, 1)),
        (0.375, (3 * 2**29, -1)),
        (-0.5, (-(2**30), 0)),
        (1 - 2**-40, (2**30, 1)),
        (2**-32, (2**30, -31)),
        (2**-33, (0, 0)),
    ],
)
def test_quantize_multiplier(real, expected):
    assert fixed_point.quantize_multiplier(real) == expected


def test_a_multiplier_must_be_finite():
    with pytest.raises(InvalidError, match="inf"):
        fixed_point.quantize_multiplier(math.inf)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_round_half_away(dtype):
    below_half, odd = np.nextafter(dtype(0.5), dtype(0)), 2 ** np.finfo(dtype).nmant + 1
    result = fixed_point.round_half_away(np.array([0.5, -0.5, 2.5, -1.4, below_half, odd], dtype))
    assert (result.dtype, result.tolist()) == (dtype, [1, -1, 3, -1, 0, odd])


def test_single_rounding_rounds_the_exact_product_once_with_ties_up():
    x, multiplier = np.arange(-300, 300), 1_518_500_250
    for factor, shift in ((multiplier, -4), (multiplier, 2), (2**30, -1)):
        expected = [(v * factor + 2 ** (30 - shift)) // 2 ** (31 - shift) for v in x.tolist()]
        got = fixed_point.multiply_by_quantized_multiplier(x, factor, shift, single_rounding=True)
        assert got.tolist() == expected
    # A quarter of 1 goes to a half, and then to 1, where it is rounded twice.
    assert fixed_point.multiply_by_quantized_multiplier(1, 2**30, -1) == 1
    assert fixed_point.multiply_by_quantized_multiplier(1, 2**30, -1, single_rounding=True) == 0


def test_multipliers_for_channels_are_those_for_one_number():
    powers = np.exp2(np.arange(-35, 35))[:, None]
    edges = [1, 1 - 2**-31, 1 - 2**-32, 1 - 2**-32 - 2**-53, 1 - 2**-53, 0.75 + 2**-32, 0.7, 0]
    reals = (powers * edges).ravel()
    expected = [fixed_point.quantize_multiplier(real) for real in reals.tolist()]
    assert list(zip(*fixed_point.quantize_multipliers(reals))) == expected
