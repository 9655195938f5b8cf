"""What holds of every definition, shown on the instances that it draws of itself."""

import io
import math
import re
import tokenize
import tracemalloc
from random import Random

import numpy as np
import pytest

import chef
from chef.ops.arithmetic import LITERT
from chef.ops.drawing import Flow, Learned
from chef.ops.node import Node
from chef.ops.registry import all_definitions
from chef.schema.formats import OPERATORS
from tests.ops.differential import Const, build, random_values
from tests.support import ROOT, run_litert

DRAWN = [name for name, definition in all_definitions().items() if definition.draw]


def drawn_model(name, dice, longest=6):
    """A model of one operator in the first type that it takes, and inputs for it."""
    definition, rng = all_definitions()[name], np.random.default_rng(dice.randrange(1000))
    main = next(
        type for type in ("FLOAT32", "INT32", *definition.types) if type in definition.types
    )
    drawn = None
    while drawn is None:
        x = Flow(tuple(dice.randint(1, longest) for _ in range(dice.randint(0, 5))))
        drawn = definition.draw(dice, x)
    inputs = []
    for position, given in enumerate(drawn.inputs):
        if isinstance(given, Flow | Learned):
            values = random_values(rng, getattr(given, "type", None) or main, given.shape, 1)
            if definition.operand(position).domain:
                values = np.asarray(np.abs(values) % 5 + 1, values.dtype)
            inputs.append(values if isinstance(given, Flow) else Const(values))
        else:
            inputs.append(None if given is None else Const(given))
    outputs = [drawn.output_type or main] * drawn.outputs
    model, feeds = build(name, inputs, outputs, **drawn.options)
    graph = model.graphs[0]
    for position in reversed(definition.updates):
        index = graph.operators[0].inputs[position]
        graph.tensors[index].is_variable = True
        del feeds[graph.inputs.index(index)], graph.inputs[graph.inputs.index(index)]
    chef.infer_shapes(model)
    graph.operators[0].version = definition.version(Node.declared(model, graph, graph.operators[0]))
    return model, feeds


@pytest.mark.parametrize("name", DRAWN)
def test_drawn_instances_are_valid_and_agree_with_litert(name):
    in_litert = all_definitions()[name].support(LITERT) is not None
    for seed in range(6):
        model, feeds = drawn_model(name, Random(seed))
        assert chef.check(model, "litert" if in_litert else "circle") == []
        ours = chef.Interpreter(model).run(feeds)
        for got, expected in zip(
            ours, run_litert(chef.to_bytes(model), feeds) if in_litert else ()
        ):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
            np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", DRAWN)
def test_the_memory_limit_counts_temporaries(name):
    for seed in range(200):
        model, feeds = drawn_model(name, Random(seed), longest=30)
        if 100_000 < max(math.prod(t.shape) for t in model.graphs[0].tensors) < 1_000_000:
            break
    chef.Interpreter(model, 1).run(feeds)
    tracemalloc.start()
    try:
        chef.Interpreter(model, 1).run(feeds)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # Kernels that work in bands or tiles hold a few megabytes, however large their operands.
    if peak > 4 << 20:
        with pytest.raises(chef.ChefError, match="max_bytes"):
            chef.Interpreter(model, 1, max_bytes=peak - (4 << 20)).run(feeds)


def test_operators_are_named_only_in_their_definitions():
    homes = ("ops/definitions/", "recipe/operator_names.py", "recipe/custom.py")
    # These are also the names of fused activations, and of a kind of operator.
    names = {*OPERATORS, *all_definitions()} - {"RELU", "RELU6", "RELU_N1_TO_1", "TANH", "CUSTOM"}
    found = []
    for path in (ROOT / "chef").rglob("*.py"):
        if not any(home in path.as_posix() for home in homes):
            tokens = tokenize.generate_tokens(io.StringIO(path.read_text("utf-8")).readline)
            texts = [
                t.string for t in tokens if t.type == tokenize.STRING and '"""' not in t.string
            ]
            found += [
                (path.name, w) for text in texts for w in re.findall(r"\w+", text) if w in names
            ]
    assert found == []


def test_a_user_defines_an_operator_of_their_own():
    model = chef.from_recipe(
        "operand: [{name: x, shape: [3]}, {name: y, shape: [3]}]\ninput: x\noutput: y\n"
        "operation: {type: Custom, custom_code: Scale, input: x, output: y, options: {by: 2.5}}"
    )
    scale = chef.Definition(
        "Scale",
        infer=lambda node: node.input(0),
        prepare=lambda node: lambda x: x * np.float32(node.custom_options["by"]),
    )
    (y,) = chef.Interpreter(model, definitions=[scale]).run([[1, 2, 4]])
    assert y.tolist() == [2.5, 5, 10]
    model.graphs[0].tensor("y").shape = (4,)
    assert [finding.code for finding in chef.check(model, definitions=[scale])] == [
        "shape-mismatch"
    ]
    with pytest.raises(chef.ChefError, match="cannot run Scale"):
        chef.Interpreter(model)
