"""Softmax and the normalizations."""

import numpy as np

from chef.errors import UnsupportedError
from chef.kernels import normalization
from chef.model.dtypes import TypeName
from chef.ops.definitions._elementwise import fused_activation, plain
from chef.ops.definitions._simple import (
    FLOAT,
    QUANTIZED,
    Codings,
    affine,
    declared_type,
    dtype,
    fixed_output,
    require,
    require_rank,
    rule,
    same_typed,
)
from chef.ops.node import Node, Spec
from chef.ops.registry import Kernel

_EIGHT_BITS_TOO = (*FLOAT, "INT8", "UINT8")


def _infer_rows(node: Node, type: TypeName, codings: Codings, binding: bool = True) -> Spec:
    require_rank(node.input(0), 1)
    return fixed_output(node, type, codings, binding)


def _infer_softmax(node: Node) -> Spec:
    type = node.input(0).type
    if type in ("INT8", "UINT8") and declared_type(node, type) == "INT16":
        return _infer_rows(node, "INT16", {"INT16": (2**-16, -32768)}, binding=False)
    codings: Codings = {
        "INT8": (1 / 256, -128),
        "UINT8": (1 / 256, 0),
        "INT16": (2**-15, 0),
    }
    return _infer_rows(node, type, codings, binding=type != "UINT8")


def _prepare_softmax(node: Node, precision: type = np.float64) -> Kernel:
    source, beta = node.input(0), float(np.float32(node.options.beta))
    if source.type == "FLOAT32":
        return lambda x: normalization.softmax(x, beta)
    if not beta >= 0:
        raise UnsupportedError(f"no quantized kernel for a beta of {beta:g}")
    if source.type == "INT16":
        return normalization.softmax_16_bit(float(affine(source).scale) * beta, precision)
    softmax = normalization.Softmax8Bit(float(affine(source).scale) * beta)
    result_type = dtype(node.output())
    return lambda x: softmax.probabilities(x, result_type)


def _infer_log_softmax(node: Node) -> Spec:
    return _infer_rows(node, node.input(0).type, {"INT8": (1 / 16, 127), "UINT8": (1 / 16, 255)})


def _prepare_log_softmax(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return normalization.log_softmax
    return normalization.Softmax8Bit(float(affine(node.input(0)).scale)).logarithms


def _infer_l2(node: Node) -> Spec:
    return _infer_rows(node, node.input(0).type, {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)})


def _prepare_l2(node: Node) -> Kernel:
    if fused_activation(node) != "NONE":
        raise UnsupportedError("no kernel with a fused activation")
    if node.input(0).type == "FLOAT32":
        return normalization.l2_normalize
    zero_point = affine(node.input(0)).zero_point
    return lambda x: normalization.l2_normalize_8_bit(x, zero_point)


def _infer_local_response(node: Node) -> Spec:
    require_rank(node.input(0), 4, 4)
    require(node.options.radius >= 0, "the radius must not be negative")
    return Spec(node.input(0).type, node.input(0).shape)


def _prepare_local_response(node: Node) -> Kernel:
    options = node.options
    arguments = (options.radius, options.bias, options.alpha, options.beta)
    return lambda x: normalization.local_response_normalize(x, *arguments)


def _channel_axis(node: Node) -> int:
    """Circle's instance normalization takes NHWC images, but sequences with channels second."""
    require_rank(node.input(0), 3, 4)
    return 3 if len(node.input(0).shape) == 4 else 1


def _infer_scaled(node: Node, axis: int) -> Spec:
    """An output that the further inputs scale and shift along an axis."""
    source = node.input(0)
    require_rank(source, 1)
    for position in range(1, len(node.inputs)):
        shape, channels = node.input(position).shape, source.shape[axis]
        problem = f"input {position} must have 1 or {channels} values, not the shape {list(shape)}"
        require([size for size in shape if size != 1] in ([], [channels]), problem)
    return Spec(source.type, source.shape)


def _infer_instance_norm(node: Node) -> Spec:
    fused_activation(node)
    return _infer_scaled(node, _channel_axis(node))


def _prepare_instance_norm(node: Node) -> Kernel:
    same_typed(node)
    axes, channels = ((1, 2), (-1,)) if _channel_axis(node) == 3 else ((2,), (-1, 1))
    normalize, epsilon = normalization.instance_normalize, node.options.epsilon
    return plain(
        node,
        lambda x, gamma, beta: (
            normalize(x, axes, epsilon) * gamma.reshape(channels) + beta.reshape(channels)
        ),
        fused_activation(node),
    )


def _prepare_rms_norm(node: Node) -> Kernel:
    same_typed(node)
    epsilon = node.options.epsilon
    return lambda x, gamma: normalization.rms_normalize(x, epsilon) * gamma.ravel()


RULES = {
    "SOFTMAX": rule(
        _infer_softmax,
        _prepare_softmax,
        (*FLOAT, *QUANTIZED),
        tflm={"INT16": lambda node: _prepare_softmax(node, np.float32)},
    ),
    "LOG_SOFTMAX": rule(_infer_log_softmax, _prepare_log_softmax, _EIGHT_BITS_TOO),
    "L2_NORMALIZATION": rule(_infer_l2, _prepare_l2, _EIGHT_BITS_TOO),
    "LOCAL_RESPONSE_NORMALIZATION": rule(_infer_local_response, _prepare_local_response, FLOAT),
    "INSTANCE_NORM": rule(_infer_instance_norm, _prepare_instance_norm, FLOAT, 3),
    "RMS_NORM": rule(lambda node: _infer_scaled(node, -1), _prepare_rms_norm, FLOAT, 2),
}
