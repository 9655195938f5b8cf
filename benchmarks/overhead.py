"""What `tflchef test` adds to a Python runtime's own time, and what a second process gains.

python -m benchmarks.overhead [CASES]
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import chef
from benchmarks.workloads import suite
from tests.verification.planted import litert

RUNTIME = "python:tests.verification.planted:litert"


def timed(action) -> tuple[float, float]:
    """Seconds on the clock, and on the processor. Children count once they have ended."""

    def used() -> float:
        sides = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in sides)

    start, before = time.perf_counter(), used()
    action()
    return time.perf_counter() - start, used() - before


def main() -> None:
    count = int(sys.argv[1]) if sys.argv[1:] else 4000
    with tempfile.TemporaryDirectory() as folder:
        path, stored = Path(folder, "suite.yaml"), Path(folder, "fixtures")
        path.write_text(suite(count).replace("samples: 2", "samples: 1"))
        chef.make_fixtures(chef.load_suite(path).cases, stored)
        cases = [(case.content, case.sample("sample0").inputs) for case in chef.cases(stored)]
        own = timed(lambda: [litert(content)(inputs) for content, inputs in cases])
        print(f"the runtime alone: {own[1] / count * 1e3:.2f} ms a case")
        for name, source in (("a suite", path), ("a folder", stored)):
            one, two = (
                timed(lambda s=source, n=jobs: chef.test(s, RUNTIME, jobs=n)) for jobs in (1, 2)
            )
            wall, cpu = ((ours - its) / count * 1e3 for ours, its in zip(one, own))
            print(f"{name} adds {wall:.2f} ms a case ({cpu:.2f} of processor time)", end="; ")
            print(f"-j 2 is {one[0] / two[0]:.2f} times as fast")


if __name__ == "__main__":
    main()
