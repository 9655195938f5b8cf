"""Features of text: the n-grams of a sentence, and hashes that keep like inputs alike."""

import math
import re
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.fingerprint import fingerprints
from chef.model import dtypes
from chef.ops.definition import Definition
from chef.ops.definitions._moving import WORDS, none_left_out
from chef.ops.definitions._simple import (
    FLOAT,
    outputs_if_deferred,
    require,
    require_rank,
    require_shape,
    require_type,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import INPUT, Operand, Role, learned
from chef.ops.support import Kernel, Support

_MOST_BITS = 32
_LONGEST_EXAMPLE = 8
_KEYS_AT_ONCE = 1 << 13
# What Python needs for a short string, and an array for its place.
_BYTES_A_STRING = 48


def _words(sentence: bytes) -> list[bytes]:
    """As LiteRT splits: it never takes the first byte for a space, and so loses the first word."""
    if sentence[:1].isspace():
        rest = re.search(rb"\s", sentence[1:])
        return sentence[1 + rest.end() :].split() if rest else [sentence]
    return sentence.split()


def _grams(count: int, size: int, skip: int, shorter: bool) -> Iterator[Sequence[int]]:
    """The places of each n-gram's words. One comes after all that begin with it."""
    pending: list[tuple[tuple[int, ...], bool]] = [((n,), False) for n in reversed(range(count))]
    while pending:
        gram, extended = pending.pop()
        if extended or len(gram) == size:
            yield gram
            continue
        if shorter:
            pending.append((gram, True))
        # Without the shorter ones, a gram that can no longer be completed is not followed.
        end = min(gram[-1] + skip + 2, count if shorter else count - (size - len(gram)) + 1)
        pending += [((*gram, n), False) for n in reversed(range(gram[-1] + 1, end))]


@once_a_node
def _sentence(node: Node) -> list[bytes]:
    words = _words(node.value(0).item(0))
    return words if len(words) >= node.options.ngram_size else []


def _gram_count(node: Node) -> int:
    """Worked out without making them, since a short sentence can have very many."""
    options, count = node.options, len(_sentence(node))
    # How many grams of the length so far end at each word, but for those that cannot be completed.
    spare = count if options.include_all_ngrams else count - options.ngram_size + 1
    ending, total = np.ones(max(spare, 0)), 0.0
    for _ in range(options.ngram_size - 1 if count else 0):
        total += ending.sum() * options.include_all_ngrams
        node.settings.require_memory(int(total + ending.sum()) * _BYTES_A_STRING)
        sums = ending.cumsum()[: len(ending) - options.include_all_ngrams]
        ending = sums.copy()
        ending[options.max_skip_size + 1 :] -= sums[: -options.max_skip_size - 1]
    return int(total + ending.sum())


def _infer_skip_gram(node: Node) -> Spec:
    require_type(node.input(0), ("STRING",), "the input")
    require(all(node.input(0).shape), "the input must have a sentence")
    for option, least in (("ngram_size", 1), ("max_skip_size", 0)):
        value = getattr(node.options, option)
        require(value >= least, f"{option} must be at least {least}, not {value}")
    outputs_if_deferred(node, 0, "STRING")
    return Spec("STRING", (_gram_count(node),))


def _prepare_skip_gram(node: Node) -> Kernel:
    options, words, (count,) = node.options, _sentence(node), node.output().shape
    longest = sum(sorted(map(len, words))[-options.ngram_size :]) + options.ngram_size
    node.settings.require_memory(count * (longest + _BYTES_A_STRING))
    shape = len(words), options.ngram_size, options.max_skip_size, options.include_all_ngrams
    return lambda _: np.array([b" ".join([words[n] for n in g]) for g in _grams(*shape)], object)


def _some_sentence(node: Node, dice: Random) -> bytes:
    count = min(node.options.ngram_size, _LONGEST_EXAMPLE) + dice.randint(1, 4)
    return b" ".join(b"word%d" % dice.randrange(1000) for _ in range(count))


def _infer_projection(node: Node) -> Spec:
    seeds, items, weights = node.input(0), node.input(1), node.optional_input(2)
    require_type(seeds, FLOAT, "the seeds")
    require_rank(seeds, 2, 2, "the seeds")
    hashes, bits = seeds.shape
    require(bits <= _MOST_BITS, f"a hash has at most {_MOST_BITS} bits, not {bits}")
    require_rank(items, 1)
    require(items.shape[0], "the input must have an item")
    if weights is not None:
        require_type(weights, FLOAT, "the weights")
        require_shape(weights, items.shape[:1], "the weights")
    if node.options.type not in ("SPARSE", "DENSE"):
        raise InvalidError(f"its type must be SPARSE or DENSE, not {node.options.type}")
    return Spec("INT32", (hashes * bits if node.options.type == "DENSE" else hashes,))


def _signs(seeds: Array, items: Array, weights: Array | None) -> Array:
    """For each seed, whether the hashes of that seed with each item have a positive sum."""
    keys = np.empty((len(seeds), len(items), 4 + items.shape[1]), np.uint8)
    keys[..., :4], keys[..., 4:] = dtypes.bytes_of(seeds).reshape(-1, 1, 4), items
    hashes = fingerprints(keys.reshape(-1, keys.shape[2])).view(np.int64)
    scores = hashes.reshape(len(seeds), -1).astype(np.float64)
    return (scores if weights is None else scores * weights).cumsum(1)[:, -1] > 0


def _prepare_projection(node: Node) -> Kernel:
    (hashes, bits), type, count = node.input(0).shape, node.input(1).type, node.input(1).shape[0]
    step, dense = math.ceil(_KEYS_AT_ONCE / count), node.options.type == "DENSE"

    def kernel(seeds: Array, x: Array, weights: Array | None = None) -> Array:
        # An item is an equal share of the stored bytes, even if those are a table of strings.
        raw, seeds = dtypes.encode(x, type), seeds.ravel()
        items = raw[: len(raw) // count * count].reshape(count, -1)
        node.settings.require_memory(min(step, len(seeds)) * (3 * raw.size + 400 * count))
        signs = np.zeros(len(seeds), np.int32)
        for start in range(0, len(seeds), step):
            signs[start : start + step] = _signs(seeds[start : start + step], items, weights)
        if dense:
            return signs
        numbers = signs.reshape(hashes, bits) @ (1 << np.arange(bits, dtype=np.int64)[::-1])
        # C takes a shift by 32 for one by 0.
        return np.asarray(numbers + (np.arange(hashes) << bits % 32)).astype(np.int32)

    return kernel


@ranked(1, 3)
def _draw_projection(dice: Random, x: Flow) -> Drawn:
    seeds = Learned((dice.randint(1, 3), dice.randint(1, 4)), "FLOAT32")
    weights = [Learned(x.shape[:1], "FLOAT32")] * dice.randint(0, 1)
    return Drawn([seeds, x, *weights], {"type": dice.choice(("SPARSE", "DENSE"))})


DEFINITIONS = [
    Definition(
        "SKIP_GRAM",
        _infer_skip_gram,
        _prepare_skip_gram,
        ("STRING",),
        (Operand("sentence", example=_some_sentence),),
    ),
    Definition(
        "LSH_PROJECTION",
        _infer_projection,
        _prepare_projection,
        (*WORDS, "STRING"),
        (Operand("seeds", Role.SETTING), INPUT, learned("weights", optional=True)),
        main_input=1,
        draw=_draw_projection,
        litert=Support(checks=(none_left_out,)),
        jumps=True,
    ),
]
