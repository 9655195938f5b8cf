import zipfile

import numpy as np

import chef
from chef.analysis.defaults import choose_versions
from tests.support import SHARED, needs_corpus, run_litert

DEPTHWISE = """
operand: [{name: x, shape: [1, 3, 3, 2]}, {name: w, shape: [1, 1, 1, 6], filler: {tag: uniform}}%s]
operation: {type: DepthwiseConv2D, input: [x, w], output: y, %s}
"""


def test_an_inferred_output_brings_the_version_that_litert_needs():
    model = chef.from_recipe(
        "operand: [{name: x, shape: [1, 4]}, {name: s, type: INT32, data: [3, 4]}]\n"
        "operation: {type: BroadcastTo, input: [x, s], output: y}\ninput: x\noutput: y"
    )
    assert run_litert(chef.to_bytes(model), [np.ones((1, 4), "f")])[0].shape == (3, 4)


def test_what_follows_from_shapes_is_filled_in_unless_it_is_stated():
    def cooked(operand, fields):
        (operator,) = chef.from_recipe(DEPTHWISE % (operand, fields)).graphs[0].operators
        return operator.options.depth_multiplier, operator.version

    declared, dilated = ", {name: y, shape: [1, 3, 3, 6]}", "options: {dilation_w_factor: 2}"
    assert cooked("", dilated) == cooked(declared, f"{dilated}, version: auto") == (3, 2)
    assert cooked(declared, dilated) == (1, 1)
    assert cooked("", "version: 5, options: {depth_multiplier: 7}") == (7, 5)


def test_counts_of_operands_need_not_be_stated():
    model = chef.from_recipe(
        "operand: {name: x, shape: [2, 3]}\noperation:\n"
        "- {type: Unpack, input: x, output: [a, b]}\n- {type: Pack, input: [a, b, a], output: y}"
    )
    assert model.graphs[0].tensor("y").shape == (3, 3)


@needs_corpus
def test_versions_are_the_converter_s():
    """Its quantizer for int16 activations writes the int8 versions, which are too low."""
    compared = 0
    with zipfile.ZipFile(SHARED / "corpus/converted.zip") as archive:
        for name in (name for name in archive.namelist() if name.endswith(".tflite")):
            model = chef.load(archive.read(name))
            if not any(t.type == "INT16" and t.scaling for g in model.graphs for t in g.tensors):
                operators = [(graph, op) for graph in model.graphs for op in graph.operators]
                theirs = [(op.label, op.version) for _, op in operators]
                choose_versions(operators)
                assert [(op.label, op.version) for _, op in operators] == theirs, name
                compared += len(theirs)
    assert compared > 5000
