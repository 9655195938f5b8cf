"""TFLite and Circle models as readable recipes and back, and an interpreter to verify them."""

import importlib
from typing import TYPE_CHECKING, Any

from chef.errors import ChefError, Finding

if TYPE_CHECKING:
    from chef import kernels
    from chef.analysis.reinference import infer_shapes
    from chef.fixtures.folder import make_fixtures
    from chef.fixtures.sources import cases
    from chef.fixtures.suite import load_suite
    from chef.interpreter.interpreter import Interpreter
    from chef.model import Buffer, Graph, Model, Operator, Options, Quantization, Signature, Tensor
    from chef.ops.definition import Definition
    from chef.ops.node import Spec
    from chef.ops.operands import Operand, Role
    from chef.recipe.syntax.data import ModelRecipe
    from chef.reports.check import check
    from chef.reports.diff import diff
    from chef.reports.summary import info
    from chef.runtimes.agreement import Tolerance
    from chef.runtimes.catalog import open_runtime
    from chef.storage import from_recipe, load, save, to_bytes, to_message, to_recipe
    from chef.transforms.builder import Builder
    from chef.transforms.convert import convert
    from chef.transforms.edit import edit
    from chef.transforms.extract import extract
    from chef.transforms.quantize import quantize
    from chef.verification.comparing.compare import compare
    from chef.verification.reducing.reduce import reduce
    from chef.verification.testing.run import test
    from chef.verification.verify import verify

# Imported on first use, so that `--help` and the pytest plugin load nothing heavy.
_HOMES = {
    "chef.model": "Buffer Graph Model Operator Options Quantization Signature Tensor",
    "chef.ops.definition": "Definition",
    "chef.transforms.builder": "Builder",
    "chef.runtimes.agreement": "Tolerance",
    "chef.runtimes.catalog": "open_runtime",
    "chef.ops.node": "Spec",
    "chef.ops.operands": "Operand Role",
    "chef.interpreter.interpreter": "Interpreter",
    "chef.reports.check": "check",
    "chef.transforms.convert": "convert",
    "chef.reports.diff": "diff",
    "chef.transforms.edit": "edit",
    "chef.transforms.extract": "extract",
    "chef.transforms.quantize": "quantize",
    "chef.reports.summary": "info",
    "chef.fixtures.folder": "make_fixtures",
    "chef.fixtures.sources": "cases",
    "chef.fixtures.suite": "load_suite",
    "chef.analysis.reinference": "infer_shapes",
    "chef.storage": "from_recipe load save to_bytes to_message to_recipe",
    "chef.recipe.syntax.data": "ModelRecipe",
    "chef.verification.comparing.compare": "compare",
    "chef.verification.reducing.reduce": "reduce",
    "chef.verification.testing.run": "test",
    "chef.verification.verify": "verify",
}

__all__ = [
    "Buffer",
    "Builder",
    "ChefError",
    "Definition",
    "Finding",
    "Graph",
    "Interpreter",
    "Model",
    "ModelRecipe",
    "Operand",
    "Operator",
    "Options",
    "Quantization",
    "Role",
    "Signature",
    "Spec",
    "Tensor",
    "Tolerance",
    "cases",
    "check",
    "compare",
    "convert",
    "diff",
    "edit",
    "extract",
    "from_recipe",
    "infer_shapes",
    "info",
    "kernels",
    "load",
    "load_suite",
    "make_fixtures",
    "open_runtime",
    "quantize",
    "reduce",
    "save",
    "test",
    "to_bytes",
    "to_message",
    "to_recipe",
    "verify",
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
