"""PAD, PADV2 and MIRROR_PAD."""

import math
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np

from chef.arrays import Array
from chef.errors import InvalidError, quoted
from chef.kernels.geometry.pads import MIRROR_SKIPS, Margins, padded_shape, require_margin_table
from chef.model.dtypes import dtype_of, integer_range
from chef.ops import drawing
from chef.ops.definition import Definition
from chef.ops.definitions._demands import (
    constant_input,
    only_for,
    output_coded_like,
    ranks,
    symmetric_int16,
)
from chef.ops.definitions._real_forms import with_real_form
from chef.ops.definitions._simple import MOVABLE, NUMBERS, is_quantized, kept_output
from chef.ops.drawing import Drawn, Flow, ints, ranked
from chef.ops.node import Node, Spec
from chef.ops.operands import INPUT, Operand, Role
from chef.ops.specification import KEPT, scale_and_zero_point
from chef.ops.support import Kernel, Objection, Support, misreads, refuses
from chef.ops.versioning import FOR_INT8_AND_INT16, by_type

_TYPES = (
    *("FLOAT32", "FLOAT16", "BFLOAT16", "FLOAT64", "FLOAT8_E4M3FN", "FLOAT8_E5M2"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
    *("INT4", "UINT4", "INT2", "COMPLEX64", "COMPLEX128", "BOOL"),
)
_LITERT_TYPES = (*NUMBERS, "FLOAT16", "BFLOAT16", "BOOL")
_MICRO_TYPES = ("FLOAT32", "INT8")
_QUANTIZED_TYPES = ("INT8", "UINT8", "INT16", "INT4", "UINT4", "INT2")
_MIRROR_TABLE_TYPES = ("INT32", "INT64")
_CONSTANT_TABLE_TYPES = (*_MIRROR_TABLE_TYPES, "INT16", "INT8", "BOOL")
_LONGEST_AXIS = 2**31 - 1


def _margins(node: Node) -> Margins:
    if not node.input(0).shape:
        return ()
    return tuple((int(before), int(after)) for before, after in node.value(1).tolist())


def _padded(node: Node, mode: str, table_types: tuple[str, ...]) -> Sequence[Spec]:
    data, table = node.input(0), node.input(1)
    if table.type not in table_types:
        problem = f"the paddings are {table.type}, but must be {' or '.join(table_types)}"
        raise InvalidError(problem, "type-mismatch")
    require_margin_table(table.shape, len(data.shape))
    shape = padded_shape(data.shape, _margins(node), mode)
    if shape and max(shape) > _LONGEST_AXIS:
        raise InvalidError(f"the padded shape {list(shape)} overflows int32")
    return [Spec(data.type, shape, data.quant)]


def _check_value_coding(node: Node) -> Iterator[Objection]:
    if node.optional_input(2) is not None:
        yield from output_coded_like(2)(node)


def _check_unscaled_input(node: Node) -> Iterator[Objection]:
    source = node.input(0)
    is_plain = source.type in ("INT8", "INT16") and not is_quantized(source)
    if is_plain and not node.optional_input(2) and (fill := _default_fill(node.output())):
        yield misreads(node, f"pads with 0, not {fill}, since the input has no scale")


def _check_micro_constant(node: Node) -> Iterator[Objection]:
    table, output = node.input(1), node.output()
    if table.type != "INT32":
        yield misreads(node, f"reads the paddings as INT32, but they are {table.type}")
    if output.type == "INT16" and not node.optional_input(2) and (fill := _default_fill(output)):
        yield misreads(node, f"pads INT16 with 0, but the zero point is {fill}")


def _check_reflected(node: Node) -> Iterator[Objection]:
    if node.options.mode == "REFLECT" and 0 in node.input(0).shape:
        yield refuses(node, "shape", "cannot reflect an empty input; SYMMETRIC would fit")


def _constant_numbers(node: Node) -> dict[str, int | float]:
    value = node.optional_input(2)
    if value is None:
        return {"pad_value": _default_fill(node.output())}
    return (
        {"pad_value": node.value(2).item()}
        if value.load and "COMPLEX" not in str(value.type)
        else {}
    )


def _default_fill(output: Spec) -> int:
    limits = integer_range(output.type)
    if limits is None or output.type not in _QUANTIZED_TYPES:
        return 0
    zero_point = scale_and_zero_point(output)[1]
    if not limits[0] <= zero_point <= limits[1]:
        problem = f"it fills with the zero point {zero_point}, which {output.type} cannot hold"
        raise InvalidError(problem, "bad-quantization")
    return zero_point


def _infer_constant(node: Node) -> Sequence[Spec]:
    output, value = kept_output(node), node.optional_input(2)
    if value is None:
        _default_fill(output)
    elif value.type != output.type:
        problem = f"the pad value is {value.type}, but the input is {output.type}"
        raise InvalidError(problem, "type-mismatch")
    elif math.prod(value.shape) != 1:
        raise InvalidError(f"the pad value must be one element, not of shape {list(value.shape)}")
    return _padded(node, "CONSTANT", _CONSTANT_TABLE_TYPES)


def _infer_mirror(node: Node) -> Sequence[Spec]:
    kept_output(node)
    mode = node.options.mode
    if mode not in MIRROR_SKIPS:
        raise InvalidError(f"the mode is {quoted(mode)}, but must be REFLECT or SYMMETRIC")
    return _padded(node, mode, _MIRROR_TABLE_TYPES)


def _litert_mode(node: Node) -> Iterator[Objection]:
    if not node.has_options:
        yield refuses(node, "options", "needs options with the mode REFLECT or SYMMETRIC")


def _micro_mode(node: Node) -> Iterator[Objection]:
    if not node.has_options:
        yield misreads(node, "pads as for SYMMETRIC if there are no options; state the mode")


def _prepare(node: Node, mode: str = "CONSTANT") -> Kernel:
    # Imported here, so that checking a model does not load the machinery that runs one.
    from chef.kernels.tiled.padding import plan_pad

    dtype = dtype_of(node.input(0).type)
    assert dtype is not None
    pad = plan_pad(node.input(0).shape, dtype, _margins(node), mode, node.settings.threads)
    if node.optional_input(2) is not None:
        return lambda data, table, value: pad(data, value)
    fill = np.array(_default_fill(node.output()), dtype) if mode == "CONSTANT" else None
    return lambda data, *others: pad(data, fill)


def _constant_version(node: Node) -> int:
    version = by_type(FLOAT8=6, BOOL=5, INT16=3, INT8=2)(node)
    return max(version, 4) if len(node.input(0).shape) > 4 else version


def _draw_margins(dice: Random, most: Sequence[int]) -> Array:
    return ints([[dice.randint(0, min(2, limit)) for _ in range(2)] for limit in most])


def _draw_constant(dice: Random, x: Flow, *value: Array) -> Drawn:
    return Drawn([x, _draw_margins(dice, [2 * dice.randint(0, 1) for _ in x.shape]), *value])


@ranked(1, 5)
def _draw_mirror(dice: Random, x: Flow) -> Drawn:
    mode = dice.choice(tuple(MIRROR_SKIPS))
    most = [(size - MIRROR_SKIPS[mode]) * dice.randint(0, 1) for size in x.shape]
    return Drawn([x, _draw_margins(dice, most)], {"mode": mode})


_OPERANDS = (INPUT, Operand("paddings", Role.SHAPE))


def _constant(name: str, draw: drawing.Draw) -> Definition:
    """LiteRT treats PAD and PADV2 alike: either may have a value or not."""
    inputs = (*_OPERANDS, Operand("value", Role.SETTING, optional=True))
    micro_checks = (constant_input(1, "the paddings"), only_for(("INT8",), _check_value_coding))
    definition = Definition(
        name,
        _infer_constant,
        _prepare,
        _TYPES,
        inputs,
        quantizing=KEPT,
        version=_constant_version,
        draw=ranked(1, 5)(draw),
        litert=Support(_LITERT_TYPES, (ranks(most=5), _check_value_coding, _check_unscaled_input)),
        micro=Support(
            (*_MICRO_TYPES, "INT16", "INT32"), (ranks(most=5), *micro_checks, _check_micro_constant)
        ),
        kernel_numbers=_constant_numbers,
        exact=True,
    )
    return with_real_form(definition)


DEFINITIONS = [
    _constant("PAD", _draw_constant),
    _constant(
        "PADV2", lambda dice, x: _draw_constant(dice, x, np.array(dice.randint(0, 1), np.float32))
    ),
    with_real_form(
        Definition(
            "MIRROR_PAD",
            _infer_mirror,
            lambda node: _prepare(node, node.options.mode),
            _TYPES,
            _OPERANDS,
            quantizing=KEPT,
            version=FOR_INT8_AND_INT16,
            draw=_draw_mirror,
            litert=Support(
                MOVABLE, (output_coded_like(), symmetric_int16, _check_reflected, _litert_mode)
            ),
            micro=Support(_MICRO_TYPES, (_micro_mode,)),
            exact=True,
        )
    ),
]
