"""What the rules of operators without weights or state have in common."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from chef.arrays import Shape
from chef.errors import InvalidError, UnsupportedError
from chef.kernels.numerics.tables import Affine
from chef.model.dtypes import TypeName, dtype_of, integer_range
from chef.ops.node import Node, Spec, ValueNeededError
from chef.ops.specification import QUANTIZED

_Specs = TypeVar("_Specs", bound=Spec | Sequence[Spec])

FLOAT = ("FLOAT32",)
INDICES = ("INT32", "INT64")
NUMBERS = (*FLOAT, *QUANTIZED, *INDICES)
MOVABLE = (
    *NUMBERS,
    *("FLOAT16", "BFLOAT16", "FLOAT64", "COMPLEX64", "UINT16", "UINT32", "UINT64", "BOOL"),
)


def like_input(node: Node, shape: Sequence[int] | None = None, position: int = 0) -> Spec:
    """An output that holds an input's stored values."""
    source = node.input(position)
    return Spec(source.type, source.shape if shape is None else tuple(shape), source.quant)


def kept_output(node: Node) -> Spec:
    """The first output, which keeps the input's type; the input itself if it is not declared."""
    data, output = node.input(0), node.outputs[0]
    if output is None:
        return data
    if output.type != data.type:
        problem = f"its output is {output.type}, but must have the input's type, {data.type}"
        raise InvalidError(problem, "type-mismatch")
    return output


def outputs_if_deferred(node: Node, needed: int, *types: TypeName) -> None:
    """Checks the outputs' types now, if their shapes wait for the value of the `needed` input."""
    if node.input(needed).load is None:
        _require_outputs(node, types)


def _require_outputs(node: Node, types: Sequence[TypeName]) -> None:
    for position, (output, type) in enumerate(zip(node.outputs, types)):
        if output is not None and output.type != type:
            name = "its output" if len(node.outputs) == 1 else f"output {position}"
            raise InvalidError(f"{name} is {output.type}, but must be {type}", "type-mismatch")


def keeping_type(infer: Callable[[Node], _Specs], position: int = 0) -> Callable[[Node], _Specs]:
    """The rule, which now checks that its outputs have an input's type even if it is deferred."""

    def rule(node: Node) -> _Specs:
        try:
            return infer(node)
        except ValueNeededError:
            _require_outputs(node, [node.input(position).type] * len(node.outputs))
            raise

    return rule


def declared_type(node: Node, default: TypeName, position: int = 0) -> TypeName:
    declared = node.outputs[position]
    return default if declared is None else declared.type


def require(condition: object, problem: str) -> None:
    if not condition:
        raise InvalidError(problem)


def require_type(spec: Spec, types: Sequence[TypeName], what: str) -> None:
    if spec.type not in types:
        wanted = " or ".join(map(str, types))
        raise InvalidError(f"{what} must be {wanted}, not {spec.type}", "type-mismatch")


def require_supported(spec: Spec, types: Sequence[str]) -> None:
    if spec.type not in types:
        raise UnsupportedError(f"no kernel for {spec.type}, only for {', '.join(types)}")


def require_rank(spec: Spec, least: int, most: int | None = None, what: str = "the input") -> None:
    rank = len(spec.shape)
    if rank < least or (most is not None and rank > most):
        span = f"{least} or more" if most is None else f"{least} to {most}"
        raise InvalidError(f"{what} must have rank {least if least == most else span}, not {rank}")


def require_shape(spec: Spec, shape: Sequence[int], what: str) -> None:
    if spec.shape != tuple(shape):
        raise InvalidError(f"{what} must have the shape {list(shape)}, not {list(spec.shape)}")


def require_single(spec: Spec, what: str) -> None:
    if math.prod(spec.shape) != 1:
        raise InvalidError(f"{what} must be a single value, not of shape {list(spec.shape)}")


def require_stated_count(option: str, stated: int, side: str, count: int) -> None:
    if stated != count:
        raise InvalidError(f"{option} is {stated}, but it has {count} {side}(s)", "operand-count")


def same_typed(node: Node, positions: Sequence[int] | None = None) -> list[Spec]:
    """The inputs, by default all of them, which must have one type."""
    positions = positions or range(len(node.inputs))
    specs = [*map(node.input, positions)]
    for position, spec in zip(positions, specs):
        if spec.type != specs[0].type:
            require_type(spec, (specs[0].type,), f"input {position}, like input {positions[0]},")
    return specs


def broadcast(*shapes: Shape) -> Shape:
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    result = []
    for sizes in itertools.zip_longest(*map(reversed, shapes), fillvalue=1):
        others = set(sizes) - {1}
        if len(others) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise InvalidError(f"the shapes {listed} do not broadcast")
        result.append(others.pop() if others else 1)
    return tuple(reversed(result))


def integers(node: Node, position: int, what: str, count: int | None = None) -> list[int]:
    """The values of an input that holds axes, sizes or the like."""
    spec = node.input(position)
    require_type(spec, (*INDICES, "INT16"), what)
    size = math.prod(spec.shape)
    require(count in (None, size), f"{what} must have {count} value(s), not {size}")
    # An empty constant has no buffer, but needs none.
    return [int(value) for value in node.value(position).flat] if size else []


def sizes(node: Node, position: int, what: str, count: int | None = None) -> Shape:
    values = integers(node, position, what, count)
    require(min(values, default=0) >= 0, f"{what} must not be negative: {values}")
    return tuple(values)


def resolve_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"the axis {axis} is out of range for rank {rank}")
    return axis % rank


def axis_input(node: Node, position: int, rank: int) -> int:
    return resolve_axis(integers(node, position, "the axis", 1)[0], rank)


def replaced(shape: Shape, axis: int, *new: int) -> Shape:
    """The shape with any number of sizes in place of one."""
    return (*shape[:axis], *new, *shape[axis + 1 :])


def dtype(spec: Spec) -> np.dtype[Any]:
    found = dtype_of(spec.type)
    if found is None:
        raise UnsupportedError(f"no kernel for {spec.type}")
    return found


def is_quantized(spec: Spec) -> bool:
    return spec.type in QUANTIZED and spec.quant is not None and spec.quant.scale.size > 0


def affine(spec: Spec) -> Affine:
    """The one scale and zero point that arithmetic on a quantized operand needs."""
    quant = spec.quant
    if quant is None or quant.scale.size != 1:
        raise UnsupportedError(f"its {spec.type} operands must each have one scale")
    scale, zero_point = quant.scale[0], quant.zero_point.item(0) if quant.zero_point.size else 0
    low, high = integer_range(spec.type) or (0, 0)
    if not (0 < float(scale) < math.inf and low <= zero_point <= high):
        problem = f"{spec.type} cannot have the scale {scale:g} with the zero point {zero_point}"
        raise InvalidError(problem, "bad-quantization")
    return Affine(dtype(spec), scale, zero_point)
