"""How many models the interpreter runs as another runtime does.

python -m benchmarks.agreement [--on RUNTIME] [--seeds N | --stored] [--every N] [PATH | WORD]...

PATH is a model, a folder or a zip of them. With none, the corpus is surveyed: only the files whose
path has one of the words, if any are given. Each model is judged as by `tflchef verify --against`.
With --stored, it runs three times in a row on the inputs in the .npz beside it instead.
"""

import argparse
import collections
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import chef
from chef.analysis.validator import findings_of
from chef.interpreter.input_files import as_input
from chef.interpreter.inputs import input_tensors
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import Call, RuntimeFaultError
from chef.verification.rig import Reference, Rig, has_chance
from chef.verification.second_opinion import SecondOpinion
from chef.verification.seeded_runs import SeededRuns
from chef.verification.verdict import allowances, explained, first_difference
from tests.support import corpus

PATIENCE_SECONDS = 60
LARGE = 10


def judge(path: Path, runtime: Isolated, seed: int, folder: str) -> tuple[str, str]:
    """agrees, differs, refused (by us), or no-oracle where the runtime gave no answer."""
    reference = Reference(runtime.runtime.arithmetic, seed)
    try:
        model = chef.load(path)
        runs = SeededRuns(model, reference, findings_of(model, reference.arithmetic))
        if excuses := runs.excuses():
            return "refused", excuses
        second = SecondOpinion(Rig(runtime, reference), runs, None, str(path), folder)
        agrees, detail = second.verdict()
    except RuntimeFaultError as fault:
        return "no-oracle", str(fault)
    except chef.ChefError as error:
        return "refused", error.cause()
    return "agrees" if agrees else "differs", detail


def judge_stored(path: Path, runtime: Isolated) -> tuple[str, str]:
    """Also by-operator where only each operator agrees, and by-chance for unseeded ones."""
    rig = Rig(runtime, Reference(runtime.runtime.arithmetic))
    try:
        model, stored = chef.load(path), np.load(path.with_suffix(".npz"))
        inputs = []
        for position, tensor in enumerate(input_tensors(model.graphs[0])):
            values = stored[f"arr_{position}"]
            bits = tensor.type == "BFLOAT16"
            inputs.append(
                values.view(tensor.dtype) if bits else as_input(values, tensor, str(path))
            )
        calls = [Call(inputs)] * 3
        ours = rig.reference.outputs(model, calls)
        theirs = rig.run(str(path), calls, ours)
    except RuntimeFaultError as fault:
        return "no-oracle", str(fault)
    except chef.ChefError as error:
        return "refused", error.cause()
    difference = first_difference(model, calls, ours, theirs, allowances(rig, model, calls))
    failure = difference and explained(rig, model, calls, theirs, difference)
    if difference and not failure:
        return "by-chance" if has_chance(model) else "by-operator", str(difference)
    return ("differs", failure.detail) if failure else ("agrees", "")


def models(words: list[str], folder: str) -> Iterator[tuple[Path, list[str]]]:
    """Each model, with the groups that it counts in."""
    paths = [Path(word) for word in words if Path(word).suffix or Path(word).is_dir()]
    if paths and all(path.exists() for path in paths):
        for path in paths:
            if path.suffix == ".zip":
                with zipfile.ZipFile(path) as archive:
                    archive.extractall(path := Path(folder, path.stem))
            found = sorted(path.rglob("*.tflite")) if path.is_dir() else [path]
            yield from ((model, []) for model in found)
        return
    for kind in ("models", "recipes"):
        for row in corpus(kind):
            path = row["path"].with_suffix(".tflite")
            if row["litert_ref"] == "ok" and any(word in str(path) for word in words or [""]):
                large = int(row.get("operators", 0)) >= LARGE
                yield path, [kind, *[f"models of {LARGE} or more operators"] * large]


def main() -> int:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--on", default="litert")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--stored", action="store_true")
    parser.add_argument("--every", type=int, default=1, help="take only each Nth model")
    choices = parser.parse_args()
    tallies: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    with (
        chef.open_runtime(choices.on, PATIENCE_SECONDS) as runtime,
        tempfile.TemporaryDirectory() as folder,
    ):
        for path, groups in list(models(choices.words, folder))[:: choices.every]:
            for seed in range(choices.seeds):
                if choices.stored:
                    outcome, detail = judge_stored(path, runtime)
                else:
                    outcome, detail = judge(path, runtime, seed, folder)
                if outcome != "agrees":
                    print(f"{outcome:10}{path.parent.name}/{path.stem}, seed {seed}: {detail}")
                    sys.stdout.flush()
                    break
            for group in ("all", *groups):
                tallies[group][outcome] += 1
    for group, tally in sorted(tallies.items()):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in tally.most_common())
        print(f"{group}: {tally['agrees'] / tally.total():.1%} of {tally.total()} ({counts})")
    return int(tallies["all"]["differs"] > 0)


if __name__ == "__main__":
    sys.exit(main())
