"""The scales of an operator's operands, and how a runtime multiplies by their ratios."""

import functools
from typing import Any, NamedTuple

from chef.kernels.numerics.fixed_point import Integers, quantize_multiplier, rescaler
from chef.kernels.numerics.overflow import require_int32


class Scaling(NamedTuple):
    """The scales of the first input, the second (or the first again) and the output.

    They are NumPy floats, so that their ratios have the precision that the runtime gives them.
    """

    first: Any
    second: Any
    out: Any
    # Of one output value.
    bits: int
    single_rounding: bool = False

    def rescale(self, x: Integers, real: float) -> Integers:
        return self.multiply(x, *quantize_multiplier(float(real)))

    def multiply(self, x: Integers, multiplier: int, shift: int) -> Integers:
        return rescaled(x, multiplier, shift, self.single_rounding)


def rescaled(x: Integers, multiplier: int, shift: int, single_rounding: bool) -> Integers:
    """`x` times one fixed-point multiplier, unless that overflows."""
    if shift > 0:
        require_int32(x, "a rescaled value", shift)
    return _rescaler(multiplier, shift, single_rounding=single_rounding)(x)


_rescaler = functools.lru_cache(4096)(rescaler)
