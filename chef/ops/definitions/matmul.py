"""BATCH_MATMUL."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError
from chef.kernels.weighted.products import matrix_product
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._simple import broadcast, declared_type
from chef.ops.definitions._weighted import (
    TYPES,
    Layout,
    Scheme,
    form,
    layer_numbers,
    usual_scheme,
    weighted_kernel,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BINARY
from chef.ops.specification import CALIBRATED, QUANTIZED
from chef.ops.support import Kernel, Objection, Support, misreads
from chef.ops.versioning import FOR_INT8_AND_INT16


def _adjoints(node: Node) -> tuple[bool, bool]:
    options = node.options
    return options.adj_x, options.adj_y


def _infer_batch_matmul(node: Node) -> list[Spec]:
    left, right = node.input(0), node.input(1)
    shapes = f"{list(left.shape)} and {list(right.shape)}"
    if min(len(left.shape), len(right.shape)) < 2:
        raise InvalidError(f"its inputs must be matrices, but have the shapes {shapes}")
    (rows, depth), (inner, columns) = (
        spec.shape[:-3:-1] if adjoint else spec.shape[-2:]
        for spec, adjoint in zip((left, right), _adjoints(node))
    )
    if depth != inner:
        raise InvalidError(f"in the shapes {shapes}, rows of {depth} meet columns of {inner}")
    batch = broadcast(left.shape[:-2], right.shape[:-2])
    if left.type in QUANTIZED and right.type == "FLOAT32":
        raise InvalidError(f"it cannot multiply {left.type} by FLOAT32", "type-mismatch")
    raw = (left.type, declared_type(node, left.type)) == ("INT8", "INT32")
    return [Spec("INT32" if raw else left.type, (*batch, rows, columns))]


def _layout(node: Node) -> Layout:
    return Layout(axis=-2 if node.options.adj_y else -1)


def _scheme(node: Node) -> Scheme:
    return usual_scheme(node, _layout(node))._replace(
        float32_product=node.arithmetic.float32_multipliers or node.arithmetic.rules == "micro",
        asymmetric=node.options.asymmetric_quantize_inputs,
        sample_axes=(-1,),
    )


def _prepare_batch_matmul(node: Node) -> Kernel:
    left, right = node.input(0), node.input(1)
    adjoint_left, adjoint_right = _adjoints(node)
    contraction = matrix_product(transposed=adjoint_right)
    kernel: Kernel
    if (left.type, right.type) == ("FLOAT32", "FLOAT32"):
        # Unlike layers with an activation, it lets infinities through.
        kernel = lambda x, y: contraction.bind(y)(x, 0, np.asarray)  # noqa: E731
    elif (right.type, node.output().type) == ("INT8", "INT32"):
        kernel = lambda x, y: contraction.bind(y.astype(np.float64))(x, 0, _int32)  # noqa: E731
    else:
        kernel = weighted_kernel(node, _scheme(node), contraction)
    return (lambda x, y: kernel(x.swapaxes(-1, -2), y)) if adjoint_left else kernel


def _int32(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


def _one_scale(node: Node) -> Iterator[Objection]:
    if node.input(0).type in QUANTIZED and scale_count(node.input(1)) > 1:
        yield misreads(node, "takes no scale for each channel in integers")


def _batch_matmul_version(node: Node) -> int:
    asymmetric = form(node) == "FLOAT32 INT8" and node.options.asymmetric_quantize_inputs
    return 4 if asymmetric else FOR_INT8_AND_INT16(node)


@ranked(2, 5)
def _draw_batch_matmul(dice: Random, x: Flow) -> Drawn:
    options = drawing.flags(dice, "adj_x", "adj_y")
    matrix = (x.shape[-2 if options["adj_x"] else -1], dice.randint(1, 7))
    batch = x.shape[dice.randint(0, len(x.shape) - 2) : -2]
    shape = (*batch, *(matrix[::-1] if options["adj_y"] else matrix))
    return Drawn([x, dice.choice((Flow, Learned))(shape)], options)


def _products(node: Node) -> int:
    depth = node.input(0).shape[-2 if node.options.adj_x else -1]
    return math.prod(node.output().shape) * depth


DEFINITIONS = [
    # Its second input is as often computed as learned, and has one scale either way.
    Definition(
        "BATCH_MATMUL",
        _infer_batch_matmul,
        _prepare_batch_matmul,
        (*TYPES, "FLOAT16"),
        BINARY,
        quantizing=CALIBRATED,
        version=_batch_matmul_version,
        draw=_draw_batch_matmul,
        litert=Support(checks=[_one_scale]),
        micro=Support(checks=[_one_scale]),
        kernel_numbers=lambda node: layer_numbers(node, _scheme(node)),
        multiply_adds=_products,
        scratch=40,
    ),
]
