"""The runtimes by name. Only a user's command line or code gives one, and never a file."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from chef.errors import ChefError, did_you_mean, quoted
from chef.runtimes.isolation import Isolated

Choice = str | Callable[[bytes], Any] | Isolated
"""A runtime as on the command line, the function of a `python:` one, or one that is open."""


def open_runtime(name: str | Callable[[bytes], Any], timeout: float | None = None) -> Isolated:
    """A runtime that can serve many calls. Close it, or use it in a `with` statement."""
    from chef.runtimes.adapters.command import Command
    from chef.runtimes.adapters.dumps import Dumps
    from chef.runtimes.adapters.function import Function
    from chef.runtimes.adapters.litert import Litert, LitertOptimized, Xnnpack
    from chef.runtimes.adapters.onert import Onert
    from chef.runtimes.adapters.tflm import Tflm

    named = {runtime.name: runtime for runtime in (Litert, LitertOptimized, Xnnpack, Tflm, Onert)}
    forms = {"python": Function, "exec": Command, "dumps": Dumps}
    if callable(name):
        return Isolated(Function.of(name), timeout)
    if not isinstance(name, str):
        raise ChefError(f"a runtime is a name or a function, not {type(name).__name__}")
    form, colon, argument = name.partition(":")
    if colon and form in forms:
        return Isolated(forms[form](argument), timeout)
    if name in named:
        return Isolated(named[name](), timeout)
    choices = [*named, "python:MODULE:FUNCTION", "exec:COMMAND", "dumps:FOLDER"]
    hint = did_you_mean(name, named) or f"; choose from {', '.join(choices)}"
    raise ChefError(f"no runtime is named {quoted(name)}{hint}")


@contextlib.contextmanager
def opened(runtime: Choice, timeout: float | None = None) -> Iterator[Isolated]:
    """A runtime from its name, closed afterwards; or the caller's own, left open."""
    if isinstance(runtime, Isolated):
        yield runtime
    else:
        with open_runtime(runtime, timeout) as isolated:
            yield isolated
