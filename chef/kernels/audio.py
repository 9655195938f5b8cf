"""Spectrograms and mel-frequency cepstra, worked out in float64 as LiteRT does."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from chef.arrays import Array

_LEAST_ENERGY = 1e-12


def transform_length(window: int) -> int:
    return 1 << (window - 1).bit_length()


def hann_window(length: int) -> Array:
    return np.asarray(0.5 - 0.5 * np.cos(2 * np.pi * np.arange(length) / length))


def power_spectrogram(samples: Array, window: Array, stride: int) -> Array:
    """From samples by channels to channels by frames by frequencies."""
    frames = sliding_window_view(samples.T, len(window), 1)[:, ::stride]
    spectra = np.fft.rfft(frames * window, transform_length(len(window)))
    return np.asarray(spectra.real**2 + spectra.imag**2, np.float32)


def used_bins(bins: int, rate: int, lowest: float, highest: float) -> range:
    """The spectrogram's bins that lie between two frequencies."""
    width = 0.5 * rate / (bins - 1)
    return range(int(1.5 + lowest / width), int(highest / width) + 1)


def mel_filters(bins: int, rate: int, lowest: float, highest: float, channels: int) -> Array:
    """How much of each bin goes to each channel: triangles, evenly spaced in mels."""
    low, high = _mels(np.array([lowest, highest]))
    edges = low + (high - low) / (channels + 1) * np.arange(channels + 2)
    used = np.array(used_bins(bins, rate, lowest, highest), np.intp)
    mels = _mels(used * (0.5 * rate / (bins - 1)))
    below = edges[1:-1].searchsorted(mels)
    falling = (edges[below + 1] - mels) / (edges[below + 1] - edges[below])
    filters = np.zeros((bins, channels + 2))
    filters[used, below], filters[used, below + 1] = falling, 1 - falling
    return filters[:, 1:-1]


def cosine_basis(channels: int, coefficients: int) -> Array:
    angles = np.outer(np.arange(channels) + 0.5, np.arange(coefficients) * (np.pi / channels))
    return np.asarray(np.sqrt(2 / channels) * np.cos(angles))


def cepstra(power: Array, filters: Array, basis: Array) -> Array:
    energies = np.sqrt(power, dtype=np.float64) @ filters
    return np.asarray(np.log(np.maximum(energies, _LEAST_ENERGY)) @ basis, np.float32)


def _mels(hertz: Array) -> Array:
    return np.asarray(1127 * np.log1p(hertz / 700))
