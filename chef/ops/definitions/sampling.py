"""Random numbers. An operator with seeds of its own gives LiteRT's sequence."""

import hashlib
import math
from collections.abc import Callable
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels import random_bits
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types
from chef.ops.definitions._moving import input_rank
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    declared_type,
    dtype,
    outputs_if_deferred,
    require,
    require_rank,
    require_type,
    sizes,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import SHAPE, Operand, Role
from chef.ops.support import Kernel, Support

# A call of MULTINOMIAL moves the counter on by this much for each sample, though it uses less.
_BLOCKS_A_SAMPLE = 512
_BYTES_A_VALUE = 32
_BIT_TYPES = (*INDICES, "UINT32", "UINT64")


def _seeds(node: Node) -> list[int]:
    """LiteRT keeps only 32 bits of each, with their sign."""
    return [(seed + 2**31) % 2**32 - 2**31 for seed in (node.options.seed, node.options.seed2)]


def _is_unseeded(node: Node) -> bool:
    return not any(_seeds(node))


def _source(node: Node, words: int, advance: int) -> Callable[[], Array]:
    """Gives so many words each time, and then moves the operator's counter on."""
    node.settings.require_memory(_BYTES_A_VALUE * words)
    state, (key, upper) = node.settings.shared.state, _seeds(node)
    place = ("random", node.model.graphs.index(node.graph), node.operator.outputs[0])
    if _is_unseeded(node):
        digest = hashlib.sha256(f"{node.settings.seed}/{place[1]}/{place[2]}".encode()).digest()
        key, upper = int.from_bytes(digest[:8], "little"), int.from_bytes(digest[8:16], "little")

    def draw() -> Array:
        counter = state.get(place, 0)
        state[place] = counter + advance
        return random_bits.philox(key, counter, upper, -(-words // 4))

    return draw


def _infer_random(node: Node) -> Spec:
    require_rank(node.input(0), 1, 1, "the shape")
    require_type(node.input(0), INDICES, "the shape")
    outputs_if_deferred(node, 0, "FLOAT32")
    return Spec("FLOAT32", sizes(node, 0, "the shape"))


def _distribution(name: str, transform: Callable[[Array], Array], *, exact: bool) -> Definition:
    def prepare(node: Node) -> Kernel:
        shape = node.output().shape
        count = math.prod(shape)
        draw = _source(node, count, -(-count // 4))
        return lambda _shape: transform(draw())[:count].reshape(shape)

    return Definition(
        name,
        _infer_random,
        prepare,
        INDICES,
        (SHAPE,),
        litert=Support(("INT32",)),
        stateful=True,
        unrepeatable=_is_unseeded,
        exact=exact,
    )


def _infer_multinomial(node: Node) -> Spec:
    logits = node.input(0)
    require_type(logits, FLOAT, "the logits")
    require_rank(logits, 2, 2, "the logits")
    require(logits.shape[1], "the logits must have a class")
    output = Spec(declared_type(node, "INT64"), ())
    require_type(output, INDICES, "the output")
    return output._replace(shape=(logits.shape[0], *sizes(node, 1, "the number of samples", 1)))


def _prepare_multinomial(node: Node) -> Kernel:
    (rows, samples), result_type = node.output().shape, dtype(node.output())
    if not rows * samples:
        return lambda *_: np.empty((rows, samples), result_type)
    node.settings.require_memory(_BYTES_A_VALUE * math.prod(node.input(0).shape))
    draw = _source(node, 2 * rows * samples, rows * -(-samples // 4) * 4 * _BLOCKS_A_SAMPLE)

    def kernel(logits: Array, _samples: Array) -> Array:
        words = draw()[: 2 * rows * samples].reshape(rows, -1)
        return random_bits.categories(logits, words).astype(result_type)

    return kernel


@ranked(2, 2)
def _draw_multinomial(dice: Random, x: Flow) -> Drawn:
    seeds = {"seed": dice.randint(1, 999), "seed2": dice.randint(0, 999)}
    return Drawn([x, ints(dice.randint(1, 5))], seeds, output_type="INT32")


def _infer_bits(node: Node) -> list[Spec]:
    state, bits, algorithm = node.input(0), node.output(1), node.options.algorithm
    require_type(state, ("UINT64",), "the state")
    require_type(bits, _BIT_TYPES, "output 1")
    if not isinstance(algorithm, str):
        raise InvalidError(f"no algorithm has the number {algorithm}")
    lengths = "2" if algorithm == "THREEFRY" else "2 or 3"
    problem = f"the state must be a vector of {lengths} values, not of shape {list(state.shape)}"
    require(state.shape == (2,) or (state.shape == (3,) and algorithm != "THREEFRY"), problem)
    return [Spec("UINT64", state.shape), Spec(bits.type, bits.shape)]


def _prepare_bits(node: Node) -> Kernel:
    shape, result_type = node.output(1).shape, dtype(node.output(1))
    words = math.prod(shape) * result_type.itemsize // 4
    threefry = node.options.algorithm == "THREEFRY"
    blocks = -(-words // (2 if threefry else 4))

    def kernel(state: Array) -> list[Array]:
        key, counter, *upper = state.tolist()
        if threefry:
            bits = random_bits.threefry(key, counter, blocks)
        else:
            bits = random_bits.philox(key, counter, upper[0] if upper else key, blocks)
        following = np.array([key, (counter + blocks) % 2**64, *upper], np.uint64)
        return [following, bits[:words].view(result_type).reshape(shape)]

    return kernel


DEFINITIONS = [
    _distribution("RANDOM_UNIFORM", random_bits.uniform, exact=True),
    _distribution("RANDOM_STANDARD_NORMAL", random_bits.normal, exact=False),
    Definition(
        "MULTINOMIAL",
        _infer_multinomial,
        _prepare_multinomial,
        FLOAT,
        (Operand("logits"), Operand("number of samples", Role.SHAPE)),
        draw=_draw_multinomial,
        litert=Support(
            checks=(
                input_types(1, "the number of samples", "INT32"),
                input_rank(1, "the number of samples", 0),
            )
        ),
        stateful=True,
        unrepeatable=_is_unseeded,
    ),
    Definition(
        "STABLEHLO_RNG_BIT_GENERATOR",
        _infer_bits,
        _prepare_bits,
        ("UINT64",),
        (Operand("state"),),
        outputs=2,
    ),
]
