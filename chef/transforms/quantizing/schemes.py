"""The ways to quantize, and the scales that cover a range of values."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, Finding, did_you_mean, quoted
from chef.model import Graph, Model, Quantization, Tensor, dtypes
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import Definition
from chef.ops.operands import Range
from chef.values.real_units import limits_of, to_real


class Scheme(NamedTuple):
    """Without a type for `activations`, they and the biases stay float."""

    activations: str | None
    weights: str
    per_channel: bool = True
    bias: str = "INT32"


SCHEMES = {
    "int8": Scheme("INT8", "INT8"),
    "int8-per-tensor": Scheme("INT8", "INT8", per_channel=False),
    "uint8": Scheme("UINT8", "UINT8", per_channel=False),
    "int16": Scheme("INT16", "INT8", bias="INT64"),
    "int4-weights": Scheme("INT8", "INT4"),
    "dynamic": Scheme(None, "INT8"),
    "float16": Scheme(None, "FLOAT16"),
}
NO_SCHEME = "none"
# Masks and fill values this large stand for infinity. They saturate, and so spare the other values.
MASK = 1e9


def scheme_name(name: object) -> str:
    word = str(name).lower().replace("_", "-")
    if word != NO_SCHEME and word not in SCHEMES:
        hint = did_you_mean(word, SCHEMES) or f"; choose from {', '.join(SCHEMES)} or none"
        raise ChefError(f"{quoted(name)} is no way to quantize{hint}")
    return word


def scheme_named(name: object) -> Scheme | None:
    return SCHEMES.get(scheme_name(name))


def has_integer_form(definition: Definition, type: str, arithmetic: Arithmetic) -> bool:
    taken, rule = definition.types_under(arithmetic), definition.quantizing
    if rule is None or definition.updates or type in rule.fragile:
        return False
    return type in taken or not taken


def has_hybrid_form(definition: Definition) -> bool:
    """Whether it takes float inputs with integer weights, as recurrent layers all do."""
    recurrent = definition.updates and definition.multiply_adds
    return bool(recurrent or (definition.quantizing and definition.quantizing.hybrid))


def stated_zero_point(tensor: Tensor) -> int | None:
    quant = tensor.quant
    return int(quant.zero_point[0]) if quant and quant.zero_point.size == 1 else None


def coding_for(
    span: Range, type: dtypes.TypeName, symmetric: bool = False, zero_point: int | None = None
) -> Quantization:
    """A scale and zero point that cover these real values, and zero."""
    (least, most), low, high = limits_of(type), min(span[0], 0), max(span[1], 0)
    if zero_point is not None:
        # A side that the zero point leaves no steps for is cut off.
        sides = (-low, zero_point - least), (high, most - zero_point)
        scale = max((reach / steps for reach, steps in sides if steps > 0), default=0)
        return coding_of(_usable(scale), zero_point)
    if type == "INT16" or (symmetric and least < 0):
        return coding_of(_usable(max(-low, high) / most), 0)
    scale = _usable((high - low) / (most - least))
    return coding_of(scale, min(least + round(-low / scale), most))


def coding_of(scales: float | Array, zero_point: int = 0, axis: int = 0) -> Quantization:
    """Hands over arrays of the stored types, which need no checking."""
    vector = np.array(scales, np.float32, ndmin=1)
    return Quantization(vector, np.full(vector.size, zero_point, np.int64), axis)


def _usable(scale: float) -> float:
    return min(max(scale, 1e-30), 1e30) if scale else 1 / 128


def span_of(values: Array, bound: float = np.inf) -> Range:
    """The lowest and highest value that is smaller than `bound`, taken to include zero."""
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    return (low, high) if -bound < low <= high < bound else span_of(values[np.abs(values) < bound])


def covered_by(quant: Quantization, type: dtypes.TypeName) -> Range:
    low, high = to_real(np.array(limits_of(type)), quant).tolist()
    return low, high


@contextlib.contextmanager
def blaming(model: Model, graph: Graph, tensor: Tensor) -> Iterator[None]:
    """Gives a place to what is wrong with a tensor's own scales."""
    try:
        yield
    except ChefError as error:
        path = ("graphs", model.graphs.index(graph), "tensors", graph.index(tensor), "quant")
        finding = Finding("error", "bad-quantization", f"{quoted(tensor.name)}: {error}", path)
        raise ChefError.of(model.origin.placed([finding])) from None
