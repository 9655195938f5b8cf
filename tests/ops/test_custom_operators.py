"""Custom operators that LiteRT registers, and those of TensorFlow's that ONE's recipes use."""

import numpy as np
import pytest

import chef
from tests.ops.differential import Const, assert_agrees, ints, random_operand, run, trials


@pytest.mark.parametrize("squared", [False, True])
def test_spectrogram(squared):
    for rng in trials(6):
        samples = rng.normal(0, 1, (300, rng.integers(1, 3))).astype(np.float32)
        options = {"window_size": int(rng.integers(2, 200)), "stride": int(rng.integers(1, 250))}
        options["magnitude_squared"] = squared
        assert_agrees("AudioSpectrogram", [samples], "FLOAT32", rtol=1e-6, **options)


def mfcc_options(channels, highest):
    limits = {"lower_frequency_limit": 20, "upper_frequency_limit": highest}
    return limits | {
        "filterbank_channel_count": channels,
        "dct_coefficient_count": min(channels, 13),
    }


def test_mfcc():
    for rng in trials(8):
        power = rng.random((2, 3, rng.choice([17, 257])), np.float32)
        options = mfcc_options(int(rng.integers(1, 41)), int(rng.choice([4000, 7600, 8000])))
        assert_agrees("Mfcc", [power, np.int32(16000)], "FLOAT32", rtol=1e-6, atol=1e-6, **options)
    with pytest.raises(chef.ChefError, match="sample rate of at least 8000"):
        run("Mfcc", [power, np.int32(4000)], "FLOAT32", **mfcc_options(40, 4000))


@pytest.mark.parametrize("type", ["INT8", "UINT8", "INT16", "FLOAT16"])
def test_numeric_verify(type):
    inputs = [random_operand(np.random.default_rng(0), type, (9,)), np.full(9, 99, np.float32)]
    assert_agrees("NumericVerify", inputs, "FLOAT32", tolerance=5.0, log_if_failed=False)
    with pytest.raises(chef.ChefError, match="from its reference"):
        run("NumericVerify", inputs, "FLOAT32", tolerance=5.0, log_if_failed=True)


@pytest.mark.parametrize(
    ("below", "above", "expected"),
    [
        (0, 1, [[1, 2, 0], [0, 5, 6], [0, 0, 9]]),
        (-1, 0, [[1, 0, 0], [4, 5, 0], [7, 8, 9]]),
        (1, -1, [[1, 2, 3], [4, 5, 6], [0, 8, 9]]),
    ],
)
def test_matrix_band_part(below, above, expected):
    x = np.arange(1, 10, dtype=np.float32).reshape(1, 3, 3)
    counts = [Const(np.int64(count)) for count in (below, above)]
    assert run("MatrixBandPart", [x, *counts], "FLOAT32")[0].tolist() == [expected]


def test_broadcast_to():
    (y,) = run("BroadcastTo", [np.float32([1, 2]), ints(2, 2)], "FLOAT32")
    assert y.tolist() == [[1, 2], [1, 2]]
