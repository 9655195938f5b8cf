"""Where the runtimes part ways on operators without weights: each gets its own result, or none."""

from random import Random

import numpy as np
import pytest

import chef
from chef.model import Quantization as Q
from chef.ops.arithmetic import arithmetic_for
from chef.ops.registry import all_definitions
from tests.ops.differential import Const, Fed, Out, build, ints, node_of, random_operand, trials
from tests.ops.random_cases import FAULTS, forms, judged, random_case
from tests.support import run_litert

UNIT, TENTH = Q(1, 0), Q(0.1, 0)
SHARES = Out("INT8", Q(1 / 256, -128))
MISREADS, OVERFLOW = "runtime-misreads", "runtime-overflow"


def int8(values, quant=TENTH):
    return Fed(np.int8(values), quant)


def int16(values, scale):
    return Fed(np.int16(values), Q(scale, 0))


def model_of(operator, inputs, output, **options):
    model, feeds = build(operator, inputs, output, **options)
    chef.infer_shapes(model)
    return model, feeds


def errors(model, arithmetic):
    return [f for f in chef.check(model, arithmetic) if f.severity == "error"]


# Each number is what that runtime gave; a code says why there is none.
RESULTS = {
    "multiplier in float32": (
        model_of(
            "RELU",
            [int16([8840], 0.0001837350573623553)],
            Out("INT16", Q(0.00022485193039756268, 0)),
        ),
        {"litert": [7223], "litert-2.3": [7224], "tensorflow": [7224], "tflm": [7223]},
    ),
    "sum by shifting": (
        model_of(
            "ADD",
            [int16([-1, 1, 30000], 2**-10), int16([2, -2, 0], 2**-12)],
            Out("INT16", Q(2**-10, 0)),
        ),
        {"litert": [0, 0, 30000], "tflm": [-1, 1, 30000]},
    ),
    "logistic in fixed point": (
        model_of("LOGISTIC", [int8([-28, -26], Q(2**-7, -27))], SHARES),
        {"litert": [0, 0], "tflm": [-1, 1]},
    ),
    "tanh onto another scale": (
        model_of("TANH", [int8([10])], Out("INT8", Q(0.01, 5))),
        {"litert": [81], "circle": [81], "tflm": MISREADS},
    ),
    "activation of int32": (
        model_of("ADD", [np.int32([-9]), np.int32([2])], "INT32", fused_activation_function="RELU"),
        {"litert": [0], "tflm": MISREADS},
    ),
    "product of int16 in 8 bits": (
        model_of("MUL", [int16([16384], 2**-15)] * 2, Out("INT8", Q(2**-7, 0))),
        {"litert": [32], "tflm": MISREADS},
    ),
    "tiny int16 quotient": (
        model_of("DIV", [int16([1], 0.001), int16([30000], 0.001)], Out("INT16", Q(0.001, 0))),
        {"litert": OVERFLOW, "litert-2.5": [0], "circle": [0]},
    ),
    "tiny int8 quotient": (
        model_of("DIV", [int8([1, 90]), int8([100, 2])], Out("INT8", UNIT)),
        {"litert": OVERFLOW, "tflm": OVERFLOW, "litert-2.5": [0, 45], "circle": [0, 45]},
    ),
    "order of int16": (
        model_of("LESS", [int16([2], 0.5), int16([3], 0.25)], "BOOL"),
        {"litert": [True], "litert-2.5": [False], "circle": [False]},
    ),
    "signed sum": (
        model_of("SUM", [int8([-3, 1]), ints(0)], Out("INT8", TENTH), keep_dims=True),
        {"litert": [-2], "tflm": [-2], "litert-2.3": MISREADS},
    ),
    "resizing past the edge": (
        model_of("RESIZE_BILINEAR", [int8([[[[7]]]]), ints(1, 65)], Out("INT8", TENTH)),
        {"litert": MISREADS, "tflm": MISREADS, "circle": [7] * 65},
    ),
    "cast beyond the type": (
        model_of("CAST", [np.float32([300])], "INT8"),
        {"litert": [127], "tflm": OVERFLOW},
    ),
    # 5 / 4 is first rounded to 3 halves, and then to 2. And -6 / 4 is a tie.
    "rounding once or twice": (
        model_of("MUL", [int8([5, -6], UNIT), int8([1], UNIT)], Out("INT8", Q(4, 0))),
        {"litert": [2, -2], "tflm": [2, -2], "tflm-single-rounding": [1, -1]},
    ),
    "a sum's tie": (
        model_of("ADD", [int8([-3, 3], UNIT), int8([0], UNIT)], Out("INT8", Q(2, 0))),
        {"tflm": [-2, 2], "tflm-single-rounding": [-1, 2]},
    ),
}


@pytest.mark.parametrize("name", RESULTS)
def test_each_arithmetic_gives_its_runtime_s_result_or_none(name):
    (model, feeds), results = RESULTS[name]
    for arithmetic, expected in results.items():
        codes = [finding.code for finding in errors(model, arithmetic)]
        assert codes == [MISREADS] * (expected == MISREADS), arithmetic
        if isinstance(expected, str):
            with pytest.raises(chef.ChefError, match=model.graphs[0].operators[0].label):
                chef.Interpreter(model, arithmetic=arithmetic).run(feeds)
        else:
            (got,) = chef.Interpreter(model, arithmetic=arithmetic).run(feeds)
            assert got.ravel().tolist() == expected, arithmetic


PADDING, IMAGE = Const(np.int32([[1, 0]])), int8([[[[4], [8]]]])
POOL = {"padding": "VALID", "filter_height": 1, "filter_width": 2, "stride_h": 1, "stride_w": 1}
REFUSED = [
    ("litert", "1/256", [39], model_of("LOGISTIC", [int8([0])], Out("INT8", Q(0.003, -128)))),
    (
        "tflm",
        "1/256 and zero point -128",
        [10],
        model_of("SOFTMAX", [int8([3])], Out("INT8", TENTH), beta=1.0),
    ),
    (
        "litert",
        "above 9.5367",
        [127],
        model_of("ADD", [int8([1], Q(0.5, 0))] * 2, Out("INT8", Q(1e-7, 0))),
    ),
    ("litert", "zero point 0", [6], model_of("RELU", [int16([5], 1)], Out("INT16", Q(1, 1)))),
    ("tflm", "scales below 1", [True], model_of("LESS", [int8([1], Q(2, 0)), int8([30])], "BOOL")),
    (
        "litert",
        "scale 0.1",
        [2, 2],
        model_of("MIRROR_PAD", [int8([4]), PADDING], Out("INT8", Q(0.2, 0)), mode="SYMMETRIC"),
    ),
    (
        "litert",
        "like input 2",
        [20, 4],
        model_of("PADV2", [int8([4]), PADDING, Const(np.int8(2), UNIT)], Out("INT8", TENTH)),
    ),
    (
        "tflm",
        "scale 0.1",
        [3],
        model_of("AVERAGE_POOL_2D", [IMAGE], Out("INT8", Q(0.2, 0)), **POOL),
    ),
    ("litert", "scale 0.1", [4], model_of("REDUCE_MAX", [IMAGE, ints(2)], Out("INT8", Q(0.2, 0)))),
    ("litert", "FLOAT32", [8], model_of("SIN", [int8([10])], Out("INT8", TENTH))),
    (
        "litert",
        "no activation",
        [0, 1],
        model_of(
            "L2_NORMALIZATION",
            [np.float32([-1e-9, 1])],
            "FLOAT32",
            fused_activation_function="RELU",
        ),
    ),
]


@pytest.mark.parametrize(("arithmetic", "fitting", "meant", "case"), REFUSED)
def test_what_a_runtime_refuses_is_an_error_but_runs_as_meant(arithmetic, fitting, meant, case):
    model, feeds = case
    (finding,) = errors(model, arithmetic)
    assert fitting in finding.message and finding.code.startswith("runtime-")
    assert errors(model, "circle") == []
    for name in arithmetic, "circle":
        assert chef.Interpreter(model, arithmetic=name).run(feeds)[0].ravel().tolist() == meant


@pytest.mark.parametrize("name", ["litert", "tflm"])
def test_random_quantized_operators_fare_as_on_the_runtime(name):
    pytest.importorskip({"litert": "ai_edge_litert", "tflm": "tflite_micro"}[name])
    with chef.open_runtime(name) as runtime, np.errstate(all="ignore"):
        arithmetic = arithmetic_for(runtime.runtime.arithmetic)
        cases = [
            (operator, Random(f"{operator}{seed}").choice(types), f"{operator}{seed}")
            for operator, types in forms(arithmetic).items()
            for seed in range(4)
        ]
        verdicts = {case: judged(random_case(*case), runtime, arithmetic) for case in cases}
    assert {case: said for case, said in verdicts.items() if said[0] in FAULTS} == {}
    assert sum(verdict == "equal" for verdict, _ in verdicts.values()) > 0.7 * len(cases)


def requantized(value, multiplier, shift):
    """As a C kernel does, one number at a time."""
    high = ((value << max(shift, 0)) * multiplier + 2**30) >> 31
    places = max(-shift, 0)
    return (1 if high >= 0 else -1) * ((abs(high) + (1 << places >> 1)) >> places)


def c_kernel(operator, a, b, n):
    a, b = a + n["input1_offset"], b + n["input2_offset"]
    if operator == "MUL":
        raw = a * b
    else:
        a = requantized(a << n["left_shift"], n["input1_multiplier"], n["input1_shift"])
        b = requantized(b << n["left_shift"], n["input2_multiplier"], n["input2_shift"])
        raw = a + b if operator == "ADD" else a - b
    result = requantized(raw, n["output_multiplier"], n["output_shift"]) + n["output_offset"]
    return min(max(result, n["activation_min"]), n["activation_max"])


@pytest.mark.parametrize("operator", ["ADD", "SUB", "MUL"])
@pytest.mark.parametrize("type", ["INT8", "INT16"])
def test_a_c_kernel_gets_litert_s_result_from_the_numbers(operator, type):
    for rng in trials(3):
        a, b, like = (random_operand(rng, type, (200,)) for _ in range(3))
        case = operator, [a, b], Out(type, like.quant, (200,))
        options = {"fused_activation_function": "RELU6"}
        numbers = all_definitions()[operator].kernel_numbers(node_of(*case, **options))
        model, feeds = build(*case, **options)
        pairs = zip(a.values.tolist(), b.values.tolist())
        (expected,) = run_litert(chef.to_bytes(model), feeds)
        assert [c_kernel(operator, *pair, numbers) for pair in pairs] == expected.tolist()


def test_numbers_of_softmax_pools_and_pads():
    def numbers(operator, *operands, **options):
        return all_definitions()[operator].kernel_numbers(node_of(operator, *operands, **options))

    # 0.5 * 2**26 is 2**30 / 2**31 * 2**26, and 31 of its units are 31 steps of that shift.
    softmax = numbers("SOFTMAX", [int8([1], Q(0.25, 0))], SHARES, beta=2.0)
    assert softmax == {"multiplier": 2**30, "shift": 26, "diff_min": -31}
    output, options = Out("INT8", Q(0.1, -7)), POOL | {"padding": "SAME", "filter_width": 4}
    assert numbers(
        "MAX_POOL_2D", [IMAGE], output, **options, fused_activation_function="RELU6"
    ) == {
        "pad_top": 0,
        "pad_bottom": 0,
        "pad_left": 1,
        "pad_right": 2,
        "activation_min": -7,
        "activation_max": 53,
    }
    assert numbers("PAD", [int8([1]), PADDING], output) == {"pad_value": -7}


@pytest.mark.parametrize("arithmetic", ["litert", "tflm"])
@pytest.mark.parametrize(
    ("operator", "second", "output", "fitting"),
    [("MUL", TENTH, Q(1e-9, 0), "above 2.79e-09"), ("ADD", Q(0, 0), TENTH, "the scale 0")],
)
def test_scales_on_which_a_runtime_stops(arithmetic, operator, second, output, fitting):
    inputs, options = (
        [int8([1]), Const(np.int8([0]), second)],
        {"fused_activation_function": "RELU6"},
    )
    model, _ = model_of(operator, inputs, Out("INT8", output), **options)
    assert any(fitting in finding.message for finding in errors(model, arithmetic))
