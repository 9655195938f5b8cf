"""Choosing among overlapping boxes. A box is two opposite corners: y, x, y, x."""

import collections
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.kernels.numerics import elementary

# So many candidates are compared with each other at once, at the least and at the most.
_FEWEST, _MOST = 16, 128
# As a rule, a box is chosen from among so many of the best.
_RIVALS_A_BOX = 32

Boxes = Callable[[Array], Array]
"""The boxes with these numbers. Few are ever asked for, so the others need not be worked out."""


class Limits(NamedTuple):
    """How many boxes to keep, the least score to consider, and the overlap that removes a box."""

    boxes: int
    score: float
    overlap: float


def measured(boxes: Array) -> Array:
    """Five rows: the lower corners, the upper corners and the areas."""
    corners, result = boxes.T, np.empty((5, len(boxes)), np.float32)
    np.minimum(corners[:2], corners[2:], out=result[:2])
    np.maximum(corners[:2], corners[2:], out=result[2:4])
    np.multiply(result[2] - result[0], result[3] - result[1], out=result[4])
    return result


def overlaps(rows: Array, columns: Array) -> Array:
    """The intersection over union of each pair of measured boxes; 0 where either has no area."""
    rows, columns = rows[:, :, None], columns[:, None]
    sides = np.minimum(rows[2:4], columns[2:4])
    sides -= np.maximum(rows[:2], columns[:2])
    np.maximum(sides, 0, out=sides)
    shared = sides[0] * sides[1]
    return np.asarray(np.fmax(shared / (rows[4] + columns[4] - shared), 0))


def _best_first(scores: Array, least: float, count: int) -> Iterator[Array]:
    """The places of the scores from `least` up, a few at a time. The rest is never sorted."""
    left, wanted = np.flatnonzero(scores >= least), count
    while left.size:
        values = scores[left]
        is_next = values >= np.partition(values, -min(wanted, left.size))[-min(wanted, left.size)]
        chosen = left[is_next][(-values[is_next]).argsort(kind="stable")]
        for start in range(0, len(chosen), count):
            yield chosen[start : start + count]
        left, wanted = left[~is_next], 8 * wanted


def suppress(boxes: Boxes, scores: Array, limits: Limits, each: int | None = None) -> Array:
    """The places of the chosen scores, best first. Of equal ones the earlier wins.

    `scores` has a row for each class. Boxes compete within a class, for `each` places in it.
    """
    chosen: list[int] = []
    taken: collections.Counter[int] = collections.Counter()
    rivals, count = np.empty((5, 0), np.float32), min(max(2 * limits.boxes, _FEWEST), _MOST)
    for places in _best_first(scores.ravel(), limits.score, count) if limits.boxes else ():
        classes, numbers = np.divmod(places, scores.shape[1])
        rivals = np.concatenate([rivals, measured(boxes(numbers))], 1)
        clashes = overlaps(rivals[:, len(chosen) :], rivals) >= limits.overlap
        if len(scores) > 1:
            clashes &= classes[:, None] == np.array([*chosen, *places.tolist()]) // scores.shape[1]
        # A bit for each rival: in `kept` if it is chosen, and in a candidate's row if they clash.
        rows, columns = np.packbits(clashes, 1, "little"), list(range(len(chosen)))
        kept, first = (1 << len(chosen)) - 1, len(chosen)
        for n in np.flatnonzero(~clashes[:, :first].any(1)).tolist():
            group = classes.item(n)
            if taken[group] != each and not kept & int.from_bytes(rows[n], "little"):
                taken[group] += 1
                kept |= 1 << first + n
                columns.append(first + n)
                chosen.append(places.item(n))
                if len(chosen) == limits.boxes:
                    return np.array(chosen, np.intp)
        rivals = rivals[:, columns]
    return np.array(chosen, np.intp)


class _Queue:
    """GNU C++'s priority queue of entries that begin with a score, since it decides among ties."""

    def __init__(self, count: int) -> None:
        """Its places start out with entries that lose to any other."""
        self.entries: list[tuple[float, int, int]] = [(-math.inf, -1, 0)] * count

    def push(self, entry: tuple[float, int, int], hole: int | None = None) -> None:
        entries = self.entries
        if hole is None:
            hole = len(entries)
            entries.append(entry)
        while hole and entries[parent := hole - 1 >> 1][0] < entry[0]:
            entries[hole], hole = entries[parent], parent
        entries[hole] = entry

    def pop(self) -> tuple[float, int, int]:
        entries, hole = self.entries, 0
        best, last = entries[0], entries.pop()
        while (child := 2 * hole + 1) < len(entries):
            child += child + 1 < len(entries) and not entries[child + 1][0] < entries[child][0]
            entries[hole], hole = entries[child], child
        if entries:
            self.push(last, hole)
        return best


def suppress_in_turn(
    boxes: Array, scores: Array, limits: Limits, sigma: float
) -> tuple[Array, Array]:
    """The chosen boxes' numbers and scores, as LiteRT's queue gives them.

    With a positive `sigma`, an overlap below the limit lowers a score. A chosen box goes back into
    the queue, so one that does not suppress itself, having no area, is chosen again.
    """
    candidates = np.flatnonzero(scores >= limits.score)
    limits = limits._replace(boxes=min(limits.boxes, len(candidates)))
    scores, likely = scores[candidates], _RIVALS_A_BOX * (limits.boxes + 1)
    while True:
        cut = np.partition(scores, -likely).item(-likely) if 4 * likely < len(scores) else -math.inf
        (best,) = (scores > cut).nonzero()
        queue, rivals = _Queue(len(scores)), measured(boxes.take(candidates[best], 0))
        # How the lesser boxes lie among each other does not move these, so they are left out.
        for number, (score, place) in enumerate(zip(scores[best].tolist(), best.tolist())):
            queue.push((score, number, 0), place)
        if found := _in_turn(queue, rivals, limits, sigma, cut):
            return candidates[best[found[0]]], np.array(found[1], np.float32)
        likely *= 8


def _in_turn(
    queue: _Queue, rivals: Array, limits: Limits, sigma: float, cut: float
) -> tuple[list[int], list[float]] | None:
    """None if the turn comes to scores up to `cut`, which the queue lacks."""
    chosen: list[int] = []
    chosen_scores = []
    winners, gain = np.empty((5, limits.boxes), np.float32), np.float32(sigma and -0.5 / sigma)
    while queue.entries and len(chosen) < limits.boxes:
        # The box has met the chosen ones before `met` already.
        before, number, met = queue.pop()
        if before <= cut:
            return None
        overlap = overlaps(rivals[:, number, None], winners[:, met : len(chosen)])[0, ::-1]
        worst, score = overlap.max(initial=-np.inf).item(), before
        if worst >= limits.overlap and overlap.size:
            continue
        if sigma > 0 and worst > 0:
            factors = elementary.exp(gain * overlap * overlap)
            factors[0] *= np.float32(before)
            score = factors.cumprod().item(-1)
        if score >= limits.score:
            queue.push((score, number, len(chosen)))
        if score == before:
            winners[:, len(chosen)] = rivals[:, number]
            chosen.append(number)
            chosen_scores.append(score)
    return chosen, chosen_scores


def is_plain_choice(boxes: Array, scores: Array, chosen: Array, limits: Limits) -> bool:
    """Whether no chosen box ties with another box, and each would suppress itself."""
    best, own = scores[chosen], measured(boxes[chosen])[4]
    top = np.sort(scores[scores >= best.min(initial=np.inf)])
    alone = top.searchsorted(best, "right") - top.searchsorted(best) == 1
    return bool((alone & (own / (own + own - own) >= limits.overlap)).all())


def just_above(bound: float) -> float:
    """The next float32, which turns `>` into `>=`."""
    return float(np.nextafter(np.float32(bound), np.float32(np.inf)))


def decode_boxes(encodings: Array, anchors: Array, scales: Array) -> Array:
    """Corners from offsets against anchors. All three are ordered y, x, height, width."""
    offsets = encodings[:, :4].astype(np.float64) / scales
    centres = (offsets[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (0.5 * np.exp(offsets[:, 2:]) * anchors[:, 2:]).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], 1)
