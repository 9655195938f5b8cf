"""Non-maximum suppression, alone and as the last step of SSD detectors."""

from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, InvalidError, UnsupportedError
from chef.kernels import detection
from chef.kernels.rows import compact
from chef.kernels.scans import row_maxima
from chef.ops.definition import Definition
from chef.ops.definitions._demands import input_types
from chef.ops.definitions._elementwise import Function
from chef.ops.definitions._moving import input_rank
from chef.ops.definitions._simple import (
    FLOAT,
    affine,
    outputs_if_deferred,
    require,
    require_rank,
    require_shape,
    require_single,
    require_supported,
    require_type,
    sizes,
)
from chef.ops.drawing import Draw, Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec, once_a_node
from chef.ops.operands import Operand, Role, positive
from chef.ops.support import Kernel, Objection, Support, refuses

_DETECTOR_TYPES = (*FLOAT, "UINT8", "INT8", "INT16")


def _padded(values: Array, length: int, dtype: type) -> Array:
    result: Array = np.zeros((length, *values.shape[1:]), dtype)
    result[: len(values)] = values
    return result


def _infer_suppression(node: Node) -> list[Spec]:
    boxes = node.input(0)
    require_rank(boxes, 2, 2, "the boxes")
    require_shape(boxes, (boxes.shape[0], 4), "the boxes")
    require_shape(node.input(1), boxes.shape[:1], "the scores")
    require_type(boxes, (node.input(1).type,), "the boxes, like the scores,")
    for position in range(3, len(node.inputs)):
        require_single(node.input(position), f"input {position}")
        require_type(node.input(position), FLOAT, f"input {position}")
    outputs_if_deferred(node, 2, "INT32", *[boxes.type] * (len(node.inputs) == 6), "INT32")
    shape = sizes(node, 2, "the number of boxes to keep", 1)
    scores = [Spec(node.input(1).type, shape)] if len(node.inputs) == 6 else []
    return [Spec("INT32", shape), *scores, Spec("INT32", ())]


def _prepare_suppression(node: Node) -> Kernel:
    (count,) = node.output().shape

    def kernel(boxes: Array, scores: Array, _count: Array, *settings: Array) -> list[Array]:
        overlap, score, *sigma = (setting.item() for setting in settings)
        if sigma and sigma[0] < 0:
            raise ChefError(f"sigma must not be negative, but is {sigma[0]:g}")
        limits = detection.Limits(count, detection.just_above(score), overlap)
        chosen = None if any(sigma) else detection.suppress(boxes.__getitem__, scores[None], limits)
        if chosen is not None and detection.is_plain_choice(boxes, scores, chosen, limits):
            kept = scores[chosen]
        else:
            chosen, kept = detection.suppress_in_turn(boxes, scores, limits, sum(sigma))
        soft_scores = [_padded(kept, count, np.float32)] if sigma else []
        return [_padded(chosen, count, np.int32), *soft_scores, np.array(len(chosen), np.int32)]

    return kernel


def _scalar_settings(node: Node) -> Iterator[Objection]:
    for position in range(2, len(node.inputs)):
        yield from input_rank(position, f"input {position}", 0)(node)


def _draw_suppression(*sigmas: float) -> Draw:
    def draw(dice: Random, x: Flow) -> Drawn:
        settings = [
            dice.uniform(0.1, 0.7),
            dice.uniform(0, 0.3),
            *dice.sample(sigmas, len(sigmas[:1])),
        ]
        constants = [ints(dice.randint(1, 20)), *(np.array(n, np.float32) for n in settings)]
        return Drawn(
            [Flow((*x.shape, 4)), x, *constants], outputs=len(settings), output_type="INT32"
        )

    return ranked(1, 1)(draw)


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


@once_a_node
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
    rows_per_box = 1 if options.use_regular_nms else options.max_classes_per_detection
    if rows_per_box > options.num_classes:
        raise UnsupportedError("no kernel for more classes per detection than there are")
    real_encodings, real_scores, real_anchors = (_to_floats(node.input(n)) for n in range(3))
    scales = np.array(options[-4:], np.float32)
    overlap = detection.just_above(options.nms_iou_threshold)
    limits = detection.Limits(options.max_detections, options.nms_score_threshold, overlap)

    def kernel(encodings: Array, scores: Array, anchors: Array) -> list[Array]:
        def boxes(numbers: Array) -> Array:
            chosen = real_encodings(encodings[0, numbers]), real_anchors(anchors[numbers])
            return detection.decode_boxes(*chosen, scales)

        if real_anchors(anchors.T[2:].copy()).min(initial=0) < 0:
            raise ChefError("an anchor has a negative size")
        scores = scores[0, :, -options.num_classes :]  # Without the background class.
        if options.use_regular_nms:
            by_class = real_scores(compact(scores.T))
            places = detection.suppress(boxes, by_class, limits, options.detections_per_class)
            classes, numbers = np.divmod(places, max(len(scores), 1))
        else:
            numbers = detection.suppress(boxes, real_scores(row_maxima(scores))[None], limits)
            ranking = (-real_scores(scores[numbers])).argsort(kind="stable")
            classes, numbers = ranking[:, :rows_per_box].ravel(), numbers.repeat(rows_per_box)
        columns = (boxes(numbers), classes, real_scores(scores[numbers, classes]))
        count = np.array([len(numbers) // rows_per_box], np.float32)
        return [*(_padded(column, most, np.float32)[None] for column in columns), count]

    return kernel


def _detector_types(*types: str) -> Support:
    def check(node: Node) -> Iterator[Objection]:
        yield from input_types(1, "the scores", *types)(node)
        if (found := node.input(2).type) != (wanted := node.input(0).type):
            yield refuses(
                node, "type", f"needs anchors of the encodings' type, {wanted}, not {found}"
            )

    return Support(types, (check,))


def _fraction(name: str) -> Operand:
    return Operand(name, Role.SETTING, domain=lambda _: (0, 1))


_SUPPRESSION = (
    Operand("boxes"),
    Operand("scores"),
    Operand("number of boxes to keep", Role.SHAPE),
    _fraction("overlap threshold"),
    Operand("score threshold", Role.SETTING),
)
_LITERT_SUPPRESSION = Support(
    checks=(input_types(2, "the number of boxes to keep", "INT32"), _scalar_settings)
)

DEFINITIONS = [
    Definition(
        "NON_MAX_SUPPRESSION_V4",
        _infer_suppression,
        _prepare_suppression,
        FLOAT,
        _SUPPRESSION,
        outputs=2,
        main_input=1,
        draw=_draw_suppression(),
        litert=_LITERT_SUPPRESSION,
        jumps=True,
        scratch=48,
    ),
    Definition(
        "NON_MAX_SUPPRESSION_V5",
        _infer_suppression,
        _prepare_suppression,
        FLOAT,
        (*_SUPPRESSION, _fraction("sigma")),
        outputs=3,
        main_input=1,
        draw=_draw_suppression(0, 0.5),
        litert=_LITERT_SUPPRESSION,
        jumps=True,
        scratch=48,
    ),
    Definition(
        "TFLite_Detection_PostProcess",
        _infer_detector,
        _prepare_detector,
        _DETECTOR_TYPES,
        (Operand("box encodings"), Operand("scores"), Operand("anchors", domain=positive)),
        outputs=4,
        litert=_detector_types(*FLOAT, "UINT8"),
        micro=_detector_types(*FLOAT),
        jumps=True,
        custom_options=(
            *_Detector._fields,
            "_output_quantized",
            "_support_output_type_float_in_quantized_op",
        ),
        scratch=32,
    ),
]
