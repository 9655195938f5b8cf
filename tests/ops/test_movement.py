"""Operators that move values, against LiteRT. Every result must be equal."""

import math

import numpy as np
import pytest

import chef
from chef.errors import ChefError
from chef.model.dtypes import dtype_of
from chef.ops.arithmetic import LITERT
from chef.ops.registry import all_definitions
from tests.ops.differential import (
    Const,
    Fed,
    Out,
    assert_agrees,
    broadcastable_shapes,
    build,
    each_type,
    ints,
    random_operand,
    random_quant,
    random_shape,
    random_values,
    run,
    trials,
)
from tests.support import run_litert

# For each operator, a function that draws its inputs, its options and its number of outputs.
# `data(shape)` gives an operand of the type under test.
CASES = {}


def case(function):
    CASES[function.__name__.upper()] = function
    return function


def any_axis(rng, rank):
    return int(rng.integers(-rank, rank))


@case
def reshape(rng, data):
    shape = random_shape(rng)
    new = rng.permutation([math.prod(shape[:2]), *shape[2:], 1]).tolist()
    new[0] = -1 if rng.random() < 0.5 else new[0]
    if rng.random() < 0.3:
        return [data(shape)], {"new_shape": new}, 1
    return [data(shape), ints(*new)], {}, 1


@case
def squeeze(rng, data):
    shape = random_shape(rng, longest=2)
    axes = [
        axis - len(shape) for axis, size in enumerate(shape) if size == 1 and rng.random() < 0.5
    ]
    return [data(shape)], {"squeeze_dims": axes}, 1


@case
def expand_dims(rng, data):
    shape = random_shape(rng, 0)
    return [data(shape), ints(any_axis(rng, len(shape) + 1))], {}, 1


@case
def fill(rng, data):
    return [ints(*random_shape(rng)), data(())], {}, 1


@case
def zeros_like(rng, data):
    return [data(random_shape(rng))], {}, 1


@case
def broadcast_to(rng, data):
    shapes = broadcastable_shapes(rng)
    return [data(shapes[0]), ints(*np.broadcast_shapes(*shapes, (1,)))], {}, 1


@case
def tile(rng, data):
    shape = random_shape(rng)
    return [data(shape), ints(*rng.integers(1, 4, len(shape)))], {}, 1


@case
def slice(rng, data):
    shape = np.array(random_shape(rng, 1, 5))
    begin = rng.integers(0, shape)
    size = np.where(rng.random(len(shape)) < 0.3, -1, rng.integers(1, shape - begin + 1))
    return [data(tuple(shape)), ints(*begin), ints(*size)], {}, 1


@case
def strided_slice(rng, data):
    shape = random_shape(rng, 1, 4)
    rank = len(shape)
    begin, end = rng.integers(-6, 7, (2, rank))
    strides = rng.choice([1, 1, 2, 3, -1, -2], rank)
    masks = {name: int(rng.integers(2**rank)) for name in ("begin_mask", "end_mask")}
    for i in np.flatnonzero(strides < 0):
        # LiteRT aborts on a backward slice that ends where it begins.
        begin[i], end[i] = rng.integers(shape[i]), -shape[i] - 1
    place, special = (
        int(rng.integers(rank)),
        rng.choice(["ellipsis", "new_axis", "shrink_axis", ""]),
    )
    count = rng.integers(place + 1, rank + 1)
    if special:
        masks[f"{special}_mask"] = 1 << place
        begin[place], strides[place] = any_axis(rng, shape[place]), 1
        if special != "shrink_axis":
            strides = np.abs(strides)
    return [data(shape), ints(*begin[:count]), ints(*end[:count]), ints(*strides[:count])], masks, 1


@case
def dynamic_update_slice(rng, data):
    shape = random_shape(rng)
    update = tuple(rng.integers(1, np.add(shape, 1)))
    return [data(shape), data(update), rng.integers(-2, 6, len(shape)).astype(np.int32)], {}, 1


@case
def concatenation(rng, data):
    shape = list(random_shape(rng))
    axis, parts = any_axis(rng, len(shape)), []
    for shape[axis] in rng.integers(1, 4, rng.integers(1, 4)):
        parts.append(data(tuple(shape)))
    return parts, {"axis": axis}, 1


@case
def pack(rng, data):
    shape, count = random_shape(rng, 0, 3), int(rng.integers(1, 4))
    options = {"values_count": count, "axis": any_axis(rng, len(shape) + 1)}
    return [data(shape) for _ in range(count)], options, 1


@case
def unpack(rng, data):
    shape = random_shape(rng)
    axis = any_axis(rng, len(shape))
    return [data(shape)], {"num": shape[axis], "axis": axis}, shape[axis]


@case
def split(rng, data):
    shape, count = list(random_shape(rng)), int(rng.integers(1, 4))
    axis = any_axis(rng, len(shape))
    shape[axis] *= count
    return [ints(axis), data(tuple(shape))], {"num_splits": count}, count


@case
def split_v(rng, data):
    shape, sizes = list(random_shape(rng)), rng.integers(1, 4, rng.integers(1, 4))
    axis = any_axis(rng, len(shape))
    shape[axis] = sizes.sum()
    if rng.random() < 0.5:
        sizes[rng.integers(len(sizes))] = -1
    return [data(tuple(shape)), ints(*sizes), ints(axis)], {"num_splits": len(sizes)}, len(sizes)


@case
def transpose(rng, data):
    shape = random_shape(rng, 1, 5)
    return [data(shape), ints(*rng.permutation(len(shape)))], {}, 1


@case
def reverse_v2(rng, data):
    shape = random_shape(rng)
    first = rng.integers(len(shape))
    return [data(shape), ints(*range(first, rng.integers(first, len(shape)) + 1))], {}, 1


@case
def reverse_sequence(rng, data):
    shape = random_shape(rng, 2)
    batch, sequence = rng.permutation(len(shape))[:2].tolist()
    lengths = rng.integers(0, shape[sequence] + 1, shape[batch]).astype(np.int32)
    return [data(shape), lengths], {"batch_dim": batch, "seq_dim": sequence}, 1


@case
def space_to_depth(rng, data):
    block = int(rng.integers(1, 4))
    shape = np.multiply(random_shape(rng, 4, 4, 3), (1, block, block, 1))
    return [data(tuple(shape))], {"block_size": block}, 1


@case
def depth_to_space(rng, data):
    block = int(rng.integers(1, 4))
    shape = np.multiply(random_shape(rng, 4, 4, 3), (1, 1, 1, block**2))
    return [data(tuple(shape))], {"block_size": block}, 1


@case
def space_to_batch_nd(rng, data):
    shape = random_shape(rng, 3, 4)
    block, before = rng.integers(1, 4, (2, len(shape) - 2))
    paddings = np.stack([before, -(before + shape[1:-1]) % block], 1).astype(np.int32)
    return [data(shape), ints(*block), Const(paddings)], {}, 1


@case
def batch_to_space_nd(rng, data):
    shape = random_shape(rng, 3, 4)
    block = rng.integers(1, 4, len(shape) - 2)
    crops = rng.integers(0, (block * shape[1:-1] + 1) // 2, (2, len(block))).T.astype(np.int32)
    return [data((shape[0] * block.prod(), *shape[1:])), ints(*block), Const(crops)], {}, 1


@case
def matrix_diag(rng, data):
    return [data(random_shape(rng, 1, 3))], {}, 1


@case
def matrix_set_diag(rng, data):
    shape = random_shape(rng, 2)
    return [data(shape), data((*shape[:-2], min(shape[-2:])))], {}, 1


@case
def gather(rng, data):
    shape = random_shape(rng)
    axis = any_axis(rng, len(shape))
    batches = int(rng.integers(axis % len(shape) + 1))
    indices = rng.integers(0, shape[axis], (*shape[:batches], *random_shape(rng, 0, 2)))
    indices = np.asarray(indices, rng.choice(["int32", "int64"]))
    return [data(shape), indices], {"axis": axis, "batch_dims": batches}, 1


def coordinates(rng, shape, least_rank=0):
    count = rng.integers(1, len(shape) + 1)
    return rng.integers(0, shape[:count], (*random_shape(rng, least_rank, 2), count), np.int32)


@case
def gather_nd(rng, data):
    shape = random_shape(rng)
    return [data(shape), coordinates(rng, shape)], {}, 1


@case
def scatter_nd(rng, data):
    shape = random_shape(rng)
    indices = coordinates(rng, shape, 1)
    return [indices, data((*indices.shape[:-1], *shape[indices.shape[-1] :])), ints(*shape)], {}, 1


@case
def sparse_to_dense(rng, data):
    shape = random_shape(rng)
    indices = rng.integers(0, shape, (3, len(shape)), np.int32)
    return [indices, ints(*shape), data((3,) if rng.random() < 0.5 else ()), data(())], {}, 1


@case
def embedding_lookup(rng, data):
    shape = random_shape(rng, 2)
    return [rng.integers(0, shape[0], 4, np.int32), data(shape)], {}, 1


@case
def one_hot(rng, data):
    shape = random_shape(rng, 0, 3)
    inputs = [np.asarray(rng.integers(-1, 5, shape), np.int32), ints(4), data(()), data(())]
    return inputs, {"axis": int(rng.integers(-1, len(shape) + 1))}, 1


COMMON_TYPES = ("FLOAT32", "INT8", "UINT8", "INT16", "INT32", "INT64")


def draw(operator, rng, data):
    inputs, options, count = CASES[operator](rng, data)
    # LiteRT's Python interface cannot read a dynamic output that is empty, as a slice may be.
    if rng.random() < 0.3 and operator != "STRIDED_SLICE":
        inputs = [Fed(x.values) if isinstance(x, Const) else x for x in inputs]
    return inputs, options, count


def in_litert(operator, type):
    return type in COMMON_TYPES and type in all_definitions()[operator].types_under(LITERT)


@each_type(*CASES, where=in_litert)
def test_movement(operator, type):
    for rng in trials(40 if (operator, type) == ("STRIDED_SLICE", "FLOAT32") else 4):
        quant = None if operator == "EMBEDDING_LOOKUP" else random_quant(rng, type)

        def data(shape, rng=rng, quant=quant):
            return Fed(random_values(rng, type, shape), quant)

        inputs, options, count = draw(operator, rng, data)
        assert_agrees(operator, inputs, [Out(type, quant)] * count, **options)


@each_type(*CASES, where=lambda _, type: type not in ("FLOAT32", "INT4", "UINT4", "INT2"))
def test_every_type_moves_as_floats_do_in_litert(operator, type):
    def converted(floats):
        if type == "STRING":
            return np.asarray(floats.astype(int).astype(bytes), object)
        return floats.astype(dtype_of(type))

    def build_with(convert, type):
        rng = np.random.default_rng(5)
        inputs, options, count = draw(
            operator, rng, lambda shape: convert(np.asarray(rng.integers(0, 9, shape), np.float32))
        )
        return build(operator, inputs, [type] * count, **options)

    model, feeds = build_with(converted, type)
    ours = chef.Interpreter(model, arithmetic="circle").run(feeds)
    model, feeds = build_with(np.asarray, "FLOAT32")
    for got, floats in zip(ours, run_litert(chef.to_bytes(model), feeds), strict=True):
        expected = converted(floats)
        assert (got.dtype, got.shape, got.tolist()) == (
            expected.dtype,
            floats.shape,
            expected.tolist(),
        )


def test_concatenation_rescales_uint8():
    for rng in trials(10):
        parts = [random_operand(rng, "UINT8", (size, 40)) for size in (1, 5, 3)]
        assert_agrees("CONCATENATION", parts, Out("UINT8", random_quant(rng, "UINT8")))


def test_strided_slice_with_offsets():
    x = np.arange(60, dtype=np.float32).reshape(6, 10)
    inputs = [x, np.int32([1, -2]), ints(3, -5), ints(1, -2)]
    assert_agrees("STRIDED_SLICE", inputs, "FLOAT32", offset=True)


def test_reports_of_shapes():
    for rng in trials(6):
        x, result = (
            random_values(rng, "FLOAT32", random_shape(rng)),
            str(rng.choice(["INT32", "INT64"])),
        )
        assert_agrees("SHAPE", [x], result, out_type=result)
        assert_agrees("RANK", [x], "INT32")
        shapes = [np.int32([1, *shape]) for shape in broadcastable_shapes(rng)]
        assert_agrees("BROADCAST_ARGS", shapes, "INT32")


@each_type("RANGE")
def test_range(operator, type):
    for rng in trials(8):
        sign = rng.choice([-1, 1])
        start, span, delta = rng.uniform((-9, 2, 1), (9, 40, 4))
        numbers = np.array([start, start + sign * span, sign * delta]).astype(type.lower())
        assert_agrees(operator, list(numbers), type)


@pytest.mark.parametrize("index", [-1, 3])
def test_index_out_of_range_is_an_error(index):
    x, indices = np.zeros((3, 2), np.float32), np.int32([index])
    for operator, inputs in {
        "GATHER": [x, indices],
        "GATHER_ND": [x, indices],
        "EMBEDDING_LOOKUP": [indices, x],
        "SCATTER_ND": [indices[None], x[:1], ints(3, 2)],
        "SPARSE_TO_DENSE": [indices, ints(3), np.float32(1), np.float32(0)],
    }.items():
        with pytest.raises(ChefError, match=f"index {index} is out of range"):
            run(operator, inputs, "FLOAT32")
