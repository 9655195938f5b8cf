import pytest
from flatbuffers import flexbuffers

import chef
from tests import judge
from tests.bindings import pack, schema, unpack
from tests.generated import network
from tests.support import check_each, corpus, over_the_corpus


def cook(text):
    return chef.from_recipe(text, "text")


def cooks_as_in_one(row, tmp_path):
    suffix = f".{row['path'].parent.name}"
    expected, cooked = row["path"].with_suffix(suffix), tmp_path / f"m{suffix}"
    model = chef.load(row["path"])
    chef.save(model, cooked)
    random = row["random"].replace(",", " ").split()
    theirs, ours = (judge.cooked_meaning(path, random) for path in (expected, cooked))
    operators = theirs["subgraphs"][0].get("operators", [])
    if any(operator["code"][:2] == (32, b"") for operator in operators):
        # ONE's fault: beside a builtin BroadcastTo, operators come out custom and nameless.
        assert "BROADCAST_TO" in [operator.type for operator in model.graphs[0].operators]
        for tree in (theirs, ours):
            for operator in tree["subgraphs"][0]["operators"]:
                operator.pop("code"), operator.pop("customOptions", None)
    assert judge.first_difference(theirs, ours) is None


@over_the_corpus
def test_the_corpus_cooks_as_in_one(part, tmp_path):
    rows = {row["path"]: row for row in corpus("recipes")}
    check_each(lambda path: cooks_as_in_one(rows[path], tmp_path), list(rows)[part])


ONES_NAMES = {
    "CONV_2D": "Conv2D",
    "DEPTHWISE_CONV_2D": "DepthwiseConv2D",
    "MAX_POOL_2D": "MaxPool2D",
    "AVERAGE_POOL_2D": "AveragePool2D",
    "ADD": "Add",
    "FULLY_CONNECTED": "FullyConnected",
    "SOFTMAX": "Softmax",
}
ONES_FIELDS = {
    "padding": "padding",
    "strideW": "stride_w",
    "strideH": "stride_h",
    "filterWidth": "filter_width",
    "filterHeight": "filter_height",
    "depthMultiplier": "depth_multiplier",
    "fusedActivationFunction": "activation",
    "beta": "beta",
}


def written_as_for_one(model):
    """The recipe that a user of ONE would write for a generated network."""
    graph = model.subgraphs[0]

    def each(field, values):
        return " ".join(f"{field}: {value}" for value in values)

    def names(field, indices):
        return each(field, (f'"{graph.tensors[i].name.decode()}"' for i in indices))

    for index, tensor in enumerate(graph.tensors):
        type = next(k for k, v in vars(schema.TensorType).items() if v == tensor.type)
        yield f"operand {{ {names('name', [index])} type: {type}"
        yield f"shape {{ {each('dim', tensor.shape)} }}"
        if tensor.buffer:
            values = model.buffers[tensor.buffer].data.view(type.lower()).tolist()
            arguments = each("arg", (f'"{value}"' for value in values))
            yield f'filler {{ tag: "explicit" {arguments} }}'
        if quant := tensor.quantization:
            yield f"quant {{ scale: {float(quant.scale[0])} zero_point: {quant.zeroPoint[0]} }}"
        yield "}"
    types = {getattr(schema.BuiltinOperator, name): ones for name, ones in ONES_NAMES.items()}
    for operator in graph.operators:
        type = types[model.operatorCodes[operator.opcodeIndex].builtinCode]
        options = vars(operator.builtinOptions)
        fields = [f"{ones}: {options[k]}" for k, ones in ONES_FIELDS.items() if k in options]
        yield f'operation {{ type: "{type}" {type.lower()}_options {{ {" ".join(fields)} }}'
        yield f"{names('input', operator.inputs)} {names('output', operator.outputs)} }}"
    yield f"{names('input', graph.inputs)} {names('output', graph.outputs)}"


@pytest.mark.parametrize("seed", range(4))
def test_generated_recipes_cook_to_their_models(seed, tmp_path):
    model = unpack(network(seed, quantized=seed % 2))
    model.subgraphs[0].name = "main"
    (tmp_path / "expected").write_bytes(pack(model))
    (tmp_path / "cooked").write_bytes(chef.to_bytes(cook("\n".join(written_as_for_one(model)))))
    expected, cooked = (judge.cooked_meaning(tmp_path / name) for name in ("expected", "cooked"))
    assert judge.first_difference(expected, cooked) is None


def test_defaults_are_the_recipes_not_the_schemas():
    types = ["MaxPool2D", "Softmax", "Add", "Reshape", "Cast", "ReLU"]
    graph = unpack(chef.to_bytes(cook("".join(f'operation {{ type: "{t}" }}' for t in types))))
    pool, softmax, add, *bare = (op.builtinOptions for op in graph.subgraphs[0].operators)
    assert (pool.padding, pool.strideW, pool.filterHeight) == (1, 1, 1)
    assert (softmax.beta, add.potScaleInt16, bare) == (0, True, [None] * 3)


def test_graph_names_and_missing_shapes():
    model = cook(
        'operand { name: "a" } operand { name: "b" shape {} } graph {} graph { name: "g" }'
    )
    assert [graph.name for graph in model.graphs] == ["main", "sub_1", "g"]
    assert [tensor.shape for tensor in model.graphs[0].tensors] == [None, ()]


def test_max_pool_with_argmax_has_height_before_width():
    model = cook(
        'operation { type: "Custom" custom_code: "MaxPoolWithArgmax" '
        "max_pool_with_argmax_options { filter_height: 3 filter_width: 2 stride_h: 5 } }"
    )
    options = flexbuffers.Loads(bytes(model.graphs[0].operators[0].custom_options))
    assert (options["ksize"], options["strides"]) == ([1, 3, 2, 1], [1, 5, 1, 1])
    assert "max_pool_with_argmax_options" in chef.to_recipe(model, "text")


def test_another_operators_options_are_ignored_with_a_warning():
    model = cook('operation { type: "MaxPool2D" averagepool2d_options { stride_w: 4 } }')
    assert model.graphs[0].operators[0].options.stride_w == 1
    assert "it takes maxpool2d_options" in model.origin.findings[0].message


def test_custom_options_in_both_spellings():
    expected = {"n": 3, "f": 0.5, "s": "7", "on": True, "list": [1, 2], "map": {"k": None}}
    as_yaml = "{n: 3, f: 0.5, s: '7', on: true, list: [1, 2], map: {k: null}}"
    model = chef.from_recipe(f"operation: {{type: Custom, custom_code: Any, options: {as_yaml}}}")
    for again in (model, cook(chef.to_recipe(model, "text"))):
        assert flexbuffers.Loads(bytes(again.graphs[0].operators[0].custom_options)) == expected
    assert 'entry { key: "n" int: 3 }' in chef.to_recipe(model, "text")
