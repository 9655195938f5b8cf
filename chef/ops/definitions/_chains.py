"""Runs of operators that networks are made of, and that compilers look for and fuse."""

import math
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple

import numpy as np

from chef.ops.drawing import Drawn, Flow, Learned, ints

Join = Callable[[Random, Sequence[Flow]], Drawn | None]
"""Like a definition's `draw`. It gets the chain's input, and then each result so far."""


class Link(NamedTuple):
    """One operator of a chain. Without a `join`, it is drawn as its definition says."""

    name: str
    join: Join | None = None
    # It is drawn without a fused activation, which would keep a compiler from fusing more.
    linear: bool = False


Chain = tuple[Link, ...]


def _with_earlier(name: str, position: int) -> Link:
    return Link(name, lambda _, seen: Drawn([seen[-1], seen[position]]))


def _with_number(name: str, number: float) -> Link:
    return Link(name, lambda _, seen: Drawn([seen[-1], np.array(number, np.float32)]))


def _by_channel(name: str) -> Link:
    return Link(name, lambda _, seen: Drawn([seen[-1], Learned(seen[-1].shape[-1:])]))


def _same_size(dice: Random, seen: Sequence[Flow]) -> Drawn | None:
    x, taps = seen[-1], dice.choice((1, 3))
    weights = Learned((*x.shape[-1:], taps, taps, *x.shape[-1:]))
    return Drawn([x, weights, Learned(x.shape[-1:])], {"padding": "SAME"}) if x.shape else None


def _image_margins(dice: Random, seen: Sequence[Flow]) -> Drawn:
    margins = [[dice.randint(0, 1), 1] for _ in range(2)]
    return Drawn([seen[-1], ints([[0, 0], *margins, [0, 0]])])


def _into_batches(_dice: Random, seen: Sequence[Flow]) -> Drawn:
    margins = [[0, size % 2] for size in seen[-1].shape[1:-1]]
    return Drawn([seen[-1], ints([2, 2]), ints(margins)])


def _out_of_batches(_dice: Random, seen: Sequence[Flow]) -> Drawn:
    crops = [[0, size % 2] for size in seen[0].shape[1:-1]]
    return Drawn([seen[-1], ints([2, 2]), ints(crops)])


def _mean(*axes: int) -> Link:
    return Link("MEAN", lambda _, seen: Drawn([seen[-1], ints(axes)], {"keep_dims": True}))


_LAYERS = [Link(name, linear=True) for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")]
_KEEPING = Link("CONV_2D", _same_size)
_MARGINS = Link("PAD", _image_margins)
_OVER_ROOT = (
    *(_with_earlier("MUL", -1), _mean(-1), _with_number("ADD", 0.25)),
    Link("RSQRT", lambda _, seen: Drawn([seen[-1]])),
    _with_earlier("MUL", -5),
)

CHAINS: tuple[Chain, ...] = (
    # A layer with its activation, its bias or its batch normalization still outside it.
    *((layer, Link(name)) for layer, name in zip(_LAYERS, ("RELU6", "RELU_N1_TO_1", "RELU"))),
    *((layer, _by_channel("ADD")) for layer in _LAYERS),
    *((layer, _by_channel("MUL"), _by_channel("ADD"), Link("RELU")) for layer in _LAYERS),
    *((_MARGINS, Link(name)) for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D")),
    (Link("DEPTHWISE_CONV_2D"), Link("CONV_2D"), Link("AVERAGE_POOL_2D")),
    # Residual blocks, squeeze-and-excite, and a dilated convolution as TensorFlow writes it.
    (_KEEPING, _with_earlier("ADD", 0)),
    (_KEEPING, Link("RELU"), _KEEPING, _with_earlier("ADD", 0)),
    (_mean(1, 2), _KEEPING, Link("LOGISTIC"), _with_earlier("MUL", 0)),
    (
        Link("SPACE_TO_BATCH_ND", _into_batches),
        _KEEPING,
        Link("BATCH_TO_SPACE_ND", _out_of_batches),
    ),
    # Swish, hard swish, leaky ReLU, a clamp and softsign, written out.
    (Link("LOGISTIC"), _with_earlier("MUL", 0)),
    (_with_number("ADD", 3), Link("RELU6"), _with_earlier("MUL", 0), _with_number("MUL", 1 / 6)),
    (_with_number("MUL", 0.2), _with_earlier("MAXIMUM", 0)),
    (_with_number("MINIMUM", 0.5), _with_number("MAXIMUM", -0.5)),
    (Link("ABS"), _with_number("ADD", 1), Link("DIV", lambda _, seen: Drawn([seen[0], seen[-1]]))),
    # RMS and layer normalization, and attention.
    _OVER_ROOT,
    (_mean(-1), Link("SUB", lambda _, seen: Drawn([seen[0], seen[-1]])), *_OVER_ROOT),
    (Link("BATCH_MATMUL"), _with_number("MUL", 0.5), Link("SOFTMAX"), Link("BATCH_MATMUL")),
    # Movements that cancel, merge or vanish into a layer.
    (Link("TRANSPOSE"), Link("TRANSPOSE")),
    (Link("RESHAPE"), Link("RESHAPE")),
    (Link("TRANSPOSE"), Link("BATCH_MATMUL")),
    (Link("RESHAPE"), Link("FULLY_CONNECTED"), Link("SOFTMAX")),
)


def positive_chains(reach: float) -> tuple[Chain, ...]:
    """Ways from values of about this size to positive ones, which stay so when quantized."""
    least = math.ldexp(1, math.frexp(reach)[1] - 3)
    return (_with_number("MAXIMUM", least),), (Link("ABS"), _with_number("ADD", least))
