import hashlib
import statistics

import ml_dtypes
import numpy as np
import pytest

import chef
from chef.values import random_values


def filled(type, shape, tag, *arguments, name="a", **choices):
    text = f"operand: {{name: {name}, type: {type}, shape: {shape}, "
    text += f"filler: {{tag: {tag}, arg: {list(arguments)}}}}}"
    return chef.from_recipe(text, **choices).graphs[0].tensors[0]


@pytest.mark.parametrize(
    ("type", "tag", "arguments", "expected"),
    [
        ("INT16", "constant", [7, 8], b"\7\0" * 3),
        ("UINT8", "explicit", [1], b"\1\0\0"),
        ("UINT8", "explicit", [1, 2, 3, 4], b"\1\2\3"),
        ("BOOL", "explicit", ["T", "f", "TRUE"], b"\1\0\1"),
        ("INT4", "explicit", [1, -2, 7], b"\xe1\x07"),
        ("INT2", "explicit", [1, -2, -1], b"\x39"),
        ("UINT64", "constant", [2**64 - 1], b"\xff" * 24),
        ("BFLOAT16", "constant", [1.5], b"\xc0\x3f" * 3),
        ("COMPLEX64", "constant", ["1+2j"], np.complex64([1 + 2j] * 3).tobytes()),
        ("STRING", "explicit", ["ab", "c"], np.int32([3, 20, 22, 23, 23]).tobytes() + b"abc"),
    ],
)
def test_stored_bytes(type, tag, arguments, expected):
    assert bytes(filled(type, [3], tag, *arguments).buffer) == expected


def test_gaussian_follows_the_normal_distribution():
    values = filled("FLOAT32", [400_000], "gaussian", 2, 3).data
    shares = [0.001, 0.1, 0.5, 0.8, 0.999]
    expected = [statistics.NormalDist(2, 3).inv_cdf(share) for share in shares]
    np.testing.assert_allclose(np.quantile(values, shares), expected, atol=0.12)
    assert len(np.unique(values)) > 380_000
    assert abs(np.corrcoef(values[1:], values[:-1])[0, 1]) < 0.01


def test_integer_gaussian_is_clamped_then_cut_toward_zero():
    assert set(filled("INT4", [999], "gaussian", 0, 50).data) <= set(range(-8, 8))
    assert set(filled("INT32", [99], "gaussian", -2.5, 0.01).data) == {-2}
    assert filled("INT64", [9], "gaussian", 1e30, 1).data.min() > 2**62


@pytest.mark.parametrize(
    ("type", "arguments", "expected"),
    [("INT8", [-2, 1], range(-2, 2)), ("UINT4", [], range(16)), ("BOOL", [], [False, True])],
)
def test_uniform_covers_both_bounds(type, arguments, expected):
    assert set(filled(type, [999], "uniform", *arguments).data) == set(expected)


@pytest.mark.parametrize("type", ["FLOAT16", "FLOAT64", "BFLOAT16", "FLOAT8_E4M3FN"])
def test_uniform_floats(type):
    values = filled(type, [9999], "uniform", -1, 3).data.astype(float)
    assert values.min() >= -1 and values.max() <= 3 and abs(values.mean() - 1) < 0.05


def test_random_values_depend_on_seed_and_operand_alone(monkeypatch):
    def draw(**choices):
        return bytes(filled("FLOAT32", [2_200_000], "gaussian", 0, 1, **choices).buffer)

    first = draw()
    assert first != draw(seed=1) and first != draw(name="b")
    monkeypatch.setattr(random_values, "usable_cores", lambda: 1)
    assert draw() == first
    beside = "operand: [&a {name: z, shape: 9, filler: {tag: uniform}}, {<<: *a, name: a}]"
    assert bytes(chef.from_recipe(beside).graphs[0].tensors[1].buffer) == bytes(
        filled("FLOAT32", [9], "uniform").buffer
    )


def test_random_values_never_change():
    """Stored recipes must cook to the same bytes with every release, of NumPy or of ours."""
    digest = hashlib.sha256()
    for type in ("FLOAT32", "FLOAT64", "FLOAT16", "INT8", "INT64"):
        for tag in ("gaussian", "uniform"):
            digest.update(bytes(filled(type, [1_200_001], tag, 1, 9).buffer))
    assert digest.hexdigest()[:16] == "d4737c7bf4d36742"


@pytest.fixture
def from_file(tmp_path):
    def cook(arguments, fields="", **choices):
        text = f"operand: {{name: a, {fields} filler: {{tag: file, arg: {arguments}}}}}"
        return (
            chef.from_recipe(text, name=str(tmp_path / "in/r.yaml"), **choices).graphs[0].tensors[0]
        )

    (tmp_path / "in").mkdir()
    return cook


def test_file_fillers(from_file, tmp_path):
    values = np.arange(6, dtype=np.int16).reshape(2, 3)
    np.save(tmp_path / "in/a.npy", np.asfortranarray(values.astype(">i2")))
    np.save(tmp_path / "in/bf.npy", values.astype(ml_dtypes.bfloat16))
    np.savez_compressed(tmp_path / "in/a.npz", w=values.astype(float), other=[1])
    values.tofile(tmp_path / "in/a.bin")
    tensors = [
        from_file("a.npy"),
        from_file("[a.npz, w]", "type: INT16,"),
        from_file("a.bin", "type: INT16, shape: [2, 3],"),
    ]
    for tensor in tensors:
        assert tensor.type == "INT16" and tensor.data.tolist() == values.tolist()
    assert from_file("bf.npy", "type: BFLOAT16,").data.tolist() == values.tolist()
    for arguments, fields, cause in [
        ("a.npy", "shape: [3, 2],", "has shape"),
        ("a.npy", "type: INT2,", "do not fit INT2"),
        ("a.bin", "shape: [4],", "has 12 bytes"),
        ("a.npz", "", "name one of the keys"),
        ("[a.npz, othr]", "", "did you mean 'other'"),
        ("absent.npy", "", "no file"),
    ]:
        with pytest.raises(chef.ChefError, match=cause):
            from_file(arguments, fields)


def test_file_fillers_stay_in_their_folder(from_file, tmp_path):
    np.save(tmp_path / "outside.npy", np.float32([1]))
    (tmp_path / "in/link.npy").symlink_to(tmp_path / "outside.npy")
    for name in ("../outside.npy", "link.npy", tmp_path / "outside.npy"):
        with pytest.raises(chef.ChefError, match="outside the recipe's folder"):
            from_file(name)
        assert from_file(name, data_dirs=[tmp_path]).data == [1]


def test_file_fillers_never_unpickle(from_file, tmp_path):
    np.save(tmp_path / "in/a.npy", np.array([{}], object))
    with pytest.raises(chef.ChefError, match="pickled"):
        from_file("a.npy")
