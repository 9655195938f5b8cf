"""What can be wrong with one tensor by itself."""

import math
from collections.abc import Iterator

from chef.arrays import Array
from chef.errors import ChefError, Severity
from chef.model import Model, Quantization, Tensor, dtypes
from chef.ops.arithmetic import Arithmetic
from chef.ops.micro_tensors import UNSIZED_TYPES, misreading
from chef.ops.support import MISREAD

Fault = tuple[Severity, str, str, str]
"""Severity, code, the field at fault, and a message that follows the tensor's name."""


def tensor_faults(model: Model, tensor: Tensor, arithmetic: Arithmetic) -> Iterator[Fault]:
    shape = tensor.shape or ()
    if isinstance(tensor.type, int):
        yield "error", "unknown-type", "type", f"has the unknown type {tensor.type}"
    if shape and min(shape) < 0:
        problem = "has a negative dimension; -1 belongs in shape_signature"
        yield "error", "bad-shape", "shape", problem
    elif tensor.buffer is not None:
        yield from _data_faults(tensor, len(tensor.buffer))
    signature = tensor.shape_signature
    if signature and (
        len(signature) != len(shape) or any(s not in (-1, n) for s, n in zip(signature, shape))
    ):
        problem = f"has the shape {list(shape)}, but the shape_signature {list(signature)}"
        yield "warning", "bad-shape-signature", "shape_signature", problem
    if tensor.quant is not None and tensor.quant.details is None:
        for severity, problem in _quantization_faults(tensor, tensor.quant):
            yield severity, "bad-quantization", "quant", problem
        yield from _loading_faults(tensor, tensor.quant, arithmetic)
    if tensor.is_variable and tensor.buffer and arithmetic.rules == "litert":
        problem = (
            f"is a variable with data, which {arithmetic.title} refuses; leave out one of them"
        )
        yield "error", "runtime-operands", "is_variable", problem
    if arithmetic.rules == "micro":
        if tensor.type in UNSIZED_TYPES:
            problem = f"is {tensor.type}, for which {arithmetic.title} cannot plan memory"
            yield "error", "runtime-type", "type", problem
        if misread := misreading(model, tensor):
            yield "error", MISREAD, *misread


def _data_faults(tensor: Tensor, size: int) -> Iterator[Fault]:
    if tensor.type == "STRING" or (tensor.sparsity and tensor.dtype):
        try:
            _ = tensor.data
        except ChefError as error:
            yield "error", "data-size", "data", str(error)
        return
    needed = dtypes.byte_size(tensor.type, math.prod(tensor.shape or ()))
    if needed is not None and needed != size:
        problem = f"holds {size} bytes, but {tensor.type} {list(tensor.shape or ())} needs {needed}"
        yield "error", "data-size", "data", problem


def _quantization_faults(tensor: Tensor, quant: Quantization) -> Iterator[tuple[Severity, str]]:
    scales, zero_points = quant.scale, quant.zero_point
    limits = dtypes.integer_range(tensor.type)
    if not scales.size:
        if limits and zero_points.size:
            yield "error" if zero_points.any() else "warning", "has a zero point, but no scale"
        return
    if zero_points.size not in (0, 1, scales.size):
        yield "error", f"has {scales.size} scale(s), but {zero_points.size} zero point(s)"
    if limits:
        least, most = _extremes(scales)
        if not 0 < least <= most < math.inf:
            harmless = tensor.buffer is not None and least == 0
            yield "warning" if harmless else "error", "has a scale that is not positive and finite"
        least, most = _extremes(zero_points) if zero_points.size else limits
        if least < limits[0] or most > limits[1]:
            yield "error", f"has a zero point outside {tensor.type}'s {limits[0]} to {limits[1]}"
    if scales.size > 1 and tensor.shape:
        # Old converters leave a filter's dimension on its bias, which has only one.
        axis = quant.quantized_dimension if len(tensor.shape) > 1 else 0
        if not 0 <= axis < len(tensor.shape):
            yield "error", f"is quantized along dimension {axis}, but has {len(tensor.shape)}"
        elif tensor.shape[axis] != scales.size:
            size = tensor.shape[axis]
            yield "error", f"has {scales.size} scales, but its dimension {axis} has size {size}"


def _extremes(values: Array) -> tuple[float, float]:
    """Several times as fast as `min` and `max` on short vectors. A NaN is both."""
    return values.item(values.argmin()), values.item(values.argmax())


def _loading_faults(tensor: Tensor, quant: Quantization, arithmetic: Arithmetic) -> Iterator[Fault]:
    """Quantization whose meaning is clear, but that is not written as runtimes expect it."""
    scales, zero_points, rank = quant.scale.size, quant.zero_point.size, len(tensor.shape or ())
    axis, problem = quant.quantized_dimension, None
    if zero_points < min(scales, 2):
        problem = f"has {scales} scale(s), but {zero_points} zero point(s), where it needs {scales}"
    elif scales and not 0 <= axis < (rank or math.inf) and min(scales, rank) <= 1:
        problem = f"has the quantized_dimension {axis} at rank {rank}, where 0 would fit"
    if problem is None:
        return
    if arithmetic.rules == "litert":
        yield (
            "error",
            "runtime-quantization",
            "quant",
            f"{problem}; {arithmetic.title} refuses that",
        )
    elif zero_points or arithmetic.is_format:
        yield "warning", "bad-quantization", "quant", problem
