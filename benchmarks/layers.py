"""Times single layers in the shapes that real networks give them, beside LiteRT's reference.

python -m benchmarks.layers [WORD...]    the cases whose name has all the words

`benchmarks.operators` covers every operator, but with drawn operands. A case that gives other
results than LiteRT makes the status 1.
"""

import itertools
import sys

import numpy as np

import chef
from benchmarks.peer import apart, first_and_warm
from benchmarks.timing import geometric_mean
from chef.model import Quantization
from chef.runtimes.agreement import mismatch, tolerances
from tests.ops.differential import Const, Fed, Out, build, ints, random_values
from tests.support import run_litert

RNG = np.random.default_rng(0)
CODINGS = {"INT8": Quantization(0.05, -3), "UINT8": Quantization(0.05, 120)}
FRACTIONS = Quantization(1 / 256, 0)
FLOAT, INDEX = "FLOAT32", "INT32"


def case(operator, type, inputs, outputs=None, /, **options):
    """A tuple among the inputs is the shape of random values of `type`."""
    inputs = [
        Fed(random_values(RNG, type, x), CODINGS.get(type)) if x.__class__ is tuple else x
        for x in inputs
    ]
    arrays = [np.asarray(getattr(x, "values", x)) for x in inputs[:3]]
    operands = " ".join(str(x.tolist() if x.size < 6 else list(x.shape)) for x in arrays)
    outputs = [Out(each, CODINGS.get(each)) for each in outputs or [type]]
    return f"{operator} {type} {operands}", build(operator, inputs, outputs, **options)


def below(limit, *shape):
    return RNG.integers(0, limit, shape, np.int32)


def scalar(value):
    return Const(np.array(value, np.int32 if isinstance(value, int) else np.float32))


def movers(type):
    for shape in (1, 56, 56, 64), (1, 224, 224, 3), (1, 50_000, 1):
        yield case("CONCATENATION", type, [shape] * 2, axis=-1)
        yield case("PACK", type, [shape] * 2, axis=len(shape), values_count=2)
    for shape, order in (
        ((1, 224, 224, 3), (0, 3, 1, 2)),
        ((1, 3, 224, 224), (0, 2, 3, 1)),
        ((1, 64, 56, 56), (0, 2, 3, 1)),
        ((1, 128, 12, 64), (0, 2, 1, 3)),
        ((1, 128, 12, 64), (0, 2, 3, 1)),
        ((1, 28, 28, 2, 116), (0, 1, 2, 4, 3)),
        ((1024, 1024), (1, 0)),
    ):
        yield case("TRANSPOSE", type, [shape, ints(*order)])
    for shape, count in ((1, 56, 56, 64), 2), ((1, 224, 224, 3), 3), ((1, 128, 2304), 3):
        yield case("SPLIT", type, [scalar(-1), shape], [type] * count, num_splits=count)
    yield case("UNPACK", type, [(1, 25_200, 4)], [type] * 4, axis=2, num=4)
    yield case("SLICE", type, [(1, 25_200, 85), ints(0, 0, 0), ints(1, 25_200, 4)])
    for shape, strides in ((1, 320, 320, 3), (1, 2, 2, 1)), ((1, 56, 56, 64), (1, 1, 1, 2)):
        yield case("STRIDED_SLICE", type, [shape, ints(0, 0, 0, 0), ints(*shape), ints(*strides)])
    yield case("REVERSE_V2", type, [(1, 224, 224, 3), ints(3)])
    yield case("TILE", type, [(1, 192, 192, 1), ints(1, 1, 1, 3)])
    yield case("BROADCAST_TO", type, [(1, 192, 192, 1), ints(1, 192, 192, 3)])
    yield case("SPACE_TO_DEPTH", type, [(1, 224, 224, 3)], block_size=2)
    yield case("DEPTH_TO_SPACE", type, [(1, 128, 128, 12)], block_size=2)
    yield case("DEPTH_TO_SPACE", type, [(1, 128, 128, 9)], block_size=3)
    yield case("DYNAMIC_UPDATE_SLICE", type, [(1, 1024, 4, 64), (1, 1, 4, 64), below(4, 4)])


def lookups(type):
    yield case("GATHER", type, [(8192, 384), below(8192, 1, 384)])
    yield case("GATHER", type, [(100_000,), below(100_000, 100_000)])
    yield case("GATHER", type, [(25_200, 6), below(25_200, 25_200)])
    yield case("GATHER", type, [(1, 224, 224, 3), ints(2, 1, 0)], axis=3)
    yield case("GATHER", type, [(1, 56, 56, 64), Const(below(64, 32))], axis=3)
    yield case("GATHER", type, [(64, 512, 4), below(512, 64, 512)], axis=1, batch_dims=1)
    yield case("GATHER_ND", type, [(256, 256, 3), below(256, 40_000, 2)])
    yield case("GATHER_ND", type, [(320, 320), below(320, 100_000, 2)])
    yield case("GATHER_ND", type, [(4096, 64), below(4096, 2048, 1)])
    for count, rows, length in (4096, 512, 32), (400, 400, 256), (400, 8, 256), (50_000, 9000, 2):
        yield case("SCATTER_ND", type, [below(rows, count, 1), (count, length), ints(rows, length)])
    distinct = np.int32(RNG.permutation(500)[:400, None])
    yield case("SCATTER_ND", type, [distinct, (400, 256), ints(500, 256)])
    for shape in (1, 12, 128, 128), (1, 1, 128, 128), (1, 1, 1, 128), (1, 12, 128, 1):
        mask = RNG.random(shape) < 0.9
        yield case("SELECT_V2", type, [mask, (1, 12, 128, 128), ()])
    yield case("SELECT_V2", type, [np.tri(384, dtype=bool), (384, 384), (384, 384)])


def resizes(type):
    for shape, size in (
        ((1, 33, 33, 21), 257),
        ((1, 20, 20, 128), 40),
        ((1, 1, 1, 256), 33),
        ((1, 128, 128, 1), 512),
        ((1, 480, 640, 3), 224),
        ((1, 64, 64, 64), 32),
    ):
        for operator in "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR":
            yield case(operator, type, [shape, ints(size, size)], half_pixel_centers=True)


def searches(type):
    for shape in (1, 257, 257, 21), (1, 256, 256, 2), (1, 1917, 91), (128, 1000), (1, 128_000):
        yield case("ARG_MAX", type, [shape, scalar(-1)], [INDEX], output_type=INDEX)
    yield case("ARG_MAX", type, [(1, 48 * 48, 51), scalar(1)], [INDEX], output_type=INDEX)
    for shape, count in (
        ((1, 128_000), 40),
        ((1, 100_000), 1000),
        ((128, 1000), 5),
        ((1917, 91), 1),
        ((2048, 64), 8),
        ((16_384, 8), 2),
    ):
        yield case("TOPK_V2", type, [shape, scalar(count)], [type, INDEX])


def sums(type):
    for shape, axis in ((100_000,), 0), ((128, 1024), 1), ((1024, 128), 0), ((25_000, 4), 1):
        yield case("CUMSUM", type, [shape, scalar(axis)])
    for count, length in (100_000, 1), (6400, 16), (1600, 64):
        numbers = below(100, count)
        yield case("SEGMENT_SUM", type, [(count, length), np.sort(numbers)])
        for operator in "UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_MAX":
            yield case(operator, type, [(count, length), numbers, scalar(100)])
    yield case("RANGE", type, [Fed(np.array(n, type.lower())) for n in (0, 100_000, 1)])
    for window in (1, 256), (400, 1), (2, 2):
        settings = (Const(np.array(each, np.int64)) for each in (window, window, (1, 1)))
        yield case("REDUCE_WINDOW", type, [(400, 256), (), *settings], reduce_function="ADD")


def detectors():
    def boxes(count):
        corners = RNG.random((count, 2), np.float32)
        return np.hstack([corners, corners + RNG.random((count, 2), np.float32) / 4])

    for count, kept in (25_200, 100), (100_000, 10):
        operands = [boxes(count), RNG.random(count, np.float32), *map(scalar, (kept, 0.5, 0.3))]
        yield case("NON_MAX_SUPPRESSION_V4", FLOAT, operands, [INDEX] * 2)
        yield case("NON_MAX_SUPPRESSION_V5", FLOAT, [*operands, scalar(0.5)], [INDEX, FLOAT, INDEX])
    scales = {"y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    limits = {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.6, "max_classes_per_detection": 1}
    for count, classes, kept in (1917, 90, 10), (19_206, 90, 25), (2034, 90, 100), (50_000, 1, 50):
        scores = RNG.random((1, count, classes + 1), np.float32) ** 200
        floats = [(1, count, 4), scores, Const(boxes(count))]
        coded = (
            Fed(np.uint8(scores * 255), FRACTIONS),
            Const(np.uint8(boxes(count) * 200), FRACTIONS),
        )
        for type, regular in itertools.product((FLOAT, "UINT8"), (False, True)):
            operands = floats if type == FLOAT else [floats[0], *coded]
            options = {"max_detections": kept, "num_classes": classes, "use_regular_nms": regular}
            name, built = case(
                "TFLite_Detection_PostProcess", type, operands, [FLOAT] * 4,
                **scales, **limits, **options,
            )  # fmt: skip
            yield name + " by class" * regular, built


def others():
    yield case("ONE_HOT", FLOAT, [below(1000, 128), scalar(1000), (), ()], axis=-1)
    yield case("ONE_HOT", FLOAT, [below(3, 40_000), scalar(3), (), ()], axis=-1)
    yield case("WHERE", "BOOL", [RNG.random((400, 256)) < 0.1], ["INT64"])
    yield case("UNIQUE", INDEX, [below(100, 100_000)], [INDEX] * 2, idx_out_type=INDEX)
    yield case("EMBEDDING_LOOKUP", FLOAT, [below(8192, 384), (8192, 384)])
    yield case("LSH_PROJECTION", FLOAT, [(4, 2), below(1000, 100_000)], [INDEX], type="DENSE")
    yield case("RFFT2D", FLOAT, [(256, 1, 400), ints(1, 512)], ["COMPLEX64"])
    yield case("AudioSpectrogram", FLOAT, [(160_000, 1)], window_size=480, stride=160)
    yield case(
        "LOCAL_RESPONSE_NORMALIZATION", FLOAT, [(1, 55, 55, 96)], radius=2, bias=1, beta=0.75
    )
    for shape in (256, 512), (40_000, 3):
        yield case("L2_NORMALIZATION", FLOAT, [shape])


def cases():
    for type in FLOAT, "INT8", "UINT8":
        yield from resizes(type)
    for type in FLOAT, "INT8":
        for group in movers, lookups, searches:
            yield from group(type)
    for type in FLOAT, INDEX:
        yield from sums(type)
    yield from detectors()
    yield from others()


def measure(content, inputs):
    """The warm times, and how the results differ."""
    model = chef.load(content)
    results = run_litert(content, inputs), chef.Interpreter(model).run(inputs), tolerances(model)
    differences = [str(found) for found in map(mismatch, *results) if found]
    return first_and_warm(content, inputs, 3, 0.002)[1], "; ".join(differences)


def main(words):
    ratios, differs = [], False
    print("| Case | Reference, ms | ours | ratio | |\n|---|--:|--:|--:|---|")
    for name, (model, inputs) in cases():
        wanted = all(word in name for word in words)
        if wanted and (found := apart(name, measure, chef.to_bytes(model), inputs)):
            print(f"| {name} | {found[0]} | {found[1]} |", flush=True)
            ratios.append(found[0].ratio)
            differs |= bool(found[1])
    mean, slow = geometric_mean(ratios), sum(ratio < 0.5 for ratio in ratios)
    print(f"{len(ratios)} cases, {mean:.2f}x (geometric mean), {slow} under 0.5x")
    return differs


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
