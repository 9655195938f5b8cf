"""StableHLO's general gather and scatter, which move windows that start where an input says."""

import math
from collections.abc import Callable, Iterator, Sequence
from random import Random

import numpy as np
from numpy.lib.stride_tricks import as_strided

from chef.arrays import Array, Shape
from chef.errors import UnsupportedError
from chef.ops.definition import Definition
from chef.ops.definitions._indices import settled
from chef.ops.definitions._moving import CARRIED, WORDS
from chef.ops.definitions._simple import (
    INDICES,
    like_input,
    replaced,
    require,
    require_type,
    same_typed,
)
from chef.ops.definitions._stablehlo import (
    STABLEHLO_BODIES,
    STABLEHLO_NUMBERS,
    body_among,
    body_function,
    body_of,
)
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, positions
from chef.ops.support import Kernel, Objection, Support, refuses


def _axes(node: Node, option: str, rank: int, *, rising: bool = True) -> Shape:
    axes: Shape = tuple(getattr(node.options, option) or ())
    problem = f"{option} must be {'rising' if rising else 'distinct'} axes of rank {rank}"
    fits = len(set(axes)) == len(axes) and all(0 <= axis < rank for axis in axes)
    require(fits and (not rising or list(axes) == sorted(axes)), f"{problem}, not {list(axes)}")
    return axes


def _batch_shape(node: Node, mapping: str) -> Shape:
    """The shape of the starts without the axis along which each one's coordinates lie."""
    starts, axis = node.input(1), node.options.index_vector_dim
    require_type(starts, INDICES, "the starts")
    require(0 <= axis <= len(starts.shape), f"index_vector_dim {axis} is out of range")
    count = len(_axes(node, mapping, len(node.input(0).shape), rising=False))
    found = (*starts.shape, 1)[axis]
    require(count == found, f"{mapping} names {count} axes, but a start has {found} coordinates")
    return replaced(starts.shape, axis)


def _coordinates(node: Node) -> Callable[[Array], Array]:
    """Puts the axis of the starts' coordinates first."""
    axis, rank = node.options.index_vector_dim, len(node.input(1).shape)
    order = [axis, *_others([axis], rank)]
    return lambda starts: starts.transpose(order) if axis < rank else starts[None]


def _others(axes: Sequence[int], rank: int) -> list[int]:
    return [axis for axis in range(rank) if axis not in axes]


def _window_shape(node: Node) -> Shape:
    """A gathered window without its collapsed axes."""
    shape, window = node.input(0).shape, tuple(node.options.slice_sizes or ())
    fits = len(window) == len(shape) and all(0 <= n <= size for n, size in zip(window, shape))
    require(fits, f"slice_sizes {list(window)} do not fit the shape {list(shape)}")
    collapsed = _axes(node, "collapsed_slice_dims", len(shape))
    require(all(window[axis] == 1 for axis in collapsed), "a collapsed axis must have the size 1")
    return tuple(window[axis] for axis in _others(collapsed, len(shape)))


def _infer_gather(node: Node) -> Spec:
    batch, window = _batch_shape(node, "start_index_map"), _window_shape(node)
    rank = len(batch) + len(window)
    offsets = _axes(node, "offset_dims", rank)
    require(len(offsets) == len(window), f"offset_dims must name {len(window)} axes")
    sizes = dict(zip((*_others(offsets, rank), *offsets), (*batch, *window)))
    return like_input(node, [sizes[axis] for axis in range(rank)])


def _prepare_gather(node: Node) -> Kernel:
    options, shape, coordinates = node.options, node.input(0).shape, _coordinates(node)
    batch, window = _batch_shape(node, "start_index_map"), _window_shape(node)
    mapped, lengths = options.start_index_map or (), options.slice_sizes or ()
    counts = [shape[axis] - lengths[axis] + 1 for axis in mapped]
    lasts = np.array(counts, np.int64).reshape(-1, *[1] * len(batch)) - 1
    offsets, rank = options.offset_dims or (), len(batch) + len(window)
    order = np.argsort([*_others(offsets, rank), *offsets]).tolist()
    # A start is moved as far as it takes for its window to fit.
    corners = settled(node, 1, lambda x: tuple(np.minimum(np.maximum(coordinates(x), 0), lasts)))

    def kernel(x: Array, starts: Array) -> Array:
        strides = [*(x.strides[axis] for axis in mapped), *x.strides]
        windows = as_strided(x, (*counts, *lengths), strides)
        taken = (
            windows[corners(starts)]
            if mapped
            else np.broadcast_to(x[tuple(map(slice, lengths))], (*batch, *lengths))
        )
        return np.asarray(taken, x.dtype).reshape((*batch, *window)).transpose(order)

    return kernel


@ranked(1, 4)
def _draw_gather(dice: Random, x: Flow) -> Drawn:
    rank = len(x.shape)
    window = [dice.choice((1, size, dice.randint(1, size))) for size in x.shape]
    collapsed = [axis for axis in range(rank) if window[axis] == 1 and dice.random() < 0.7]
    mapped, count = dice.sample(range(rank), dice.randint(1, rank)), dice.randint(1, 3)
    starts = [[dice.randint(-1, x.shape[axis]) for axis in mapped] for _ in range(count)]
    kept = rank - len(collapsed)
    options = {
        "slice_sizes": window,
        "collapsed_slice_dims": collapsed,
        "offset_dims": sorted(dice.sample(range(kept + 1), kept)),
        "start_index_map": mapped,
        "index_vector_dim": 1,
    }
    return Drawn([x, ints(starts)], options)


def _infer_scatter(node: Node) -> Spec:
    target, updates = same_typed(node, (0, 2))
    batch, rank = _batch_shape(node, "scatter_dims_to_operand_dims"), len(target.shape)
    spanned = _others(_axes(node, "inserted_window_dims", rank), rank)
    window = _axes(node, "update_window_dims", len(updates.shape))
    require(len(window) == len(spanned), f"update_window_dims must name {len(spanned)} axes")
    found = tuple(updates.shape[axis] for axis in _others(window, len(updates.shape)))
    require(found == batch, f"there are {list(batch)} starts, but {list(found)} updates")
    fits = all(updates.shape[a] <= target.shape[b] for a, b in zip(window, spanned))
    require(fits, f"updates of shape {list(updates.shape)} do not fit {list(target.shape)}")
    body_of(node)
    return like_input(node)


def _combining(node: Node) -> np.ufunc | None:
    """None where an update takes the old value's place."""
    body = body_of(node)
    if body.operators:
        return body_function(node)
    if body.outputs == body.inputs[:1] and len(body.inputs) == 2:
        raise UnsupportedError("no kernel for a body that drops the update")
    return None


def _prepare_scatter(node: Node) -> Kernel:
    options, shape, combine = node.options, node.input(0).shape, _combining(node)
    sizes, window = node.input(2).shape, tuple(options.update_window_dims or ())
    # How far each update lies from its window's start, along each axis that windows span.
    steps = {
        axis: np.arange(sizes[own]).reshape(-1, *[1] * (len(sizes) - own - 1))
        for axis, own in zip(_others(options.inserted_window_dims or (), len(shape)), window)
    }
    mapped, coordinates = options.scatter_dims_to_operand_dims or (), _coordinates(node)

    def kernel(x: Array, starts: Array, updates: Array) -> Array:
        corners = dict(zip(mapped, coordinates(starts).astype(np.int64)))
        places, inside = np.zeros((), np.int64), np.ones((), bool)
        for axis, size in enumerate(shape):
            corner = np.expand_dims(corners[axis], window) if axis in corners else 0
            along = corner + steps.get(axis, 0)
            places = places + along * math.prod(shape[axis + 1 :])
            inside = inside & (along >= 0) & (along < size)
        places, result = np.broadcast_to(places, sizes), x.flatten()
        if not inside.all():
            inside = np.broadcast_to(inside, sizes)
            places, updates = places[inside], updates[inside]
        if combine is None:
            result[places.ravel()] = updates.ravel()
        else:
            combine.at(result, places.ravel(), updates.ravel())
        return result.reshape(shape)

    return kernel


def _explicit_coordinates(node: Node) -> Iterator[Objection]:
    if node.options.index_vector_dim == len(shape := node.input(1).shape):
        rule = f"crashes unless the starts have an axis of coordinates: {[*shape, 1]}"
        yield refuses(node, "shape", f"{rule}, not {list(shape)}")


def _scatter_body(node: Node) -> Iterator[Objection]:
    if body_of(node).operators:
        yield from body_among(node, STABLEHLO_BODIES)


def _starts(mapping: str) -> Operand:
    def least_size(node: Node) -> int:
        return min(
            (node.input(0).shape[axis] for axis in getattr(node.options, mapping)), default=1
        )

    return positions("starts", least_size)


DEFINITIONS = [
    Definition(
        "STABLEHLO_GATHER",
        _infer_gather,
        _prepare_gather,
        CARRIED,
        (INPUT, _starts("start_index_map")),
        draw=_draw_gather,
        litert=Support(WORDS, (_explicit_coordinates,)),
        scratch=8,
        exact=True,
    ),
    Definition(
        "STABLEHLO_SCATTER",
        _infer_scatter,
        _prepare_scatter,
        STABLEHLO_NUMBERS,
        (INPUT, _starts("scatter_dims_to_operand_dims"), Operand("updates")),
        litert=Support(checks=(_explicit_coordinates, _scatter_body)),
        scratch=40,
        exact=True,
    ),
]
