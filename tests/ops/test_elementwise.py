"""Operators that work value by value, against LiteRT. Integers must be equal."""

import numpy as np
import pytest

from chef.errors import ChefError
from chef.model import Quantization
from chef.model.dtypes import dtype_of, integer_range
from tests.ops.differential import (
    FLOAT_TOLERANCE,
    Const,
    Fed,
    Out,
    assert_agrees,
    broadcastable_shapes,
    each_type,
    random_operand,
    random_quant,
    random_shape,
    random_values,
    run,
    trials,
)

QUANTIZED = ("INT8", "UINT8", "INT16")
ACTIVATIONS = ("NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1")
COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
SIGMOID_OUTPUTS = {
    ("LOGISTIC", "INT8"): Quantization(1 / 256, -128),
    ("LOGISTIC", "UINT8"): Quantization(1 / 256, 0),
    ("LOGISTIC", "INT16"): Quantization(2**-15, 0),
    ("TANH", "INT16"): Quantization(2**-15, 0),
}
SPECIAL = np.float32([np.inf, -np.inf, np.nan, 0, -0.0, 3e38, -3e38, 0.5, -1.5, 2.5])


def tolerance(type):
    return {"rtol": 2e-3, "atol": 1e-3} if "FLOAT16" in type else FLOAT_TOLERANCE


def between(operand, low, high):
    return Fed(np.asarray(operand.values % (high - low + 1) + low, operand.values.dtype))


def every_value(type):
    low, high = integer_range(type)
    return np.arange(low, high + 1).astype(dtype_of(type))


@each_type(
    *("ABS", "NEG", "SIGN", "CEIL", "FLOOR", "ROUND", "SQUARE", "SIN", "COS", "EXP", "LOG"),
    *("SQRT", "RSQRT", "RELU", "RELU6", "RELU_N1_TO_1", "RELU_0_TO_1", "LEAKY_RELU", "ELU"),
    *("GELU", "HARD_SWISH", "LOGISTIC", "TANH", "LOGICAL_NOT"),
)
def test_unary(operator, type):
    for rng in trials(4 if type == "INT16" else 10):
        options = {
            "LEAKY_RELU": {"alpha": rng.uniform(-1, 2)},
            "GELU": {"approximate": rng.random() < 0.5},
        }.get(operator, {})
        source, target = random_quant(rng, type), random_quant(rng, type)
        if source is None:
            x = random_values(rng, type, random_shape(rng, 0))
        else:
            x = every_value(type) if rng.random() < 0.8 else random_values(rng, type, (3,))
            if operator.endswith("SQRT"):
                x = np.maximum(x, source.zero_point.astype(x.dtype))
        output = Out(type, SIGMOID_OUTPUTS.get((operator, type), target))
        assert_agrees(operator, [Fed(x, source)], output, **tolerance(type), **options)


@pytest.mark.parametrize("operator", ["LOGISTIC", "TANH"])
@pytest.mark.parametrize("exponent", [-13, -12, -11, -10])
def test_int16_sigmoids_with_power_of_two_scales(operator, exponent):
    x = Fed(every_value("INT16"), Quantization(2.0**exponent, 0))
    assert_agrees(operator, [x], Out("INT16", SIGMOID_OUTPUTS[operator, "INT16"]))


@pytest.mark.parametrize(
    "operator",
    [
        *("ABS", "SIGN", "ROUND", "SQUARE", "EXP", "LOG", "SQRT", "RSQRT", "RELU", "RELU6"),
        *("RELU_0_TO_1", "ELU", "GELU", "HARD_SWISH", "LOGISTIC", "TANH"),
    ],
)
def test_unary_on_special_floats(operator):
    assert_agrees(operator, [SPECIAL], "FLOAT32", **FLOAT_TOLERANCE)


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "POW"])
def test_binary_on_special_floats(operator):
    assert_agrees(operator, [SPECIAL[:, None], SPECIAL], "FLOAT32", rtol=1e-6)


@each_type(
    *("ADD", "SUB", "MUL", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE", "PRELU"),
    *("MAXIMUM", "MINIMUM", "POW", "ATAN2", "BITWISE_XOR", "RIGHT_SHIFT"),
    *("LOGICAL_AND", "LOGICAL_OR"),
)
def test_binary(operator, type):
    for rng in trials(12):
        shapes = broadcastable_shapes(rng) if rng.random() < 0.8 else [(40, 30)] * 2
        if operator in ("PRELU", "ATAN2"):
            whole = np.broadcast_shapes(*shapes)
            shapes = [whole, shapes[1] if operator == "PRELU" else whole]
        second_type = "INT8" if (operator, type) == ("PRELU", "INT16") else type
        a, b = random_operand(rng, type, shapes[0]), random_operand(rng, second_type, shapes[1])
        if type in ("INT32", "INT64") and operator != "BITWISE_XOR":
            a, b = between(a, -10000, 10000), between(b, -20, 20)
        if operator in ("FLOOR_DIV", "FLOOR_MOD"):
            b = Fed(b.values + (b.values == 0), b.quant)
        if (operator, type) == ("POW", "INT32"):
            a, b = between(a, -7, 7), between(b, 0, 8)
        options = {}
        if operator in ("ADD", "SUB", "MUL") and type not in ("UINT32", "COMPLEX64"):
            options["fused_activation_function"] = str(rng.choice(ACTIVATIONS))
        exact = operator not in ("POW", "ATAN2") and type != "COMPLEX64"
        assert_agrees(
            operator,
            [a, Const(*b) if rng.random() < 0.3 else b],
            Out(type, random_quant(rng, type, (2, 64))),
            **({} if exact else tolerance(type)),
            **options,
        )


@pytest.mark.parametrize("type", ["FLOAT32", "INT32"])
def test_division(type):
    for rng in trials(10):
        a, b = (random_values(rng, type, shape) for shape in broadcastable_shapes(rng))
        activation = str(rng.choice(ACTIVATIONS))
        b = np.asarray(b % 1000 * 2 - 999, b.dtype)
        assert_agrees("DIV", [a, b], type, fused_activation_function=activation)


@pytest.mark.parametrize("type", QUANTIZED)
def test_quantized_division(type):
    """LiteRT shifts by over 31 bits for quotients of about a step or less, and gives noise."""
    for rng in trials(10):
        a, b = random_operand(rng, type, (3000,)), random_operand(rng, type, (3000,))
        quant = random_quant(rng, type, (2, 64))
        x, y = ((each.values - each.quant.zero_point) * each.quant.scale for each in (a, b))
        sound = (y != 0) & (np.abs(x) >= 2 * quant.scale * np.abs(y))
        inputs = [Fed(each.values[sound], each.quant) for each in (a, b)]
        assert_agrees("DIV", inputs, Out(type, quant))
    unit = Quantization(1, 0)
    tiny = [Fed(np.array([n], dtype_of(type)), unit) for n in (1, 100)]
    with pytest.raises(ChefError, match="runtime-overflow"):
        run("DIV", tiny, Out(type, unit))


@pytest.mark.parametrize("operator", ["ADD", "SUB"])
@pytest.mark.parametrize("flag", [True, False])
def test_int16_sum_with_power_of_two_scales(operator, flag):
    for rng in trials(12):
        scales = rng.permutation([2.0**-10, 2.0 ** -rng.integers(10, 15)])
        # With the flag, LiteRT aborts on an ADD that broadcasts.
        shapes = [(50,)] * 2 if flag and operator == "ADD" else broadcastable_shapes(rng)
        inputs = [
            Fed(random_values(rng, "INT16", shape), Quantization(scale, 0))
            for shape, scale in zip(shapes, scales)
        ]
        assert_agrees(operator, inputs, Out("INT16", Quantization(2**-10, 0)), pot_scale_int16=flag)


@pytest.mark.parametrize("operator", ["ADD", "MUL"])
def test_int16_without_quantization(operator):
    for rng in trials(5):
        inputs = [random_values(rng, "INT16", shape) // 200 for shape in broadcastable_shapes(rng)]
        assert_agrees(operator, [x.astype(np.int16) for x in inputs], "INT16")


@each_type("ADD_N")
def test_add_n(operator, type):
    for rng in trials(5):
        shape = random_shape(rng)
        terms = [random_values(rng, type, shape) for _ in range(rng.integers(2, 6))]
        assert_agrees(operator, terms, type, **FLOAT_TOLERANCE)


@each_type(*COMPARISONS)
def test_comparison(operator, type):
    for rng in trials(6):
        shapes = broadcastable_shapes(rng) if rng.random() < 0.7 else [(200, 1), (200,)]
        if type == "STRING":  # LiteRT's Python interface garbles a scalar string.
            shapes = [shape or (1,) for shape in shapes]
        a, b = (random_operand(rng, type, shape) for shape in shapes)
        if rng.random() < 0.3:
            b = Fed(rng.choice(a.values.ravel(), shapes[1]), a.quant)
        assert_agrees(operator, [a, b], "BOOL")


@pytest.mark.parametrize("type", ["FLOAT32", *QUANTIZED, "INT32", "INT64", "BOOL"])
def test_select(type):
    for rng in trials(8):
        shape, quant = random_shape(rng, 0), random_quant(rng, type)
        condition = random_values(rng, "BOOL", [shape, shape[:1], ()][rng.integers(3)])
        a, b = (Fed(random_values(rng, type, shape), quant) for _ in range(2))
        assert_agrees("SELECT", [condition, a, b], Out(type, quant, shape))
        first, *others = broadcastable_shapes(rng, 3)
        a, b = (Fed(random_values(rng, type, other), quant) for other in others)
        output = Out(type, quant, np.broadcast_shapes(first, *others))
        assert_agrees("SELECT_V2", [random_values(rng, "BOOL", first), a, b], output)


CAST_TYPES = (
    *("FLOAT32", "FLOAT16", "FLOAT64", "COMPLEX64", "BOOL", *QUANTIZED),
    *("UINT16", "INT32", "UINT32", "INT64"),
)


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    for rng in trials(1):
        for target in CAST_TYPES:
            x = random_values(rng, source, (20,), spread=200)
            assert_agrees("CAST", [np.abs(x) % 100 if source == "COMPLEX64" else x], target)


@pytest.mark.parametrize("target", ["INT8", "UINT8", "INT32", "UINT32", "INT64", "BOOL"])
def test_cast_saturates(target):
    assert_agrees("CAST", [SPECIAL], target)


@pytest.mark.parametrize(
    ("source", "shape", "target"),
    [("FLOAT32", (2, 3), "INT32"), ("UINT32", (3,), "UINT8"), ("INT16", (3, 2), "UINT32")],
)
def test_bitcast(source, shape, target):
    for rng in trials(1):
        assert_agrees("BITCAST", [random_values(rng, source, shape)], target)


def test_fake_quant():
    for rng in trials(10):
        options = {"min": -rng.uniform(0, 5), "max": rng.uniform(0.1, 5)}
        x = random_values(rng, "FLOAT32", (50,))
        assert_agrees("FAKE_QUANT", [x], "FLOAT32", num_bits=int(rng.integers(2, 17)), **options)


@pytest.mark.parametrize("operator", ["DIV", "FLOOR_DIV", "FLOOR_MOD"])
def test_integer_division_by_zero_is_an_error(operator):
    with pytest.raises(ChefError, match="division by zero"):
        run(operator, [np.int32([1, 2]), np.int32([1, 0])], "INT32")


def test_quantized_division_by_the_zero_point_is_an_error():
    quant = Quantization(0.1, 5)
    with pytest.raises(ChefError, match="division by zero"):
        run("DIV", [Fed(np.int8([1]), quant), Fed(np.int8([5]), quant)], Out("INT8", quant))


@pytest.mark.parametrize("operator", ["SQRT", "RSQRT"])
def test_quantized_root_of_a_negative_is_an_error(operator):
    quant = Quantization(0.1, 5)
    with pytest.raises(ChefError, match="negative"):
        run(operator, [Fed(np.int8([4]), quant)], Out("INT8", quant))


def test_negative_integer_power_is_an_error():
    with pytest.raises(ChefError, match="negative power"):
        run("POW", [np.int32([2]), np.int32([-1])], "INT32")


@pytest.mark.parametrize("other", [(1, 40, 1, 3), (3,), (2, 40, 30, 3), (40, 30, 1), ()])
def test_select_among_many_rows(other):
    rng = np.random.default_rng(0)
    shapes = {"BOOL": [(40, 30, 1)], "FLOAT32": [(1, 40, 30, 3), other]}
    condition, a, b = (random_values(rng, type, shape) for type in shapes for shape in shapes[type])
    shape = np.broadcast_shapes(a.shape, b.shape)
    for values in ([a, b], [b, a]):
        assert_agrees("SELECT_V2", [condition, *values], Out("FLOAT32", None, shape))
