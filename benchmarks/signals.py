"""Send signals to cook, reverse and fixtures at random moments, and look at what is left.

python -m benchmarks.signals [COUNT]

After TERM and HUP the old or the new output must be whole, with nothing beside it. After KILL,
one rerun must give the new output and clear everything else.
"""

import collections
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RECIPE = "operand: {name: w, shape: [8000000], filler: {tag: gaussian, arg: [0, 1]}}"
SUITE = """
matrix: {size: %s}
recipe:
  operand: {name: x, shape: [$size]}
  operation: {type: Neg, input: x, output: y}
  input: x
  output: y
"""
# The arguments of each job, for the old output and for the new one.
JOBS = {
    "cook": ("cook ../r.yaml -o m.tflite", "cook ../r.yaml -o m.tflite --seed 1"),
    "reverse": ("reverse ../r.yaml -o m.yaml", "reverse ../r.yaml -o m.yaml --seed 1"),
    "fixtures": ("fixtures ../old/s.yaml -o out", "fixtures ../new/s.yaml -o out -j 2 --seed 1"),
}


def start(arguments: str, folder: Path) -> subprocess.Popen[bytes]:
    folder.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "chef", *arguments.split()]
    return subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE)


def tree(folder: Path) -> dict[Path, bytes | bool]:
    return {p.relative_to(folder): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def survey(root: Path, count: int) -> collections.Counter[tuple[str, str, str]]:
    (root / "r.yaml").write_text(RECIPE)
    for name, sizes in (("old", range(2, 150)), ("new", range(50, 200))):
        (root / name).mkdir()
        (root / name / "s.yaml").write_text(SUITE % list(sizes))
    dice, work = random.Random(0), root / "work"
    results: collections.Counter[tuple[str, str, str]] = collections.Counter()
    for job, (first, second) in JOBS.items():
        start(first, root / f"{job}-old").communicate()
        shutil.copytree(root / f"{job}-old", root / f"{job}-new")
        began = time.perf_counter()
        start(second, root / f"{job}-new").communicate()
        seconds = time.perf_counter() - began
        old, new = tree(root / f"{job}-old"), tree(root / f"{job}-new")
        for trial in range(-(-count // len(JOBS))):
            shutil.copytree(root / f"{job}-old", work)
            number = (signal.SIGTERM, signal.SIGHUP, signal.SIGKILL)[trial % 3]
            child = start(second, work)
            # Nothing is written while Python starts.
            time.sleep(seconds * dice.uniform(0.4, 1.05))
            child.send_signal(number)
            # Standard error ends only when the workers have ended too.
            said = child.communicate(timeout=30)[1]
            state = "old" if (left := tree(work)) == old else "new" if left == new else "BROKEN"
            if number == signal.SIGKILL:
                start(second, work).communicate()
                state = f"{state.replace('BROKEN', 'untidy')}, mended"
                state = state if tree(work) == new else "BROKEN"
            results[job, number.name, state + " with a TRACEBACK" * (b"Traceback" in said)] += 1
            shutil.rmtree(work)
    return results


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        outcomes = survey(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 200)
    for outcome, times in sorted(outcomes.items()):
        print(*outcome, times, sep="\t")
    sys.exit(any("BROKEN" in state for _, _, state in outcomes))
