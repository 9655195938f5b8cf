"""Run any runtime in a child process, where a crash or a hang costs one model."""

import importlib.util
import os
import pickle
import socket
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from typing import Any

from chef import storage
from chef.arrays import Array
from chef.errors import ChefError, printable, quoted
from chef.model import Model
from chef.runtimes.protocol import Call, Runtime, RuntimeFaultError, StartError, ending

TIME_LIMIT = 300.0
_LOG_SHOWN = 400
# The child finds modules where its parent does, and nowhere else.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; import pickle, chef.runtimes.supervisor as s; "
    "s.supervise(int(sys.argv[1]), pickle.loads(bytes.fromhex(sys.argv[2])))"
)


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
        self._child: _Child | None = None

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

    def _own_child(self) -> "_Child":
        if self._child is None or self._child.owner != os.getpid() or not self._child.close.alive:
            self._child = _Child(self.runtime)
        return self._child


_copies: dict[tuple[bytes, float], Isolated] = {}


def _copy_for_this_process(runtime: bytes, timeout: float) -> Isolated:
    """A pool's worker is sent the same object with every task, and should keep one child."""
    if (runtime, timeout) not in _copies:
        _copies[runtime, timeout] = Isolated(pickle.loads(runtime), timeout)
    return _copies[runtime, timeout]


class _Child:
    """A supervisor process, and the line to its current worker."""

    def __init__(self, runtime: Runtime) -> None:
        self.owner = os.getpid()
        self._title = runtime.title
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._control, theirs = socket.socketpair()
        self._channel: socket.socket | None = None
        arguments = [str(theirs.fileno()), pickle.dumps(runtime).hex(), *map(str, sys.path)]
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-u", "-c", _BOOT, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._open: list[Any] = [self._control, self._log]
        self.close = weakref.finalize(self, _end, self.owner, process, self._control, self._open)

    @property
    def has_worker(self) -> bool:
        return self._channel is not None

    def ask(self, request: object, timeout: float) -> list[list[Array]]:
        try:
            channel = self._channel or self._new_worker(max(timeout, TIME_LIMIT))
            channel.settimeout(timeout)
            channel.sendall(pickle.dumps(request, pickle.HIGHEST_PROTOCOL))
            answer: list[list[Array]] | RuntimeFaultError = pickle.load(self._answers)
        except TimeoutError:
            self.end_worker()
            headline = f"{self._title} gave no answer in {timeout:.3g} s"
            raise RuntimeFaultError("hung", headline) from None
        except (EOFError, OSError, pickle.UnpicklingError):
            said = self._logged()
            headline = f"{self._title} crashed ({self.end_worker()})"
            raise RuntimeFaultError("crashed", headline, said) from None
        except BaseException:
            # Otherwise the next request would get this one's answer.
            self.end_worker()
            raise
        if isinstance(answer, RuntimeFaultError):
            logged = self._logged()
            said = _one_line(answer.said)
            said += f" ({logged})" if logged and logged not in said else ""
            raise RuntimeFaultError(answer.kind, answer.headline, said.strip())
        return answer

    def end_worker(self) -> str:
        """Says how the worker ended."""
        if self._channel is None:
            return "it was not running"
        for line in (self._answers, self._channel):
            self._open.remove(line)
            line.close()
        self._channel = None
        try:
            self._control.sendall(b"x")
            status = self._control.recv(2, socket.MSG_WAITALL)
        except OSError:
            status = b""
        if not status:
            self.close()
            return "its supervisor was killed"
        return ending(int.from_bytes(status, "little", signed=True))

    def _new_worker(self, timeout: float) -> socket.socket:
        self._channel, theirs = socket.socketpair()
        self._answers = self._channel.makefile("rb")
        self._open += [self._answers, self._channel]
        self._channel.settimeout(timeout)
        try:
            with theirs:
                socket.send_fds(self._control, [b"n"], [theirs.fileno()])
            problem = pickle.load(self._answers)
        except (EOFError, OSError):
            problem = " ".join([self._logged(), f"({self.end_worker()})"])
        if problem is not None:
            self.end_worker()
            raise StartError(f"{self._title} does not start: {_one_line(problem)}")
        return self._channel

    def _logged(self) -> str:
        """The end of what the worker printed since the request, without chatter."""
        descriptor = self._log.fileno()
        tail = os.pread(descriptor, 4096, max(0, os.fstat(descriptor).st_size - 4096))
        lines = tail.decode(errors="replace").splitlines()
        return _one_line(" ".join(line for line in lines if not line.startswith("INFO:")))


def _end(owner: int, process: subprocess.Popen[bytes], control: socket.socket, opened: Any) -> None:
    if owner == os.getpid():
        # Closing is not enough while a forked process holds a copy of the socket.
        if process.poll() is None:
            control.shutdown(socket.SHUT_RDWR)
        process.wait()
    for line in opened:
        line.close()


def _one_line(text: str) -> str:
    line = printable(" ".join(text.split()))
    half = _LOG_SHOWN // 2
    return line if len(line) <= _LOG_SHOWN else f"{line[:half]} ... {line[-half:]}"
