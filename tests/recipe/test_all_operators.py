"""Every operator of both formats, with every option off its default, judged by the bindings."""

import importlib
import inspect
import re

import flatbuffers
import numpy as np
import pytest
import tflite
import yaml
from ai_edge_litert import schema_py_generated

import chef
from chef.schema.formats import FORMATS, OPERATORS
from tests.bindings import plain, rebuilt
from tests.recipe.oracles import parse_with_protobuf, validate_with_json_schema

SAMPLES = {"int": 1, "float": 0.3, "str": "text", "List[int]": [1, 2], "List[bool]": [True, False]}
SAMPLES["List[float]"] = [0.1, -2.5]


def binding(format, name):
    if format == "tflite":
        return getattr(schema_py_generated, name)
    return getattr(
        importlib.import_module(f"circle_schema.v0_10.circle.{name.removesuffix('T')}"), name
    )


def off_default(table):
    """The table with a different value in each field, and none of them a default."""
    options = table()
    for position, (name, kind) in enumerate(
        re.findall(
            r"self\.(\w+) = .*# type: (?:Optional\[)?(List\[\w+\]|\w+)", inspect.getsource(table)
        )
    ):
        default = getattr(options, name)
        if kind == "bool":
            setattr(options, name, not default)
        else:
            value = SAMPLES[kind]
            setattr(options, name, value + default + position + 1 if kind == "int" else value)
    assert all(plain(v) != plain(d) for v, d in zip(vars(options).values(), vars(table()).values()))
    return options


def one_operator(format, type):
    operator, table = binding(format, "OperatorT")(), OPERATORS[type].options_table
    for union, field in (
        ("BuiltinOptions", "builtinOptions"),
        ("BuiltinOptions2", "builtinOptions2"),
    ):
        if tag := getattr(binding(format, union), table or "", None):
            setattr(operator, f"{field}Type", tag)
            setattr(operator, field, off_default(binding(format, f"{table}T")))
    assert bool(operator.builtinOptions or operator.builtinOptions2) == bool(table)
    model, graph, code = (binding(format, f"{n}T")() for n in ("Model", "SubGraph", "OperatorCode"))
    code.builtinCode = getattr(binding(format, "BuiltinOperator"), type)
    code.deprecatedBuiltinCode = min(code.builtinCode, 127)
    graph.operators, model.subgraphs, model.operatorCodes = [operator], [graph], [code]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), FORMATS[format].identifier)
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("format", "type"), [(name, type) for name, f in FORMATS.items() for type in f.operators]
)
def test_operator_survives_both_spellings(format, type, tmp_path):
    content = one_operator(format, type)
    before, after = (
        binding(format, "ModelT").InitFromPackedBuf(data, 0)
        for data in (content, rebuilt(content, tmp_path))
    )
    assert plain(after.subgraphs) == plain(before.subgraphs)
    assert plain(after.operatorCodes) == plain(before.operatorCodes)
    assert len(parse_with_protobuf((tmp_path / "m.recipe").read_text()).operation) == 1
    validate_with_json_schema(yaml.safe_load((tmp_path / "m.yaml").read_text()))


def test_every_options_table_belongs_to_an_operator():
    owned = {traits.options_table for traits in OPERATORS.values()}
    for format in FORMATS.values():
        tables = {*format.schema.unions["BuiltinOptions"], *format.schema.unions["BuiltinOptions2"]}
        assert tables - owned == {"NONE"}


@pytest.mark.parametrize(
    ("spelling", "text"),
    [
        (
            "yaml",
            "operation: {type: l2_pool_2d, options: {padding: same, stride_w: 2, stride_h: 3, "
            "filter_width: 4, filter_height: 5, activation: relu6}}",
        ),
        (
            "text",
            'operation { type: "L2Pool2D" l2pool2d_options { padding: SAME stride_w: 2 '
            "stride_h: 3 filter_width: 4 filter_height: 5 activation: RELU6 } }",
        ),
    ],
)
def test_the_tflite_package_reads_pool_options(spelling, text):
    content = chef.to_bytes(chef.from_recipe(text, spelling))
    table = tflite.Model.GetRootAs(content).Subgraphs(0).Operators(0).BuiltinOptions()
    options = tflite.Pool2DOptions()
    options.Init(table.Bytes, table.Pos)
    names = (
        "Padding",
        "StrideW",
        "StrideH",
        "FilterWidth",
        "FilterHeight",
        "FusedActivationFunction",
    )
    np.testing.assert_array_equal([getattr(options, name)() for name in names], [0, 2, 3, 4, 5, 3])
