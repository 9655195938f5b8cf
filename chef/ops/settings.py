"""How the interpreter was asked to run, and what its graphs share while it does."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from chef.arrays import Array
from chef.errors import LimitError, UnsupportedError
from chef.kernels.threads import with_blas_threads
from chef.limits import MAX_BYTES, MAX_ITERATIONS
from chef.ops.arithmetic import LITERT, Arithmetic

_Result = TypeVar("_Result")


class Session:
    """What the graphs of one interpreter share: a way to call each other, and their state."""

    def __init__(self) -> None:
        self.graphs: dict[int, Callable[[Sequence[Array]], list[Array]]] = {}
        self.handles: dict[tuple[str, str], int] = {}
        self.resources: dict[int, Array] = {}
        # Whatever else operators keep from run to run, under keys of their own; reset clears it.
        self.state: dict[object, Any] = {}
        # The bytes of the values worked out ahead of any run, and of those that callers hold.
        self.fixed_bytes = 0
        self.held_bytes = 0
        # An estimate for the kernels that are kept in case their shapes come again.
        self.kept_bytes = 0
        # Whether any kernel may give BLAS enough work for several threads.
        self.uses_blas = False
        # Of the current run: the graphs called so far, and the work of calling them again.
        self.called: set[int] = set()
        self.iterations = 0.0


class Settings(NamedTuple):
    arithmetic: Arithmetic = LITERT
    threads: int = 1
    max_bytes: int = MAX_BYTES
    max_iterations: int = MAX_ITERATIONS
    # For random operators that have no seeds of their own.
    seed: int = 0
    session: Session | None = None
    # None leaves BLAS as the process has it.
    blas_threads: int | None = None

    @property
    def shared(self) -> Session:
        if self.session is None:
            raise UnsupportedError("it runs only within an interpreter")
        return self.session

    def governed(self, call: Callable[..., _Result]) -> Callable[..., _Result]:
        """`call`, with the threads of BLAS set while it lasts, if any kernel may need that."""
        if self.blas_threads and self.shared.uses_blas:
            return with_blas_threads(self.blas_threads, call)
        return call

    def require_memory(self, needed: int) -> None:
        if needed > self.max_bytes:
            problem = f"needs {needed:,} bytes, over the limit of {self.max_bytes:,} (max_bytes)"
            raise LimitError(problem, "too-large")


def frozen(values: Array) -> Array:
    """A view that no kernel can write to, and that is copied before a caller gets it."""
    view = values.view()
    view.setflags(write=False)
    return view
