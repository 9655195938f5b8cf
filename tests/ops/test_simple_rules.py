"""What the rules of operators without weights infer, and what they refuse."""

import numpy as np
import pytest

from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.model import Options, Quantization
from chef.model.dtypes import dtype_of
from chef.ops.registry import all_definitions
from tests.ops.differential import Const, Fed, Out, infer, ints, node_of, random_quant, run, trials

SIMPLE = [
    name
    for name, rule in all_definitions().items()
    if rule.types and not (rule.key[0] or rule.multiply_adds)
]
QUANT = Quantization(0.5, 3)


def floats(*shape):
    return np.zeros(shape, np.float32)


@pytest.mark.parametrize(
    ("operator", "inputs", "options", "message", "code"),
    [
        ("ADD", [floats(2), floats(3)], {}, r"\[2\] and \[3\] do not broadcast", None),
        ("ADD", [floats(2), np.int32([1, 2])], {}, "must be FLOAT32", "type-mismatch"),
        ("ADD", [floats(2), None], {}, "input 1 is required", "operand-count"),
        ("PRELU", [floats(1), floats(3)], {}, "larger than the input", None),
        ("LOGICAL_NOT", [floats(1)], {}, "must be BOOL", "type-mismatch"),
        ("SELECT", [np.ones(3, bool), floats(2, 3), floats(2, 3)], {}, "cannot select", None),
        ("SOFTMAX", [floats()], {}, "rank 1 or more", None),
        ("MEAN", [floats(2, 3), ints(2)], {}, "axis 2 is out of range", None),
        ("ARG_MAX", [floats(2), ints(0)], {}, "output_type", "type-mismatch"),
        ("SEGMENT_SUM", [floats(2), ints(1, 0)], {}, "in order", None),
        ("RESHAPE", [floats(2, 3), ints(4, -1)], {}, "cannot become", None),
        ("RESHAPE", [floats(2, 3), ints(-1, -1)], {}, "cannot become", None),
        ("SQUEEZE", [floats(2, 1)], {"squeeze_dims": [0]}, "cannot be squeezed", None),
        ("BROADCAST_TO", [floats(3), ints(1)], {}, "does not broadcast", None),
        ("RANGE", [Const(np.int32(n)) for n in (0, 5, -1)], {}, "do not lead", None),
        ("SLICE", [floats(4), ints(2), ints(3)], {}, "do not fit", None),
        ("STRIDED_SLICE", [floats(4), ints(0), ints(4), ints(0)], {}, "must not be 0", None),
        ("CONCATENATION", [floats(2, 3), floats(2, 4)], {}, "do not join", None),
        ("PACK", [floats(2)], {"values_count": 2}, "values_count is 2", "operand-count"),
        ("SPLIT_V", [floats(4), ints(3), ints(0)], {"num_splits": 1}, "does not split", None),
        ("TRANSPOSE", [floats(2, 3), ints(1, -1)], {}, "comes twice", None),
        ("SPACE_TO_DEPTH", [floats(1, 3, 2, 1)], {"block_size": 2}, "no multiple of 2", None),
        ("GATHER", [floats(2, 3), floats(1)], {}, "the indices must be", "type-mismatch"),
        ("GATHER_ND", [floats(2), ints(0, 0)], {}, "do not index rank 1", None),
        ("RESIZE_BILINEAR", [floats(1, 2, 2, 1), ints(0, 2)], {}, "must be positive", None),
    ],
)
def test_invalid_operator(operator, inputs, options, message, code):
    with pytest.raises(InvalidError, match=message) as raised:
        infer(operator, inputs, **options)
    assert raised.value.code == (code or "invalid-operator")


@pytest.mark.parametrize(
    ("operator", "further_inputs", "expected"),
    [
        ("RESHAPE", [ints(-1)], (0.5, 3)),
        ("REDUCE_MAX", [ints(0)], (0.5, 3)),
        ("SOFTMAX", [], (1 / 256, -128)),
        ("LOGISTIC", [], (1 / 256, -128)),
        ("TANH", [], (1 / 128, 0)),
        ("LOG_SOFTMAX", [], (1 / 16, 127)),
        ("MEAN", [ints(0)], None),
        ("RELU", [], None),
    ],
)
def test_quantization_of_an_undeclared_output(operator, further_inputs, expected):
    (output,) = infer(operator, [Fed(np.zeros((2, 3), np.int8), QUANT), *further_inputs])
    assert output.type == "INT8"
    assert (output.quant and (output.quant.scale[0], output.quant.zero_point[0])) == expected


@pytest.mark.parametrize(
    ("operator", "second"),
    [
        ("ADD", None),
    ],
)
def test_quantization_without_a_kernel_is_refused(operator, second):
    with pytest.raises(UnsupportedError, match=operator):
        run(
            operator,
            [Fed(np.int8([1, 2]), QUANT), Fed(np.int8([1, 2]), second)],
            Out("INT8", QUANT),
        )


def arbitrary_node(rng, operator):
    def count(limits):
        least, most = (limits, limits) if isinstance(limits, int) else limits
        return rng.integers(least, (most or 3) + 1)

    rule = all_definitions()[operator]
    main = str(
        rng.choice([type for type in rule.types if type not in ("STRING", "INT4", "UINT4", "INT2")])
    )
    shape, inputs = rng.integers(0, 4, rng.integers(5)), []
    for _ in range(count(rule.input_count)):
        type = str(rng.choice([main, main, main, "INT32", "INT32", "BOOL"]))
        values = rng.integers(-1, 3, [shape, shape, len(shape), (), 2][rng.integers(5)])
        stored = np.asarray(values).astype(dtype_of(type))
        inputs.append(Const(stored, random_quant(rng, type)))
    outputs = [Out(main, random_quant(rng, main))] * count(rule.outputs)
    node = node_of(operator, inputs, outputs, declared=rng.random() < 0.8)
    if options := node.operator.options:
        numbers = [name for name, value in options.values().items() if isinstance(value, int)]
        drawn = {name: int(rng.integers(-1, 4)) for name in numbers if rng.random() < 0.7}
        node.operator.options = Options.of(options.table, **drawn)
    return node, [operand.values for operand in inputs]


@pytest.mark.parametrize("operator", [name for name in SIMPLE if name != "SKIP_GRAM"])
def test_arbitrary_operands_give_the_inferred_shape_or_a_chef_error(operator):
    rule = all_definitions()[operator]
    for rng in trials(30):
        node, arguments = arbitrary_node(rng, operator)
        try:
            specs = rule.output_specs(node)
            if node.input(rule.main_input).type not in rule.types:
                continue
            node.outputs = [s._replace(quant=s.quant or random_quant(rng, s.type)) for s in specs]
            with np.errstate(all="ignore"):
                results = rule.kernel(node)(*arguments)
        except ChefError:
            continue
        results = [*map(np.asarray, results if isinstance(results, list | tuple) else [results])]
        expected = [(dtype_of(spec.type), spec.shape) for spec in specs]
        assert [(result.dtype, result.shape) for result in results] == expected
