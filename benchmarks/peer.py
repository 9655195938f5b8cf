"""One model timed here and on LiteRT's reference kernels, on one thread each."""

import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any, NamedTuple, TypeVar

import numpy as np

import chef
from benchmarks.timing import best_times
from tests.support import litert_interpreter

_Result = TypeVar("_Result")


class Pair(NamedTuple):
    """Seconds."""

    reference: float
    ours: float

    @property
    def ratio(self) -> float:
        return self.reference / self.ours

    def __str__(self) -> str:
        return f"{self.reference * 1e3:.3f} | {self.ours * 1e3:.3f} | {self.ratio:.2f}"


def first_and_warm(
    content: bytes, inputs: Sequence[np.ndarray], rounds: int = 5, round_seconds: float = 0.01
) -> tuple[Pair, Pair]:
    """From the file's bytes to a first result; and one more run. Both in processor time."""

    def theirs() -> Callable[[], object]:
        interpreter = litert_interpreter(content)
        reads, writes = (
            [detail["index"] for detail in details]
            for details in (interpreter.get_input_details(), interpreter.get_output_details())
        )

        def run() -> object:
            for index, value in zip(reads, inputs):
                interpreter.set_tensor(index, value)
            interpreter.invoke()
            return [interpreter.get_tensor(index) for index in writes]

        return run

    def ours() -> Callable[[], object]:
        interpreter = chef.Interpreter(chef.load(content), threads=1)
        return lambda: interpreter.run(inputs)

    def timed(*calls: Callable[[], object]) -> Pair:
        return Pair(*best_times(calls, rounds, round_seconds, time.thread_time))

    def ours_anew() -> object:
        for cache in caches:
            cache.cache_clear()
        return ours()()

    ours()()  # imports what it needs
    caches = _bounded_caches()
    return timed(lambda: theirs()(), ours_anew), timed(theirs(), ours())


def _bounded_caches() -> list[Any]:
    """These are keyed by shapes and scales, which a first run would not have met."""
    modules = [module for name, module in sys.modules.items() if name.startswith("chef.")]
    members = [member for module in modules for member in vars(module).values()]
    return [*{m for m in members if hasattr(m, "cache_clear") and m.cache_info().maxsize}]


def apart(name: str, call: Callable[..., _Result], *arguments: object) -> _Result | None:
    """LiteRT corrupts its heap on some models, so each gets a process of its own."""
    try:
        with ProcessPoolExecutor(1) as pool:
            return pool.submit(call, *arguments).result()
    except (BrokenProcessPool, RuntimeError, ValueError, chef.ChefError) as error:
        print(f"{name} is left out: {str(error)[:200]}", file=sys.stderr)
        return None
