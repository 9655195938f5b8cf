"""The approximations against the functions that they stand for."""

import math

import numpy as np

from chef.kernels.numerics import elementary, fixed_functions

POSITIVE = np.unique(np.geomspace(2, 2**31 - 1, 2000).astype(np.int64))


def test_leading_zeros():
    numbers = [0, 1, *POSITIVE.tolist()]
    assert fixed_functions.leading_zeros(numbers).tolist() == [32 - n.bit_length() for n in numbers]


def test_exponential():
    x = -np.append(POSITIVE, 0)
    got = fixed_functions.exp_of_negative(x) / 2**31
    np.testing.assert_allclose(got, np.exp(x / 2**26), atol=3e-7, rtol=0)


def test_reciprocal():
    x = POSITIVE
    fraction, places = fixed_functions.reciprocal(x, 12)
    np.testing.assert_allclose(fraction / 2.0 ** (31 + places), 2**19 / x, rtol=1e-8)


def test_inverse_square_root():
    multiplier, shift = fixed_functions.inverse_sqrt(POSITIVE)
    np.testing.assert_allclose(multiplier * 2.0 ** (shift - 31), POSITIVE**-0.5, rtol=1e-5)


def test_logarithm():
    x = POSITIVE[POSITIVE.searchsorted(2**19) :]
    got = fixed_functions.log_of_at_least_one(x) / 2**26
    np.testing.assert_allclose(got, np.log(x / 2**19), atol=1e-6, rtol=0)


def test_gelu_and_erf():
    x = np.linspace(-12, 12, 9999, dtype=np.float32)
    expected = [value / 2 * math.erfc(-value / math.sqrt(2)) for value in x.tolist()]
    with np.errstate(over="ignore"):
        np.testing.assert_allclose(elementary.gelu(x, False), expected, rtol=1e-6, atol=2e-7)
    np.testing.assert_allclose(elementary.erf(x), [*map(math.erf, x.tolist())], rtol=2e-6)
