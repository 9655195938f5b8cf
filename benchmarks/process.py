"""Time whole processes. This module stays small, since a child's peak memory starts at ours."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

# As after an ordinary install, Python may keep its compiled modules.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
TFLCHEF = str(Path(sys.executable).with_name("tflchef"))
OUTPUT = "out"


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mebibytes:.0f} MiB"


def once(command: list[object], one_core: bool = False) -> Cost:
    """Run a command in the current folder, with an empty folder `out` to write to."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    os.mkdir(OUTPUT)
    os.sync()  # or this run would pay for writing back the last one's files
    core = {min(os.sched_getaffinity(0))}
    start = time.perf_counter()
    child = subprocess.Popen(
        [str(word) for word in command],
        env=ENVIRONMENT,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=(lambda: os.sched_setaffinity(0, core)) if one_core else None,
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, child.args)
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def measure(*commands: list[object], runs: int = 5, one_core: bool = False) -> list[Cost]:
    """The median of each command's runs. They take turns; those over 2 s run only once."""
    costs = [[once(command, one_core)] for command in commands]
    for _ in range(runs - 1):
        for command, earlier in zip(commands, costs):
            if earlier[0].seconds < 2:
                earlier.append(once(command, one_core))
    return [Cost(*map(statistics.median, zip(*each))) for each in costs]


def call_seconds(setup: str, statement: str) -> float:
    """The best time of a Python statement, in a process of its own."""
    code = f"""
import time
{setup}
times = []
while len(times) < 2 or (len(times) < 9 and sum(times) < 1):
    start = time.perf_counter()
    {statement}
    times.append(time.perf_counter() - start)
print(min(times))"""
    return float(subprocess.check_output([sys.executable, "-c", code], env=ENVIRONMENT))
