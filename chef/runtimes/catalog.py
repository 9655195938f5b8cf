"""The runtimes by name. Only a user's command line or code gives one, and never a file."""

import contextlib
from collections.abc import Iterator

from chef.errors import ChefError, did_you_mean, quoted
from chef.runtimes.adapters.litert import Litert, LitertOptimized, Xnnpack
from chef.runtimes.adapters.tflm import Tflm
from chef.runtimes.isolation import TIME_LIMIT, Isolated

_NAMED = {runtime.name: runtime for runtime in (Litert, LitertOptimized, Xnnpack, Tflm)}


def open_runtime(name: str, timeout: float = TIME_LIMIT) -> Isolated:
    """A runtime that can serve many calls. Close it, or use it in a `with` statement."""
    if not isinstance(name, str):
        raise ChefError(f"a runtime is given by name, not as {type(name).__name__}")
    if name in _NAMED:
        return Isolated(_NAMED[name](), timeout)
    hint = did_you_mean(name, _NAMED) or f"; there are {', '.join(_NAMED)}"
    raise ChefError(f"no runtime is named {quoted(name)}{hint}")


@contextlib.contextmanager
def opened(runtime: str | Isolated, timeout: float = TIME_LIMIT) -> Iterator[Isolated]:
    """A runtime from its name, closed afterwards; or the caller's own, left open."""
    if isinstance(runtime, Isolated):
        yield runtime
    else:
        with open_runtime(runtime, timeout) as isolated:
            yield isolated
