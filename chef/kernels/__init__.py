"""Arithmetic on arrays. The names below are the public API; the modules are internal."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from chef.kernels.api import (
        average_pool,
        global_average_pool,
        l2_pool,
        max_pool,
        max_pool_with_argmax,
        pad,
        pad_shape,
        pool_padding,
        pool_shape,
    )

__all__ = [
    "average_pool",
    "global_average_pool",
    "l2_pool",
    "max_pool",
    "max_pool_with_argmax",
    "pad",
    "pad_shape",
    "pool_padding",
    "pool_shape",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, because importing any one kernel runs this file.
    if name not in __all__:
        raise AttributeError(f"module 'chef.kernels' has no attribute {name!r}")
    return globals().setdefault(name, getattr(importlib.import_module("chef.kernels.api"), name))


def __dir__() -> list[str]:
    return __all__
