"""TFLite and Circle models as readable recipes and back, and an interpreter to verify them."""

import importlib
from typing import TYPE_CHECKING, Any

from chef.errors import ChefError, Finding

if TYPE_CHECKING:
    from chef import kernels
    from chef.model import Buffer, Graph, Model, Operator, Options, Quantization, Signature, Tensor
    from chef.ops.interpreter import Interpreter
    from chef.tools.storage import load, save, to_bytes

# Imported on first use, so that `--help` and the pytest plugin load nothing heavy.
_HOMES = {
    "chef.model": "Buffer Graph Model Operator Options Quantization Signature Tensor",
    "chef.ops.interpreter": "Interpreter",
    "chef.tools.storage": "load save to_bytes",
}

__all__ = [
    "Buffer",
    "ChefError",
    "Finding",
    "Graph",
    "Interpreter",
    "Model",
    "Operator",
    "Options",
    "Quantization",
    "Signature",
    "Tensor",
    "kernels",
    "load",
    "save",
    "to_bytes",
]


def __getattr__(name: str) -> Any:
    if name == "kernels":
        return importlib.import_module("chef.kernels")
    for module, names in _HOMES.items():
        if name in names.split():
            return globals().setdefault(name, getattr(importlib.import_module(module), name))
    raise AttributeError(f"module 'chef' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
