"""Choosing among overlapping boxes. A box is two opposite corners: y, x, y, x.

Of equal scores the earlier one wins.
"""

from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import elementary


class Limits(NamedTuple):
    """How many boxes to keep, the least score to consider, and the overlap that removes a box."""

    boxes: int
    score: float
    overlap: float


def overlaps(boxes: Array, box: Array) -> Array:
    """The intersection over union of each of `boxes` with `box`; 0 where either has no area."""
    lows, highs = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    low, high = np.minimum(box[:2], box[2:]), np.maximum(box[:2], box[2:])
    shared = np.maximum(np.minimum(highs, high) - np.maximum(lows, low), 0).prod(1)
    union = (highs - lows).prod(1) + (high - low).prod() - shared
    return np.asarray(np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0))


def suppress(boxes: Array, scores: Array, limits: Limits, sigma: float = 0) -> tuple[Array, Array]:
    """The chosen boxes' indices and scores, best first.

    With a positive `sigma`, a smaller overlap than the limit lowers a box's score.
    """
    left = np.flatnonzero(scores >= limits.score)
    boxes, scores = boxes[left], scores[left]
    chosen: list[int] = []
    chosen_scores = []
    while left.size and len(chosen) < limits.boxes:
        best = scores.argmax()
        chosen.append(left[best])
        chosen_scores.append(scores[best])
        overlap = overlaps(boxes, boxes[best])
        if sigma > 0:
            scores = scores * elementary.exp(-0.5 / sigma * overlap * overlap)
        stays = (overlap < limits.overlap) & (scores >= limits.score)
        stays[best] = False
        left, boxes, scores = left[stays], boxes[stays], scores[stays]
    return np.array(chosen, np.intp), np.array(chosen_scores, np.float32)


def just_above(bound: float) -> float:
    """The next float32, which turns `>` into `>=`."""
    return float(np.nextafter(np.float32(bound), np.float32(np.inf)))


def decode_boxes(encodings: Array, anchors: Array, scales: Array) -> Array:
    """Corners from offsets against anchors. All three are ordered y, x, height, width."""
    offsets = encodings[:, :4].astype(np.float64) / scales
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], 1)


def detect_by_best_class(
    boxes: Array, scores: Array, limits: Limits, classes_per_box: int
) -> tuple[Array, Array]:
    """The box and the class of each detection, when boxes compete with their best score."""
    chosen, _ = suppress(boxes, scores.max(1), limits)
    classes = np.argsort(-scores[chosen], kind="stable")[:, :classes_per_box]
    return chosen.repeat(classes.shape[1]), classes.ravel()


def detect_by_each_class(
    boxes: Array, scores: Array, limits: Limits, boxes_per_class: int
) -> tuple[Array, Array]:
    """The box and the class of each detection, when boxes compete within each class."""
    within = limits._replace(boxes=min(boxes_per_class, limits.boxes))
    found = [suppress(boxes, column, within)[0] for column in scores.T]
    chosen = np.concatenate(found)
    classes = np.repeat(np.arange(len(found)), [len(indices) for indices in found])
    best = np.argsort(-scores[chosen, classes], kind="stable")[: limits.boxes]
    return chosen[best], classes[best]
