"""What many tests share: the optional corpus, and LiteRT as an oracle."""

import csv
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"

needs_corpus = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared corpus is absent")


def corpus(kind):
    """The index of `models` or `recipes`, each row with its `path`; empty without the corpus."""
    folder = SHARED / "corpus" / kind
    if not folder.is_dir():
        return []
    with open(folder / "INDEX.tsv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [row | {"path": folder / next(iter(row.values()))} for row in rows]


def over_the_corpus(test):
    """Run a test for each `part`, a slice of the corpus.

    The parts are fixed, so the same tests are collected, and show as skipped, without it.
    """
    parts = [pytest.param(slice(i, None, 8), id=f"part{i + 1}of8") for i in range(8)]
    return needs_corpus(pytest.mark.parametrize("part", parts)(test))


def check_each(check, paths):
    """Check every file, and then fail with all that did not pass."""
    assert paths
    failures = []
    for path in paths:
        try:
            check(path)
        except Exception as error:
            failures.append(f"{path}: {type(error).__name__}: {error}")
    assert not failures, "\n".join(failures)


def litert_interpreter(content, resolver="BUILTIN_REF", **arguments):
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=bytes(content),
        experimental_op_resolver_type=OpResolverType[resolver],
        num_threads=1,
        **arguments,
    )
    interpreter.allocate_tensors()
    return interpreter


def run_litert(content, inputs, resolver="BUILTIN_REF"):
    """A model's outputs in LiteRT, by default with its reference kernels."""
    interpreter = litert_interpreter(content, resolver)
    for detail, value in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], np.asarray(value))
    interpreter.invoke()
    return [interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()]
