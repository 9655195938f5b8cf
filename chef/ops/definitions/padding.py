"""PAD, PADV2 and MIRROR_PAD."""

import math
from collections.abc import Sequence

import numpy as np

from chef.errors import InvalidError, quoted
from chef.kernels.geometry.pads import MIRROR_SKIPS, Margins, padded_shape, require_margin_table
from chef.model.dtypes import integer_range
from chef.ops.definitions._operands import kept_output, require_kernel, scale_and_zero_point
from chef.ops.node import Node, Settings, Spec
from chef.ops.registry import Kernel, Rule

_TYPES = (
    *("FLOAT32", "FLOAT16", "BFLOAT16", "FLOAT64", "FLOAT8_E4M3FN", "FLOAT8_E5M2"),
    *("INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
    *("INT4", "UINT4", "INT2", "COMPLEX64", "COMPLEX128", "BOOL"),
)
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


def _require_same_mapping(name: str, spec: Spec, output: Spec) -> None:
    if output.type in _QUANTIZED_TYPES and spec.quant is not output.quant:
        given, wanted = scale_and_zero_point(spec), scale_and_zero_point(output)
        if given != wanted:
            raise InvalidError(
                f"{name} has scale {given[0]:.9g} and zero point {given[1]}, "
                f"but must have the output's: {wanted[0]:.9g} and {wanted[1]}",
                "bad-quantization",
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
    else:
        _require_same_mapping("the pad value", value, output)
    return _padded(node, "CONSTANT", _CONSTANT_TABLE_TYPES)


def _infer_mirror(node: Node) -> Sequence[Spec]:
    output, mode = kept_output(node), node.options.mode
    if mode not in MIRROR_SKIPS:
        raise InvalidError(f"the mode is {quoted(mode)}, but must be REFLECT or SYMMETRIC")
    _require_same_mapping("the input", node.input(0), output)
    if output.type == "INT16" and (zero_point := scale_and_zero_point(output)[1]):
        problem = f"an INT16 input needs the zero point 0, not {zero_point}"
        raise InvalidError(problem, "bad-quantization")
    return _padded(node, mode, _MIRROR_TABLE_TYPES)


def _prepare(node: Node, settings: Settings) -> Kernel:
    # Imported here, so that checking a model does not load the machinery that runs one.
    from chef.kernels.tiled.padding import plan_pad

    dtype = require_kernel(node, _TYPES)
    mode = node.options.mode if node.operator.type == "MIRROR_PAD" else "CONSTANT"
    pad = plan_pad(node.input(0).shape, dtype, _margins(node), mode, settings.threads)
    if node.optional_input(2) is not None:
        return lambda data, table, value: pad(data, value)
    fill = np.array(_default_fill(node.output()), dtype) if mode == "CONSTANT" else None
    return lambda data, *others: pad(data, fill)


RULES = {
    # LiteRT treats the two alike: either may have a value or not.
    "PAD": Rule(_infer_constant, _prepare, _TYPES, inputs=(2, 3)),
    "PADV2": Rule(_infer_constant, _prepare, _TYPES, inputs=(2, 3)),
    "MIRROR_PAD": Rule(_infer_mirror, _prepare, _TYPES, inputs=2),
}
