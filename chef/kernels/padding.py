"""Padding, prepared for one shape and type."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from chef.kernels.pad_geometry import Margins

Array = NDArray[Any]


def plan_pad(
    shape: tuple[int, ...], dtype: np.dtype[Any], margins: Margins, mode: str, threads: int
) -> Callable[..., Array]:
    def pad(x: Array, value: Array | None = None) -> Array:
        extra: Any = {} if value is None else {"constant_values": value.reshape(())}
        name: Any = mode.lower()
        return np.pad(x, margins, name, **extra) if margins else x.copy()

    return pad
