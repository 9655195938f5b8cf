"""How random graphs fare: their operators, their outputs, their cost, and a runtime's agreement.

python -m benchmarks.random_graphs [--count N] [--quantize SCHEME...] [--on RUNTIME] [--seed N]

Each graph has 6 to 10 operators, and is judged by its outputs alone, within their tolerances.
"""

import argparse
import collections
import json
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import chef
from chef.fixtures.case import Case, Sample
from chef.runtimes.agreement import mismatch
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import RuntimeFaultError
from chef.transforms.quantizing.schemes import NO_SCHEME, SCHEMES


def disagreement(case: Case, sample: Sample, runtime: Isolated) -> str | None:
    try:
        results = runtime.run(case.content, [step.call for step in sample.steps])
    except RuntimeFaultError as fault:
        return str(fault)
    graph = case.model.graphs[0]
    for step, theirs in zip(sample.steps, results):
        for index, ours, got, allowed in zip(
            graph.outputs, step.outputs, theirs, case.tolerances()
        ):
            if difference := mismatch(ours, got, allowed):
                return f"{graph.label(index)}: {difference}"
    return None


def varies(first: Sample, second: Sample) -> bool:
    """Every output differs between two samples, and holds several values if it has room to."""
    return all(
        not np.array_equal(a, b) and (a.size == 1 or bool((a != a.flat[0]).any()))
        for a, b in zip(first.outputs, second.outputs)
    )


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--quantize", nargs="+", default=[NO_SCHEME, *SCHEMES])
    parser.add_argument("--on", default="litert")
    parser.add_argument("--seed", type=int, default=0)
    choices = parser.parse_args()
    random = {"count": choices.count, "size": [6, 10], "quantize": choices.quantize}
    tally: collections.Counter[str] = collections.Counter()
    used: collections.Counter[str] = collections.Counter()
    seconds = 0.0
    with chef.open_runtime(choices.on) as runtime, tempfile.TemporaryDirectory() as folder:
        suite = Path(folder, "graphs.yaml")
        settings = {"seed": choices.seed, "samples": 2, "arithmetic": runtime.runtime.arithmetic}
        suite.write_text(json.dumps({"random": random, **settings}))
        for plan in chef.load_suite(suite).cases:
            start = time.process_time()
            try:
                case = plan.build()
                first, _ = case.sample("sample0"), case.content
            except chef.ChefError as error:
                print(f"{plan.name} cannot be made: {error.cause()}", flush=True)
                continue
            seconds += time.process_time() - start
            labels = [operator.label for operator in case.model.graphs[0].operators]
            used.update(set(labels))
            tally["vary"] += varies(first, case.sample("sample1"))
            tally["are finite"] += all(np.isfinite(output).all() for output in first.outputs)
            tally["have no warning"] += not case.warnings
            tally["agree"] += not (problem := disagreement(case, first, runtime))
            if problem:
                print(f"{case.name}: {problem}\n    {' '.join(labels)}", flush=True)
    print(f"{choices.count:,} graphs use {len(used)} operators")
    print(", ".join(f"{count / choices.count:.2%} {what}" for what, count in tally.items()))
    print(f"{seconds / choices.count * 1e3:.1f} ms of CPU for a graph, its file and its golden")
    return int(tally["agree"] < choices.count)


if __name__ == "__main__":
    sys.exit(main())
