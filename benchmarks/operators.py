"""Times every operator alone beside LiteRT's reference kernels, small and large, warm.

python -m benchmarks.operators [--draws N] [--type TYPE] [--size SIZE] [OPERATOR...]

Each case is drawn from the operator's definition. All but the small ones have 100,000 values or
more, and the narrow ones have a short last axis.
"""

import argparse
import sys

import chef
from benchmarks.peer import Pair, apart, first_and_warm
from benchmarks.timing import geometric_mean
from chef.ops.arithmetic import LITERT
from tests.ops.random_cases import forms, random_case

# An operator takes the first shape that suits it.
SHAPES = {
    "small": [(1, 8, 8, 4), (4, 8, 8), (16, 16), (256,), (1, 4, 4, 4, 4)],
    "large": [(1, 56, 56, 32), (8, 100, 128), (400, 256), (102_400,), (1, 16, 20, 20, 16)],
    "narrow": [(1, 192, 192, 3), (1, 25_200, 4), (50_000, 2), (100_003,), (1, 32, 32, 32, 4)],
    "huge": [(1, 257, 257, 21), (12, 384, 384), (32, 32_000), (1 << 20,), (2, 16, 32, 32, 32)],
}
TYPES = ("FLOAT32", "INT8")
OTHER_TYPES = ("INT32", "BOOL", "COMPLEX64")


def measure(name: str, type: str, size: str, draws: int) -> tuple[Pair, str] | None:
    """The draw that fares worst, among those that both can run."""
    timed = []
    for seed in range(4 * draws):
        try:
            case = random_case(name, type, seed, hybrid=False, shapes=SHAPES[size])
            if case and not any(f.severity == "error" for f in chef.check(case.model)):
                warm = first_and_warm(chef.to_bytes(case.model), case.inputs, 2, 0.002)[1]
                graph = case.model.graphs[0]
                shapes = [graph.tensors[i].shape for i in graph.operators[0].inputs if i >= 0]
                timed.append((warm, f"seed {seed}: {' '.join(str(list(s)) for s in shapes[:3])}"))
        except (RuntimeError, chef.ChefError):
            continue
        if len(timed) == draws:
            break
    return min(timed, key=lambda each: each[0].ratio, default=None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--draws", type=int, default=3)
    parser.add_argument("--size", choices=SHAPES, action="append")
    parser.add_argument("--type", action="append", help="of the main input, such as INT16")
    arguments = parser.parse_args()
    chosen = forms(LITERT, arguments.type or TYPES)
    if not arguments.type:
        chosen = {name: types[:1] for name, types in forms(LITERT, OTHER_TYPES).items()} | chosen
    print("| Operator | Type | Size | Reference, ms | ours | ratio | Case |")
    print("|---|---|---|--:|--:|--:|---|")
    for size in arguments.size or ("small", "large"):
        ratios = []
        for name in arguments.operators or sorted(chosen):
            for type in chosen.get(name, ()):
                if worst := apart(name, measure, name, type, size, arguments.draws):
                    ratios.append(worst[0].ratio)
                    print(f"| {name} | {type} | {size} | {worst[0]} | {worst[1]} |", flush=True)
        if ratios:
            mean, slow = geometric_mean(ratios), sum(ratio < 0.5 for ratio in ratios)
            print(f"{size}: {len(ratios)} cases, {mean:.2f}x (geometric mean), {slow} under 0.5x")
    return 0


if __name__ == "__main__":
    sys.exit(main())
