"""Run any runtime in a child process, where a crash or a hang costs one model."""

import importlib.util
import os
import pickle
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from chef import storage
from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import Model
from chef.runtimes.protocol import Call, Runtime, RuntimeFaultError

if TYPE_CHECKING:
    from chef.runtimes.child import Child

TIME_LIMIT = 300.0


class Isolated:
    """A runtime behind a time limit in seconds. One child serves many models, one at a time.

    The child ends on `close`, or with this process. A copy of this object in another process,
    pickled or forked, starts a child of its own.
    """

    def __init__(self, runtime: Runtime, timeout: float | None = None) -> None:
        timeout = TIME_LIMIT if timeout is None else timeout
        if not isinstance(timeout, int | float) or not 0 < timeout <= 1e6:
            raise ChefError(f"a time limit is from 0 to a million seconds, not {quoted(timeout)}")
        if not hasattr(os, "fork"):
            raise ChefError("other runtimes can be run on Linux, macOS or WSL only")
        if runtime.package and not importlib.util.find_spec(runtime.modules[0].split(".")[0]):
            raise ChefError(f"{runtime.title} is not installed: pip install {runtime.package}")
        self.runtime, self.timeout = runtime, timeout
        self._child: Child | None = None

    def __enter__(self) -> "Isolated":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_for_this_process, (pickle.dumps(self.runtime), self.timeout)

    def warm_up(self) -> None:
        """Have the child start now, while this process does something else."""
        self._own_child()

    def run(
        self,
        model: Model | bytes | str,
        calls: Sequence[Call],
        *,
        label: str = "",
        timeout: float | None = None,
        retry: bool = True,
    ) -> list[list[Array]]:
        """Load a Model, or a model's bytes or path, and give the outputs of each call in turn.

        Raises RuntimeFaultError if the runtime refuses, crashes or hangs. An earlier model may
        have damaged the child, so with `retry` a crash counts only if a new child repeats it.
        """
        source = self.file_of(model) if isinstance(model, Model) else model
        title = self.runtime.title
        if not self.runtime.runs_any_graph and any(call.graph for call in calls):
            raise RuntimeFaultError("refused", f"{title} runs only a model's first graph")
        if len(calls) > 1 and not self.runtime.keeps_state:
            raise RuntimeFaultError("refused", f"{title} keeps no state from step to step")
        child = self._own_child()
        request = source, label, list(calls)
        try:
            was_used = child.has_worker
            return child.ask(request, timeout or self.timeout)
        except RuntimeFaultError as fault:
            if not (retry and was_used and fault.kind == "crashed" and not child.has_worker):
                raise
        return child.ask(request, timeout or self.timeout)

    def file_of(self, model: Model) -> bytes:
        """The model in a format that the runtime reads."""
        try:
            return storage.to_bytes(model, self.runtime.format)
        except ChefError as error:
            headline = f"{self.runtime.title} reads no such model"
            raise RuntimeFaultError("refused", headline, error.cause()) from None

    @property
    def is_used(self) -> bool:
        """Whether the next model would run in a process that has run another."""
        lasts = self.runtime.keeps_state and self.runtime.runs_models
        return lasts and self._own_child().has_worker

    def restart(self) -> None:
        """Give the next model a process that has run no other."""
        self._own_child().end_worker()

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _own_child(self) -> "Child":
        from chef.runtimes.child import Child

        if self._child is None or self._child.owner != os.getpid() or not self._child.close.alive:
            self._child = Child(self.runtime)
        return self._child


_copies: dict[tuple[bytes, float], Isolated] = {}


def _copy_for_this_process(runtime: bytes, timeout: float) -> Isolated:
    """A pool's worker is sent the same object with every task, and should keep one child."""
    if (runtime, timeout) not in _copies:
        _copies[runtime, timeout] = Isolated(pickle.loads(runtime), timeout)
    return _copies[runtime, timeout]
