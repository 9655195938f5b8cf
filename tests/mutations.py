"""Damage models and recipes at random. Each result must work, or raise ChefError."""

import contextlib
import random
import re
import warnings

import chef
from tests.support import ROOT

MAX_BYTES = 1 << 24
WORDS = [
    *b'0 -1 1 2 3 255 2147483647 -2147483648 99999999999999999 1e39 nan 0.5 "" auto null'.split(),
    *b"{ } [ ] {} [] , : &a *a <<: # ' \\ STRING INT4 BOOL RESOURCE Custom While #7 \xff".split(),
    *b"operand operation shape data filler quant options sparsity make_sparse: graph input".split(),
]


def seeds():
    """Pairs of a kind, which is model, yaml or text, and content."""
    stored = ROOT / "tests/stored/version1/model.tflite"
    models = [chef.load(path) for path in [stored, *sorted((ROOT / "recipes").glob("*.yaml"))]]
    found = [("yaml", path.read_bytes()) for path in sorted((ROOT / "recipes").glob("*.yaml"))]
    for model in models:
        found.append(("model", chef.to_bytes(model)))
        found += [(kind, chef.to_recipe(model, kind).encode()) for kind in ("yaml", "text")]
    return found


def mutated(kind, content, rng):
    if kind == "model":
        data = bytearray(content)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at] = rng.choice([0, 1, 255, 128, rng.randrange(256), data[at] ^ 4])
        return bytes(data[: rng.randrange(len(data))] if rng.random() < 0.05 else data)
    tokens = re.findall(rb"[\w.-]+|\s+|.", content, re.DOTALL)
    places = [i for i, token in enumerate(tokens) if not token.isspace()]
    for _ in range(rng.randint(1, 2)):
        at = rng.choice(places)
        alike = [t for t in [*tokens, *WORDS] if t[:1].isdigit() == tokens[at][:1].isdigit()]
        tokens[at] = rng.choice([b"", rng.choice(WORDS), *rng.choices(alike, k=4)])
    return b"".join(tokens)


def exercise(kind, content):
    """Do everything that users do with a file; True if it could be read."""
    from chef.interpreter.inputs import seeded_inputs
    from chef.reports.mermaid import flowchart

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            if kind == "model":
                model = chef.load(content)
            else:
                model = chef.from_recipe(content, kind, max_bytes=MAX_BYTES)
        except chef.ChefError:
            return False
        chef.check(model), chef.info(model), flowchart(model)
        with contextlib.suppress(chef.ChefError):
            interpreter = chef.Interpreter(model, 1, max_bytes=MAX_BYTES, max_iterations=100)
            interpreter.run(seeded_inputs(interpreter.graph, 0, MAX_BYTES))
        with contextlib.suppress(chef.ChefError):
            chef.to_bytes(chef.extract(model, ops=slice(0, 1)))
        try:
            written = chef.load(chef.to_bytes(model))
        except chef.ChefError:
            return True
        for spelling in ("yaml", "text"):
            again = chef.from_recipe(chef.to_recipe(written, spelling), spelling)
            assert chef.diff(written, chef.to_bytes(again)) == []
    return True


def survey(originals, count, seed):
    """How many of `count` mutations could be read."""
    rng = random.Random(seed)
    chosen = (rng.choice(originals) for _ in range(count))
    return sum(exercise(kind, mutated(kind, content, rng)) for kind, content in chosen)
