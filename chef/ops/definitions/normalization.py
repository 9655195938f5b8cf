"""Softmax and the normalizations."""

from collections.abc import Iterator
from random import Random

import numpy as np

from chef.errors import UnsupportedError
from chef.kernels import normalization
from chef.kernels.numerics.activation import float_bounds
from chef.kernels.weighted import layers
from chef.model.dtypes import TypeName
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import fused_activation
from chef.ops.definitions._simple import (
    FLOAT,
    affine,
    declared_type,
    dtype,
    fixed_output,
    require,
    require_rank,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    INPUT,
    Operand,
    Role,
    learned,
)
from chef.ops.specification import QUANTIZED, Codings, Quantizing
from chef.ops.support import Kernel, Objection, Support, advice
from chef.ops.versioning import FOR_INT8, by_type

_EIGHT_BITS_TOO = (*FLOAT, "INT8", "UINT8")
_PROBABILITIES: Codings = {"INT8": (1 / 256, -128), "UINT8": (1 / 256, 0), "INT16": (2**-15, 0)}
_LOGARITHMS: Codings = {"INT8": (1 / 16, 127), "UINT8": (1 / 16, 255)}
_UNIT_VECTORS: Codings = {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)}


def _infer_rows(node: Node, type: TypeName, codings: Codings, binding: bool = True) -> Spec:
    require_rank(node.input(0), 1)
    return fixed_output(node, type, codings, binding)


def _infer_softmax(node: Node) -> Spec:
    type = node.input(0).type
    if type in ("INT8", "UINT8") and declared_type(node, type) == "INT16":
        return _infer_rows(node, "INT16", {"INT16": (2**-16, -32768)}, binding=False)
    return _infer_rows(node, type, _PROBABILITIES, binding=type != "UINT8")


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
    return _infer_rows(node, node.input(0).type, _LOGARITHMS)


def _prepare_log_softmax(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return normalization.log_softmax
    return normalization.Softmax8Bit(float(affine(node.input(0)).scale)).logarithms


def _infer_l2(node: Node) -> Spec:
    return _infer_rows(node, node.input(0).type, _UNIT_VECTORS)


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
    activate = layers.clamp(*float_bounds(fused_activation(node)))
    return lambda x, gamma, beta: activate(
        normalize(x, axes, epsilon) * gamma.reshape(channels) + beta.reshape(channels)
    )


def _prepare_rms_norm(node: Node) -> Kernel:
    same_typed(node)
    epsilon = node.options.epsilon
    return lambda x, gamma: normalization.rms_normalize(x, epsilon) * gamma.ravel()


def _advise_softmax(node: Node) -> Iterator[Objection]:
    if node.options.beta == 0:
        problem = "it has beta 0, ONE's default, so all its outputs are equal; 1 is usual"
        yield advice(problem, "softmax-beta")


@ranked(4, 4)
def _draw_local_response(dice: Random, x: Flow) -> Drawn:
    options = {"radius": dice.randint(1, 3), "bias": dice.choice((1, 2)), "alpha": 0.5}
    return Drawn([x], options | {"beta": dice.choice((0.5, 0.75, 1))})


_ROWS = ranked(1, 4)(drawing.alone)
_SCALED = (INPUT, learned("gamma", 0))

DEFINITIONS = [
    Definition(
        "SOFTMAX",
        _infer_softmax,
        _prepare_softmax,
        (*FLOAT, *QUANTIZED),
        quantizing=Quantizing(fixed=_PROBABILITIES),
        version=by_type(INT8=2, INT16=3, FLOAT16=4),
        draw=ranked(1, 4)(lambda dice, x: Drawn([x], {"beta": dice.choice((1, 1, 0.5, 2))})),
        micro=Support(kernels={"INT16": lambda node: _prepare_softmax(node, np.float32)}),
        advise=_advise_softmax,
        scratch=64,
    ),
    Definition(
        "LOG_SOFTMAX",
        _infer_log_softmax,
        _prepare_log_softmax,
        _EIGHT_BITS_TOO,
        quantizing=Quantizing(fixed=_LOGARITHMS),
        version=FOR_INT8,
        draw=_ROWS,
        micro=Support(),
        scratch=40,
    ),
    Definition(
        "L2_NORMALIZATION",
        _infer_l2,
        _prepare_l2,
        _EIGHT_BITS_TOO,
        quantizing=Quantizing(fixed=_UNIT_VECTORS),
        version=FOR_INT8,
        draw=_ROWS,
        micro=Support(),
        scratch=48,
    ),
    Definition(
        "LOCAL_RESPONSE_NORMALIZATION",
        _infer_local_response,
        _prepare_local_response,
        FLOAT,
        draw=_draw_local_response,
        scratch=16,
    ),
    Definition(
        "INSTANCE_NORM",
        _infer_instance_norm,
        _prepare_instance_norm,
        FLOAT,
        (*_SCALED, Operand("beta", Role.BIAS)),
        draw=ranked(4, 4)(
            lambda _, x: Drawn([x, Learned(x.shape[3:]), Learned(x.shape[3:])], {"epsilon": 1e-3})
        ),
        litert=None,
        scratch=24,
    ),
    Definition(
        "RMS_NORM",
        lambda node: _infer_scaled(node, -1),
        _prepare_rms_norm,
        FLOAT,
        _SCALED,
        draw=ranked(3, 4)(lambda _, x: Drawn([x, Learned(x.shape[-1:])], {"epsilon": 1e-3})),
        litert=None,
        scratch=8,
    ),
]
