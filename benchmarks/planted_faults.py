"""Whether compare and reduce find faults that were planted in LiteRT, and how fast.

python -m benchmarks.planted_faults [--faults WORD] [--show] [MODEL]...

With no model, three networks of the corpus are taken. The time limits are the default ones.
"""

import argparse
import math
import sys
import time
from pathlib import Path

import chef
from tests.support import SHARED
from tests.verification.planted import FAULTS

NETWORKS = (
    "mlperf-tiny/pretrainedResnet.tflite",
    "support/deeplabv3.tflite",
    "coral/tf2_mobilenet_v2_1.0_224_ptq.tflite",
)
MOST_VALUES, MOST_SECONDS = 256, 60


def trial(path: Path, name: str, show: bool) -> bool:
    fault, runtime = FAULTS[name], f"python:tests.verification.planted:{name}"
    start = time.perf_counter()
    first = chef.compare(path, on=runtime).first
    middle = time.perf_counter()
    reduced = chef.reduce(path, on=runtime) if first is not None else None
    seconds = middle - start, time.perf_counter() - middle
    wanted = fault.positions(chef.load(path).graphs[0])[0]
    graph = reduced.model.graphs[0] if reduced else chef.Graph()
    largest = max((math.prod(tensor.shape) for tensor in graph.tensors), default=0)
    good = (first, len(graph.operators)) == (wanted, fault.size)
    good &= largest <= MOST_VALUES and max(seconds) <= MOST_SECONDS
    print(
        f"{'ok' if good else 'MISS':5}{path.stem[:24]:25}{name:28}operator {first} of {wanted} "
        f"in {seconds[0]:.1f} s; {reduced} in {seconds[1]:.1f} s",
        flush=True,
    )
    if show and reduced:
        print(chef.to_recipe(reduced.model), reduced.inputs, reduced.detail)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--faults", default="", help="only those with this in their name")
    parser.add_argument("--show", action="store_true", help="print the reduced recipes")
    choices = parser.parse_args()
    results = [
        trial(path, name, choices.show)
        for path in choices.models or [SHARED / "corpus/models" / name for name in NETWORKS]
        for name, fault in FAULTS.items()
        if choices.faults in name and fault.positions(chef.load(path).graphs[0])
    ]
    print(f"{sum(results)} of {len(results)}")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
