"""How many corpus models the interpreter runs as LiteRT's reference kernels do.

python -m benchmarks.agreement [WORD...]    only the files whose path has one of the words
"""

import collections
import multiprocessing
import os
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import chef
from chef.arrays import Array
from chef.model import Tensor
from chef.model.dtypes import integer_range, is_float
from tests.support import corpus, litert_interpreter

TOLERANCE = 1e-3
# Several runs in a row, so that variables are compared too.
RUNS = 3
PATIENCE_SECONDS = 20
LARGE = 10


class Verdict(NamedTuple):
    """`outcome` is agrees, refused, differs, or no-oracle where LiteRT gave no answer."""

    outcome: str
    detail: str = ""


def sample(tensor: Tensor, rng: np.random.Generator, attempt: int = 0) -> Array:
    """Quantized inputs span their range. Other integers are indices or sizes, and stay small.

    Later attempts are for operators that refuse some values, such as negative ones.
    """
    shape = tensor.shape or ()
    if tensor.data is not None:
        stored = tensor.data
        return tensor.sparsity.densify(stored, shape) if tensor.sparsity else stored
    if tensor.type == "STRING":
        return np.full(shape, b"text", object)
    limits = integer_range(tensor.type)
    if limits and tensor.type in ("INT8", "UINT8", "INT16"):
        low = limits[0] if attempt == 0 else limits[1] // 2
        return np.asarray(rng.integers(low, limits[1], shape, tensor.dtype, endpoint=True))
    if limits or tensor.type == "BOOL":
        low, high = [(0, 1), (1, 1), (0, 0), (2, 2)][attempt]
        return np.asarray(rng.integers(low, high, shape, endpoint=True)).astype(tensor.dtype)
    return np.asarray(rng.uniform(-1 if attempt == 0 else 0.1, 1, shape)).astype(tensor.dtype)


def difference(ours: Array, theirs: Array, exact: bool) -> str | None:
    if ours.dtype.kind == "O":
        return None if ours.ravel().tolist() == theirs.ravel().tolist() else "other strings"
    if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
    a, b = ours.astype(np.complex128), theirs.astype(np.complex128)
    finite = np.isfinite(b)
    if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
        return "other infinities or NaNs"
    if not finite.any():
        return None
    span = np.ptp(b[finite].real) or np.abs(b[finite]).max()
    gap = np.abs(a[finite] - b[finite]).max()
    return None if gap <= (0 if exact else TOLERANCE * span) else f"by {gap:.3g} in {span:.3g}"


def _oracle(path: Path, attempt: int, pipe: Connection) -> None:
    """Sends the inputs and outputs of each run. LiteRT may abort, so this is a child process."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    graph, rng, runs = chef.load(path).graphs[0], np.random.default_rng(attempt), []
    interpreter = litert_interpreter(path.read_bytes())
    for _ in range(RUNS):
        inputs = [sample(graph.tensors[index], rng, attempt) for index in graph.inputs]
        for index, value in zip(graph.inputs, inputs):
            if graph.tensors[index].buffer is None:
                interpreter.set_tensor(index, value.astype("S") if value.dtype == object else value)
        interpreter.invoke()
        runs.append((inputs, [interpreter.get_tensor(index) for index in graph.outputs]))
    pipe.send(runs)


def _oracle_runs(path: Path) -> Any:
    for attempt in range(4):
        receiver, sender = multiprocessing.Pipe(duplex=False)
        child = multiprocessing.Process(target=_oracle, args=(path, attempt, sender))
        child.start()
        sender.close()
        try:
            if receiver.poll(PATIENCE_SECONDS):
                return receiver.recv()
        except EOFError:
            continue
        finally:
            child.kill()
            child.join()
    return None


def judge(path: Path) -> Verdict:
    model = chef.load(path)
    exact = not any(is_float(t.type) for graph in model.graphs for t in graph.tensors)
    try:
        interpreter = chef.Interpreter(model)
        runs = _oracle_runs(path)
        if runs is None:
            return Verdict("no-oracle")
        for inputs, expected in runs:
            for number, (ours, theirs) in enumerate(zip(interpreter.run(inputs), expected)):
                if problem := difference(ours, theirs, exact):
                    return Verdict("differs", f"output {number}: {problem}")
    except chef.ChefError as error:
        return Verdict("refused", str(error).removeprefix(f"{path}: "))
    return Verdict("agrees")


def main(words: list[str]) -> int:
    # Forked children then find it loaded.
    import ai_edge_litert.interpreter  # noqa: F401

    tallies: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for kind in ("models", "recipes"):
        for row in corpus(kind):
            path = row["path"].with_suffix(".tflite")
            if row["litert_ref"] != "ok" or not any(word in str(path) for word in words or [""]):
                continue
            verdict = judge(path)
            large = int(row.get("operators", 0)) >= LARGE
            for group in (kind, "all", *[f"models of {LARGE} or more operators"] * large):
                tallies[group][verdict.outcome] += 1
            if verdict.outcome != "agrees":
                print(f"{verdict.outcome:10}{path.parent.name}/{path.stem}: {verdict.detail}")
                sys.stdout.flush()
    for group, tally in sorted(tallies.items()):
        counts = ", ".join(f"{count} {outcome}" for outcome, count in tally.most_common())
        print(f"{group}: {tally['agrees'] / tally.total():.1%} of {tally.total()} ({counts})")
    return int(tallies["all"]["differs"] > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
