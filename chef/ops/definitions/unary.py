"""Mathematical functions of one operand, and changes of type."""

from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.model.dtypes import byte_size
from chef.ops.definition import Definition
from chef.ops.definitions._elementwise import (
    elementwise,
    plain,
    quantized,
    real_function,
    stored,
)
from chef.ops.definitions._simple import (
    FLOAT,
    INDICES,
    MOVABLE,
    affine,
    declared_type,
    dtype,
    is_quantized,
    like_input,
    require,
    require_supported,
)
from chef.ops.drawing import Drawn, Flow
from chef.ops.node import Node, Spec
from chef.ops.operands import (
    Operand,
    positive,
)
from chef.ops.support import Kernel, Support
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type, first

_HALF_TOO = (*FLOAT, "FLOAT16")
_QUANTIZED_TOO = (*FLOAT, "INT8", "INT16")


def _prepare_abs(node: Node) -> Kernel:
    if not is_quantized(node.input(0)):
        return plain(node, np.abs)
    return quantized(node, lambda x, *codings: quantized_elementwise.requantize(abs(x), *codings))


def _prepare_log(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.log)
    target = affine(node.output())
    lowest = np.float32(np.iinfo(target.dtype).min - target.zero_point) * target.scale
    return real_function(node, lambda x: np.where(x > 0, elementary.log(x), lowest))


def _prepare_sqrt(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, np.sqrt)
    return _refusing_negatives(node, quantized(node, quantized_elementwise.sqrt))


def _prepare_fixed_point_rsqrt(node: Node) -> Kernel:
    return _refusing_negatives(node, quantized(node, quantized_elementwise.rsqrt))


def _prepare_rsqrt(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, elementary.rsqrt)
    if node.input(0).type == "INT8":
        return _prepare_fixed_point_rsqrt(node)
    highest = np.float32(32767) * affine(node.output()).scale
    kernel = real_function(node, lambda x: np.where(x > 0, elementary.rsqrt(x), highest))
    return _refusing_negatives(node, kernel)


def _refusing_negatives(node: Node, kernel: Kernel) -> Kernel:
    zero_point = affine(node.input(0)).zero_point

    def root(x: Array) -> Array:
        if (x < zero_point).any():
            raise ChefError("a quantized root is not defined for negative values")
        return np.asarray(kernel(x))

    return root


def _infer_cast(node: Node) -> Spec:
    """Runtimes go by the output tensor; the options only say what a recipe leaves undeclared."""
    if node.operator.options is None:
        return Spec(node.output().type, node.input(0).shape)
    return Spec(declared_type(node, node.options.out_data_type), node.input(0).shape)


def _prepare_cast(node: Node) -> Kernel:
    require_supported(node.output(), MOVABLE)
    target = dtype(node.output())
    return plain(node, lambda x: elementary.cast(x, target))


def _infer_bitcast(node: Node) -> Spec:
    source, type = node.input(0), node.output().type
    old, new = byte_size(source.type, 1), byte_size(type, 1)
    if not old or not new:
        raise UnsupportedError(f"no kernel from {source.type} to {type}")
    if old >= new:
        return Spec(type, source.shape if old == new else (*source.shape, old // new))
    require(source.shape[-1:] == (new // old,), f"the last dimension must be {new // old}")
    return Spec(type, source.shape[:-1])


def _prepare_bitcast(node: Node) -> Kernel:
    require_supported(node.output(), MOVABLE)
    target, shape = dtype(node.output()), node.output().shape
    return lambda x: x.ravel().view(target).reshape(shape)


def _prepare_fake_quant(node: Node) -> Kernel:
    options = node.options
    if options.narrow_range or not 1 <= options.num_bits <= 24:
        raise UnsupportedError("no kernel for a narrow range, or for other than 1 to 24 bits")
    arguments = (options.min, options.max, options.num_bits)
    return plain(node, lambda x: elementary.fake_quantize(x, *arguments))


def _abs_version(node: Node) -> int:
    plain_int16 = node.input(0).type == "INT16" and not is_quantized(node.input(0))
    return 4 if plain_int16 else by_type(INT32=5, INT16=3, INT8=2, UINT8=2)(node)


def _cast_version(node: Node) -> int:
    pair = str(node.input(0).type), str(node.output().type)

    def either(*types: str) -> bool:
        return any(type.startswith(types) for type in pair)

    return first(
        (either("FLOAT8"), 9),
        (either("INT2", "UINT4"), 8),
        (either("BFLOAT16"), 7),
        (pair == ("INT4", "FLOAT32"), 6),
        (either("FLOAT64", "FLOAT16"), 5),
        (either("UINT16"), 4),
        (either("INT8"), 3),
        (either("UINT32"), 2),
    )


def _draw_cast(dice: Random, x: Flow) -> Drawn:
    return Drawn([x], output_type=dice.choice(("FLOAT32", "INT32", "INT64", "BOOL")))


def _draw_fake_quant(dice: Random, x: Flow) -> Drawn:
    return Drawn([x], {"min": -dice.randint(1, 4), "max": dice.randint(1, 6), "num_bits": 8})


_POSITIVE = (Operand("input", domain=positive),)
_FOR_INTEGERS = by_type(INT8=2, INT16=2)
_FOR_HALVES = by_type(FLOAT16=2)

DEFINITIONS = [
    elementwise(
        "ABS", _prepare_abs, (*_QUANTIZED_TOO, "INT32"), version=_abs_version, micro=Support()
    ),
    # LiteRT negates the stored values, whatever their quantization.
    elementwise(
        "NEG",
        stored(np.negative),
        (*_QUANTIZED_TOO, "FLOAT16", *INDICES),
        quantizing=None,
        micro=Support(),
    ),
    elementwise("SIGN", stored(np.sign), (*FLOAT, "FLOAT64", "INT32"), version=by_type(INT32=2)),
    elementwise("CEIL", stored(np.ceil), FLOAT, micro=Support()),
    elementwise("FLOOR", stored(np.floor), _HALF_TOO, micro=Support()),
    elementwise("ROUND", stored(np.rint), _HALF_TOO, micro=Support()),
    elementwise("SQUARE", stored(np.square), FLOAT, micro=Support()),
    elementwise(
        "SIN", stored(elementary.rounded(np.sin)), _HALF_TOO, version=_FOR_HALVES, micro=Support()
    ),
    elementwise(
        "COS", stored(elementary.rounded(np.cos)), _HALF_TOO, version=_FOR_HALVES, micro=Support()
    ),
    elementwise(
        "EXP",
        lambda node: real_function(node, elementary.exp),
        _QUANTIZED_TOO,
        version=_FOR_INTEGERS,
        micro=Support(),
    ),
    elementwise(
        "LOG", _prepare_log, _QUANTIZED_TOO, _POSITIVE, version=_FOR_INTEGERS, micro=Support()
    ),
    elementwise(
        "SQRT", _prepare_sqrt, _QUANTIZED_TOO, _POSITIVE, version=_FOR_INTEGERS, micro=Support()
    ),
    elementwise(
        "RSQRT",
        _prepare_rsqrt,
        _QUANTIZED_TOO,
        _POSITIVE,
        version=FOR_INT8_AND_INT16,
        micro=Support(kernels={"INT16": _prepare_fixed_point_rsqrt}),
    ),
    elementwise(
        "CAST",
        _prepare_cast,
        (*MOVABLE, "INT4"),
        infer=_infer_cast,
        quantizing=None,
        version=_cast_version,
        draw=_draw_cast,
        micro=Support(),
    ),
    Definition(
        "BITCAST",
        _infer_bitcast,
        _prepare_bitcast,
        MOVABLE,
        draw=lambda _, x: Drawn([x], output_type="INT32"),
    ),
    elementwise(
        "FAKE_QUANT",
        _prepare_fake_quant,
        FLOAT,
        infer=like_input,
        version=lambda node: first((node.options.narrow_range, 2)),
        draw=_draw_fake_quant,
        stand_in_options={"min": -6, "max": 6},
    ),
]
