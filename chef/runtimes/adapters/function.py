"""python:MODULE:FUNCTION, a runtime of the user's own."""

import functools
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.runtimes.protocol import Call, Job, Runtime, RuntimeFaultError, Session

# What runtimes raise for a model that they do not take. Anything else is a bug in the function.
_REFUSALS_TO_LOAD = (RuntimeError, ValueError)


class Function(Runtime):
    modules = ("chef.binary.reader",)
    runs_in_parallel = False

    def __init__(self, target: str) -> None:
        self._module, _, self._function = target.partition(":")
        self.name = self.title = f"python:{target}"
        if not self._module or not self._function:
            raise ChefError(f"write python:MODULE:FUNCTION, not {quoted(self.name)}")
        self._folder = os.getcwd()

    @classmethod
    def of(cls, function: Callable[..., Any]) -> "Function":
        module, name = (getattr(function, key, "<>") for key in ("__module__", "__qualname__"))
        if module == "__main__" or "<" in name or hasattr(function, "__self__"):
            problem = "a child process imports it, so it must be at the top level of a module"
            raise ChefError(
                f"{quoted(function)} cannot be a runtime: {problem} other than __main__"
            )
        return cls(f"{module}:{name}")

    def start(self) -> None:
        sys.path.insert(0, self._folder)
        try:
            module = importlib.import_module(self._module)
        except ModuleNotFoundError:
            raise
        except Exception as error:
            raise ChefError(f"{type(error).__name__}: {_located(error)}") from None
        self._load: Any = functools.reduce(getattr, self._function.split("."), module)

    def load(self, job: Job) -> Session:
        step = self._guarded(_REFUSALS_TO_LOAD, self._load, job.content)

        def answer(call: Call) -> list[Array]:
            inputs = [value.copy() for value in call.inputs]
            outputs = self._guarded((NotImplementedError,), step, inputs)
            count = len(job.output_shapes(call))
            if not isinstance(outputs, list | tuple) or len(outputs) != count:
                listed = isinstance(outputs, list | tuple)
                given = f"{len(outputs)} output(s)" if listed else f"a {type(outputs).__name__}"
                raise RuntimeFaultError(
                    "failed", f"{self.title} gave {given}, not a list of {count}"
                )
            # Copies, since the next step may write to the same memory.
            return [self._guarded((), np.array, value) for value in outputs]

        return answer

    def _guarded(self, refusals: tuple[type[Exception], ...], action: Any, argument: Any) -> Any:
        try:
            return action(argument)
        except refusals:
            raise
        except Exception as error:
            headline = f"{self.title} raised {type(error).__name__}"
            raise RuntimeFaultError("crashed", headline, _located(error)) from None


def _located(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    if frame.filename == __file__ or frame.filename.startswith("<"):
        return str(error)
    return f"{error} ({os.path.basename(frame.filename)}, line {frame.lineno})"
