"""What `check` says of any operator or tensor, each beside what the runtime really does."""

import numpy as np
import pytest

import chef
from chef.ops.arithmetic import litert_release
from chef.ops.versions import oldest_runtime
from chef.runtimes.protocol import Call, RuntimeFaultError

X = np.int8([[-3, 4]])


def relu(quant="{scale: 0.5, zero_point: 0}", operation="type: ReLU, version: 2", more=""):
    tensors = (f"{{name: {name}, type: INT8, shape: [1, 2], quant: {quant}}}" for name in "xy")
    return chef.from_recipe(
        f"operand: [{', '.join(tensors)}]\noperation: {{{operation}, input: x, output: y}}\n"
        f"input: x\noutput: y\n{more}"
    )


def codes(model, arithmetic=None):
    return list(dict.fromkeys((f.severity, f.code) for f in chef.check(model, arithmetic)))


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"operation": "type: ReLU, version: 4"}, "runtime-version"),
        ({"operation": "type: ReLU, version: 0"}, "runtime-version"),
        ({"more": "model_version: 2"}, "runtime-version"),
        ({"quant": "{scale: 0.5}"}, "runtime-quantization"),
        ({"quant": "{scale: 0.5, zero_point: 0, quantized_dimension: 2}"}, "runtime-quantization"),
    ],
)
def test_what_litert_cannot_load_is_an_error_but_still_runs(change, code, runtime):
    model = relu(**change)
    with pytest.raises(RuntimeFaultError):
        runtime("litert").run(model, [Call([X])])
    assert codes(model) == [("error", code)]
    assert chef.Interpreter(model).run([X])[0].tolist() == [[0, 4]]


def test_each_runtime_has_its_own_rules(runtime):
    model = relu(operation="type: ReLU, version: 9")
    assert codes(model, "tflm") == codes(model, "circle") == []
    assert runtime("tflm").run(model, [Call([X])])[0][0].tolist() == [[0, 4]]
    model = relu(operation="type: RELU_0_TO_1")
    assert (codes(model), codes(model, "tflm")) == ([], [("error", "runtime-operator")])
    with pytest.raises(RuntimeFaultError):
        runtime("tflm").run(model, [Call([X])])


def test_an_operator_without_a_kernel_anywhere(runtime):
    model = relu(operation="type: STABLEHLO_CBRT")
    assert codes(model) == [("error", "runtime-operator")]
    with pytest.raises(RuntimeFaultError):
        runtime("litert").run(model, [Call([X])])


def test_a_low_version_is_warned_of():
    (finding,) = chef.check(relu(operation="type: ReLU"))
    assert (finding.severity, finding.code) == ("warning", "low-version")
    assert "need 2" in finding.message


def test_the_oldest_runtime():
    releases = [oldest_runtime(relu(operation=f"type: ReLU, version: {n}")) for n in (1, 2, 3, 4)]
    assert releases == ["1.5.0", "2.1.0", "2.5.0", None]


def test_compiled_code_may_take_working_memory():
    model = chef.from_recipe(
        "operand: [{name: scratch, type: UINT8, shape: [64]}, {name: y, shape: [1]}]\noutput: y\n"
        "operation: {type: Custom, custom_code: accelerator, input: scratch, output: y}"
    )
    assert chef.check(model) == []


def test_the_command(tflchef):
    chef.save(relu(operation="type: ReLU, version: 9"), "m.tflite")
    assert tflchef("check", "m.tflite").exit_code == 1
    assert tflchef("check", "m.tflite", "--for", "tflm").exit_code == 0
    result = tflchef("run", "m.tflite")
    assert (
        result.exit_code == 0 and "runtime-version" in result.stderr and "y: int8" in result.stdout
    )


@pytest.mark.parametrize(
    ("release", "highest"), [("2.2.0", 2), ("2.4.1", 2), ("2.5.1", 3), ("2.10.0.dev1", 3)]
)
def test_each_release_of_litert_loads_its_own_versions(release, highest):
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [2])
    builder.output(*builder.operator("SUM", [x, np.int32(0)], version=highest))
    assert chef.check(builder.model, litert_release(release)) == []
    builder.graph.operators[0].version += 1
    (finding,) = chef.check(builder.model, litert_release(release))
    assert finding.code == "runtime-version"


@pytest.mark.parametrize(
    ("size", "declared", "code"), [(2, (), "runtime-misreads"), (0, (0, 3), "runtime-shape")]
)
def test_tflite_micro_takes_no_output_whose_size_is_open_or_nothing(size, declared, code):
    builder = chef.Builder()
    x = builder.input("x", "FLOAT32", [size, 3])
    builder.output(builder.call("NEG", x, output=chef.Tensor("y", "FLOAT32", declared)))
    errors = {
        name: [f.code for f in chef.check(builder.model, name) if f.severity == "error"]
        for name in ("litert", "tflm")
    }
    assert errors == {"litert": [], "tflm": [code]}


def test_a_placeholder_that_is_too_small_for_tflite_micro_gets_no_result():
    builder = chef.Builder()
    x, y = builder.input("x", "FLOAT32", [-1]), chef.Tensor("y", "FLOAT32", (1,), None, None, (-1,))
    builder.output(builder.call("CONCATENATION", x, x, output=y))
    assert chef.Interpreter(builder.model).run([[3.0]])[0].tolist() == [3, 3]
    with pytest.raises(chef.ChefError, match=r"needs the shape \[2\], not \[1\]"):
        chef.Interpreter(builder.model, arithmetic="tflm")


def test_tensorflow_has_what_only_the_default_kernels_of_its_time_have():
    builder = chef.Builder()
    builder.output(builder.call("ELU", builder.input("x", "FLOAT32", [2])))
    assert chef.check(builder.model, "tensorflow") == []
