"""Times the corpus networks beside LiteRT's reference kernels, on one thread each.

python -m benchmarks.networks [WORD...]    only the files whose path has one of the words
"""

import os

# BLAS reads these as NumPy loads.
os.environ.update(OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1", VECLIB_MAXIMUM_THREADS="1")

import sys
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np

import chef
from benchmarks.agreement import sample
from benchmarks.timing import best_time, best_times, geometric_mean
from tests.support import corpus, litert_interpreter

LEAST_SECONDS = 0.005
TARGET = 3.0


def measure(path: Path) -> tuple[float, float] | None:
    """The seconds of one run in LiteRT and here; None if LiteRT takes too few to count."""
    model, rng = chef.load(path), np.random.default_rng(0)
    graph, theirs = model.graphs[0], litert_interpreter(path.read_bytes())
    inputs = [sample(graph.tensors[index], rng) for index in graph.inputs]

    def reference() -> object:
        for index, value in zip(graph.inputs, inputs):
            theirs.set_tensor(index, value)
        theirs.invoke()
        return [theirs.get_tensor(index) for index in graph.outputs]

    if best_time(reference, rounds=2, round_seconds=0) < LEAST_SECONDS:
        return None
    ours = chef.Interpreter(model, threads=1)
    times = best_times([reference, lambda: ours.run(inputs)], rounds=5, round_seconds=0.05)
    return (times[0], times[1]) if times[0] >= LEAST_SECONDS else None


def main(words: list[str]) -> int:
    if not corpus("models"):
        print("the corpus is absent", file=sys.stderr)
        return 1
    ratios = []
    print("| Network | Reference, ms | tflchef, ms | Faster by |\n|---|--:|--:|--:|")
    for row in corpus("models"):
        name = row["file"].removesuffix(".tflite")
        if row["litert_ref"] != "ok" or int(row["operators"]) < 2:
            continue
        if not any(word in name for word in words or [""]):
            continue
        try:
            # LiteRT corrupts its heap on some models, so each gets a process of its own.
            with ProcessPoolExecutor(1) as pool:
                times = pool.submit(measure, row["path"]).result()
        except (BrokenProcessPool, RuntimeError, ValueError, chef.ChefError) as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
            continue
        if times:
            ratios.append(times[0] / times[1])
            cells = f"{times[0] * 1e3:.1f} | {times[1] * 1e3:.1f} | {ratios[-1]:.1f}"
            print(f"| `{name}` | {cells} |", flush=True)
    if not ratios:
        return 1
    mean = geometric_mean(ratios)
    print(f"\n{len(ratios)} networks: {mean:.2f}x (geometric mean), at least {min(ratios):.2f}x")
    return int(mean < TARGET or min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
