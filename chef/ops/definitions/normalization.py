"""The normalizations, and Circle's rotary position embedding."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from random import Random

from chef.kernels import normalization
from chef.kernels.reduction import in_columns
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    fixed_output_coding,
    ranks,
    required_output_coding,
)
from chef.ops.definitions._elementwise import (
    MICRO_INT8,
    activated,
    coded_output,
    demanding,
    fused_activation,
)
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import (
    FLOAT,
    affine,
    broadcast,
    require,
    require_rank,
    same_typed,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, Role, learned
from chef.ops.specification import CALIBRATED, Codings, Quantizing
from chef.ops.support import Kernel, Objection, Support, refuses
from chef.ops.versioning import FOR_INT8

_UNIT_VECTORS: Codings = {"INT8": (1 / 128, 0), "UINT8": (1 / 128, 128)}


def _infer_l2(node: Node) -> Spec:
    fused_activation(node)
    require_rank(node.input(0), 1)
    return coded_output(node, node.input(0).type, _UNIT_VECTORS)


def _prepare_l2(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return activated(node, normalization.l2_normalize)
    zero_point, once = affine(node.input(0)).zero_point, node.arithmetic.single_rounding
    return partial(in_columns, lambda x: normalization.l2_normalize_8_bit(x, zero_point, once))


def _check_no_activation(node: Node) -> Iterator[Objection]:
    if (activation := fused_activation(node)) != "NONE":
        yield refuses(node, "options", f"takes no activation, but it has {activation}")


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
    return activated(
        node,
        lambda x, gamma, beta: (
            normalize(x, axes, epsilon) * gamma.reshape(channels) + beta.reshape(channels)
        ),
    )


def _prepare_rms_norm(node: Node) -> Kernel:
    same_typed(node)
    epsilon = node.options.epsilon
    return lambda x, gamma: normalization.rms_normalize(x, epsilon) * gamma.ravel()


def _infer_rope(node: Node) -> Spec:
    source, mode = node.input(0), node.options.mode
    require(mode in (0, 1), f"the mode is {mode}, but must be 0 (GPT_NEOX) or 1 (GPT_J)")
    require_rank(source, 1)
    require(source.shape[-1] % 2 == 0, f"it turns pairs, but a row has {source.shape[-1]} values")
    for table in node.input(1), node.input(2):
        problem = f"a table of shape {list(table.shape)} is larger than the input"
        require(broadcast(source.shape, table.shape) == source.shape, problem)
    return Spec(source.type, source.shape)


def _prepare_rope(node: Node) -> Kernel:
    same_typed(node)
    interleaved = node.options.mode == 1
    return lambda x, sines, cosines: normalization.rotate_pairs(x, sines, cosines, interleaved)


@ranked(4, 4)
def _draw_rope(_dice: Random, x: Flow) -> Drawn | None:
    table = Learned((1, 1, 1, x.shape[3]))
    return None if x.shape[3] % 2 else Drawn([x, table, table])


@ranked(4, 4)
def _draw_local_response(dice: Random, x: Flow) -> Drawn:
    options = {"radius": dice.randint(1, 3), "bias": dice.choice((1, 2)), "alpha": 0.5}
    return Drawn([x], options | {"beta": dice.choice((0.5, 0.75, 1))})


def _only_in_circle(definition: Definition) -> Definition:
    return with_real_form(dataclasses.replace(definition, quantizing=CALIBRATED, litert=None))


_SCALED = (INPUT, learned("gamma", 0))
_TURNS = (Operand(name, domain=lambda _: (-1, 1)) for name in ("sines", "cosines"))

DEFINITIONS = [
    with_real_form(
        Definition(
            "L2_NORMALIZATION",
            _infer_l2,
            _prepare_l2,
            (*FLOAT, "INT8", "UINT8"),
            quantizing=Quantizing(fixed=_UNIT_VECTORS),
            version=FOR_INT8,
            draw=ranked(1, 4)(drawing.alone),
            litert=demanding(_check_no_activation, required_output_coding(_UNIT_VECTORS)),
            micro=Support(
                MICRO_INT8,
                (_check_no_activation, ranks(most=4), fixed_output_coding(_UNIT_VECTORS)),
            ),
            scratch=48,
        )
    ),
    with_real_form(
        Definition(
            "LOCAL_RESPONSE_NORMALIZATION",
            _infer_local_response,
            _prepare_local_response,
            FLOAT,
            draw=_draw_local_response,
            scratch=16,
        )
    ),
    _only_in_circle(
        Definition(
            "INSTANCE_NORM",
            _infer_instance_norm,
            _prepare_instance_norm,
            FLOAT,
            (*_SCALED, Operand("beta", Role.BIAS)),
            draw=ranked(4, 4)(
                lambda _, x: Drawn([x, *[Learned(x.shape[3:])] * 2], {"epsilon": 1e-3})
            ),
            scratch=24,
        )
    ),
    _only_in_circle(
        Definition(
            "RMS_NORM",
            lambda node: _infer_scaled(node, -1),
            _prepare_rms_norm,
            FLOAT,
            _SCALED,
            draw=ranked(3, 4)(lambda _, x: Drawn([x, Learned(x.shape[-1:])], {"epsilon": 1e-3})),
            scratch=8,
        )
    ),
    _only_in_circle(
        Definition(
            "ROPE", _infer_rope, _prepare_rope, FLOAT, (INPUT, *_TURNS), draw=_draw_rope, scratch=12
        )
    ),
]
