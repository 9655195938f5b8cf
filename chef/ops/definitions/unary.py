"""Mathematical functions of one operand, and changes of type."""

from collections.abc import Iterator
from random import Random
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, UnsupportedError
from chef.kernels.halves import narrowed, widened
from chef.kernels.numerics import elementary, quantized_elementwise
from chef.kernels.numerics.overflow import UndefinedResultError
from chef.model.dtypes import byte_size, integer_range
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    one_scale_each,
    one_scale_each_or_plain,
    output_types,
    symmetric_int16,
)
from chef.ops.definitions._elementwise import (
    HALVES,
    MICRO_INT16,
    Function,
    demanding,
    elementwise,
    plain,
    quantized,
    real_function,
    scaling_of,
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
from chef.ops.operands import INPUT, Operand, positive
from chef.ops.specification import QUANTIZED
from chef.ops.support import Kernel, Objection, Prepare, Support, refuses
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type, first

_HALF_TOO = (*FLOAT, "FLOAT16")
_SCALED = demanding(one_scale_each, symmetric_int16)
_NARROW = ("INT4", "UINT4", "INT2")
_CASTS = tuple(type for type in MOVABLE if type != "UINT64")
_MICRO_CASTS = (*MICRO_INT16, "INT32", "UINT32", "BOOL")


def _prepare_abs(node: Node) -> Kernel:
    if not is_quantized(node.input(0)):
        return plain(node, np.abs)
    scaling = scaling_of(node, node.arithmetic.float32_multipliers)
    return quantized(node, lambda x, s: quantized_elementwise.requantize(abs(x), s), scaling)


def _prepare_neg(node: Node) -> Kernel:
    if node.input(0).type in HALVES:
        return lambda x: np.asarray(x.view(np.uint16) ^ np.uint16(0x8000)).view(x.dtype)
    return plain(node, np.negative)


def _prepare_log(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, np.log)
    target = affine(node.output())
    lowest = np.float32(np.iinfo(target.dtype).min - target.zero_point) * target.scale
    return real_function(node, lambda x: np.where(x > 0, elementary.log(x), lowest))


def _prepare_sqrt(node: Node) -> Kernel:
    if node.input(0).type == "FLOAT32":
        return plain(node, np.sqrt)
    scaling = scaling_of(node, in_float32=True)
    return _refusing_negatives(node, quantized(node, quantized_elementwise.sqrt, scaling))


def _prepare_fixed_point_rsqrt(node: Node) -> Kernel:
    scaling = scaling_of(node, node.arithmetic.float32_multipliers)
    return _refusing_negatives(node, quantized(node, quantized_elementwise.rsqrt, scaling))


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
        if x.min() < zero_point:
            raise ChefError("a quantized root is not defined for negative values")
        return np.asarray(kernel(x))

    return root


def _infer_cast(node: Node) -> Spec:
    """Runtimes go by the output tensor; the options only say what a recipe leaves undeclared."""
    if node.operator.options is None:
        return Spec(node.output().type, node.input(0).shape)
    return Spec(declared_type(node, node.options.out_data_type), node.input(0).shape)


def _prepare_cast(node: Node) -> Kernel:
    type = node.output().type
    require_supported(node.output(), (*MOVABLE, *_NARROW))
    target, limits = dtype(node.output()), integer_range(type)
    if limits and type in _NARROW:
        return plain(node, lambda x: np.fmax(np.fmin(x.astype(np.float32), limits[1]), limits[0]))
    if node.input(0).type in HALVES and type == "FLOAT32":
        return widened
    if node.input(0).type == "FLOAT32" and type in HALVES:
        return lambda x: narrowed(x, target)
    return plain(node, lambda x: elementary.cast(x, target))


def _prepare_unsaturated_cast(node: Node) -> Kernel:
    """TFLite Micro casts floats as C does."""
    kernel, limits = _prepare_cast(node), integer_range(node.output().type)

    def cast(x: Array) -> Array:
        if limits and not limits[0] - 1 < float(x.min()) <= float(x.max()) < limits[1] + 1:
            raise UndefinedResultError(f"a value beyond {node.output().type} has no defined cast")
        return np.asarray(kernel(x))

    return cast


def _check_litert_cast(node: Node) -> Iterator[Objection]:
    source, target = node.input(0).type, node.output().type
    if (source in _NARROW or target in _NARROW) and "FLOAT32" not in (source, target):
        yield refuses(node, "type", f"casts {source} to {target} only by way of FLOAT32")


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


def _check_fake_quant(node: Node) -> Iterator[Objection]:
    if node.options.narrow_range:
        yield refuses(node, "options", "takes no narrow range; set narrow_range to false")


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


def _simple(name: str, function: Function, types: tuple[str, ...], **others: Any) -> Definition:
    usual: dict[str, Any] = {"micro": Support(FLOAT), "exact": True}
    return elementwise(name, stored(function), types, **usual | others)


def _curve(name: str, prepare: Prepare, *inputs: Operand, **others: Any) -> Definition:
    """LiteRT's int16 tables and its truncated roots are far coarser than the output's steps."""
    usual: dict[str, Any] = {
        "coarse": ("INT16",),
        "version": by_type(INT8=2, INT16=2),
        "litert": _SCALED,
        "micro": Support(FLOAT),
    }
    return elementwise(name, prepare, MICRO_INT16, inputs, **usual | others)


_POSITIVE = Operand("input", domain=positive)
_FOR_HALVES = by_type(FLOAT16=2)
_ABS_CHECKS = (one_scale_each_or_plain, symmetric_int16)

DEFINITIONS = [
    elementwise(
        "ABS",
        _prepare_abs,
        (*MICRO_INT16, "INT32"),
        version=by_type(INT32=5, INT16=3, INT8=2, UINT8=2),
        litert=demanding(*_ABS_CHECKS),
        micro=Support(MICRO_INT16, _ABS_CHECKS),
        exact=True,
    ),
    # LiteRT negates the stored values, whatever their quantization.
    elementwise(
        "NEG",
        _prepare_neg,
        (*MICRO_INT16, *HALVES, *INDICES),
        coarse=QUANTIZED,
        quantizing=None,
        micro=Support(FLOAT),
        exact=True,
    ),
    _simple(
        "SIGN",
        np.sign,
        (*FLOAT, "FLOAT64", "INT32"),
        version=by_type(INT32=2),
        micro=None,
        jumps=True,
    ),
    _simple("CEIL", np.ceil, FLOAT, jumps=True),
    _simple("FLOOR", np.floor, (*FLOAT, *HALVES), jumps=True),
    _simple("ROUND", elementary.round_to_even, (*FLOAT, *HALVES), jumps=True),
    _simple("SQUARE", np.square, FLOAT),
    _simple("SIN", np.sin, _HALF_TOO, version=_FOR_HALVES, exact=False),
    _simple("COS", np.cos, _HALF_TOO, version=_FOR_HALVES, exact=False),
    _curve("EXP", lambda node: real_function(node, np.exp, elementary.exp), INPUT),
    _curve("LOG", _prepare_log, _POSITIVE),
    _curve("SQRT", _prepare_sqrt, _POSITIVE, coarse=QUANTIZED, exact=True),
    _curve(
        "RSQRT",
        _prepare_rsqrt,
        _POSITIVE,
        version=FOR_INT8_AND_INT16,
        micro=_SCALED._replace(kernels={"INT16": _prepare_fixed_point_rsqrt}),
    ),
    Definition(
        "CAST",
        _infer_cast,
        _prepare_cast,
        (*MOVABLE, *_NARROW),
        version=_cast_version,
        draw=_draw_cast,
        litert=Support((*_CASTS, *_NARROW), (output_types(*_CASTS, *_NARROW), _check_litert_cast)),
        micro=Support(
            _MICRO_CASTS,
            (output_types(*_MICRO_CASTS),),
            {"FLOAT32": _prepare_unsaturated_cast},
        ),
        exact=True,
        jumps=True,
    ),
    Definition(
        "BITCAST",
        _infer_bitcast,
        _prepare_bitcast,
        MOVABLE,
        draw=lambda _, x: Drawn([x], output_type="INT32"),
        exact=True,
        jumps=True,
    ),
    elementwise(
        "FAKE_QUANT",
        _prepare_fake_quant,
        FLOAT,
        infer=like_input,
        version=lambda node: first((node.options.narrow_range, 2)),
        draw=_draw_fake_quant,
        litert=demanding(_check_fake_quant),
        stand_in_options={"min": -6, "max": 6},
        jumps=True,
    ),
    # TensorFlow's, as ONE's recipes have it.
    _simple(
        "Erf",
        elementary.erf,
        FLOAT,
        litert=None,
        draw=None,
        exact=False,
        micro=None,
        custom_options=("T",),
    ),
]
