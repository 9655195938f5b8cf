"""FULLY_CONNECTED and BATCH_MATMUL."""

import math

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted.products import matrix_product
from chef.ops.definitions._simple import QUANTIZED, broadcast, declared_type, require_rank
from chef.ops.definitions._weighted import (
    TYPES,
    Scheme,
    check_operands,
    fixed_point_rounding,
    weighted_kernel,
)
from chef.ops.node import Node, Settings, Spec
from chef.ops.registry import Kernel, Rule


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


def _prepare_fully_connected(node: Node, settings: Settings) -> Kernel:
    options, weights, shape = node.options, node.input(1), node.output().shape
    if options.weights_format != "DEFAULT":
        raise UnsupportedError(f"its weights are in the format {options.weights_format}")
    if options.quant_spec is not None and len(options.quant_spec):
        raise UnsupportedError("it has a quant_spec")
    sparse = node.graph.tensors[node.operator.inputs[1]].sparsity is not None
    fixed_point = settings.arithmetic == "tflm" or weights.type == "INT16" or sparse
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


def _prepare_batch_matmul(node: Node, settings: Settings) -> Kernel:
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


RULES = {
    "FULLY_CONNECTED": Rule(
        _infer_fully_connected, _prepare_fully_connected, TYPES, inputs=(2, 3), outputs=(1, 2)
    ),
    "BATCH_MATMUL": Rule(
        _infer_batch_matmul, _prepare_batch_matmul, ("FLOAT32", "INT8", "INT16"), inputs=2
    ),
}
