"""FULLY_CONNECTED and BATCH_MATMUL."""

import math
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted.products import matrix_product
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._simple import broadcast, declared_type, require_rank
from chef.ops.definitions._weighted import (
    TYPES,
    WEIGHTED,
    Scheme,
    check_operands,
    fixed_point_rounding,
    form,
    is_per_channel,
    states_bias_type,
    weighted_kernel,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    BIAS,
    BINARY,
    INPUT,
    learned,
)
from chef.ops.specification import CALIBRATED, QUANTIZED
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8_AND_INT16, first


def _infer_fully_connected(node: Node) -> list[Spec]:
    x, weights, options = node.input(0), node.input(1), node.options
    require_rank(weights, 2, 2, "the weights")
    check_operands(node, (0, 1, 2), 0)
    (units, depth), count = weights.shape, math.prod(x.shape)
    if x.shape[-1:] == (depth,):
        rows = x.shape[:-1] if options.keep_num_dims else (math.prod(x.shape[:-1]),)
    elif options.keep_num_dims or not depth or count % depth:
        raise InvalidError(f"its input {list(x.shape)} does not divide into rows of {depth}")
    else:
        rows = (count // depth,)
    declared = declared_type(node, x.type)
    requantized = declared in QUANTIZED and x.type in QUANTIZED
    outputs = [Spec(declared if requantized else x.type, (*rows, units))]
    if options.weights_format == "SHUFFLED4x16INT8":
        outputs.append(node.output(1) if len(node.outputs) > 1 else x)
    return outputs


def _prepare_fully_connected(node: Node, in_fixed_point: bool = False) -> Kernel:
    options, weights, shape = node.options, node.input(1), node.output().shape
    if options.weights_format != "DEFAULT":
        raise UnsupportedError(f"its weights are in the format {options.weights_format}")
    if options.quant_spec is not None and len(options.quant_spec):
        raise UnsupportedError("it has a quant_spec")
    sparse = node.graph.tensors[node.operator.inputs[1]].sparsity is not None
    fixed_point = in_fixed_point or weights.type == "INT16" or sparse
    scheme = Scheme(
        activation=options.fused_activation_function,
        rounding=fixed_point_rounding(node) if fixed_point else "float",
        asymmetric=options.asymmetric_quantize_inputs,
        sample_axes=(-1,),
        full_activation=True,
    )
    kernel = weighted_kernel(node, scheme, matrix_product(transposed=True), 0)
    matrix = (math.prod(shape[:-1]), weights.shape[1])
    return lambda x, *others: np.reshape(kernel(x.reshape(matrix), *others), shape)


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


def _prepare_batch_matmul(node: Node) -> Kernel:
    left, right = node.input(0), node.input(1)
    adjoint_left, adjoint_right = _adjoints(node)
    contraction = matrix_product(transposed=adjoint_right)
    kernel: Kernel
    if (left.type, right.type) == ("FLOAT32", "FLOAT32"):
        kernel = lambda x, y: contraction.bind(y)(x, 0, np.asarray)  # noqa: E731
    elif (right.type, node.output().type) == ("INT8", "INT32"):
        kernel = lambda x, y: contraction.bind(y.astype(np.float64))(x, 0, _int32)  # noqa: E731
    elif left.type != "FLOAT32" and right.quant is not None and right.quant.scale.size > 1:
        raise UnsupportedError("its weights have a scale for each channel, which LiteRT ignores")
    else:
        scheme = Scheme(
            rounding=fixed_point_rounding(node),
            asymmetric=node.options.asymmetric_quantize_inputs,
            sample_axes=(-1,),
        )
        kernel = weighted_kernel(node, scheme, contraction, -2 if adjoint_right else -1)
    return (lambda x, y: kernel(x.swapaxes(-1, -2), y)) if adjoint_left else kernel


def _int32(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)


def _fully_connected_version(node: Node) -> int:
    types, options = form(node), node.options
    return first(
        (node.input(1).type == "INT2", 14),
        (types == "INT16 INT4", 13),
        (types == "FLOAT32 INT8" and is_per_channel(node.input(1), 0), 12),
        (states_bias_type(node), 11),
        (node.graph.tensors[node.operator.inputs[1]].sparsity, 8),
        (types == "INT16 INT16", 7),
        (len(node.inputs) == 2, 6),
        (options.keep_num_dims, 5),
        (types == "INT8 INT8", 4),
        (types == "INT8 INT4", 10),
        (types == "FLOAT32 INT8", 9 if options.asymmetric_quantize_inputs else 3),
        (options.weights_format == "SHUFFLED4x16INT8", 2),
    )


def _batch_matmul_version(node: Node) -> int:
    asymmetric = form(node) == "FLOAT32 INT8" and node.options.asymmetric_quantize_inputs
    return 4 if asymmetric else FOR_INT8_AND_INT16(node)


@ranked(1)
def _draw_fully_connected(dice: Random, x: Flow) -> Drawn:
    units = dice.randint(1, 12)
    bias = Learned((units,)) if dice.random() < 0.8 else None
    options = drawing.activation(dice) | drawing.flags(dice, "keep_num_dims")
    return Drawn([x, Learned((units, x.shape[-1])), bias], options)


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
    Definition(
        "FULLY_CONNECTED",
        _infer_fully_connected,
        _prepare_fully_connected,
        TYPES,
        (INPUT, learned("weights", 0), BIAS),
        outputs=(1, 2),
        quantizing=WEIGHTED,
        version=_fully_connected_version,
        draw=_draw_fully_connected,
        micro=Support(
            kernels=dict.fromkeys(QUANTIZED, lambda node: _prepare_fully_connected(node, True))
        ),
        multiply_adds=lambda node: math.prod(node.output().shape) * node.input(1).shape[1],
        scratch=40,
    ),
    # Its second input is as often computed as learned, and has one scale either way.
    Definition(
        "BATCH_MATMUL",
        _infer_batch_matmul,
        _prepare_batch_matmul,
        ("FLOAT32", "INT8", "INT16"),
        BINARY,
        quantizing=CALIBRATED,
        version=_batch_matmul_version,
        draw=_draw_batch_matmul,
        micro=Support(),
        multiply_adds=_products,
        scratch=40,
    ),
]
