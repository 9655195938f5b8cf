"""Timing for the benchmarks: the best of several rounds, since noise only ever adds time."""

import math
import time
from collections.abc import Callable, Iterable, Sequence


def best_times(
    calls: Sequence[Callable[[], object]],
    rounds: int = 5,
    round_seconds: float = 0.01,
    clock: Callable[[], float] = time.perf_counter,
) -> list[float]:
    """The seconds that each call takes at best.

    The calls take turns, so that a busy spell of the machine falls on all of them alike. In each
    turn a call is repeated for `round_seconds`, and made at least once.
    """
    best = [math.inf] * len(calls)
    for _ in range(rounds):
        for position, call in enumerate(calls):
            now = clock()
            deadline = now + round_seconds
            while True:
                start = now
                call()
                now = clock()
                # A virtual machine's processor clock can stand still.
                best[position] = min(best[position], now - start or math.inf)
                if now >= deadline:
                    break
    return best


def geometric_mean(values: Iterable[float]) -> float:
    logarithms = [math.log(value) for value in values]
    return math.exp(sum(logarithms) / len(logarithms))
