"""Non-maximum suppression and the SSD post-processor, against LiteRT."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import chef
from chef.model import Buffer, Quantization
from tests.ops.differential import FLOAT_TOLERANCE, Fed, assert_agrees, build, trials
from tests.support import run_litert


@pytest.mark.parametrize("sigma", [None, 0, 0.4])
def test_suppression(sigma):
    for rng in trials(10):
        boxes, scores = rng.random((30, 4), np.float32), rng.random(30, np.float32)
        limits = [np.int32(rng.integers(1, 35)), *np.float32(rng.uniform(0.1, 0.7, 2))]
        if sigma is None:
            assert_agrees("NON_MAX_SUPPRESSION_V4", [boxes, scores, *limits], ["INT32"] * 2)
        else:
            inputs = [boxes, scores, *limits, np.float32(sigma)]
            outputs = ["INT32", "FLOAT32", "INT32"]
            assert_agrees("NON_MAX_SUPPRESSION_V5", inputs, outputs, **FLOAT_TOLERANCE)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("regular", [False, True])
def test_detection_post_process(quantized, regular):
    for rng in trials(8):
        inputs = [rng.random(shape, np.float32) for shape in ((1, 40, 4), (1, 40, 6), (40, 4))]
        if quantized:
            inputs = [Fed((x * 20 + 3).astype(np.uint8), Quantization(0.05, 3)) for x in inputs]
        # LiteRT leaves the order of a box's equally good classes open.
        per_box = 1 if regular or quantized else int(rng.integers(1, 4))
        options = {
            "max_detections": int(rng.integers(1, 30)),
            "max_classes_per_detection": per_box,
            "detections_per_class": int(rng.integers(1, 6)),
            "num_classes": int(rng.integers(5, 7)),
            "use_regular_nms": regular,
            "nms_score_threshold": rng.uniform(0, 0.9),
            "nms_iou_threshold": rng.uniform(0.1, 0.7),
            **{f"{axis}_scale": rng.uniform(2, 10) for axis in "yxhw"},
        }
        model, feeds = build("CUSTOM", inputs, ["FLOAT32"] * 4)
        operator = model.graphs[0].operators[0]
        operator.custom_code = "TFLite_Detection_PostProcess"
        operator.custom_options = Buffer(bytes(flexbuffers.Dumps(options)))
        *ours, count = chef.Interpreter(model).run(feeds)
        *theirs, expected_count = run_litert(chef.to_bytes(model), feeds)
        assert count.tolist() == expected_count.tolist()
        # LiteRT does not clear the rows that it has no detection for.
        filled = int(count[0]) * per_box
        for got, expected in zip(ours, theirs):
            assert got.shape == expected.shape
            np.testing.assert_allclose(got[:, :filled], expected[:, :filled], **FLOAT_TOLERANCE)
            assert not got[:, filled:].any()


@pytest.mark.parametrize("overlap", [0.02, 0.5])
def test_suppression_among_many_boxes(overlap):
    rng = np.random.default_rng(0)
    boxes, scores = rng.random((1500, 4), np.float32), rng.permutation(1500).astype(np.float32)
    limits = [np.int32(300), np.float32(overlap), np.float32(0)]
    assert_agrees("NON_MAX_SUPPRESSION_V4", [boxes, scores, *limits], ["INT32"] * 2)


@pytest.mark.parametrize("sigma", [0, 0.4])
def test_suppression_with_ties_and_flat_boxes(sigma):
    for rng in trials(12):
        boxes, scores = rng.integers(0, 9, (40, 4)), rng.integers(-2, 5, 40) / 4
        settings = np.float32([rng.uniform(0.1, 0.7), rng.uniform(-1, 0.5), sigma])
        inputs = [np.float32(boxes), np.float32(scores), np.int32(rng.integers(1, 45)), *settings]
        assert_agrees("NON_MAX_SUPPRESSION_V5", inputs, ["INT32", "FLOAT32", "INT32"], rtol=1e-6)


@pytest.mark.parametrize("levels", [20, 1000, 1 << 20])
def test_soft_suppression_among_many_boxes(levels):
    for rng in trials(6):
        boxes, scores = rng.random((4000, 4)), rng.integers(levels, size=4000) / levels
        settings = np.float32([rng.choice([0.01, 0.3, 0.9]), 0.1, 0.5])
        inputs = [np.float32(boxes), np.float32(scores), np.int32(rng.integers(1, 12)), *settings]
        outputs = ["INT32", "FLOAT32", "INT32"]
        assert_agrees("NON_MAX_SUPPRESSION_V5", inputs, outputs, rtol=1e-6)
