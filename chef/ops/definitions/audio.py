"""TensorFlow's audio features, which LiteRT has as custom operators."""

import math
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError
from chef.kernels import audio
from chef.ops.definition import Definition
from chef.ops.definitions._simple import (
    FLOAT,
    require,
    require_rank,
    require_single,
    require_type,
)
from chef.ops.node import Node, Spec
from chef.ops.operands import Operand, Role, positive
from chef.ops.support import Kernel

_SPECTROGRAM_OPTIONS = ("window_size", "stride", "magnitude_squared")
_MFCC_OPTIONS = (
    *("lower_frequency_limit", "upper_frequency_limit"),
    *("filterbank_channel_count", "dct_coefficient_count"),
)


def _whole_options(node: Node, names: tuple[str, ...]) -> list[int]:
    """LiteRT drops their fractions, and takes 0 for one that is left out."""
    given = node.custom_options
    try:
        return [int(given.get(name, 0)) for name in names]
    except (OverflowError, TypeError, ValueError):
        raise InvalidError(f"its custom options {', '.join(names)} must be numbers") from None


def _infer_spectrogram(node: Node) -> Spec:
    window, stride, _ = _whole_options(node, _SPECTROGRAM_OPTIONS)
    require(window >= 2, f"window_size must be at least 2, not {window}")
    require(stride >= 1, f"stride must be at least 1, not {stride}")
    require_rank(node.input(0), 2, 2)
    samples, channels = node.input(0).shape
    frames = max((samples - window) // stride + 1, 0)
    return Spec("FLOAT32", (channels, frames, audio.transform_length(window) // 2 + 1))


def _prepare_spectrogram(node: Node) -> Kernel:
    length, stride, squared = _whole_options(node, _SPECTROGRAM_OPTIONS)
    window = audio.hann_window(length)

    def kernel(samples: Array) -> Array:
        power = audio.power_spectrogram(samples, window, stride)
        return power if squared else np.sqrt(power, out=power)

    return kernel


def _infer_mfcc(node: Node) -> Spec:
    lowest, highest, channels, coefficients = _whole_options(node, _MFCC_OPTIONS)
    require(0 <= lowest < highest, f"no band lies between the limits {lowest} and {highest}")
    problem = f"dct_coefficient_count must be from 1 to filterbank_channel_count, {channels}"
    require(1 <= coefficients <= channels, f"{problem}, not {coefficients}")
    require_rank(node.input(0), 3, 3, "the spectrogram")
    require(node.input(0).shape[2] >= 2, "the spectrogram must have at least 2 frequencies")
    require_type(node.input(1), ("INT32",), "the sample rate")
    require_single(node.input(1), "the sample rate")
    return Spec("FLOAT32", (*node.input(0).shape[:2], coefficients))


def _prepare_mfcc(node: Node) -> Kernel:
    lowest, highest, channels, coefficients = _whole_options(node, _MFCC_OPTIONS)
    (*frames, bins), rate = node.input(0).shape, node.value(1).item()
    if rate < 1 or audio.used_bins(bins, rate, lowest, highest).stop > bins:
        needed = f"needs a sample rate of at least {2 * highest}, not {rate}"
        raise ChefError(f"upper_frequency_limit {highest} {needed}")
    node.settings.require_memory(24 * channels * (bins + coefficients + math.prod(frames)))
    filters = audio.mel_filters(bins, rate, lowest, highest, channels)
    basis, used = audio.cosine_basis(channels, coefficients), filters.any(1)
    filters = filters[used]
    return lambda power, _: audio.cepstra(power[..., used], filters, basis)


def _usual_rate(node: Node, _dice: Random) -> int:
    return max(16000, 2 * _whole_options(node, _MFCC_OPTIONS)[1])


DEFINITIONS = [
    Definition(
        "AudioSpectrogram",
        _infer_spectrogram,
        _prepare_spectrogram,
        FLOAT,
        (Operand("samples"),),
        custom_options=_SPECTROGRAM_OPTIONS,
        scratch=64,
    ),
    Definition(
        "Mfcc",
        _infer_mfcc,
        _prepare_mfcc,
        FLOAT,
        (
            Operand("spectrogram", domain=positive),
            Operand("sample rate", Role.SETTING, example=_usual_rate),
        ),
        custom_options=_MFCC_OPTIONS,
        scratch=16,
    ),
]
