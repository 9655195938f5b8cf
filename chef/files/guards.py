"""Keeping a change to files safe from signals and from other processes."""

import contextlib
import signal
import sys
from collections.abc import Iterator

ENDING_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Signals that would end the program wait until the block is over."""
    arrived: list[int] = []

    def deliver() -> None:
        for number in arrived:
            signal.raise_signal(number)

    # A signal mask would not do: it holds for one thread, and BLAS has others.
    with contextlib.ExitStack() as stack:
        stack.callback(deliver)
        with contextlib.suppress(ValueError):  # only the main thread has handlers
            for number in ENDING_SIGNALS:
                if signal.getsignal(number) is not None:
                    earlier = signal.signal(number, lambda number, _: arrived.append(number))
                    stack.callback(signal.signal, number, earlier)
        yield


def lock(descriptor: int, wait: bool = True) -> bool:
    """Hold a file until it is closed or the process dies. False if another process has it."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except OSError as error:
            # Some network file systems have no locks; writing there must still work.
            return not isinstance(error, BlockingIOError)
    return True
