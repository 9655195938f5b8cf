import math
from fractions import Fraction

import numpy as np
import pytest

from chef.kernels.numerics.fixed_point import quantize_multiplier
from chef.kernels.weighted.rescaling import Requantization, requantizer
from tests.ops.differential import trials

HALF = Fraction(1, 2)


def away(number):
    return int(math.copysign(math.floor(abs(number) + HALF), number))


def expected(total, real, rounding):
    """In Python's exact fractions."""
    multiplier, shift = quantize_multiplier(real)
    if rounding == "float":
        return away(Fraction(total * real))
    if rounding == "wide":
        reduced = min((multiplier + 2**15) >> 16, 0x7FFF)
        return math.floor(total * reduced * Fraction(2) ** (shift - 15) + HALF)
    if rounding == "once" or shift >= 0:
        return math.floor(total * multiplier * Fraction(2) ** (shift - 31) + HALF)
    return away(Fraction(math.floor(Fraction(total * multiplier, 2**31) + HALF), 2**-shift))


@pytest.mark.parametrize("rounding", ["twice", "once", "wide", "float"])
@pytest.mark.parametrize("type", ["int8", "uint8", "int16"])
def test_sums_beside_every_tie_round_as_the_runtime_s_integers_do(rounding, type):
    limits = np.iinfo(type)
    for rng in trials(25):
        reals = np.exp2(
            rng.uniform(-14 if type == "int16" else -22, 2, 3).round(rng.choice([0, 9]))
        )
        zero_point = int(rng.integers(limits.min, limits.max))
        bounds = int(rng.choice([limits.min, zero_point])), int(limits.max)
        bias = rng.integers(-(2**20), 2**20, 3) >> rng.integers(20)
        ties = rng.integers(limits.min - 2, limits.max + 2, (30, 3)) - zero_point + 0.5
        totals = np.rint(ties / reals).astype(np.int64) + rng.integers(-2, 3, ties.shape)
        sums = (totals - bias).astype(
            np.float64 if abs(totals - bias).max() > 2**24 else np.float32
        )
        rescaling = Requantization(reals, zero_point, bounds, np.dtype(type), rounding, 64)
        wanted = [
            [expected(*pair, rounding) for pair in zip(row, reals.tolist())]
            for row in totals.tolist()
        ]
        stored = np.clip(np.add(wanted, zero_point), *bounds)
        for largest in (math.inf, abs(sums).max()):
            finish = requantizer(rescaling, bias, 5, largest)
            # Many sums are estimated first, and few are not.
            for copies in (1, 40, 2):
                got = finish(np.tile(sums, (copies, 1)))
                np.testing.assert_array_equal(got, np.tile(stored, (copies, 1)))
