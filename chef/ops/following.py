"""How the sizes that an operator states follow when the shape of its input is changed.

A rule gives the new values of operands, by position, and of options, by name. It raises
InvalidError where more than one answer would make sense.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from chef.arrays import Shape
from chef.errors import InvalidError
from chef.ops.node import Node


class Change(NamedTuple):
    """`node` is the operator as it was. `old` and `new` are the shapes of its main input."""

    node: Node
    old: Shape
    new: Shape
    # What each size has become in the tensors so far.
    sizes: Mapping[int, Collection[int]]

    def values(self, position: int) -> list[int]:
        return list(self.node.value(position).reshape(-1).tolist())


Followed = dict[int | str, Any]
Follow = Callable[[Change], Followed]


def regrouped(change: Change) -> Followed:
    """For a new shape of the same values: axes that are merged or split change together."""
    node, result = change.node, change.node.output().shape
    shape = list(result)
    for inputs, outputs in _groups(change.old, result):
        before, after = (math.prod(s[axis] for axis in inputs) for s in (change.old, change.new))
        if before != after:
            sizes = _shared_out([result[axis] for axis in outputs], after, change, inputs[0] == 0)
            for axis, size in zip(outputs, sizes):
                shape[axis] = size
    followed: Followed = {}
    if (given := node.optional_input(1)) and given.shape == (len(shape),):
        followed[1] = [-1 if was == -1 else n for was, n in zip(change.values(1), shape)]
    if node.options.new_shape or not followed:
        followed["new_shape"] = followed.get(1, shape)
    return followed if tuple(shape) != result else {}


def _groups(old: Shape, result: Shape) -> Iterator[tuple[range, range]]:
    """The axes of each shape between the places where both have covered equally many values."""
    covered = [[1, *itertools.accumulate(shape, lambda a, b: a * b)] for shape in (old, result)]
    if 0 in old:
        raise InvalidError("its input is empty")
    common = sorted(set(covered[0]).intersection(covered[1]))
    ends = [[(c.index(n), len(c) - 1 - c[::-1].index(n)) for n in common] for c in covered]
    # The axes of size 1 at each such place, and then those up to the next place.
    edges = [[*itertools.chain(*side)] for side in ends]
    for (a, b), (c, d) in zip(*map(itertools.pairwise, edges)):
        if a < b:
            yield range(a, b), range(c, d)


def _shared_out(sizes: list[int], total: int, change: Change, leading: bool) -> list[int]:
    """The only way to make the sizes come to a new total."""
    if math.prod(sizes) == 1 and sizes and (leading or len(sizes) == 1):
        return [total, *sizes[1:]]
    choices = [(size, *change.sizes.get(size, ())) for size in sizes]
    ways = {
        way
        for way in itertools.islice(itertools.product(*choices), 1 << 12)
        if math.prod(way) == total
    }
    if not ways and len(wide := [size for size in sizes if size > 1]) == 1:
        return [total if size == wide[0] else size for size in sizes]
    if len(ways) != 1:
        raise InvalidError(
            f"its input goes from {list(change.old)} to {list(change.new)}, and there is no "
            f"telling which size of its output {list(change.node.output().shape)} should follow"
        )
    return list(ways.pop())


def broadcast(change: Change) -> Followed:
    """Axes that it only passes on follow the input; those that it fills follow their like."""
    shape, extra = change.values(1), len(change.values(1)) - len(change.old)
    pairs = [(1, 1)] * extra + [*zip(change.old, change.new)]
    return {1: [new if new > 1 else _like(size, change) for size, (_, new) in zip(shape, pairs)]}


def _like(size: int, change: Change) -> int:
    found = change.sizes.get(size, ())
    if len(found) > 1:
        raise InvalidError(f"its size {size} could become any of {sorted(found)}")
    return next(iter(found), size)


def block(change: Change) -> Followed:
    """For a start and a size on each axis."""
    spans = zip(change.values(1), change.values(2), change.old, change.new)
    return {
        2: [size if size == -1 else _end(b, b + size, old, new) - b for b, size, old, new in spans]
    }


def strided_block(change: Change) -> Followed:
    """For a start, an end and masks. What counts from the axis's end follows by itself."""
    options, begins, ends = change.node.options, change.values(1), change.values(2)
    named = [
        i for i in range(len(ends)) if not (options.new_axis_mask | options.ellipsis_mask) >> i & 1
    ]
    for order, i in enumerate(named[: len(change.old)]):
        after_ellipsis = options.ellipsis_mask & ((1 << i) - 1)
        axis = order - len(named) if after_ellipsis else order
        old, new = change.old[axis], change.new[axis]
        begin = 0 if options.begin_mask >> i & 1 else begins[i]
        if options.shrink_axis_mask >> i & 1:
            if begin > 0:
                _end(begin, begin + 1, old, new)
        elif not options.end_mask >> i & 1 and ends[i] > 0:
            if ends[i] > old or (ends[i] == old and begin < 0):
                ends[i] = max(ends[i], new)
            else:
                ends[i] = _end(begin, ends[i], old, new)
    return {2: ends}


def _end(begin: int, end: int, old: int, new: int) -> int:
    """A whole axis stays whole, and its first place stays first. Any other part is unclear."""
    if old == new or (begin, end) == (0, 1) != (0, old):
        return end
    if (begin, end) != (0, old):
        raise InvalidError(
            f"it takes {begin}:{end} of an axis that goes from {old} to {new}, "
            "and there is no telling which part of the new axis is meant"
        )
    return new


def upsampled(change: Change) -> Followed:
    """For the output size of a transposed convolution."""
    options, shape = change.node.options, change.values(0)
    strides = options.stride_h, options.stride_w
    grown = (
        s + (new - old) * k
        for s, old, new, k in zip(shape[1:], change.old[1:], change.new[1:], strides)
    )
    return {0: [change.new[0], *grown, shape[-1]]}


def resampled(change: Change) -> Followed:
    """An image's new size follows its like, or else stays the same multiple of the input."""

    def size(stated: int, old: int, new: int) -> int:
        if stated in change.sizes or old == new:
            return _like(stated, change)
        if stated % old and old % stated:
            return stated
        if stated * new % old:
            raise InvalidError(f"it scales {old} to {stated}, which does not divide {new} evenly")
        return stated * new // old

    return {1: [*map(size, change.values(1), change.old[1:3], change.new[1:3])]}


def whole_image(change: Change) -> Followed:
    """A window that covered the whole image goes on doing so."""
    options = change.node.options
    window = options.filter_height, options.filter_width
    if window != change.old[1:3] or change.node.output().shape[1:3] != (1, 1) or window == (1, 1):
        return {}
    height, width = change.new[1:3]
    followed: Followed = {"filter_height": height, "filter_width": width}
    if options.padding == "SAME":
        followed |= {"stride_h": height, "stride_w": width}
    return followed


def fixed_rows(change: Change) -> Followed:
    """The axes that the weights span cannot change, though more rows would fit."""
    width = change.node.input(1).shape[-1]
    for count in range(1, len(change.old) + 1):
        if change.old[-count] != change.new[-count]:
            shapes = f"{list(change.old)} would become {list(change.new)}"
            raise InvalidError(f"its weights take rows of {width} values, but {shapes}")
        if math.prod(change.old[-count:]) >= width:
            break
    return {}
