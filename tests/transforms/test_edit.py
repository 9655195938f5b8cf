import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

import chef
from chef.binary import task_metadata
from tests.generated import network
from tests.support import SHARED, litert_interpreter, needs_corpus, run_litert

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


def built(shape, layers):
    builder = chef.Builder()
    builder.output(layers(builder.call, builder.input("x", "FLOAT32", shape)))
    return builder.model


def gives_the_single_results(model, count=3):
    graph = model.graphs[0]
    tensors = [graph.tensors[index] for index in graph.inputs]
    samples = [
        [
            (floats(*t.shape) * (1 if t.dtype.kind == "f" else 9) + 1).astype(t.dtype)
            for t in tensors
        ]
        for _ in range(count)
    ]
    if len(tensors) == 2:  # tokens, and a mask that differs from sample to sample
        samples = [[abs(tokens), (mask > 0).astype(mask.dtype)] for tokens, mask in samples]
    singles = [run_litert(chef.to_bytes(model), sample) for sample in samples]
    edited = chef.edit(model, batch=count)
    together = run_litert(chef.to_bytes(edited), [*map(np.concatenate, zip(*samples))])
    for result, parts in zip(together, zip(*singles), strict=True):
        join = np.concatenate if parts[0].shape[:1] == (1,) else np.stack
        np.testing.assert_allclose(result, join(parts), rtol=1e-5, atol=1e-6)
    assert edited.origin.findings == () and chef.check(edited) == []


LAYERS = {
    "flatten": lambda call, x: call("Reshape", x, ints(1, -1)),
    "flatten by option": lambda call, x: call("Reshape", x, new_shape=[1, 24]),
    "sum over the batch axis": lambda call, x: call("Sum", x, ints(0, 2)),
    "sum of all": lambda call, x: call("Sum", x, ints(0, 1, 2)),
    "squeeze": lambda call, x: call("Softmax", call("Squeeze", x, squeeze_dim=[0]), beta=1),
    "slice": lambda call, x: call("Slice", x, ints(0, 1, 0), ints(1, 2, 6)),
    "index": lambda call, x: call(
        "StridedSlice", x, ints(0, 1), ints(1, 3), ints(1, 1), shrink_axis_mask=1
    ),
    "broadcast": lambda call, x: call(
        "BroadcastTo", call("Mean", x, ints(1), keep_dims=True), ints(1, 5, 6)
    ),
    "class token": lambda call, x: call("Concatenation", floats(1, 1, 6), x, axis=1),
    "gather": lambda call, x: call("GatherNd", x, ints([[0, 3], [0, 1]])),
    "heads": lambda call, x: call(
        "Add", call("Reshape", x, ints(2, 2, 6)), call("Mean", x, ints(1), keep_dims=True)
    ),
    "time first and back": lambda call, x: call(
        "Reshape", call("Transpose", x, ints(1, 0, 2)), ints(1, 24)
    ),
    "along folded rows": lambda call, x: call(
        "CumSum", call("Reshape", x, ints(4, 6)), np.int32(0)
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("count", [2, 5])
def test_a_batch_gives_the_single_results(name, count):
    gives_the_single_results(built([1, 4, 6], LAYERS[name]), count)


@pytest.mark.parametrize("seed", range(4))
def test_a_batch_of_a_generated_network(seed):
    model = chef.load(network(seed, quantized=seed % 2))
    gives_the_single_results(chef.edit(model, batch=1))


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "modern/bert_f32",
        "modern/bert_a8",
        "modern/keras_a8",
        "models/coral/mobilenet_v1_0.25_128_quant",
    ],
)
def test_a_batch_of_a_real_network(name):
    gives_the_single_results(chef.load(SHARED / f"corpus/{name}.tflite"))


KERNEL, DENSE, BIAS = floats(4, 3, 3, 3), floats(5, 4), floats(4)


def classifier(size):
    def layers(call, x):
        features = call("Conv2D", x, KERNEL, BIAS, padding="SAME", stride_w=2, stride_h=2)
        half = size // 2
        pooled = call("AveragePool2D", features, filter_width=half, filter_height=half)
        return call("FullyConnected", call("Reshape", pooled, ints(1, 4)), DENSE, None)

    return built([1, size, size, 3], layers)


def segmenter(size):
    def layers(call, x):
        small = call("MaxPool2D", x, filter_width=2, filter_height=2, stride_w=2, stride_h=2)
        wide = call(
            "TransposeConv",
            ints(1, size, size, 4),
            KERNEL,
            small,
            padding="SAME",
            stride_w=2,
            stride_h=2,
        )
        joined = call(
            "Concatenation",
            wide,
            call("ResizeBilinear", small, ints(size, size)),
            np.ones((1, size, size, 1), np.float32),
            axis=3,
        )
        rows = call("Reshape", joined, ints(1, size * size, 8))
        rows = call("Slice", rows, ints(0, 0, 1), ints(1, size * size, 7))
        image = call("Reshape", rows, ints(1, size, size, 7))
        image = call("StridedSlice", image, ints(0, 0, 0), ints(1, 1, size), ints(1, 1, 1))
        return call("BroadcastTo", image, ints(1, size, size, 7))

    return built([1, size, size, 3], layers)


@pytest.mark.parametrize("make", [classifier, segmenter])
@pytest.mark.parametrize("batch", [1, 2])
def test_a_new_size_gives_the_model_that_was_built_for_it(make, batch):
    edited = chef.edit(make(10), shape={"x": [batch, 18, 18, 3]})
    images = floats(batch, 18, 18, 3)
    (result,) = run_litert(chef.to_bytes(edited), [images])
    expected = [run_litert(chef.to_bytes(make(18)), [image[None]])[0] for image in images]
    np.testing.assert_allclose(result, np.concatenate(expected), atol=1e-6)
    assert len(edited.graphs[0].tensors) == len(make(18).graphs[0].tensors)


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        (lambda call, x: call("Reshape", x, ints(1, 2, 2, 6)), "RESHAPE.*no telling which size"),
        (lambda call, x: call("Slice", x, ints(0, 3, 0), ints(1, 1, 6)), "SLICE.*takes 3:4"),
        (lambda call, x: call("Add", x, floats(4, 6)), "ADD.*varies along"),
        (lambda call, x: call("FullyConnected", x, floats(2, 24), None), "rows of 24"),
    ],
)
def test_what_is_ambiguous_is_named_and_nothing_is_written(layers, cause, tflchef):
    chef.save(model := built([1, 4, 6], layers), "m.tflite")
    with pytest.raises(chef.ChefError, match=f"operator 0 .*{cause}"):
        chef.edit(model, shape={"x": [1, 8, 6]})
    assert chef.diff(model, "m.tflite") == []
    assert tflchef("edit", "m.tflite", "--shape", "x=1,8,6", "-o", "out.tflite").exit_code == 1
    assert not Path("out.tflite").exists()


def test_an_unknown_operator_stops_a_batch():
    model = chef.from_recipe("""
        operand: [{name: x, shape: [1, 2]}, {name: y, shape: [1, 2]}]
        operation: {type: Custom, custom_code: Mine, input: x, output: y}
        input: x
        output: y""")
    with pytest.raises(chef.ChefError, match=r"operator 0 \(Mine"):
        chef.edit(model, batch=2)


def labelled_model():
    """A quantized model with float ends, a signature, TFLITE_METADATA and a label file."""
    builder = chef.Builder()
    x = builder.input("in", "FLOAT32", [1, 2, 2, 1])
    coded = chef.Tensor("coded", "INT8", quant=chef.Quantization(0.5, 3))
    larger = builder.call("MaxPool2D", builder.call("Quantize", x, output=coded), output="n" * 60)
    builder.output(builder.call("Dequantize", larger, output="out"))
    model = builder.model
    model.signatures = [chef.Signature("serve", 0, [("image", 0)], [("scores", 3)])]
    model.metadata = [chef.model.Metadata(task_metadata.NAME, None)]
    image = {"name": "image", "dimension_names": ["n", "h"], "stats": {"min": [-1], "max": [1]}}
    scores = {"files": [{"name": "labels.txt", "type": "axis_labels"}]}
    task_metadata.write(model, {"graphs": [{"inputs": [image], "outputs": [scores]}]})
    file = io.BytesIO(chef.to_bytes(model))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog")
    Path("m.tflite").write_bytes(file.getvalue())
    return model


def test_the_ends_change_and_the_labels_stay(tflchef):
    label = labelled_model().graphs[0].label(2)
    arguments = "--strip-quantize", "--add-output", "#1", "--rename", f"{label}=pooled"
    result = tflchef("edit", "m.tflite", *arguments, "--rename", "scores=best", "-o", "e.tflite")
    assert (result.exit_code, result.stderr) == (0, "")
    runner = litert_interpreter(Path("e.tflite").read_bytes()).get_signature_runner("serve")
    image = np.int8([1, 2, 3, 4]).reshape(1, 2, 2, 1)
    results = runner(image=image)
    assert results.keys() == {"best", "coded"}
    assert results["best"].dtype == np.int8 and np.array_equal(results["best"], image)
    assert zipfile.ZipFile("e.tflite").read("labels.txt") == b"cat\ndog"
    facts = chef.info("e.tflite")
    assert [end["name"] for end in facts["graphs"][0]["inputs"] + facts["graphs"][0]["outputs"]][
        :2
    ] == ["in", "best"]
    (described,) = facts["tflite_metadata"]["graphs"]
    assert described["inputs"][0]["range"] == {"min": [1], "max": [5]}
    assert described["inputs"][0]["dimension_names"] == ["n", "h"]
    assert described["outputs"][0]["labels"][0]["first"] == ["cat", "dog"]
    assert len(described["outputs"]) == 2


def test_a_batch_of_a_softmax_that_the_runtime_fails_on_for_flat_scores():
    model = chef.from_recipe("""
operand:
  - {name: x, type: INT8, shape: [1, 1000], quant: {scale: 0.0001, zero_point: 0}}
  - {name: y, type: INT8, shape: auto, quant: {scale: 0.00390625, zero_point: -128}}
operation: {type: Softmax, input: x, output: y, options: {beta: 1}}
input: x
output: y
""")
    assert chef.edit(model, batch=3, add_output=np.int64(0)).graph().tensor("y").shape == (3, 1000)


@pytest.mark.parametrize(
    ("rows", "change"),
    [(1, {"batch": 10**8}), (10**7, {"batch": 2}), (1, {"shape": {"x": [1, 1, 10**9]}})],
)
def test_trials_and_repeated_constants_keep_to_the_limit(rows, change):
    token = np.zeros((1, 1, 6), np.float32)
    model = built([1, rows, 6], lambda call, x: call("Concatenation", token, x, axis=1))
    with pytest.raises(chef.ChefError, match="CONCATENATION.* over the limit of 1,000,000"):
        chef.edit(model, max_bytes=10**6, **change)


@needs_corpus
def test_a_batch_with_compressed_weights():
    model = chef.load(SHARED / "faults/compressed_table.tflite")
    samples = np.int8([[1, 2, 3, 4], [4, 0, -3, 1]])
    singles = [chef.Interpreter(model).run([sample[None]])[0] for sample in samples]
    (together,) = chef.Interpreter(chef.edit(model, batch=2)).run([samples])
    assert np.array_equal(together, np.concatenate(singles))


def test_samples_along_another_axis_are_pointed_out():
    model = built([1, 2, 3], lambda call, x: call("Transpose", x, ints(2, 0, 1)))
    (warning,) = chef.edit(model, batch=3).origin.findings
    assert "[3, 3, 2], has its samples along axis 1" in warning.message


@pytest.mark.parametrize("batch", [1, 2])
def test_an_output_size_of_which_only_the_batch_is_computed_follows(batch):
    def layers(call, x):
        first = call("Slice", call("Shape", x, out_type="INT32"), ints(0), ints(1))
        size = call("Concatenation", first, ints(6, 6, 2), axis=0)
        return call("TransposeConv", size, floats(2, 3, 3, 1), x)

    edited = chef.edit(built([-1, 4, 4, 1], layers), shape={"x": [batch, 8, 5, 1]})
    (result,) = run_litert(chef.to_bytes(edited), [floats(batch, 8, 5, 1)])
    assert result.shape == (batch, 10, 7, 2)


@needs_corpus
def test_a_batch_of_an_lstm_whose_states_start_from_float16_constants():
    archive = SHARED / "corpus/converted.zip"
    gives_the_single_results(chef.load(f"{archive}:keras2_lstm_min_f16.tflite"))


def test_prune_removes_what_nothing_needs():
    model = built([2], lambda call, x: [call("Neg", x), call("Abs", x)][1])
    assert [op.type for op in chef.edit(model, prune=True).graphs[0].operators] == ["ABS"]
    assert len(model.graphs[0].operators) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("", 2, "name a change"),
        ("--shape image=1,0,2,1", 2, "sizes of 1 or more"),
        ("--shape image", 2, "NAME="),
        ("--shape image=1,2", 1, "needs 4 sizes"),
        ("--shape out=1,2,2,1", 1, "is no input"),
        ("--rename in=out", 1, "named 'out' already"),
        ("--add-output codd", 1, "did you mean 'coded'"),
        ("--batch 99999999999", 1, "batch must be"),
        ("--batch 2 --shape image=4,2,2,1", 1, "has no batch of 2"),
        ("--prune --graph 1", 1, "no graph 1"),
    ],
)
def test_mistakes(arguments, status, cause, tflchef):
    labelled_model()
    result = tflchef("edit", "m.tflite", *arguments.split(), "-o", "e.tflite")
    assert result.exit_code == status and cause in result.stderr
