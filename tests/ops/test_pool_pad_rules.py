"""What the rules of pools and pads infer and refuse, without running anything."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import chef
from chef.errors import InvalidError, UnsupportedError
from chef.model import Buffer, Graph, Model, Operator, Quantization, Tensor
from chef.ops.node import Node, Spec, ValueNeededError
from chef.ops.registry import definition_of
from chef.ops.versions import required_version
from tests.ops.differential import Const, Fed, Out, build

QUANT = Quantization(0.5, 3)
WINDOW = {"padding": "VALID", "filter_height": 2, "filter_width": 2, "stride_h": 1, "stride_w": 1}
ARGMAX = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "SAME", "Targmax": 2}


def node_of(model, declared=True):
    graph = model.graphs[0]
    operator = graph.operators[0]
    inputs = [Spec.of(graph.tensors[index]) for index in operator.inputs]
    outputs = [Spec.of(graph.tensors[index]) if declared else None for index in operator.outputs]
    return Node(model, graph, operator, inputs, outputs)


def infer(model, declared=True):
    node = node_of(model, declared)
    return definition_of(node.operator).output_specs(node)


def pool(type="FLOAT32", shape=(1, 4, 5, 2), quant=None, op="AVERAGE_POOL_2D", out=None, **options):
    inputs = [Fed(np.zeros(shape, type.lower()), quant)]
    return build(op, inputs, Out(out or type, quant), **WINDOW | options)[0]


def pad(op="PAD", table=((1, 2),), type="INT8", quant=QUANT, out=QUANT, value=(), **options):
    table = table if isinstance(table, Fed | Const) else Const(np.array(table, np.int32))
    inputs = [Fed(np.zeros(3, type.lower()), quant), table, *value]
    return build(op, inputs, Out(type, out), **options)[0]


def argmax(content=None, index_type="INT32", **changes):
    fields = {name: value for name, value in (ARGMAX | changes).items() if value is not None}
    content = bytes(flexbuffers.Dumps(fields)) if content is None else content
    operator = Operator("CUSTOM", [0], [1, 2], custom_code="MaxPoolWithArgmax")
    operator.custom_options = Buffer(content)
    tensors = [Tensor("x", shape=(2, 1, 3, 1)), Tensor("y"), Tensor("indices", index_type)]
    return Model([Graph(tensors, [operator], [0], [1, 2])])


def test_undeclared_outputs_get_the_type_and_quantization_of_the_input():
    model = pool("INT8", quant=QUANT, stride_w=2, fused_activation_function="RELU6")
    assert [*infer(model, declared=False)] == [Spec("INT8", (1, 3, 2, 2), QUANT)]
    assert infer(pad(), declared=False) == [Spec("INT8", (6,), QUANT)]
    assert infer(argmax(), False) == [Spec("FLOAT32", (2, 1, 2, 1)), Spec("INT32", (2, 1, 2, 1))]


@pytest.mark.parametrize(
    ("model", "message", "code"),
    [
        (pool(stride_w=0), "stride width is 0", None),
        (pool(filter_height=0), "filter height is 0", None),
        (pool(filter_width=6), r"VALID window of width 6 is larger than its input \(5\)", None),
        (pool(shape=(4, 5, 2)), "four dimensions", None),
        (pool(padding=7), "padding is 7", None),
        (pool(fused_activation_function=9), "activation is 9", None),
        (pool(padding="SAME", filter_width=70000), "limit of 32767", None),
        (pool(out="INT8"), "output is INT8", "type-mismatch"),
        (pool("INT8", fused_activation_function="RELU"), "positive output", "bad-quantization"),
        (
            pool("INT16", (1, 257, 257, 1), filter_height=257, filter_width=257),
            "66049 cells can overflow the int32 accumulator",
            None,
        ),
        (pool(shape=(0, 4097, 4097, 1), filter_height=4097, filter_width=4097), "counts", None),
        (pad(table=((-1, 0),)), "negative padding", None),
        (pad(table=((1, 1), (1, 1))), r"needs \[1, 2\]", None),
        (pad(table=((2**31 - 1, 0),)), "overflows int32", None),
        (pad(table=Const(np.ones((1, 2), np.float32))), "paddings are FLOAT32", "type-mismatch"),
        (pad(out=Quantization(1, 200)), "zero point 200", "bad-quantization"),
        (pad("PADV2", value=[Const(np.int32([1]))]), "pad value is INT32", "type-mismatch"),
        (pad("PADV2", value=[Const(np.int8([1, 2]), QUANT)]), "one element", None),
        (pad("MIRROR_PAD", ((3, 0),), mode="REFLECT"), "REFLECT can add at most 2", None),
        (pad("MIRROR_PAD", ((0, 4),), mode="SYMMETRIC"), "SYMMETRIC can add at most 3", None),
        (pad("MIRROR_PAD", mode=5), "mode is 5", None),
        (argmax(b""), "not a FlexBuffer map", None),
        (argmax(b"\x01\x02\x03\x04"), "not a FlexBuffer map", None),
        (argmax(ksize=None), "no usable 'ksize'", None),
        (argmax(strides=[2, 1, 1, 1]), r"must be \[1, height, width, 1\]", None),
        (argmax(padding="FULL"), "padding is 'FULL'", None),
        (argmax(Targmax=0), "Targmax is 0", "type-mismatch"),
        (argmax(index_type="INT64"), "indices are INT32", "type-mismatch"),
    ],
)
def test_what_a_runtime_would_turn_into_garbage_is_refused(model, message, code):
    with pytest.raises(InvalidError, match=message) as caught:
        infer(model)
    assert caught.value.code == (code or "invalid-operator")


def test_only_cells_inside_the_input_count_toward_overflow():
    model = pool("INT16", (1, 200, 200, 1), padding="SAME", filter_height=999, filter_width=999)
    assert infer(model)[0].shape == (1, 200, 200, 1)


def test_a_valid_pool_without_a_kernel_is_inferred_but_not_prepared():
    model = pool("INT32", op="L2_POOL_2D")
    assert infer(model)[0].shape == (1, 3, 4, 2)
    node = node_of(model)
    with pytest.raises(UnsupportedError, match="INT32"):
        definition_of(node.operator).kernel(node)


def test_paddings_given_at_run_time_are_read_and_checked_on_each_run():
    model = pad("MIRROR_PAD", Fed(np.zeros((1, 2), np.int64)), mode="REFLECT")
    with pytest.raises(ValueNeededError):
        infer(model)
    run, x = chef.Interpreter(model).run, np.int8([1, 2, 3])
    assert run([x, np.int64([[2, 0]])])[0].tolist() == [3, 2, 1, 2, 3]
    assert run([x, np.int64([[0, 1]])])[0].tolist() == [1, 2, 3, 2]
    with pytest.raises(chef.ChefError, match="at most 2"):
        run([x, np.int64([[3, 0]])])


@pytest.mark.parametrize(("with_batch", "last"), [(False, [0, 2]), (True, [3, 5])])
def test_the_custom_argmax_operator_runs(with_batch, last):
    x = np.float32([1, 2, 3, 5, 5, 4]).reshape(2, 1, 3, 1)
    values, indices = chef.Interpreter(argmax(include_batch_in_index=with_batch)).run([x])
    assert values.ravel().tolist() == [2, 3, 5, 4]
    assert (indices.dtype, indices.ravel().tolist()) == (np.int32, [1, 2, *last])


@pytest.mark.parametrize(
    ("operator", "type", "rank", "version"),
    [
        ("MAX_POOL_2D", "UINT8", 4, 1),
        ("MAX_POOL_2D", "INT8", 4, 2),
        ("AVERAGE_POOL_2D", "INT16", 4, 3),
        ("L2_POOL_2D", "INT8", 4, 1),
        ("MIRROR_PAD", "INT8", 5, 2),
        ("MIRROR_PAD", "BOOL", 4, 1),
        ("PAD", "INT16", 4, 3),
        ("PAD", "INT16", 5, 4),
        ("PADV2", "BOOL", 5, 5),
        ("PADV2", "FLOAT8_E5M2", 5, 6),
        ("STABLEHLO_SORT", "INT8", 4, None),
    ],
)
def test_required_version(operator, type, rank, version):
    graph = Graph([Tensor("x", type, (1,) * rank)])
    assert required_version(Operator(operator, [0]), graph) == version
    assert required_version(Operator(operator, [-1]), graph) is None
