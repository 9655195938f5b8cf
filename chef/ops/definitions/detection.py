"""Non-maximum suppression, alone and as the last step of SSD detectors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.kernels import detection
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import Function
from chef.ops.definitions._simple import (
    FLOAT,
    affine,
    require,
    require_rank,
    require_shape,
    require_single,
    require_supported,
    sizes,
)
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    Operand,
    Role,
    positive,
)
from chef.ops.support import Kernel, Support

_DETECTOR_TYPES = (*FLOAT, "UINT8")


def _padded(values: Array, length: int, dtype: type) -> Array:
    result: Array = np.zeros((length, *values.shape[1:]), dtype)
    result[: len(values)] = values
    return result


def _infer_suppression(node: Node) -> list[Spec]:
    boxes = node.input(0)
    require_rank(boxes, 2, 2, "the boxes")
    require_shape(boxes, (boxes.shape[0], 4), "the boxes")
    require_shape(node.input(1), boxes.shape[:1], "the scores")
    for position in range(3, len(node.inputs)):
        require_single(node.input(position), f"input {position}")
    shape = sizes(node, 2, "the number of boxes to keep", 1)
    scores = [Spec(node.input(1).type, shape)] if len(node.inputs) == 6 else []
    return [Spec("INT32", shape), *scores, Spec("INT32", ())]


def _prepare_suppression(node: Node) -> Kernel:
    for position in (1, *range(3, len(node.inputs))):
        require_supported(node.input(position), FLOAT)
    (count,) = node.output().shape

    def kernel(boxes: Array, scores: Array, _count: Array, *settings: Array) -> list[Array]:
        overlap, score, *sigma = (setting.item() for setting in settings)
        if sigma and sigma[0] < 0:
            raise ChefError(f"sigma must not be negative, but is {sigma[0]:g}")
        limits = detection.Limits(count, detection.just_above(score), overlap)
        chosen, kept = detection.suppress(boxes, scores, limits, *sigma)
        soft_scores = [_padded(kept, count, np.float32)] if sigma else []
        return [_padded(chosen, count, np.int32), *soft_scores, np.array(len(chosen), np.int32)]

    return kernel


class _Detector(NamedTuple):
    """The custom options of TFLite_Detection_PostProcess."""

    max_detections: int = 0
    max_classes_per_detection: int = 0
    detections_per_class: int = 100
    num_classes: int = 0
    use_regular_nms: bool = False
    nms_score_threshold: float = 0.0
    nms_iou_threshold: float = 0.0
    y_scale: float = 0.0
    x_scale: float = 0.0
    h_scale: float = 0.0
    w_scale: float = 0.0


def _detector(node: Node) -> _Detector:
    given = node.custom_options
    try:
        defaults = _Detector._field_defaults
        stated = defaults | given
        values: dict[str, Any] = {name: type(d)(stated[name]) for name, d in defaults.items()}
    except (OverflowError, TypeError, ValueError):
        raise InvalidError("its custom options are not a FlexBuffer map of numbers") from None
    return _Detector(**values)


def _infer_detector(node: Node) -> list[Spec]:
    options, encodings, scores = _detector(node), node.input(0), node.input(1)
    for name in ("max_detections", "max_classes_per_detection", "detections_per_class"):
        require(getattr(options, name) > 0, f"{name} must be positive")
    require(0 < options.nms_iou_threshold <= 1, "nms_iou_threshold must lie above 0, up to 1")
    require_rank(encodings, 3, 3, "the box encodings")
    require_rank(scores, 3, 3, "the scores")
    count, classes = encodings.shape[1], scores.shape[2]
    require_shape(encodings, (1, count, max(encodings.shape[2], 4)), "the box encodings")
    require_shape(scores, (1, count, classes), "the scores")
    require_shape(node.input(2), (count, 4), "the anchors")
    problem = f"num_classes is {options.num_classes}, but there are scores for {classes}"
    require(options.num_classes > 0 and classes - options.num_classes in (0, 1), problem)
    most = options.max_detections * options.max_classes_per_detection
    return [Spec("FLOAT32", shape) for shape in ((1, most, 4), (1, most), (1, most), (1,))]


def _to_floats(spec: Spec) -> Function:
    require_supported(spec, _DETECTOR_TYPES)
    if spec.type == "FLOAT32":
        return np.asarray
    source = affine(spec)
    return lambda x: (x.astype(np.float32) - source.zero_point) * source.scale


def _prepare_detector(node: Node) -> Kernel:
    options, most = _detector(node), node.output().shape[1]
    detect: Callable[..., tuple[Array, Array]]
    if options.use_regular_nms:
        detect, each, rows_per_box = detection.detect_by_each_class, options.detections_per_class, 1
    else:
        detect, each = detection.detect_by_best_class, options.max_classes_per_detection
        rows_per_box = each
    if rows_per_box > options.num_classes:
        raise UnsupportedError("no kernel for more classes per detection than there are")
    converters = [_to_floats(node.input(position)) for position in range(3)]
    scales = np.array(options[-4:], np.float32)
    overlap = detection.just_above(options.nms_iou_threshold)
    limits = detection.Limits(options.max_detections, options.nms_score_threshold, overlap)

    def kernel(*inputs: Array) -> list[Array]:
        encodings, scores, anchors = (convert(x) for convert, x in zip(converters, inputs))
        boxes = detection.decode_boxes(encodings[0], anchors, scales)
        if (boxes[:, :2] > boxes[:, 2:]).any():
            raise ChefError("an anchor has a negative size")
        scores = scores[0, :, -options.num_classes :]  # Without the background class.
        chosen, classes = detect(boxes, scores, limits, each)
        columns = (boxes[chosen], classes, scores[chosen, classes])
        count = np.array([len(chosen) // rows_per_box], np.float32)
        return [*(_padded(column, most, np.float32)[None] for column in columns), count]

    return kernel


def _fraction(name: str) -> Operand:
    return Operand(name, Role.SETTING, domain=lambda _: (0, 1))


_SUPPRESSION = (
    Operand("boxes"),
    Operand("scores"),
    Operand("number of boxes to keep", Role.SHAPE),
    _fraction("overlap threshold"),
    Operand("score threshold", Role.SETTING),
)

DEFINITIONS = [
    Definition(
        "NON_MAX_SUPPRESSION_V4",
        _infer_suppression,
        _prepare_suppression,
        FLOAT,
        _SUPPRESSION,
        outputs=2,
        scratch=24,
    ),
    Definition(
        "NON_MAX_SUPPRESSION_V5",
        _infer_suppression,
        _prepare_suppression,
        FLOAT,
        (*_SUPPRESSION, _fraction("sigma")),
        outputs=3,
        scratch=24,
    ),
    Definition(
        "TFLite_Detection_PostProcess",
        _infer_detector,
        _prepare_detector,
        _DETECTOR_TYPES,
        (Operand("box encodings"), Operand("scores"), Operand("anchors", domain=positive)),
        outputs=4,
        micro=Support(),
        custom_options=(
            *_Detector._fields,
            "_output_quantized",
            "_support_output_type_float_in_quantized_op",
        ),
        scratch=32,
    ),
]
