import numpy as np
import pytest

import chef
from chef.model import Metadata
from tests.support import ROOT, SHARED, needs_corpus


def chain(*types, names="abcdefgh"):
    operations = [
        f"{{type: {t}, input: {a}, output: {b}}}" for t, a, b in zip(types, names, names[1:])
    ]
    return chef.from_recipe(
        f"operand: {{name: a, shape: [4]}}\noperation: [{', '.join(operations)}]\n"
        f"input: a\noutput: {names[len(types)]}"
    )


def lines(a, b):
    return [str(difference) for difference in chef.diff(a, b)]


@pytest.mark.parametrize("names", ["abNcd", "aNbcd"])
def test_an_inserted_layer_is_one_difference(names):
    old, new = chain("Tanh", "Abs", "Neg"), chain("Tanh", "Exp", "Abs", "Neg", names=names)
    assert [(d.kind, "EXP" in d.subject) for d in chef.diff(old, new)] == [("added", True)]
    assert [(d.kind, "EXP" in d.subject) for d in chef.diff(new, old)] == [("removed", True)]


def test_a_renamed_tensor_is_one_difference():
    assert lines(chain("Tanh", "Abs"), chain("Tanh", "Abs", names="aNc")) == [
        "~ tensor 'b': name: 'b' -> 'N'"
    ]


def test_options_and_weights_are_summed_up():
    old, new = (chef.load(ROOT / "recipes/max_pool.yaml") for _ in range(2))
    weights = np.arange(100, dtype=np.float32)
    old.graphs[0].tensors.append(chef.Tensor.constant("w", weights))
    weights[[3, 50]] += [0.25, -2]
    new.graphs[0].tensors.append(chef.Tensor.constant("w", weights))
    new.graphs[0].operators[0].options.stride_w = 1
    assert lines(old, new) == [
        "~ operator 0 MAX_POOL_2D -> 'pooled': options.stride_w: 2 -> 1",
        "~ tensor 'w': data: 2 of 100 values differ, by at most 2",
    ]


EDITS = {
    "type": lambda m, g: setattr(g.tensors[0], "type", "UINT8"),
    "absent shape": lambda m, g: setattr(g.tensors[0], "shape", None),
    "scale": lambda m, g: setattr(g.tensors[0], "quant", chef.Quantization([0.50000006], [7])),
    "no quantization": lambda m, g: setattr(g.tensors[0], "quant", None),
    "variable": lambda m, g: setattr(g.tensors[0], "is_variable", True),
    "extra": lambda m, g: g.tensors[0].extra.update(external_buffer=1),
    "no data": lambda m, g: setattr(g.tensors[1], "data", None),
    "version": lambda m, g: setattr(g.operators[0], "version", 3),
    "no options": lambda m, g: setattr(g.operators[0], "options", None),
    "custom options": lambda m, g: setattr(g.operators[0], "custom_options", chef.Buffer(b"x")),
    "swapped inputs": lambda m, g: g.operators[0].inputs.reverse(),
    "graph outputs": lambda m, g: g.outputs.append(0),
    "graph name": lambda m, g: setattr(g, "name", None),
    "another graph": lambda m, g: m.graphs.append(chef.Graph()),
    "signature": lambda m, g: m.signatures.append(chef.Signature("s")),
    "metadata": lambda m, g: m.metadata.append(Metadata("m", None)),
    "description": lambda m, g: setattr(m, "description", "d"),
    "unreferenced": lambda m, g: m.unreferenced_buffers.update({5: chef.Buffer(b"x")}),
}


@pytest.mark.parametrize("edit", EDITS)
def test_no_edit_goes_unseen(edit):
    old, new = (chef.load(ROOT / "recipes/pad.yaml") for _ in range(2))
    assert chef.diff(old, new) == []
    EDITS[edit](new, new.graphs[0])
    assert len(chef.diff(old, new)) == len(chef.diff(new, old)) == 1


def test_the_sign_of_zero_counts():
    a, b = (chef.from_recipe(f"operand: {{name: a, data: {zero}}}") for zero in ("0.0", "-0.0"))
    assert len(chef.diff(a, b)) == 1


@needs_corpus
def test_one_stride_in_mobilenet(tmp_path):
    original = SHARED / "corpus/models/tflm/mobilenet_v2_quantized_1x3x224x224.tflite"
    recipe = tmp_path / "m.yaml"
    chef.save(chef.load(original), recipe)
    recipe.write_text(recipe.read_text().replace("stride_w: 2", "stride_w: 3", 1))
    (line,) = lines(original, recipe)
    assert "CONV_2D" in line and "stride_w: 2 -> 3" in line


def test_weights_of_another_type_are_compared_as_real_numbers():
    old = chef.from_recipe("operand: {name: w, data: [1, 2, 3, 4, 5, 6, 7, 8, 9.25]}")
    new = chef.from_recipe(
        "operand: {name: w, type: INT8, data: [3, 5, 7, 9, 11, 13, 15, 17, 19], "
        "quant: {scale: 0.5, zero_point: 1}}"
    )
    assert "1 of 9 values differ, by at most 0.25" in lines(old, new)[-1]


def test_long_names_that_differ_print_differently():
    def model(type, word):
        names = [f"{'a' * 99}/layer_{n}/{word}/{'z' * 99}" for n in range(12)]
        return chef.Model([chef.Graph([chef.Tensor(name, type) for name in names])])

    changed = chef.diff(model("INT8", "dense"), model("INT16", "dense"))
    assert len({difference.subject for difference in changed}) == 12
    assert "layer_0/conv" in lines(model("INT8", "dense"), model("INT8", "conv"))[0]
