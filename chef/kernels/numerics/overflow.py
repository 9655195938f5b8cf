"""Values for which a runtime's C code has no defined result. They get none here either."""

import numpy as np
from numpy.typing import ArrayLike

from chef.errors import InvalidError


class UndefinedResultError(InvalidError):
    """Raised by a run whose values overflow the runtime's arithmetic."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem, "runtime-overflow")


def require_int32(values: ArrayLike, what: str, left_shift: int = 0) -> None:
    """`what` names the values, which must fit a 32-bit register once they are shifted."""
    limit, array = 2.0 ** (31 - left_shift), np.asarray(values)
    if not (-limit <= float(array.min(initial=0)) and float(array.max(initial=0)) < limit):
        raise UndefinedResultError(f"{what} overflows the runtime's 32-bit arithmetic")
