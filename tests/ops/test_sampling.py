"""Random operators, against LiteRT."""

import numpy as np
import pytest

import chef
from tests.ops.differential import Out, assert_agrees, build, ints, random_shape, trials
from tests.support import litert_interpreter


def three_runs(model, feeds):
    ours, theirs = chef.Interpreter(model), litert_interpreter(chef.to_bytes(model))
    for _ in range(3):
        for index, value in zip(model.graphs[0].inputs, feeds):
            theirs.set_tensor(index, value)
        theirs.invoke()
        yield ours.run(feeds)[0], theirs.get_tensor(model.graphs[0].outputs[0])


@pytest.mark.parametrize("seeds", [(7, 0), (0, 9), (-3, 1 << 40)])
@pytest.mark.parametrize(
    ("name", "slack"), [("RANDOM_UNIFORM", 0), ("RANDOM_STANDARD_NORMAL", 1e-6)]
)
def test_seeded_sequences_equal_literts(name, slack, seeds):
    for shape in ((3, 2), (1,), (40_002,)):
        model, feeds = build(name, [ints(*shape)], "FLOAT32", seed=seeds[0], seed2=seeds[1])
        for ours, theirs in three_runs(model, feeds):
            np.testing.assert_allclose(ours, theirs, rtol=slack, atol=slack)


@pytest.mark.parametrize("type", ["INT32", "INT64"])
def test_multinomial(type):
    for rng in trials(8):
        logits = rng.normal(0, 2, random_shape(rng, 2, 2, 9)).astype(np.float32)
        logits[rng.random(logits.shape) < 0.2] = rng.choice([-np.inf, np.inf, np.nan])
        inputs = [logits, np.int32(rng.integers(1, 10))]
        for ours, theirs in three_runs(*build("MULTINOMIAL", inputs, type, seed=5)):
            np.testing.assert_array_equal(ours, theirs, strict=True)


def test_without_seeds_they_follow_the_interpreter_s():
    model, _ = build("RANDOM_UNIFORM", [ints(50)], "FLOAT32")

    def two_runs(interpreter):
        return [interpreter.run([])[0].tolist() for _ in range(2)]

    interpreter = chef.Interpreter(model, seed=4)
    first, second = two_runs(interpreter)
    assert first != second and 0 <= min(first) < max(first) < 1
    interpreter.reset()
    assert two_runs(interpreter) == two_runs(chef.Interpreter(model, seed=4)) == [first, second]
    assert first not in two_runs(chef.Interpreter(model, seed=5))


def test_the_memory_limit_holds():
    model, _ = build("RANDOM_UNIFORM", [ints(1 << 20, 1 << 10)], "FLOAT32")
    with pytest.raises(chef.ChefError, match="max_bytes"):
        chef.Interpreter(model, max_bytes=1 << 20)


@pytest.mark.parametrize(
    ("algorithm", "length"), [("THREEFRY", 2), ("PHILOX", 2), ("PHILOX", 3), ("DEFAULT", 3)]
)
@pytest.mark.parametrize("type", ["UINT32", "INT64"])
def test_bit_generator(algorithm, length, type):
    for number, rng in enumerate(trials(4)):
        state = rng.integers(0, 2**64, length, np.uint64)
        state[1] = (state[1], 2**64 - 2, 2**32 - 1)[number % 3]
        outputs = [Out("UINT64", shape=(length,)), Out(type, shape=random_shape(rng))]
        assert_agrees("STABLEHLO_RNG_BIT_GENERATOR", [state], outputs, algorithm=algorithm)
