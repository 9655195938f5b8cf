import zipfile

import numpy as np

import chef
from chef.analysis.defaults import choose_versions
from chef.runtimes.protocol import Call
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
    compared = 0
    with zipfile.ZipFile(SHARED / "corpus/converted.zip") as archive:
        for name in (name for name in archive.namelist() if name.endswith(".tflite")):
            model = chef.load(archive.read(name))
            operators = [(graph, op) for graph in model.graphs for op in graph.operators]
            theirs = [(op.label, op.version) for _, op in operators]
            if "16x8" in name:
                assert "low-version" not in [finding.code for finding in chef.check(model)], name
            choose_versions(operators)
            assert [(op.label, op.version) for _, op in operators] == theirs, name
            compared += len(theirs)
    assert compared > 6000


def test_int16_activations_get_the_versions_of_int8():
    def cooked(fields):
        return chef.from_recipe(
            "operand: {name: x, type: INT16, shape: [2], quant: {scale: 0.5, zero_point: 0}}\n"
            f"operation: {{type: Maximum, input: [x, x], output: y{fields}}}\ninput: x\noutput: y"
        )

    assert cooked("").graphs[0].operators[0].version == 2
    assert chef.check(cooked("")) == []
    assert [finding.code for finding in chef.check(cooked(", version: 1"))] == ["low-version"]


def test_an_inferred_depth_multiplier_gives_tflite_micro_the_right_channels(runtime):
    model = chef.from_recipe(
        "operand: [{name: x, shape: [1, 1, 1, 2]},"
        " {name: w, shape: [1, 1, 1, 4], data: [1, 2, 3, 4]}]"
        "\noperation: {type: DepthwiseConv2D, input: [x, w], output: y}\ninput: x\noutput: y"
    )
    ((y,),) = runtime("tflm").run(model, [Call([np.float32([[[[1, 10]]]])])])
    assert y.ravel().tolist() == [1, 2, 30, 40]
