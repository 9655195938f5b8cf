"""BATCH_MATMUL, and TensorFlow's own products, which ONE's recipes hold as custom operators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.numerics.overflow import require_int32
from chef.kernels.weighted.matrices import matrix_product
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._codings import is_asymmetric, scale_count
from chef.ops.definitions._demands import ranks
from chef.ops.definitions._simple import FLOAT, broadcast, declared_type, require_rank, same_typed
from chef.ops.definitions._weighted import (
    TYPES,
    Layout,
    Parts,
    Scheme,
    check_operands,
    layer_numbers,
    usual_rounding,
    weighted_kernel,
)
from chef.ops.definitions._weighted_demands import (
    Pairing,
    Rule,
    asymmetry,
    centered_int16,
    no_blocks,
    paired_types,
    workable_multipliers,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BINARY
from chef.ops.specification import CALIBRATED, QUANTIZED, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import FOR_INT8_AND_INT16

_MICRO: dict[TypeName, Pairing] = {type: Pairing((type,)) for type in ("FLOAT32", "INT8", "INT16")}
_LITERT = _MICRO | {"FLOAT32": Pairing((*FLOAT, "INT8")), "INT16": Pairing(("INT16", "INT8"))}

_Adjoints = tuple[bool, bool]
"""Whether each of the two inputs is transposed first."""


def _product_shape(node: Node, adjoints: _Adjoints) -> tuple[int, ...]:
    left, right = node.input(0), node.input(1)
    if min(len(left.shape), len(right.shape)) < 2:
        raise InvalidError(f"its inputs must be matrices, but have the shapes {_shapes(node)}")
    rows, depth = left.shape[:-3:-1] if adjoints[0] else left.shape[-2:]
    inner, columns = right.shape[:-3:-1] if adjoints[1] else right.shape[-2:]
    if depth != inner:
        problem = f"in the shapes {_shapes(node)}, rows of {depth} meet columns of {inner}"
        raise InvalidError(problem)
    return (*broadcast(left.shape[:-2], right.shape[:-2]), rows, columns)


def _shapes(node: Node) -> str:
    return f"{list(node.input(0).shape)} and {list(node.input(1).shape)}"


def _multiply_adds(node: Node, adjoints: _Adjoints) -> int:
    return math.prod(node.output().shape) * node.input(0).shape[-2 if adjoints[0] else -1]


def _plain_product(adjoints: _Adjoints) -> Kernel:
    """Unlike layers with an activation, it lets infinities through."""
    first, second = adjoints
    return lambda x, y: (x.swapaxes(-1, -2) if first else x) @ (y.swapaxes(-1, -2) if second else y)


def _adjoints(node: Node) -> _Adjoints:
    options = node.options
    return options.adj_x, options.adj_y


def _parts(node: Node) -> Parts:
    return Parts(node, Layout(axis=-2 if node.options.adj_y else -1))


def _infer(node: Node) -> Spec:
    shape, parts = _product_shape(node, _adjoints(node)), _parts(node)
    if (parts.types, declared_type(node, parts.x.type)) == ("INT8 INT8", "INT32"):
        return Spec("INT32", shape)
    check_operands(parts)
    return Spec(parts.x.type, shape)


def _scheme(parts: Parts) -> Scheme:
    arithmetic = parts.node.arithmetic
    return Scheme(
        rounding=usual_rounding(parts),
        float32_product=arithmetic.float32_multipliers,
        asymmetric=parts.options["asymmetric_quantize_inputs"],
        sample_axes=(-1,),
    )


def _prepare(node: Node) -> Kernel:
    parts, adjoints = _parts(node), _adjoints(node)
    if parts.types == "FLOAT32 FLOAT32":
        return _plain_product(adjoints)
    if node.output().type == "INT32":
        return _raw_sums(parts, _plain_product(adjoints))
    kernel = weighted_kernel(parts, _scheme(parts), matrix_product(transposed=adjoints[1]))
    return (lambda x, y: kernel(x.swapaxes(-1, -2), y)) if adjoints[0] else kernel


def _raw_sums(parts: Parts, product: Kernel) -> Kernel:
    first, second = (float(scale_and_zero_point(spec)[1]) for spec in (parts.x, parts.weights))

    def kernel(x: Array, y: Array) -> Array:
        sums = np.asarray(product(x.astype(np.float64) - first, y.astype(np.float64) - second))
        require_int32(sums, "a sum")
        return sums.astype(np.int32)

    return kernel


def _numbers(node: Node) -> dict[str, Any]:
    parts = _parts(node)
    return {} if node.output().type == "INT32" else layer_numbers(parts, _scheme(parts))


def _integer_codings(parts: Parts) -> Iterator[Objection]:
    node, right = parts.node, parts.weights
    if parts.x.type == "INT16" and (zero := scale_and_zero_point(right)[1]):
        rule = f"needs the zero point 0 for input 1 beside INT16, not {zero}"
        yield refuses(node, "quantization", rule)
    yield from centered_int16(parts)
    if parts.x.type in QUANTIZED and node.output().type != "INT32" and scale_count(right) > 1:
        yield misreads(node, "takes no scale for each channel in integers")


def _litert_demands(parts: Parts) -> Iterator[Objection]:
    node = parts.node
    if node.output().type == "INT32" and (is_asymmetric(parts.x) or is_asymmetric(parts.weights)):
        yield refuses(node, "quantization", "needs inputs with the zero point 0 to give INT32")
    if parts.types == "FLOAT32 INT8":
        yield from asymmetry(node, parts.weights, refused=not node.arithmetic.trusts_layers)
        yield from _hybrid_batches(parts)


def _hybrid_batches(parts: Parts) -> Iterator[Objection]:
    """It steps through each row's scale, and each column's sum, by one matrix on every axis."""
    left, right = parts.x.shape[:-2], parts.weights.shape[:-2]
    if left and right[-1:] == (1,) and not parts.options["adj_x"]:
        left, right = left[:-1], right[:-1]
    mixed = sum(size > 1 for size in left) > 1
    if parts.options["asymmetric_quantize_inputs"]:
        mixed |= sum(size > 1 for size in right) > 1 or (len(right) == 3 and right[0] > 1)
    if mixed:
        problem = f"mixes up the batches of a hybrid product of {_shapes(parts.node)}"
        yield misreads(parts.node, f"{problem}; reshape them to one axis")


def _micro_output(parts: Parts) -> Iterator[Objection]:
    if parts.node.output().type == "INT32":
        yield refuses(parts.node, "type", "gives INT8 for inputs of INT8, not INT32")


def _support(pairings: dict[TypeName, Pairing], own: Rule) -> Support:
    rules = (
        paired_types(pairings),
        workable_multipliers(usual_rounding),
        _integer_codings,
        no_blocks,
        own,
    )

    def check(node: Node) -> list[Objection]:
        parts = _parts(node)
        return [objection for rule in rules for objection in rule(parts)]

    return Support(tuple(map(str, pairings)), [ranks(most=5), ranks(most=5, position=1), check])


def _version(node: Node) -> int:
    asymmetric = _parts(node).types == "FLOAT32 INT8" and node.options.asymmetric_quantize_inputs
    return 4 if asymmetric else FOR_INT8_AND_INT16(node)


@ranked(2, 5)
def _draw(dice: Random, x: Flow) -> Drawn:
    options = drawing.flags(dice, "adj_x", "adj_y")
    matrix = (x.shape[-2 if options["adj_x"] else -1], dice.randint(1, 7))
    batch = x.shape[dice.randint(0, len(x.shape) - 2) : -2]
    batch = tuple(size if dice.random() < 0.8 else 1 for size in batch)
    shape = (*batch, *(matrix[::-1] if options["adj_y"] else matrix))
    return Drawn([x, dice.choice((Flow, Learned))(shape)], options)


def _custom(name: str, flags: tuple[str, str], most_rank: int | None) -> Definition:
    def adjoints(node: Node) -> _Adjoints:
        options = node.custom_options
        return bool(options.get(flags[0])), bool(options.get(flags[1]))

    def infer(node: Node) -> Spec:
        for spec in same_typed(node):
            require_rank(spec, 2, most_rank, "each input")
        return Spec(node.input(0).type, _product_shape(node, adjoints(node)))

    return Definition(
        name,
        infer,
        lambda node: _plain_product(adjoints(node)),
        FLOAT,
        BINARY,
        custom_options=(*flags, "T"),
        litert=None,
        multiply_adds=lambda node: _multiply_adds(node, adjoints(node)),
    )


DEFINITIONS = [
    # Its second input is as often computed as learned, and has one scale either way.
    Definition(
        "BATCH_MATMUL",
        _infer,
        _prepare,
        (*TYPES, "FLOAT16"),
        BINARY,
        quantizing=CALIBRATED,
        version=_version,
        draw=_draw,
        litert=_support(_LITERT, _litert_demands),
        micro=_support(_MICRO, _micro_output),
        kernel_numbers=_numbers,
        multiply_adds=lambda node: _multiply_adds(node, _adjoints(node)),
        scratch=40,
    ),
    _custom("MatMul", ("transpose_a", "transpose_b"), 2),
    _custom("BatchMatMulV2", ("adj_x", "adj_y"), None),
]
