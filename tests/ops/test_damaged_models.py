"""However a model is damaged, running it gives arrays of the declared types, or a ChefError."""

import contextlib
import warnings

import numpy as np
import pytest

import chef
from chef.model import Quantization
from tests.ops.weighted import pick, seeded, some
from tests.support import corpus, needs_corpus

TYPES = ["FLOAT32", "FLOAT16", "INT8", "UINT8", "INT16", "INT32", "INT64", "BOOL", "STRING"]
TYPES += ["INT4", "RESOURCE", "COMPLEX64", 77]
NUMBERS = [-(2**31), -1, 0, 1, 2, 3, 100, 2**31 - 1]
SCALES = [0, -1, 1e-30, 1e30, np.nan, np.inf, 0.5]


def damage(rng, model):
    graph = pick(rng, *model.graphs)
    if not graph.operators:
        return
    operator = pick(rng, *graph.operators)
    tensor, kind = pick(rng, *graph.tensors), some(rng, 0, 6)
    operands = pick(rng, operator.inputs, operator.outputs)
    if kind == 0:
        tensor.type = pick(rng, *TYPES)
    elif kind == 1:
        shape = list(tensor.shape or ())
        position = some(rng, 0, len(shape))
        shape[position : position + some(rng, 0, 1)] = pick(rng, [], [pick(rng, *NUMBERS)])
        tensor.shape = tuple(shape)
    elif kind == 2:
        scales = [pick(rng, *SCALES)] * some(rng, 0, 3)
        zero_points = [pick(rng, *NUMBERS)] * some(rng, 0, 3)
        tensor.quant = pick(rng, None, Quantization(scales, zero_points, pick(rng, *NUMBERS)))
    elif kind == 3:
        position = some(rng, 0, len(operands))
        index = some(rng, -1, len(graph.tensors))
        operands[position : position + some(rng, 0, 1)] = pick(rng, [], [index])
    elif kind == 4 and operator.options is not None:
        for name, value in operator.options.values().items():
            if type(value) in (int, float, str) and pick(rng, True, False) and "name" not in name:
                setattr(operator.options, name, pick(rng, *NUMBERS))
    elif kind == 5:
        tensor.is_variable = not tensor.is_variable
    else:
        operator.options = None


def run_damaged(rng, path):
    """Whether the damaged model still ran."""
    model = chef.load(path)
    for _ in range(some(rng, 1, 2)):
        damage(rng, model)
    with warnings.catch_warnings(), contextlib.suppress(chef.ChefError):
        warnings.simplefilter("error")
        interpreter = chef.Interpreter(model, max_bytes=1 << 24, max_iterations=20)
        tensors = interpreter.graph.tensors
        inputs = [tensors[index] for index in interpreter.graph.inputs]
        if all(np.prod([max(abs(n), 1.0) for n in t.shape or ()]) < 1e6 for t in inputs):
            values = [np.ones([abs(n) for n in t.shape or ()], t.dtype) for t in inputs]
            for index, value in interpreter.run_all(values).items():
                assert tensors[index].dtype is None or value.dtype == tensors[index].dtype, path
            return True
    return False


def small_models(kind):
    paths = [
        row["path"].with_suffix(".tflite") for row in corpus(kind) if row["litert_ref"] == "ok"
    ]
    return [path for path in paths if path.stat().st_size < 30_000]


@needs_corpus
@pytest.mark.parametrize("kind", ["models", "recipes"])
def test_damage_gives_only_chef_errors(kind):
    rng = seeded(kind)
    ran = [run_damaged(rng, path) for path in small_models(kind) * 2]
    assert any(ran) and not all(ran)
