"""The near side of the processes in `supervisor.py`: starting them, asking them, ending them."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
import weakref
from typing import Any

from chef.arrays import Array
from chef.errors import printable
from chef.runtimes.protocol import Runtime, RuntimeFaultError, StartError, ending

_SECONDS_TO_START = 300.0
_LOG_SHOWN = 400
# The child finds modules where its parent does, and nowhere else.
_BOOT = (
    "import sys; sys.path[:] = sys.argv[3:]; import pickle, chef.runtimes.supervisor as s; "
    "s.supervise(int(sys.argv[1]), pickle.loads(bytes.fromhex(sys.argv[2])))"
)


class Child:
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
            channel = self._channel or self._new_worker(max(timeout, _SECONDS_TO_START))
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
