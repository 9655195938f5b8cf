from pathlib import Path

import numpy as np

QUANTIZED = """
operand:
- {name: x, type: INT8, shape: [1, 4], quant: {scale: 0.5, zero_point: 3}}
- {name: shape, type: INT32, data: [2, 2]}
operation: {type: Reshape, input: [x, shape], output: y}
input: x
output: y
"""
TWO_OUTPUTS = """
operand: {name: x, shape: [1, 2], shape_signature: [-1, 2]}
operation: [{type: Neg, input: x, output: n}, {type: Abs, input: n, output: a}]
input: x
output: [a, n]
"""


def test_raw_bytes_and_floats_reach_a_quantized_input(tflchef):
    Path("m.yaml").write_text(QUANTIZED)
    real, stored = np.float32([[-1, 0, 2.1, 900]]), np.int8([[1, 3, 7, 127]])
    real.tofile("real.bin")
    stored.tofile("stored.bin")
    np.save("real.npy", real)
    np.save("stored.npy", stored.astype(np.int64))
    np.savez("real.npz", x=real.astype(np.float64))
    for name in ("real.bin", "stored.bin", "real.npy", "stored.npy", "real.npz"):
        assert tflchef("run", "m.yaml", "-i", name, "-o", "y.bin").exit_code == 0
        assert Path("y.bin").read_bytes() == bytes([1, 3, 7, 127]), name
    tflchef("run", "m.yaml", "-i", "real.bin", "-o", "y.npy")
    assert np.load("y.npy").tolist() == [[1, 3], [7, 127]]


def test_unusable_input_files_are_named(tflchef):
    Path("m.yaml").write_text(QUANTIZED)
    Path("short.bin").write_bytes(b"abc")
    np.float32([0, np.nan, 0, 0]).tofile("nan.bin")
    said = tflchef("run", "m.yaml", "-i", "short.bin").stderr
    assert "short.bin: input 'x': the file has 3 bytes" in said and "16 as FLOAT32" in said
    assert "nan.bin: input 'x': NaN" in tflchef("run", "m.yaml", "-i", "nan.bin").stderr


def test_an_open_size_follows_the_file_and_outputs_fill_a_folder(tflchef):
    Path("m.yaml").write_text(TWO_OUTPUTS)
    np.float32([1, -2, 3, -4, 5, -6]).tofile("x.bin")
    assert "there are 2" in tflchef("run", "m.yaml", "-i", "x.bin", "-o", "y.bin").stderr
    tflchef("run", "m.yaml", "-i", "x.bin", "-o", "out/")
    assert np.fromfile("out/output0.bin", "<f4").tolist() == [1, 2, 3, 4, 5, 6]
    assert np.fromfile("out/output1.bin", "<f4").tolist() == [-1, 2, -3, 4, -5, 6]
