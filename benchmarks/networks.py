"""Times whole networks beside LiteRT's reference kernels: to a first result, and warm.

python -m benchmarks.networks [WORD...]    the corpus's networks whose path has one of the words
python -m benchmarks.networks MODEL...     these files
"""

import sys
from pathlib import Path

import chef
from benchmarks.peer import Pair, apart, first_and_warm
from benchmarks.timing import geometric_mean
from chef.interpreter.inputs import seeded_inputs
from chef.ops.registry import all_definitions
from tests.support import SHARED, corpus

LARGE_SECONDS = 0.005
LEAST_OPERATORS = 5


def measure(path: Path) -> tuple[Pair, Pair]:
    model = chef.load(path)
    return first_and_warm(path.read_bytes(), seeded_inputs(model.graphs[0], 0, model=model))


def networks(words: list[str]) -> list[Path]:
    if words and all(Path(word).is_file() for word in words):
        return [*map(Path, words)]
    paths = [
        row["path"]
        for row in corpus("models")
        if row["litert_ref"] == "ok" and int(row["operators"]) >= LEAST_OPERATORS
    ]
    paths += sorted(SHARED.glob("corpus/modern/*.tflite"))
    return [path for path in paths if any(word in str(path) for word in words or [""])]


def main(words: list[str]) -> int:
    all_definitions()  # imported once, before the children are forked
    groups: dict[str, list[float]] = {"large, first": [], "large, warm": [], "small, warm": []}
    print("| Network | First: reference, ms | ours | ratio | Warm: reference, ms | ours | ratio |")
    print("|---" + "|--:" * 6 + "|")
    for path in networks(words):
        if times := apart(path.stem, measure, path):
            first, warm = times
            print(f"| `{path.stem}` | {first} | {warm} |", flush=True)
            if warm.reference >= LARGE_SECONDS:
                groups["large, first"].append(first.ratio)
                groups["large, warm"].append(warm.ratio)
            else:
                groups["small, warm"].append(warm.ratio)
    for name, ratios in groups.items():
        if ratios:
            mean = f"{geometric_mean(ratios):.2f}x (geometric mean)"
            print(f"{name}: {len(ratios)} networks, {mean}, at least {min(ratios):.2f}x")
    return int(not any(groups.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
