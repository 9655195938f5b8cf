"""Inputs for a graph: seeded values that suit it."""

import math

import numpy as np

from chef.arrays import Array, Shape
from chef.errors import ChefError, LimitError, quoted
from chef.interpreter.input_fitting import Steering, fitted
from chef.interpreter.input_ranges import USUAL_FLOATS, suitable_ranges
from chef.interpreter.input_uses import existing_inputs, input_uses
from chef.limits import MAX_BYTES
from chef.model import Graph, Model, Tensor, dtypes
from chef.ops.operands import Range
from chef.values import random_values


def seeded_inputs(
    graph: Graph,
    key: object,
    max_bytes: int = MAX_BYTES,
    float_range: Range = USUAL_FLOATS,
    model: Model | None = None,
) -> list[Array]:
    """Values that suit what the graph does with each input, and otherwise follow from the key.

    With the `model`, what the graphs that it calls do with them counts too.
    """
    tensors, model = input_tensors(graph), model or Model([graph])
    uses = input_uses(model, graph)
    fit = fitted(model, graph, uses, key)
    size = sum(math.prod(s) * t.dtype.itemsize for t, s in zip(tensors, fit.shapes) if t.dtype)
    if size > max_bytes:
        raise LimitError(
            f"the inputs need {size:,} bytes, over the limit of {max_bytes:,} (max_bytes)",
            "too-large",
        )
    ranges = suitable_ranges(model, graph, uses, float_range, fit.nodes)
    return [
        fit.values[i]
        if i in fit.values
        else _seeded(t, fit.shapes[i], ranges[i], f"{key}/input {i}")
        for i, t in enumerate(tensors)
    ]


def input_tensors(graph: Graph) -> list[Tensor]:
    tensors = [graph.tensors[index] for index in existing_inputs(graph)]
    for tensor in tensors:
        if tensor.dtype is None or not dtypes.is_array_shape(tensor.shape or ()):
            form = f"{tensor.type} {list(tensor.shape or ())}"
            raise ChefError(f"no values can be made for the input {quoted(tensor.name)}, {form}")
    return tensors


def value_ranges(graph: Graph, float_range: Range, model: Model | None = None) -> list[Range]:
    """For each input, the lowest and highest value that suits what the graph does with it."""
    model = model or Model([graph])
    return suitable_ranges(model, graph, input_uses(model, graph), float_range, {})


def steering_inputs(graph: Graph, model: Model | None = None) -> set[int]:
    """The positions of the inputs that no range describes, such as a shape or a permutation."""
    return Steering.of(graph, input_uses(model or Model([graph]), graph)).inputs


def _seeded(tensor: Tensor, shape: Shape, limits: Range, key: str) -> Array:
    if tensor.buffer and not tensor.sparsity:
        return np.array(tensor.data)
    if tensor.type == "STRING":
        numbers = random_values.uniform("INT32", math.prod(shape), 0, 999, key).tolist()
        return np.array([b"word%d" % number for number in numbers], object).reshape(shape)
    return random_values.uniform(tensor.type, math.prod(shape), *limits, key).reshape(shape)
