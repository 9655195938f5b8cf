"""FULLY_CONNECTED."""

import math
from collections.abc import Iterator
from random import Random

import numpy as np

from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted.products import matrix_product
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._codings import scale_count
from chef.ops.definitions._simple import FLOAT, declared_type, require_rank
from chef.ops.definitions._weighted import (
    CURVES,
    PLAIN,
    TYPES,
    WEIGHTED,
    Scheme,
    check_operands,
    form,
    is_per_channel,
    layer_numbers,
    states_bias_type,
    usual_scheme,
    weighted_kernel,
)
from chef.ops.definitions._weighted_demands import (
    Pairing,
    asymmetry,
    bias_scale,
    channel_scales,
    ignored_curve,
    in_turn,
    layer_advice,
    paired_types,
    stated_bias_type,
    workable_multipliers,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.specification import QUANTIZED
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import first

_NARROW = ("INT8", "INT4", "INT2")


def _infer_fully_connected(node: Node) -> list[Spec]:
    x, weights, options = node.input(0), node.input(1), node.options
    require_rank(weights, 2, 2, "the weights")
    check_operands(node, PLAIN)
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


def _scheme(node: Node) -> Scheme:
    """LiteRT rescales in floats, but for those weights that have a kernel of their own."""
    weights, options, rules = node.input(1), node.options, node.arithmetic.rules
    scheme = usual_scheme(node, PLAIN)._replace(
        applies_curves=rules != "micro",
        float32_product=rules == "circle",
        asymmetric=options.asymmetric_quantize_inputs,
        sample_axes=(-1,),
    )
    if rules != "litert":
        return scheme
    if weights.type == "INT16" or _is_sparse(node) or _is_shuffled(node):
        in_float32 = node.arithmetic.float32_multipliers and scale_count(weights) == 1
        return scheme._replace(float32_product=in_float32)
    return scheme._replace(rounding="float")


def _is_sparse(node: Node) -> bool:
    return node.graph.tensors[node.operator.inputs[1]].sparsity is not None


def _is_shuffled(node: Node) -> bool:
    return bool(node.options.weights_format == "SHUFFLED4x16INT8")


def _prepare_fully_connected(node: Node) -> Kernel:
    options, weights, shape = node.options, node.input(1), node.output().shape
    if options.weights_format != "DEFAULT":
        raise UnsupportedError(f"its weights are in the format {options.weights_format}")
    if options.quant_spec is not None and len(options.quant_spec):
        raise UnsupportedError("it has a quant_spec")
    kernel = weighted_kernel(node, _scheme(node), matrix_product(transposed=True))
    matrix = (math.prod(shape[:-1]), weights.shape[1])
    return lambda x, *others: np.reshape(kernel(x.reshape(matrix), *others), shape)


def _litert_types(node: Node) -> Iterator[Objection]:
    x, weights, output = node.input(0), node.input(1), node.output()
    if weights.type not in ("FLOAT32", *QUANTIZED, "INT4", "INT2"):
        yield refuses(node, "type", f"takes no weights of {weights.type}")
    elif weights.type == "INT16" and (x.type, output.type) != ("INT16", "INT16"):
        yield refuses(node, "type", "takes INT16 weights only between INT16 tensors")
    elif output.type != x.type and (x.type, output.type) != ("UINT8", "INT16"):
        yield misreads(
            node, f"reads its {x.type} input as another type; the output must be {x.type}"
        )


def _litert_options(node: Node) -> Iterator[Objection]:
    x, weights, _ = PLAIN.operands(node)
    activation = node.options.fused_activation_function
    if activation in CURVES and (x.type != "FLOAT32" or weights.type == "FLOAT32"):
        yield refuses(node, "options", f"fuses {activation} only into hybrid layers")
    if len(node.outputs) != 1 + _is_shuffled(node):
        yield refuses(node, "operands", "has a second output with shuffled weights, and only then")


def _litert_quantization(node: Node) -> Iterator[Objection]:
    x, weights, _ = PLAIN.operands(node)
    packed, per_channel = weights.type in ("INT4", "INT2"), scale_count(weights) > 1
    if packed or per_channel or x.type == "FLOAT32":
        yield from asymmetry(node, weights, refused=packed)
    if x.type in QUANTIZED and per_channel and weights.quant and weights.quant.quantized_dimension:
        yield refuses(node, "quantization", "needs weights with the quantized_dimension 0")


def _micro_demands(node: Node) -> Iterator[Objection]:
    x, weights, output = node.input(0), node.input(1), node.output()
    if output.type != x.type:
        yield refuses(node, "type", f"needs an output of the input's {x.type}, not {output.type}")
    yield from asymmetry(node, weights, refused=True)


_LITERT = in_turn(
    paired_types(
        PLAIN,
        {
            "FLOAT32": Pairing((*FLOAT, *_NARROW, "UINT8"), FLOAT),
            "INT8": Pairing(_NARROW, ("INT32",), checks_weights=False, checks_bias=False),
            "UINT8": Pairing(("UINT8",), ("INT32",), checks_weights=False, checks_bias=False),
            "INT16": Pairing((*_NARROW, "INT16"), ("INT64", "INT32"), checks_weights=False),
        },
    ),
    _litert_types,
    _litert_options,
    _litert_quantization,
    channel_scales(PLAIN, (*_NARROW, "INT16")),
    stated_bias_type(PLAIN),
    lambda node: bias_scale(node, PLAIN),
    workable_multipliers(_scheme),
)
_MICRO = in_turn(
    paired_types(
        PLAIN,
        {
            "FLOAT32": Pairing(FLOAT, FLOAT, checks_bias=False),
            "INT8": Pairing(("INT8", "INT4"), ("INT32",), checks_bias=False),
            "INT16": Pairing(("INT8",), ("INT64", "INT32"), checks_bias=False),
        },
    ),
    _micro_demands,
    channel_scales(PLAIN, ("INT8",)),
    lambda node: bias_scale(node, PLAIN),
    workable_multipliers(_scheme),
    ignored_curve,
)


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


@ranked(1)
def _draw_fully_connected(dice: Random, x: Flow) -> Drawn:
    units = dice.randint(1, 12)
    bias = Learned((units,)) if dice.random() < 0.8 else None
    options = drawing.activation(dice) | drawing.flags(dice, "keep_num_dims")
    return Drawn([x, Learned((units, x.shape[-1])), bias], options)


DEFINITIONS = [
    Definition(
        "FULLY_CONNECTED",
        _infer_fully_connected,
        _prepare_fully_connected,
        (*TYPES, "FLOAT16"),
        (INPUT, learned("weights", 0), BIAS),
        outputs=(1, 2),
        quantizing=WEIGHTED,
        version=_fully_connected_version,
        draw=_draw_fully_connected,
        litert=Support(checks=[_LITERT]),
        micro=Support(("FLOAT32", "INT8", "INT16"), [_MICRO]),
        circle=Support(checks=[workable_multipliers(_scheme)]),
        advise=layer_advice(PLAIN),
        kernel_numbers=lambda node: layer_numbers(node, _scheme(node)),
        multiply_adds=lambda node: math.prod(node.output().shape) * node.input(1).shape[1],
        scratch=40,
    ),
]
