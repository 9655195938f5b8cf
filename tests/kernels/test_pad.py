"""Padding in the array API, against NumPy's."""

import ml_dtypes
import numpy as np
import pytest

from chef import ChefError, kernels

DTYPES = [
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn),
]
ROW = np.arange(3, dtype=np.int8)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("mode", ["constant", "reflect", "symmetric"])
def test_every_type_and_rank_equals_numpy(dtype, mode):
    rng = np.random.default_rng(0)
    for rank in range(1, 9):
        shape = rng.integers(1, max(4, int(2000 ** (1 / rank))), rank)
        x = rng.integers(0, 8, shape).astype(dtype)
        most = np.minimum(shape - (mode == "reflect"), 12 // rank)
        paddings = rng.integers(0, most[:, None], (rank, 2), endpoint=True)
        value = 1 if mode == "constant" else None
        expected = np.pad(x, paddings, mode, **({"constant_values": 1} if value else {}))
        got = kernels.pad(x, paddings, mode, value)
        assert (got.dtype, got.shape) == (x.dtype, expected.shape)
        assert got.tobytes() == expected.tobytes()
        assert kernels.pad_shape(x.shape, paddings, mode) == expected.shape


def test_the_default_value_is_the_zero_point_or_zero():
    assert kernels.pad(ROW, [[1, 2]]).tolist() == [0, 0, 1, 2, 0, 0]
    assert kernels.pad(ROW, [[1, 0]], quant=(0.1, -5)).tolist() == [-5, 0, 1, 2]


@pytest.mark.parametrize("bits", [0x80000000, 0x7F800001, 0xFFC12345])
def test_the_value_keeps_its_bits(bits):
    value = np.array([bits], np.uint32).view(np.float32)
    padded = kernels.pad(np.zeros(1, np.float32), [[1, 1]], value=value)
    assert padded.view(np.uint32).tolist() == [bits, 0, bits]


def test_scalars_and_empty_arrays():
    assert kernels.pad(np.float32(2), []).tolist() == 2
    assert kernels.pad(np.zeros((0, 1), np.int8), [[1, 0], [0, 1]], value=7).tolist() == [[7, 7]]
    assert kernels.pad(np.zeros((0, 2)), [[0, 0], [1, 1]], "REFLECT").shape == (0, 4)


def test_no_padding_gives_a_copy():
    copy = kernels.pad(ROW[::-1], [[0, 0]])
    assert copy.tolist() == [2, 1, 0]
    assert not np.shares_memory(copy, ROW)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[3, 0]], "REFLECT"), "at most 2 to each side of axis 0"),
        (([[0, 4]], "SYMMETRIC"), "at most 3"),
        (([[-1, 0]],), "negative padding"),
        (([1, 1],), r"needs \[1, 2\]"),
        (([[1.0, 1.0]],), "must be integers"),
        (([[2**62, 0]],), "does not fit in memory"),
        (([[1, 1]], "EDGE"), "mode is 'EDGE'"),
        (([[1, 1]], "REFLECT", 0), "takes no pad value"),
        (([[1, 1]], "CONSTANT", np.int32(1)), "pad value is int32, but the input is int8"),
        (([[1, 1]], "CONSTANT", 128), "does not fit int8"),
        (([[1, 1]], "CONSTANT", 0.5), "does not fit int8"),
        (([[1, 1]], "CONSTANT", float("nan")), "does not fit int8"),
        (([[1, 1]], "CONSTANT", 1j), "does not fit int8"),
        (([[1, 1]], "CONSTANT", [1, 2]), "one element"),
        (([[1, 1]], "CONSTANT", "1"), "must hold numbers"),
    ],
)
def test_a_bad_argument_is_an_error_that_names_it(arguments, message):
    with pytest.raises(ChefError, match=message):
        kernels.pad(ROW, *arguments)
