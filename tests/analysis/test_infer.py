import zipfile

import numpy as np
import pytest

import chef
from tests.support import ROOT, SHARED, needs_corpus, run_litert

PAD_THEN_POOL = """
operand:
  - {name: image, type: INT8, shape: [1, 8, 8, 3], quant: {scale: 0.05, zero_point: -3}}
  - {name: edges, type: INT32, data: [[0, 0], [1, 1], [1, 1], [0, 0]]}
operation:
  - {type: MirrorPad, input: [image, edges], output: padded, options: {mode: REFLECT}}
  - type: MaxPool2D
    input: padded
    output: pooled
    options: {padding: SAME, filter_height: 3, filter_width: 3, stride_h: 2, stride_w: 2}
input: image
output: pooled
"""


def test_type_shape_and_quantization_are_inferred():
    model = chef.from_recipe(PAD_THEN_POOL)
    pooled = model.graphs[0].tensor("pooled")
    assert (pooled.type, pooled.shape) == ("INT8", (1, 5, 5, 3))
    assert (pooled.quant.scale, pooled.quant.zero_point) == (np.float32(0.05), -3)
    assert run_litert(chef.to_bytes(model), [np.zeros((1, 8, 8, 3), "i1")])[0].shape == pooled.shape


@pytest.mark.parametrize("auto", ["shape { auto: true }", "shape: auto"])
def test_auto_shape_in_text_and_a_missing_shape_stays_missing(auto):
    model = chef.from_recipe(
        f'operand {{ name: "x" shape {{ dim: 4 }} }} operand {{ name: "y" {auto} }} '
        'operand { name: "z" } operation { type: "Tanh" input: "x" output: "y" } '
        'operation { type: "Tanh" input: "y" output: "z" }',
        "text",
    )
    assert [tensor.shape for tensor in model.graphs[0].tensors] == [(4,), (4,), None]


@pytest.mark.parametrize(
    ("shape", "signature", "expected"),
    [
        ([1, 9, 9, 2], [-1, 9, 9, 2], ((1, 3, 3, 2), (-1, 3, 3, 2))),
        ([1, 9, 9, 2], [1, -1, 9, 2], ((1, 3, 3, 2), (1, -1, 3, 2))),
        ([1, 1, 1, 2], [1, -1, -1, 2], ((1, 1, 1, 2), (1, -1, -1, 2))),
    ],
)
def test_dynamic_dimensions_are_carried(shape, signature, expected):
    model = chef.from_recipe(
        f"operand: {{name: x, shape: {shape}, shape_signature: {signature}}}\n"
        "operation: {type: MaxPool2D, input: x, output: y, options: "
        "{filter_height: 3, filter_width: 3, stride_h: 3, stride_w: 3}}"
    )
    y = model.graphs[0].tensor("y")
    assert (y.shape, y.shape_signature) == expected


@pytest.mark.parametrize(
    ("operations", "cause"),
    [
        ("{type: Custom, custom_code: Mine, input: x, output: y}", "2:.*declare the operand 'y'"),
        ("{type: MaxPool2D, input: x, output: y}", "cannot infer 'y': MAX_POOL_2D"),
        ("[{type: Tanh, input: z, output: y}, {type: Tanh, input: x, output: z}]", "comes before"),
    ],
)
def test_what_cannot_be_inferred_is_named(operations, cause):
    with pytest.raises(chef.ChefError, match=cause):
        chef.from_recipe(f"operand: {{name: x, shape: [4]}}\noperation: {operations}")


def test_editing_from_python():
    model = chef.from_recipe(PAD_THEN_POOL)
    graph = model.graphs[0]
    graph.tensor("pooled").name = "result"
    graph.tensor("edges").data = [[0, 0], [2, 2], [0, 0], [0, 0]]
    graph.operators[1].options.stride_w = 4
    graph.tensor("image").shape = (2, 12, 12, 3)
    chef.infer_shapes(model)
    assert chef.check(model) == []
    (output,) = run_litert(chef.to_bytes(model), [np.zeros((2, 12, 12, 3), "i1")])
    assert output.shape == graph.tensor("result").shape == (2, 8, 3, 3)


def test_a_failed_edit_changes_nothing():
    model = chef.load(ROOT / "recipes/l2_pool.yaml")
    graph = model.graphs[0]
    graph.tensor("image").shape = (1, 1, 1, 2)
    with pytest.raises(chef.ChefError, match="L2_POOL_2D"):
        chef.infer_shapes(model)
    assert graph.tensor("pooled").shape == (1, 3, 3, 2)
    with pytest.raises(chef.ChefError, match="did you mean 'stride_w'"):
        graph.operators[0].options.stride_x = 1
    with pytest.raises(chef.ChefError, match="do not fit INT8"):
        chef.Tensor("t", "INT8").data = [300]


FLATTEN = """
operand:
  - {name: x, shape: [1, 4, 6], shape_signature: [-1, 4, 6]}
  - {name: zero, type: INT32, data: [0]}
  - {name: one, type: INT32, data: [1]}
  - {name: two, type: INT32, data: 2}
  - {name: width, type: INT32, data: 12}
operation:
  - {type: Shape, input: x, output: shape}
  - {type: StridedSlice, input: [shape, zero, one, one], output: batch,
     options: {shrink_axis_mask: 1}}
  - {type: Mul, input: [batch, two], output: rows}
  - {type: Pack, input: [rows, width], output: new, options: {values_count: 2}}
  - {type: Reshape, input: [x, new], output: y}
input: x
output: y
"""


def test_values_computed_from_shapes_are_followed():
    model = chef.from_recipe(FLATTEN)
    graph = model.graphs[0]
    assert (graph.tensor("y").shape, graph.tensor("y").shape_signature) == ((2, 12), (-1, 12))
    graph.tensor("x").shape = (5, 4, 6)
    chef.infer_shapes(model)
    (output,) = run_litert(chef.to_bytes(model), [np.zeros((5, 4, 6), "f")])
    assert output.shape == graph.tensor("y").shape == (10, 12) and chef.check(model) == []
    graph.tensor("width").data = 11
    assert [finding.code for finding in chef.check(model)] == ["invalid-operator"]


def test_a_long_chain_of_computed_values():
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", (6,))
    shape = builder.call("SHAPE", x)
    for _ in range(1500):
        shape = builder.call("ABS", shape)
    assert builder.call("FILL", shape, np.array(1, np.float32)).shape == (6,)


def test_types_are_inferred():
    model = chef.from_recipe(PAD_THEN_POOL)
    graph = model.graphs[0]
    pooled, count = graph.index("pooled"), len(graph.tensors)
    graph.tensors += [chef.Tensor("again"), chef.Tensor("less")]
    pool = chef.Operator("MAX_POOL_2D", [pooled], [count], graph.operators[1].options)
    graph.operators += [pool, chef.Operator("LESS", [count, count], [count + 1])]
    chef.infer_shapes(model)
    again, less = graph.tensors[count:]
    assert (again.type, again.quant.zero_point.tolist()) == ("INT8", [-3])
    assert (less.type, less.shape, less.quant) == ("BOOL", (1, 3, 3, 3), None)


def test_dynamic_dimensions_follow_the_inputs_both_ways():
    model = chef.from_recipe(PAD_THEN_POOL)
    image, pooled = (model.graphs[0].tensor(name) for name in ("image", "pooled"))
    for signature, expected in (((-1, 8, 8, 3), (-1, 5, 5, 3)), (None, None)):
        image.shape_signature = signature
        chef.infer_shapes(model)
        assert pooled.shape_signature == expected


@needs_corpus
def test_the_converter_s_shapes_stay():
    changed = []
    with zipfile.ZipFile(SHARED / "corpus/converted.zip") as archive:
        for name in (name for name in archive.namelist() if name.endswith(".tflite")):
            model = chef.load(archive.read(name))
            before = [(t.type, t.shape, t.shape_signature) for t in model.graphs[0].tensors]
            try:
                chef.infer_shapes(model)
            except chef.ChefError as error:
                assert "depends on the value" in str(error), name
            if before != [(t.type, t.shape, t.shape_signature) for t in model.graphs[0].tensors]:
                changed.append(name)
    # The converter declares [1, 5] where LiteRT gives [5].
    assert changed == ["keras3_nms_padded_f32.tflite"]
