import numpy as np
import pytest
from circle_schema.v0_10.circle.Model import ModelT

import chef
from chef.interpreter.inputs import seeded_inputs
from tests.bindings import unpack
from tests.support import ROOT

COLLIDING = """
debug_metadata_index: 4
operand:
  - {name: w, type: UINT4, data: [1, 2], quant: {blockwise: {block_size: 32}}}
operation: {type: BatchMatMul, options: {adj_y: true}}
signature_def: {signature_key: s, inputs: {name: n, tensor: w}}
metadata: {name: m, data: text}
"""


def test_what_collides_is_matched_by_name():
    original = chef.load(chef.to_bytes(chef.from_recipe(COLLIDING)))
    content = chef.to_bytes(chef.convert(original, "circle"))
    circle = ModelT.InitFromPackedBuf(content, 0)
    graph, tensor = circle.subgraphs[0], circle.subgraphs[0].tensors[0]
    assert (content[4:8], circle.version, graph.debugMetadataIndex) == (b"CIR0", 0, 4)
    assert (tensor.type, tensor.quantization.details.blockSize) == (-1, 32)
    assert graph.operators[0].builtinOptions.adjointRhs
    assert (circle.signatureDefs[0].signatureKey, circle.metadata[0].name) == (b"s", b"m")
    assert chef.diff(original, content) == []
    back = unpack(chef.to_bytes(chef.load(content), "tflite"))
    assert (back.version, back.subgraphs[0].tensors[0].type) == (3, 20)


@pytest.mark.parametrize(
    ("recipe", "target", "lacking"),
    [
        (
            "operand: [{name: a, type: MXFP4}, {name: b, mx_quant: {}},"
            " {name: c, compression_type: 1}]\n"
            "operation: [{type: RmsNorm}, {type: FullyConnected, options: {weights_format: 127}}]\n"
            "format: circle",
            "tflite",
            ["RMS_NORM", "SHUFFLED16x1FLOAT32", "MXFP4", "MXQuantization", "compression_type"],
        ),
        (
            "format: tflite\noperation: {type: FullyConnected, options: {quant_spec: q}}\n"
            "operand: [{name: a, type: INT2}, {name: b, external_buffer: 1}, {name: c, type: -2}]",
            "circle",
            ["quant_spec", "INT2", "external_buffer", "number -2"],
        ),
    ],
)
def test_everything_the_target_lacks_is_listed(recipe, target, lacking):
    with pytest.raises(chef.ChefError) as caught:
        chef.convert(chef.from_recipe(recipe), target)
    assert len(caught.value.findings) == len(lacking)
    assert all(word in finding.message for word, finding in zip(lacking, caught.value.findings))


def test_a_circle_recipe_cooks_back_to_circle():
    circle = chef.to_bytes(chef.convert(chef.load(ROOT / "recipes/pad.yaml"), "circle"))
    for spelling in ("yaml", "text"):
        again = chef.from_recipe(chef.to_recipe(chef.load(circle), spelling), spelling)
        assert chef.to_bytes(again) == circle


@pytest.mark.parametrize("type", ["FLOAT32", "UINT8", "INT8"])
@pytest.mark.parametrize(
    "operation",
    [
        "type: MaxPool2D, input: x, options: {padding: SAME, filter_height: 3, stride_w: 2}",
        "type: AveragePool2D, input: x, options: {padding: SAME, filter_width: 2, stride_h: 2}",
        "type: Pad, input: [x, edges]",
        "type: PadV2, input: [x, edges, fill]",
    ],
)
def test_samsungs_runtime_gives_our_outputs(operation, type, tmp_path):
    onert = pytest.importorskip("onert")
    if type == "INT8" and "MaxPool" in operation:
        pytest.skip("onert has no int8 maximum")
    form = f"type: {type}" + ", quant: {scale: 0.5, zero_point: 3}" * (type != "FLOAT32")
    model = chef.from_recipe(
        f"operand: [{{name: x, shape: [1, 7, 6, 3], {form}}}, {{name: fill, data: [9], {form}}},"
        " {name: edges, type: INT32, data: [[0, 0], [1, 2], [2, 0], [0, 0]]}]\n"
        f"operation: {{{operation}, output: y}}\ninput: x\noutput: y"
    )
    chef.save(chef.convert(model, "circle"), tmp_path / "m.circle")
    inputs = seeded_inputs(model.graphs[0], 0)
    (ours,) = chef.Interpreter(chef.load(tmp_path / "m.circle")).run(inputs)
    # The session underneath, since `infer` cannot take uint8.
    session = onert.infer.session(str(tmp_path / "m.circle")).session
    session.set_prepare_config(
        onert.native.libnnfw_api_pybind.prepare_config.ENABLE_INTERNAL_OUTPUT_ALLOC
    )
    session.prepare()
    session.set_input(0, inputs[0])
    session.run()
    np.testing.assert_array_equal(session.get_output(0), ours)
