"""TFLite Micro's compressed constants and its circular buffer, against that runtime."""

import numpy as np
import pytest

import chef
from chef.model import Quantization
from chef.runtimes.protocol import Call
from tests.ops.differential import Const, Fed, Out, build, random_values, trials
from tests.support import SHARED, needs_corpus


@pytest.fixture(scope="module")
def agrees():
    pytest.importorskip("tflite_micro")
    with chef.open_runtime("tflm") as runtime:

        def compare(model, *steps):
            assert not [f for f in chef.check(model, "tflm") if f.severity == "error"]
            ours = chef.Interpreter(model, arithmetic="tflm")
            for inputs, (theirs,) in zip(steps, runtime.run(model, [*map(Call, steps)])):
                np.testing.assert_array_equal(ours.run(inputs)[0], theirs, strict=True)

        yield compare


def decoder(codes, header, tables, output):
    method, settings, length = header
    described = np.uint8([method, 1, 0, 0, 1, settings, length, *[0] * 9, *tables.tobytes()])
    return build("TFLM_DECODE", [Const(codes), Const(described)], output)[0]


CHANNELS = [
    ("FLOAT32", None),
    ("INT16", Quantization(1, 0)),
    ("INT8", Quantization([1, 2, 3], [4, -5, 6], 0)),
    ("INT8", Quantization([1] * 5, range(5), 2)),
]


@pytest.mark.parametrize(("type", "quant"), CHANNELS)
def test_indices_into_tables(agrees, type, quant):
    for bits, rng in zip((1, 3, 4, 7), trials(4)):
        tables = random_values(rng, type, (quant.scale.size if quant else 1, 1 << bits))
        codes, output = random_values(rng, "UINT8", 32), Out(type, quant, (3, 2, 5))
        agrees(decoder(codes, (0, bits, 1 << bits), tables, output), [])


@pytest.mark.parametrize(("type", "quant"), CHANNELS)
def test_pruned_values(agrees, type, quant):
    rng = np.random.default_rng(0)
    mask, values = random_values(rng, "UINT8", 4), random_values(rng, type, 30)
    agrees(decoder(mask, (2, 0, 0), values, Out(type, quant, (3, 2, 5))), [])


@pytest.mark.parametrize(("type", "width"), [("INT8", 16), ("INT8", 32), ("INT16", 32)])
def test_huffman_codes(agrees, type, width):
    # The codes 0 and 10 are values; 11 leads on to a table for one more bit.
    entries = [(17, 5), (17, 5), (18, 200), (0, 1), (17, 7), (17, 1000)]
    tables = np.array([head << width - 5 | rest for head, rest in entries], f"uint{width}")
    codes = random_values(np.random.default_rng(0), "UINT8", 32)
    agrees(decoder(codes, (1, 16 + (width == 32), 0), tables, Out(type, None, (60,))), [])


def test_codes_that_do_not_fit_are_an_error():
    for header, cause in (
        ((0, 4, 2), "beyond a table"),
        ((2, 0, 0), "marked"),
        ((1, 0, 0), "lead"),
    ):
        model = decoder(np.uint8([255] * 4), header, np.int8([1, 2]), Out("INT8", None, (8,)))
        with pytest.raises(chef.ChefError, match=cause):
            chef.Interpreter(model).run([])


@needs_corpus
@pytest.mark.parametrize("name", ["compressed_table", "compressed_decode"])
def test_compressed_models(agrees, name):
    agrees(chef.load(SHARED / "faults" / f"{name}.tflite"), [np.int8([[3, -2, 7, 1]])])


def test_circular_buffer(agrees):
    quant, steps = Quantization(1, 9), np.arange(8, dtype=np.int8).reshape(4, 1, 1, 1, 1, 2)
    model, _ = build(
        "CIRCULAR_BUFFER", [Fed(steps[0, 0], quant)], Out("INT8", quant, (1, 3, 1, 2)), cycles_max=1
    )
    model.graphs[0].tensor("out0").is_variable = True
    agrees(model, *map(list, steps))
