"""The processes on the far side of `Isolated`.

The supervisor imports the runtime once and forks a worker whenever it is sent a socket, so a crash
costs milliseconds. It runs no model itself, so it is always free to notice that its parent has
gone, and then ends the worker with all that the worker started.
"""

import contextlib
import importlib
import os
import pickle
import resource
import signal
import socket
import sys
import tempfile
from typing import NoReturn

from chef.arrays import Array
from chef.runtimes.protocol import Call, Job, Runtime, RuntimeFaultError


def supervise(descriptor: int, runtime: Runtime) -> NoReturn:
    control = socket.socket(fileno=descriptor)
    control.set_inheritable(False)
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    with contextlib.suppress(Exception):  # a worker meets the error again, and reports it
        _import(runtime)
    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(ConnectionError):
        while sent := socket.recv_fds(control, 1, 1)[1]:
            worker = os.fork()
            if worker == 0:
                control.close()
                _work(socket.socket(fileno=sent[0]), runtime, scratch)
            with contextlib.suppress(OSError):  # the worker does the same; either may be first
                os.setpgid(worker, worker)
            os.close(sent[0])
            try:
                control.recv(1)
            finally:
                with contextlib.suppress(OSError):
                    os.killpg(worker, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])
            control.sendall(status.to_bytes(2, "little", signed=True))
    os._exit(0)


def _import(runtime: Runtime) -> None:
    for module in runtime.modules:
        importlib.import_module(module)


def _work(channel: socket.socket, runtime: Runtime, scratch: str) -> NoReturn:
    """Says whether it could start, then answers each request with outputs or a fault."""
    status = 1
    try:
        os.setpgid(0, 0)
        channel.set_inheritable(False)
        requests = channel.makefile("rb")
        try:
            _import(runtime)
            runtime.start()
        except Exception as error:
            channel.sendall(pickle.dumps(_text(error)))
        else:
            channel.sendall(pickle.dumps(None))
            while True:
                source, label, calls = pickle.load(requests)
                os.ftruncate(2, 0)  # the log, which is to hold this request's words alone
                os.lseek(2, 0, os.SEEK_SET)
                answer = _answer(runtime, Job(source, label, scratch), calls)
                channel.sendall(pickle.dumps(answer, pickle.HIGHEST_PROTOCOL))
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    except BaseException as error:
        print(_text(error), file=sys.stderr)
    finally:
        os._exit(status)


def _answer(runtime: Runtime, job: Job, calls: list[Call]) -> list[list[Array]] | RuntimeFaultError:
    try:
        return list(map(runtime.load(job), calls))
    except RuntimeFaultError as fault:
        return fault
    except Exception as error:
        return RuntimeFaultError("refused", f"{runtime.title} refuses it", _text(error))


def _text(error: BaseException) -> str:
    return str(error) or type(error).__name__
