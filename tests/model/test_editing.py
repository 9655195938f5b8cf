import random
import struct

import numpy as np
import pytest

import chef
from chef.analysis.numbered import metadata_findings
from chef.interpreter.inputs import seeded_inputs
from chef.runtimes.protocol import Call
from tests.bindings import unpack
from tests.model import subjects
from tests.model.subjects import BLOCKWISE, BRANCHING, CHAIN, metadata, words
from tests.support import SHARED, litert_interpreter, needs_corpus


def labels(model):
    return [operator.label for operator in model.graphs[0].operators]


def after(model, tensor, *types, graph=0):
    """Put operators between a tensor and all that reads it."""
    builder, result = chef.Builder(model, graph), tensor
    for type in types:
        result = builder.call(type, result)
    model.replace_uses(tensor, result, graph)


def test_producer_and_consumers():
    graph = chef.from_recipe(CHAIN).graphs[0]
    assert graph.producer("c").label == "SUB" and graph.producer("x") is None
    assert [operator.label for operator in graph.consumers(graph.tensor("c"))] == ["SIN", "ADD"]


@pytest.mark.parametrize("tensor", ["product", "result", "#6", 6, np.int32(6)])
def test_every_way_to_name_a_tensor(tensor):
    assert chef.from_recipe(BRANCHING).index(tensor) == 6


def test_inserting_renumbers_operands_signatures_and_called_graphs():
    model = chef.from_recipe(BRANCHING)
    model.insert(chef.Tensor("first", shape=(1,)), 0)
    model.insert(model.graphs[2].clone(), 1)
    written = unpack(chef.to_bytes(model))
    branch = written.subgraphs[0].operators[2]
    options = branch.builtinOptions
    assert (list(branch.inputs), options.thenSubgraphIndex, options.elseSubgraphIndex) == (
        [2, 5],
        2,
        3,
    )
    assert [entry.tensorIndex for entry in written.signatureDefs[0].outputs] == [7, 5]
    assert written.signatureDefs[1].subgraphIndex == 4


def test_shared_quantization_is_renumbered_once():
    model = chef.from_recipe(BLOCKWISE)
    weights = model.graphs[0].tensor("w")
    model.insert(chef.Tensor("twin", "INT4", (4, 32), weights.quant))
    model.insert(chef.Tensor("first"), 0)
    assert [model.graphs[0].tensor(n).quant.details.scales for n in ("w", "twin")] == [4, 4]


def test_a_layer_goes_between_a_tensor_and_its_readers():
    model = chef.from_recipe(BRANCHING)
    after(model, "sum", "SQUARE", "NEG")
    assert labels(model) == ["ADD", "NEG", "SQUARE", "NEG", "IF", "MUL"]
    runner = litert_interpreter(chef.to_bytes(model)).get_signature_runner("main")
    outputs = runner(values=np.float32([0, 1, 2, 3]), which=np.array([True]))
    assert outputs["total"].tolist() == [-100, -121, -144, -169]
    assert outputs["result"].tolist() == [0, -121, -288, -507]


def test_an_operator_is_replaced_by_another():
    model = chef.from_recipe(CHAIN)
    old = model.graphs[0].producer("d")
    model.insert(chef.Operator("COS", ["c"], ["d"]))
    model.remove(old)
    assert labels(model) == ["NEG", "ABS", "SUB", "COS", "ADD"] and chef.check(model) == []


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m: m.remove("ten"), r"the tensor 'ten': graphs\[0\].operators\[0\].inputs uses"),
        (lambda m: m.remove(m.graphs[0].operators[1]), "the operator that makes 'negated'"),
        (lambda m: m.remove(m.graphs[2]), "graph 2: .*else_subgraph_index calls it"),
        (lambda m: m.remove(chef.Tensor("other")), "that are in the model"),
        (lambda m: m.insert(chef.Operator("NEG", [0], [99])), "no tensor 99"),
        (lambda m: m.insert(chef.Tensor("t"), 99), "cannot insert at 99"),
        (lambda m: m.insert(chef.Tensor("t"), graph=9), "no graph 9"),
        (lambda m: m.set_outputs(["summ"]), "did you mean 'sum'"),
        (lambda m: m.replace_uses("x", "product", only=m.graphs[0].operators), "its own output"),
    ],
)
def test_a_refused_edit_changes_nothing(edit, cause):
    model = chef.from_recipe(BRANCHING)
    before = chef.to_bytes(model)
    with pytest.raises(chef.ChefError, match=cause):
        edit(model)
    assert chef.to_bytes(model) == before


def test_prune_keeps_what_outputs_and_signatures_need():
    model = chef.from_recipe(BRANCHING)
    model.set_outputs(["sum"])
    model.prune()
    assert [tensor.name for tensor in model.graphs[0].tensors] == ["x", "go", "ten", "sum"]
    assert [graph.name for graph in model.graphs] == ["main", "sub_3"]
    assert [(s.graph, s.outputs) for s in model.signatures] == [
        (0, [("total", 3)]),
        (1, [("b", 1)]),
    ]


def test_state_survives_prune_and_keeps_its_order():
    model = chef.from_recipe("""
    operand: [{name: x, shape: [1]}, {name: h, type: RESOURCE, shape: []}, {name: old, shape: [1]}]
    operation:
      - {type: VarHandle, output: h, options: {shared_name: v}}
      - {type: AssignVariable, input: [h, x]}
      - {type: ReadVariable, input: h, output: old}
      - {type: Neg, input: x, output: dead}
      - {type: Abs, input: x, output: late}
    input: x
    output: old
    """)
    model.replace_uses("x", "late", only=model.graphs[0].operators[1:2])
    model.prune()
    assert labels(model) == ["VAR_HANDLE", "ABS", "ASSIGN_VARIABLE", "READ_VARIABLE"]


@pytest.mark.parametrize("copy", [chef.Model.clone, lambda model: chef.convert(model, "circle")])
def test_a_copy_is_independent(copy):
    model = chef.from_recipe(BLOCKWISE + "signature_def: {inputs: {name: x, tensor: x}}")
    model.graphs[0].tensors[0].quant = chef.Quantization([1], [0])
    before, twin = chef.to_bytes(model), copy(model)
    graph = twin.graphs[0]
    graph.tensors[0].quant.scale[0] = 5
    graph.tensors[0].name = "renamed"
    graph.tensor("w").quant.details.block_size = 64
    graph.tensor("w").buffer.raw = np.zeros(64, np.uint8)
    graph.operators[0].options.keep_num_dims = True
    graph.operators[0].inputs.pop()
    twin.signatures[0].inputs.clear()
    twin.insert(chef.Tensor("new"), 0)
    assert chef.to_bytes(model) == before


@pytest.mark.parametrize("cloned", [False, True])
def test_findings_keep_their_lines(cloned):
    model = chef.from_recipe(CHAIN.replace("Sin", "Softmax"))
    model = model.clone() if cloned else model
    model.insert(chef.Tensor("t", shape=(1,)), 0)
    model.graphs[0].operators.insert(0, chef.Operator("NEG", [1, 1], [0]))
    inserted, softmax = chef.check(model)
    assert inserted.place is None and "operators[0]" in str(inserted)
    assert "type: Softmax" in softmax.place.source_line


def test_a_memory_plan_gives_up_only_the_places_that_clash():
    model = subjects.planned()
    model.insert(chef.Tensor("t", shape=(1,)), 1)
    model.set_outputs(["y", "a"])
    plan = struct.unpack("<10i", metadata(model, "OfflineMemoryAllocation"))
    assert plan == (0, 1, 7, 0, -1, 16, 32, 0, -1, 32)


def test_origins_follow_their_operators():
    model = subjects.with_origins()
    after(model, "x", "COS")
    model.set_outputs(["a"])
    model.prune()
    assert labels(model) == ["COS", "NEG"]
    assert metadata(model, "ONE_op_table") == words(2, 0, 1, 5, 1, 1, 0)
    sources = words(2, 0, 3) + b"l0\0" + words(5, 6) + b"cos_6\0"
    assert metadata(model, "ONE_source_table") == sources


def test_control_dependencies_follow_and_bridge_what_is_removed():
    # Version 1, one graph, the edges 0 -> 1 and 1 -> 3; positions are stored doubled.
    model = subjects.with_metadata(CHAIN, model_control_dependencies=bytes([1, 1, 2, 0, 2, 2, 6]))
    model.replace_uses("b", "x")
    model.prune()
    assert metadata(model, "model_control_dependencies") == bytes([1, 1, 1, 0, 4])


def test_ones_execution_plan_is_removed_and_reported():
    model = subjects.with_metadata(CHAIN, ONE_execution_plan_table=words(1, 0, 1, 0))
    model.prune()
    assert len(model.metadata) == 1
    after(model, "a", "COS")
    assert model.metadata == [] and [finding.code for finding in chef.check(model)] == ["removed"]


def edit_at_random(rng, model):
    """One edit that leaves the values of the first outputs as they are."""
    number = rng.randrange(len(model.graphs))
    graph = model.graphs[number]
    flowing = [*graph.inputs, *(i for operator in graph.operators for i in operator.outputs)]
    floats = [graph.tensors[i] for i in flowing if graph.tensors[i].type == "FLOAT32"]
    choice = rng.randrange(9)
    if choice == 0:
        model.insert(chef.Tensor("spare", shape=(2,)), rng.randint(0, len(graph.tensors)), number)
    elif choice == 1:
        model.insert(chef.from_recipe(CHAIN).graphs[0], rng.randint(1, len(model.graphs)))
    elif choice == 2 and floats:
        after(model, rng.choice(floats), "NEG", "NEG", graph=number)
    elif choice == 3 and floats:
        chef.Builder(model, number).call("COS", rng.choice(floats))
    elif choice == 4 and number == 0:
        model.set_outputs(dict.fromkeys([*graph.outputs, rng.choice(flowing)]))
    elif choice == 5 and graph.operators:
        # An equal operator takes the place of one, as late as it can stand.
        old = rng.choice(graph.operators)
        if old.outputs:
            model.insert(old.clone(), len(graph.operators), number)
            model.remove(old)
            model.sort()
    elif choice == 6:
        model.remove(*(tensor for tensor in graph.tensors if tensor.name == "spare"))
    elif choice == 7:
        model.prune()
    return model.clone() if choice == 8 else model


def assert_edits_keep_results(model, runtime, seeds):
    entries = dict.fromkeys([0, *(signature.graph for signature in model.signatures)])
    seeded = [seeded_inputs(model.graphs[number], 0) for number in entries]
    # Integers are tokens and positions.
    inputs = [[x % 4 if x.dtype.kind == "i" else x for x in values] for values in seeded]

    def results(model):
        graphs = dict.fromkeys([0, *(signature.graph for signature in model.signatures)])
        return runtime.run(model, list(map(Call, inputs, graphs)))

    expected = results(model)
    for rng in map(random.Random, seeds):
        edited = model.clone()
        for _ in range(16):
            edited = edit_at_random(rng, edited)
        assert list(metadata_findings(edited)) == []
        for old, new in zip(expected, results(edited), strict=True):
            for before, now in zip(old, new[: len(old)], strict=True):
                np.testing.assert_array_equal(now, before)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: chef.from_recipe(BRANCHING), "litert"),
        (lambda: chef.from_recipe(BLOCKWISE), "litert-optimized"),
        (subjects.with_origins, "litert"),
        (subjects.planned, "tflm"),
    ],
    ids=["branches", "blockwise", "origins", "plan"],
)
def test_random_edits_keep_results(make, name, runtime):
    assert_edits_keep_results(make(), runtime(name), range(25))


@needs_corpus
@pytest.mark.parametrize("name", ["bert_b32", "llama_dyn8", "keras_f32"])
def test_random_edits_keep_results_of_real_models(name, runtime):
    model = chef.load(SHARED / f"corpus/modern/{name}.tflite")
    assert_edits_keep_results(model, runtime("litert-optimized"), range(3))


@pytest.mark.parametrize("value", [1.7, "1", [[1], [1, 2]], 2**70])
def test_a_zero_point_is_never_rounded(value):
    with pytest.raises(chef.ChefError, match="zero_point takes whole numbers"):
        chef.Quantization([1], [0]).zero_point = value


@pytest.mark.parametrize("call", [chef.to_bytes, chef.info, chef.Model.clone])
def test_bytes_in_place_of_a_buffer_are_named(call):
    model = chef.from_recipe(CHAIN)
    model.archive = b"PK"
    with pytest.raises(chef.ChefError, match="archive must be a Buffer, not bytes"):
        call(model)


def test_a_path_in_place_of_a_model_is_named():
    for call in (lambda path: chef.convert(path, "circle"), chef.extract):
        with pytest.raises(chef.ChefError, match="takes a Model"):
            call("model.tflite")
