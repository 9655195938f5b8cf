"""FULLY_CONNECTED."""

import math
from collections.abc import Callable, Iterator
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.weighted.matrices import matrix_product
from chef.kernels.weighted.rescaling import Rounding
from chef.model import Sparsity
from chef.model.dtypes import TypeName
from chef.ops import drawing, following
from chef.ops.definition import Definition
from chef.ops.definitions._codings import blocks_of, is_blockwise, scale_count
from chef.ops.definitions._simple import FLOAT, declared_type, require, require_rank
from chef.ops.definitions._weighted import (
    CURVES,
    INTEGER_WEIGHTS,
    PLAIN,
    TYPES,
    WEIGHTED,
    Parts,
    Scheme,
    check_operands,
    is_per_channel,
    layer_numbers,
    usual_rounding,
    weighted_kernel,
)
from chef.ops.definitions._weighted_demands import (
    UNCHECKED,
    Pairing,
    asymmetry,
    bias_scale,
    centered_int16,
    channel_scales,
    ignored_curve,
    implied_bias_type,
    layer_advice,
    layer_check,
    no_blocks,
    paired_types,
    stated_bias_type,
    workable_multipliers,
)
from chef.ops.drawing import Drawn, Flow, Learned, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import BIAS, INPUT, learned
from chef.ops.specification import QUANTIZED, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import first

_NARROW = ("INT8", "INT4", "INT2")
# Weights that are stored in tiles of so many rows and columns, by their format.
_TILES = {"SHUFFLED4x16INT8": (4, 16), "SHUFFLED16x1FLOAT32": (16, 1)}
_SIGN = np.array(128, np.uint8)

_LITERT_TYPES: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing((*FLOAT, *_NARROW, "UINT8"), FLOAT),
    "INT8": Pairing(_NARROW, ("INT32",), ("UINT8",), ("INT64",)),
    "UINT8": Pairing(("UINT8",), ("INT32",), _NARROW, ("INT64",)),
    "INT16": Pairing((*_NARROW, "INT16"), ("INT64", "INT32"), ("UINT8",)),
}
_MICRO_TYPES: dict[TypeName, Pairing] = {
    "FLOAT32": Pairing(FLOAT, FLOAT, misread_biases=UNCHECKED),
    "INT8": Pairing(("INT8", "INT4"), ("INT32",), misread_biases=UNCHECKED),
    "INT16": Pairing(("INT8",), ("INT64", "INT32"), misread_biases=UNCHECKED),
}


def _infer_fully_connected(node: Node) -> list[Spec]:
    parts = Parts(node)
    x, weights, keeps_rank = parts.x, parts.weights, parts.options["keep_num_dims"]
    require_rank(weights, 2, 2, "the weights")
    check_operands(parts)
    (units, depth), count = weights.shape, math.prod(x.shape)
    if x.shape[-1:] == (depth,):
        rows = x.shape[:-1] if keeps_rank else (math.prod(x.shape[:-1]),)
    elif keeps_rank or not depth or count % depth:
        raise InvalidError(f"its input {list(x.shape)} does not divide into rows of {depth}")
    else:
        rows = (count // depth,)
    declared = declared_type(node, x.type)
    requantized = declared in QUANTIZED and x.type in QUANTIZED
    outputs = [Spec(declared if requantized else x.type, (*rows, units))]
    if (format := parts.options["weights_format"]) != "DEFAULT":
        require(format in _TILES, f"its weights_format is {format}, which is unknown")
        down, across = _TILES[format]
        problem = f"{format} takes a multiple of {down} x {across} weights, not {units} x {depth}"
        require(units % down == depth % across == 0, problem)
    if _is_shuffled(parts):
        problem = f"{format} takes a UINT8 input and UINT8 weights, not {x.type} and {weights.type}"
        require(parts.types == "UINT8 UINT8", problem)
        outputs.append(Spec("UINT8", x.shape))
    return outputs


def _scheme(parts: Parts) -> Scheme:
    arithmetic = parts.node.arithmetic
    in_float32 = arithmetic.is_format or (
        arithmetic.float32_multipliers and scale_count(parts.weights) == 1
    )
    rounding, asymmetric = _rounding(parts), parts.options["asymmetric_quantize_inputs"]
    applies_curves = arithmetic.rules != "micro"
    return Scheme(applies_curves, rounding, in_float32 and rounding != "float", asymmetric, (-1,))


def _rounding(parts: Parts) -> Rounding:
    """LiteRT rescales in floats, but for those weights that have a kernel of their own."""
    is_special = parts.weights.type == "INT16" or _sparsity(parts) or _is_shuffled(parts)
    in_floats = parts.node.arithmetic.rules == "litert" and not is_special
    return "float" if in_floats else usual_rounding(parts)


def _sparsity(parts: Parts) -> Sparsity | None:
    return parts.node.graph.tensors[parts.node.operator.inputs[1]].sparsity


def _is_shuffled(parts: Parts) -> bool:
    return bool(parts.options["weights_format"] == "SHUFFLED4x16INT8")


def _prepare_fully_connected(node: Node) -> Kernel:
    parts, shape = Parts(node), node.output().shape
    if (specification := parts.options.get("quant_spec")) is not None and len(specification):
        raise UnsupportedError("it has a quant_spec")
    matrix = (math.prod(shape[:-1]), parts.weights.shape[1])
    layer = weighted_kernel(parts, _scheme(parts), matrix_product(transposed=True, rows=matrix[0]))
    if (format := parts.options["weights_format"]) != "DEFAULT":
        layer = _on_tiles(layer, format)
    if parts.x.shape == matrix and len(shape) == 2:
        kernel = layer
    else:
        kernel = lambda x, *others: layer(x.reshape(matrix), *others).reshape(shape)  # noqa: E731
    if _is_shuffled(parts):
        return lambda x, *others: (kernel(x, *others), _workspace(x, matrix))
    return kernel


def _on_tiles(layer: Callable[..., Array], format: str) -> Callable[..., Array]:
    """Shuffled bytes also have their sign bit flipped."""
    down, across = _TILES[format]

    def kernel(x: Array, weights: Array, *bias: Array) -> Array:
        tiles = weights.reshape(len(weights) // down, -1, down, across)
        plain = tiles.swapaxes(1, 2).reshape(weights.shape)
        return layer(x, plain ^ _SIGN if plain.dtype == np.uint8 else plain, *bias)

    return kernel


def _workspace(x: Array, matrix: tuple[int, int]) -> Array:
    """The input as the shuffled kernel leaves it in its second output."""
    return (x ^ _SIGN).reshape(matrix[0], -1, 16).swapaxes(0, 1).reshape(x.shape)


def _litert_output(parts: Parts) -> Iterator[Objection]:
    """It chooses its kernel by the type of the output."""
    node, x, weights = parts.node, parts.x.type, parts.weights.type
    output = node.output().type
    if (x, output) == ("UINT8", "INT16"):
        if weights != "UINT8" or parts.bias is None:
            yield refuses(node, "type", "needs UINT8 weights and a bias from UINT8 to INT16")
    elif weights == "INT16" and output != x:
        yield refuses(node, "type", "takes INT16 weights only between INT16 tensors")
    elif output == "UINT8" and weights in ("INT4", "INT2"):
        yield refuses(node, "type", f"takes no weights of {weights} for an output of UINT8")
    elif output != x:
        yield misreads(node, f"reads its {x} input as another type; the output must be {x}")


def _litert_options(parts: Parts) -> Iterator[Objection]:
    is_hybrid = parts.x.type == "FLOAT32" and parts.weights.type != "FLOAT32"
    if parts.activation in CURVES and not is_hybrid:
        yield refuses(parts.node, "options", f"fuses {parts.activation} only into hybrid layers")
    yield from _format(parts, "DEFAULT", "SHUFFLED4x16INT8")


def _format(parts: Parts, *formats: str) -> Iterator[Objection]:
    if (format := parts.options["weights_format"]) not in formats:
        yield refuses(parts.node, "options", f"takes no weights in the format {format}")


def _litert_quantization(parts: Parts) -> Iterator[Objection]:
    x, weights = parts.x, parts.weights
    packed, per_channel = weights.type in ("INT4", "INT2"), scale_count(weights) > 1
    checks_hybrid = x.type == "FLOAT32" and not parts.node.arithmetic.trusts_layers
    if packed or per_channel or x.type == "FLOAT32":
        yield from asymmetry(parts.node, weights, refused=packed or checks_hybrid)
    reads_axis = x.type in QUANTIZED or (checks_hybrid and weights.type in INTEGER_WEIGHTS)
    if reads_axis and per_channel and weights.quant and weights.quant.quantized_dimension:
        yield refuses(parts.node, "quantization", "needs weights with the quantized_dimension 0")


def _litert_blocks(parts: Parts) -> Iterator[Objection]:
    """Its reference kernels take none, but those that it runs by default take these."""
    node, weights = parts.node, parts.weights
    if weights.quant is None or not is_blockwise(weights):
        return
    blocks = blocks_of(weights, node.graph, "weight tensor")
    scale_type = node.graph.tensors[weights.quant.scale_tensors()["scales"]].type
    if (parts.types, scale_type) != ("FLOAT32 INT4", "FLOAT16"):
        rule = "takes blockwise weights of INT4, with FLOAT16 scales and a FLOAT32 input"
        yield refuses(node, "type", rule)
    elif blocks.zero_points is not None:
        yield refuses(node, "quantization", "takes blockwise weights without zero points")
    elif blocks.sizes[0] != 1 or weights.shape[1] % blocks.sizes[1]:
        rule = f"needs blocks that divide a row of {weights.shape[1]} weights"
        yield refuses(node, "quantization", f"{rule}, not of {list(blocks.sizes)}")


def _litert_storage(parts: Parts) -> Iterator[Objection]:
    node, sparsity = parts.node, _sparsity(parts)
    if sparsity and parts.weights.type != "FLOAT32":
        levels = [(level.format, level.dense_size) for level in sparsity.dimensions]
        in_rows = [format for format, _ in levels] == ["DENSE", "SPARSE_CSR", "DENSE"]
        if parts.types not in ("INT8 INT8", "FLOAT32 INT8") or not in_rows or levels[2][1] != 16:
            yield refuses(
                node, "operands", "takes sparse integers only as INT8 in blocks of 1 x 16"
            )
    if not parts.weights.shape[1] and (parts.bias or parts.x.type != "FLOAT32"):
        yield misreads(node, "writes zeros if the weights have no columns")
    if _is_shuffled(parts):
        codings = [scale_and_zero_point(s)[1] for s in (parts.x, parts.weights, node.output())]
        if node.output().type != "INT16" or parts.bias is None:
            yield refuses(node, "type", "needs a bias and an INT16 output with shuffled weights")
        if codings != [128, 128, 0] or math.prod(node.output().shape[:-1]) not in (1, 4):
            rule = "the zero points 128, 128 and 0 for the input, weights and output"
            yield misreads(node, f"assumes 1 or 4 rows with shuffled weights, and {rule}")


def _micro_demands(parts: Parts) -> Iterator[Objection]:
    node, x, output = parts.node, parts.x, parts.node.output()
    if output.type != x.type:
        yield refuses(node, "type", f"needs an output of the input's {x.type}, not {output.type}")
    if scale_count(parts.weights) > 1:
        yield from asymmetry(node, parts.weights, refused=False)
    yield from _format(parts, "DEFAULT")


_WORKABLE = workable_multipliers(_rounding)
_LITERT = layer_check(
    PLAIN,
    *(paired_types(_LITERT_TYPES), _litert_output, _litert_options, _litert_storage),
    *(_litert_quantization, _litert_blocks, channel_scales((*_NARROW, "INT16"))),
    *(centered_int16, stated_bias_type, bias_scale, _WORKABLE),
)
_MICRO = layer_check(
    PLAIN,
    *(paired_types(_MICRO_TYPES), _micro_demands, channel_scales(("INT8",)), no_blocks),
    *(bias_scale, _WORKABLE, ignored_curve),
)


def _fully_connected_version(node: Node) -> int:
    parts = Parts(node)
    types, options = parts.types, node.options
    return first(
        (node.input(1).type == "INT2", 14),
        (types == "INT16 INT4", 13),
        (types == "FLOAT32 INT8" and is_per_channel(node.input(1), 0), 12),
        (parts.states_bias_type, 11),
        (_sparsity(parts), 8),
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
        follow=following.fixed_rows,
        version=_fully_connected_version,
        draw=_draw_fully_connected,
        litert=Support(TYPES, [_LITERT], sparse=(1,)),
        micro=Support(("FLOAT32", "INT8", "INT16"), [_MICRO]),
        circle=Support(checks=[layer_check(PLAIN, _WORKABLE)]),
        advise=layer_check(PLAIN, layer_advice),
        implied_options=lambda node: implied_bias_type(Parts(node)),
        kernel_numbers=lambda node: layer_numbers(Parts(node), _scheme(Parts(node))),
        multiply_adds=lambda node: math.prod(node.output().shape) * node.input(1).shape[1],
        scratch=40,
    ),
]
