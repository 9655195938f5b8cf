import numpy as np
import pytest

import chef
from chef.interpreter.inputs import seeded_inputs
from tests.bindings import unpack
from tests.model import subjects
from tests.support import SHARED, litert_interpreter, needs_corpus, run_litert

NETWORK = """
operand:
  - {name: x, shape: [4]}
  - {name: go, type: BOOL, shape: [1]}
  - {name: axis, type: INT32, data: 0}
  - {name: ten, data: [10]}
  - {name: chosen, shape: [2]}
operation:
  - {type: Add, input: [x, ten], output: sum}
  - {type: Split, input: [axis, sum], output: [left, right], options: {num_splits: 2}}
  - {type: Neg, input: left, output: negated}
  - {type: If, input: [go, negated], output: chosen,
     options: {then_subgraph_index: 2, else_subgraph_index: 2}}
input: [x, go]
output: [chosen, right]
graph:
  - {name: never called}
  - operand: {name: a, shape: [2]}
    operation: {type: Abs, input: a, output: b}
    input: a
    output: b
signature_def: {signature_key: all, inputs: {name: x, tensor: x}}
metadata: [{name: min_runtime_version, data: "1.5"}, {name: TFLITE_METADATA, data: m}]
"""


def names(graph, indices):
    return [graph.tensors[index].name for index in indices]


def test_between_tensors_keeps_all_outputs_and_nothing_unused():
    part = chef.extract(chef.from_recipe(NETWORK), inputs=["sum"], outputs=["negated"])
    (graph,) = part.graphs
    assert {t.name for t in graph.tensors} == {"axis", "sum", "left", "right", "negated"}
    assert names(graph, graph.outputs) == ["negated", "right"]
    outputs = run_litert(chef.to_bytes(part), [np.float32([1, 2, 3, 4])])
    assert [output.tolist() for output in outputs] == [[-1, -2], [3, 4]]
    assert [entry.name for entry in part.metadata] == ["min_runtime_version"]
    assert [finding.message for finding in part.origin.findings] == [
        "removed the signature 'all'",
        "removed the metadata 'TFLITE_METADATA'",
    ]


def test_called_graphs_come_along_renumbered():
    model = chef.from_recipe(NETWORK)
    before = chef.to_bytes(model)
    part = chef.extract(model, ops=slice(2, None))
    assert [graph.name for graph in part.graphs] == ["main", "sub_2"]
    assert names(part.graphs[0], part.graphs[0].inputs) == ["left", "go"]
    (output,) = run_litert(chef.to_bytes(part), [np.float32([1, -2]), np.array([True])])
    assert output.tolist() == [1, 2]
    assert chef.to_bytes(model) == before


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"outputs": ["negate"]}, "did you mean 'negated'"),
        ({"inputs": ["right"], "outputs": ["sum"]}, "do not depend on 'right'"),
        ({"inputs": ["left"]}, "needed for another output"),
        ({"ops": slice(3, 9)}, "not a range"),
    ],
)
def test_impossible_cuts(choice, cause):
    with pytest.raises(chef.ChefError, match=cause):
        chef.extract(chef.from_recipe(NETWORK), **choice)


@needs_corpus
def test_each_layer_of_a_real_network_gives_its_output():
    path = SHARED / "corpus/models/mlperf-tiny/vww_96_int8.tflite"
    model = chef.load(path)
    graph = model.graphs[0]
    whole = litert_interpreter(path.read_bytes(), experimental_preserve_all_tensors=True)
    whole.set_tensor(graph.inputs[0], seeded_inputs(graph, 0)[0])
    whole.invoke()
    assert len(graph.operators) == 31
    for position, operator in enumerate(graph.operators):
        layer = chef.extract(model, ops=range(position, position + 1))
        (output,) = run_litert(chef.to_bytes(layer), [whole.get_tensor(operator.inputs[0])])
        np.testing.assert_array_equal(output, whole.get_tensor(operator.outputs[0]))


def test_unnamed_tensors_keep_the_keys_of_the_whole(tflchef, tmp_path):
    (tmp_path / "u.yaml").write_text("""
    x-t: &t {unnamed: true, type: INT32, shape: [3]}
    operand: [{name: a, <<: *t}, {name: b, <<: *t}, {name: c, <<: *t}]
    operation: [{type: Add, input: [a, a], output: b}, {type: Neg, input: b, output: c}]
    input: a
    output: c
    """)
    tflchef("run", "u.yaml", "--all", "-o", "u.npz")
    tflchef("extract", "u.yaml", "--ops", "1:2", "-o", "part.tflite")
    tflchef("run", "part.tflite", "-i", "u.npz", "-o", "part.npz")
    (output,) = np.load("part.npz").values()
    assert output.any() and output.tolist() == np.load("u.npz")["tensor_2"].tolist()


def test_a_table_of_values_comes_along_with_its_tensor():
    part = chef.extract(subjects.compressed(), ops=range(1, 2))
    written = unpack(chef.to_bytes(part))
    assert bytes(written.buffers[7].data) == bytes([1, 2, 3, 4]) and len(written.buffers) == 8
    assert subjects.metadata(part, "COMPRESSION_METADATA") == subjects.compression_table(1, 7, 2)
    other = chef.extract(subjects.compressed(), ops=range(1))
    assert (other.metadata, other.unreferenced_buffers) == ([], {})


@pytest.mark.parametrize(
    ("options", "kept", "note"),
    [
        ("options: {k: 1}", [], "removed the unreferenced buffers"),
        ("options: {table: 5}", [5], "kept the unreferenced buffer(s) 5"),
        ("custom_bytes: opaque", [5], "kept the unreferenced buffer(s) 5"),
    ],
)
def test_another_layers_buffer_is_dropped_or_reported(options, kept, note):
    model = chef.from_recipe(f"""
    operand: [{{name: x, shape: [4]}}, {{name: y, shape: [4]}}]
    operation: {{type: Custom, custom_code: Mine, input: x, output: y, {options}}}
    buffer: {{index: 5, data: weights}}
    """)
    part = chef.extract(model, ops=range(1))
    assert list(part.unreferenced_buffers) == kept and note in part.origin.findings[0].message
