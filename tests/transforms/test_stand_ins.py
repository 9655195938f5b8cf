"""`--weights random`: nothing learned stays, and the model still works."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import chef
from chef.interpreter.inputs import seeded_inputs
from chef.runtimes.protocol import Call
from chef.transforms.stand_ins import for_sharing
from tests.support import SHARED, needs_corpus, run_litert

SECRETS = """
operand:
  - {name: x, shape: [1, 4]}
  - {name: ids, type: INT32, shape: [2]}
  - {name: table, type: INT32, data: [7001, 7002, 7003, 7004, 7005]}
  - {name: factors, type: INT32, data: [8001, 8002]}
  - {name: order, type: INT32, data: [3, 1, 2, 0, 3, 3, 1, 0, 2, 2, 1, 3]}
  - name: q
    type: INT8
    data: [[91, 92], [93, 94]]
    quant: {scale: [0.125, 0.25], zero_point: [0, 0], min: [-1.2345, -2.345], max: [3.456, 4.567]}
  - {name: sparse, data: [[0, 0, 1.75], [0, 2.75, 3.75], [0, 0, 0]], make_sparse: true}
  - {name: words, type: STRING, data: [alice, bob]}
  - {name: custom, shape: [1, 4]}
  - {name: called, shape: [1, 4]}
operation:
  - {type: Gather, input: [table, ids], output: labels}
  - {type: Mul, input: [ids, factors], output: products}
  - {type: Gather, input: [x, order], output: features, options: {axis: 1}}
  - {type: Bucketize, input: x, output: buckets, options: {boundaries: [0.9001, 0.9002]}}
  - {type: Dequantize, input: q, output: real}
  - {type: FakeQuant, input: x, output: coarse, options: {min: -5.432, max: 6.543, num_bits: 8}}
  - {type: Custom, custom_code: Mine, input: x, output: custom, options: {w: [0.5001], v: carol}}
  - {type: STABLEHLO_CUSTOM_CALL, input: x, output: called, options: {backend_config: "w=0.6001"}}
input: [x, ids]
output: [labels, products, features, buckets, real]
metadata:
  - {name: vocabulary, data: dave}
  - {name: min_runtime_version, data: "2.3.0"}
"""


def shared(model):
    return chef.from_recipe(chef.to_recipe(model, weights="random"))


def test_nothing_learned_stays():
    model = chef.from_recipe(SECRETS)
    text, cooked = chef.to_recipe(model, weights="random"), shared(model)
    secrets = "700 800 91, 1.234 3.456 .75 alice 0.900 5.432 6.543 0.500 carol 0.600 dave base64"
    assert [secret for secret in secrets.split() if secret in text] == []
    before, after = model.graphs[0], cooked.graphs[0]
    assert after.tensor("order").data.tolist() != before.tensor("order").data.tolist()
    assert set(after.tensor("order").data.tolist()) <= {0, 1, 2, 3}
    assert after.tensor("sparse").sparsity.dimensions[1].indices.tolist() == [0, 0, 0]
    assert after.tensor("q").quant.scale.tolist() == [0.125, 0.25]
    assert [entry.name for entry in cooked.metadata] == ["min_runtime_version"]
    assert chef.diff(model, chef.from_recipe(SECRETS)) == []


def test_attributes_of_a_composite_go():
    model = chef.from_recipe(
        "operand: [{name: x, shape: [2]}]\ninput: x\noutput: y\n"
        "operation: {type: STABLEHLO_COMPOSITE, input: x, output: y,"
        " options: {name: mine, decomposition_subgraph_index: 1}}\n"
        "graph: {operand: {name: a, shape: [2]}, operation: {type: Abs, input: a, output: b},"
        " input: a, output: b}"
    )
    attributes = flexbuffers.Dumps({"weights": list(range(20_000))})
    model.graphs[0].operators[0].options.composite_attributes = bytes(attributes)
    content = chef.to_bytes(shared(model))
    assert len(content) < 1000
    assert run_litert(content, [np.float32([-1, 2])])[0].tolist() == [1, 2]


def test_what_fixes_structure_stays_and_is_listed():
    model = chef.from_recipe("""
operand:
  - {name: x, shape: [2, 6]}
  - {name: parts, type: INT32, data: [1, 3]}
  - {name: tail, type: INT32, data: [3]}
  - {name: variance, data: [0.001, 0.002]}
  - {name: square, data: 2.0}
operation:
  - {type: Shape, input: x, output: old}
  - {type: FloorDiv, input: [old, parts], output: head}
  - {type: Concatenation, input: [head, tail], output: new}
  - {type: Reshape, input: [x, new], output: cube}
  - {type: Pow, input: [cube, square], output: y}
  - {type: Rsqrt, input: variance, output: z}
input: x
output: [y, z]
""")
    cooked = shared(model)
    y, z = run_litert(chef.to_bytes(cooked), [np.full((2, 6), -3, np.float32)])
    assert y.shape == (2, 2, 3) and (y == 9).all() and np.isfinite(z).all() and z.max() < 2
    notes = "\n".join(for_sharing(model).notes)
    assert "shapes and axes: 'parts', 'tail'" in notes and "'square'" in notes
    assert "variance" not in notes


def test_a_loop_still_ends_where_it_did():
    carried = "{name: n, type: INT32, shape: []}"
    model = chef.from_recipe(f"""
operand: [{{name: start, type: INT32, data: 2}}]
operation: {{type: While, input: start, output: end,
            options: {{cond_subgraph_index: 1, body_subgraph_index: 2}}}}
output: end
graph:
  - operand: [{carried}, {{name: last, type: INT32, data: 37}}]
    operation: {{type: NotEqual, input: [n, last], output: more}}
    input: n
    output: more
  - operand: [{carried}, {{name: step, type: INT32, data: 7}}]
    operation: {{type: Add, input: [n, step], output: next}}
    input: n
    output: next
""")
    assert chef.Interpreter(shared(model), max_iterations=10).run([])[0] == 37


@needs_corpus
@pytest.mark.parametrize("name", ["llama_dyn8", "bert_b32"])
def test_transformers_keep_finite_outputs(name, runtime):
    model = shared(chef.load(SHARED / f"corpus/modern/{name}.tflite"))
    (outputs,) = runtime("xnnpack").run(model, [Call(seeded_inputs(model.graphs[0], 0))])
    assert all(np.isfinite(output).all() for output in outputs)


def test_a_filter_bank_stays_positive_for_its_logarithm():
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [1, 40])
    bank = np.maximum(np.random.default_rng(0).normal(size=(30, 40)), 0).astype(np.float32)
    builder.output(builder.call("LOG", builder.call("FULLY_CONNECTED", x, bank, np.zeros(30, "f"))))
    (y,) = run_litert(chef.to_bytes(shared(builder.model)), [np.ones((1, 40), np.float32)])
    assert np.isfinite(y).all()


@needs_corpus
def test_signal_operators_keep_their_settings(runtime):
    model = shared(chef.load(SHARED / "corpus/models/tflm/audio_preprocessor_int8.tflite"))
    ((features,),) = runtime("tflm").run(model, [Call(seeded_inputs(model.graphs[0], 0))])
    assert features.shape == (40,)


def test_compressed_weights_give_way_to_plain_ones():
    table = [0, 1, 0, 0, 1, 2, 4, *[0] * 9, 71, 72, 73, 74]
    model = chef.from_recipe(f"""
operand:
  - {{name: codes, type: UINT8, data: [27]}}
  - {{name: table, type: UINT8, data: {table}}}
  - {{name: w, type: INT8, shape: [4]}}
operation:
  - {{type: Custom, custom_code: TFLM_DECODE, input: [codes, table], output: w}}
  - {{type: Maximum, input: [w, w], output: y}}
output: y
""")
    assert chef.Interpreter(model).run([])[0].tolist() == [71, 72, 73, 74]
    assert chef.Interpreter(shared(model)).run([])[0].max() < 71
    assert "27" not in chef.to_recipe(model, weights="random")


@pytest.mark.parametrize("name", ["m.tflite", "m.circle", "m.h"])
def test_a_model_file_is_not_saved_as_if_its_weights_were_gone(name, tmp_path):
    with pytest.raises(chef.ChefError, match="has the real weights"):
        chef.save(chef.from_recipe(SECRETS), tmp_path / name, weights="random")
    assert not list(tmp_path.iterdir())
