"""Build a model of one operator, and compare the interpreter with LiteRT on it."""

import os
from typing import Any, NamedTuple

import numpy as np
import pytest

import chef
from chef.model import Quantization, Tensor
from chef.model.dtypes import convert, dtype_of, integer_range, type_of
from chef.ops.arithmetic import LITERT
from chef.ops.node import Node, Spec
from chef.ops.registry import all_definitions
from chef.schema.formats import OPERATORS
from chef.transforms.builder import Builder
from tests.ops.graphs import schema_options
from tests.support import run_litert

FLOAT_TOLERANCE = {"rtol": 1e-5, "atol": 1e-6}


class Fed(NamedTuple):
    """An input that is supplied at run time. A bare array stands for one without quantization."""

    values: Any
    quant: Quantization | None = None


class Const(NamedTuple):
    """An input that is stored in the model. `type` is for those without a dtype, like INT4."""

    values: Any
    quant: Quantization | None = None
    type: str | None = None


class Out(NamedTuple):
    """An output. A bare type name stands for one without quantization."""

    type: str
    quant: Quantization | None = None
    shape: tuple[int, ...] | None = None


def ints(*values):
    """A constant INT32 vector, as for axes, shapes and sizes."""
    return Const(np.array(values, np.int32))


def trials(count):
    """Seeded generators. TFLCHEF_TRIALS multiplies their number, for a deeper search."""
    return map(np.random.default_rng, range(count * int(os.environ.get("TFLCHEF_TRIALS", "1"))))


def each_type(*operators, where=lambda operator, type: True, arithmetic=LITERT):
    """Run a test for these operators, with every type that they claim the runtime takes."""
    definitions = [all_definitions()[name] for name in operators]
    pairs = [(d.name, type) for d in definitions for type in d.types_under(arithmetic)]
    return pytest.mark.parametrize(("operator", "type"), [pair for pair in pairs if where(*pair)])


def random_values(rng, type, shape, spread=3.0):
    """Integers over their type's whole range; floats around zero."""
    if type == "BOOL":
        return np.asarray(rng.random(shape) < 0.5)
    if type == "STRING":
        return np.asarray(rng.integers(0, 200, shape)).astype(bytes).astype(object)
    if str(type).startswith("COMPLEX"):
        return np.asarray(rng.normal(0, spread, (*shape, 2)) @ [1, 1j], dtype_of(type))
    if limits := integer_range(type):
        return np.asarray(rng.integers(*limits, shape, dtype_of(type), endpoint=True))
    return np.asarray(rng.normal(0, spread, shape)).astype(dtype_of(type))


def random_quant(rng, type, span=(1.0, 16.0)):
    """Quantization whose real range is about `span` wide; None for a type that takes none."""
    if type not in ("INT8", "UINT8", "INT16"):
        return None
    low, high = integer_range(type)
    width = np.exp(rng.uniform(*np.log(span)))
    zero_point = 0 if type == "INT16" else rng.integers(low, high, endpoint=True)
    return Quantization(width / (high - low), zero_point)


def random_shape(rng, least_rank=1, most_rank=4, longest=5):
    rank = rng.integers(least_rank, most_rank, endpoint=True)
    return tuple(rng.integers(1, longest, rank, endpoint=True).tolist())


def random_operand(rng, type, shape):
    return Fed(random_values(rng, type, shape), random_quant(rng, type))


def broadcastable_shapes(rng, count=2):
    whole = random_shape(rng, 0)
    if rng.random() < 0.3:
        return [whole] * count
    tails = [whole[rng.integers(len(whole) + 1) * rng.integers(2) :] for _ in range(count)]
    return [tuple(size if rng.random() < 0.7 else 1 for size in tail) for tail in tails]


def build(type, inputs, outputs, /, version=1, **options):
    """The model and the arrays to feed it. None among the inputs leaves one out."""
    builder, feeds = Builder(), []

    def operand(name, given):
        given = given if isinstance(given, Fed | Const) else Fed(given)
        values = np.asarray(given.values)
        if isinstance(given, Const):
            return builder.constant(values, name, type=given.type, quant=given.quant)
        feeds.append(convert(values, type_of(values.dtype)).copy())
        feeds[-1].flags.writeable = False
        return builder.input(name, type_of(values.dtype), values.shape, given.quant)

    reads = [None if x is None else operand(f"in{n}", x) for n, x in enumerate(inputs)]
    outputs = [outputs] if isinstance(outputs, str | Out) else outputs
    outputs = [Out(given) if isinstance(given, str) else given for given in outputs]
    writes = [Tensor(f"out{n}", out.type, out.shape, out.quant) for n, out in enumerate(outputs)]
    # LiteRT registers no first version of BROADCAST_TO.
    version = max(version, 2) if type == "BROADCAST_TO" else version
    if type in OPERATORS:
        options = schema_options(type, options)
    kind, code = (type, None) if type in OPERATORS else ("CUSTOM", type)
    builder.operator(kind, reads, writes, options, custom_code=code, version=version, infer=False)
    builder.output(*writes)
    return builder.model, feeds


def node_of(operator, inputs, outputs, declared=True, **options):
    model, _ = build(operator, inputs, outputs, **options)
    graph = model.graphs[0]
    (only,) = graph.operators
    specs = [*map(Spec.of, graph.tensors), None]
    declarations = [specs[index if declared else -1] for index in only.outputs]
    return Node(model, graph, only, [specs[index] for index in only.inputs], declarations)


def infer(operator, inputs, count=1, **options):
    """The outputs of an operator in a recipe that does not declare them."""
    node = node_of(operator, inputs, ["FLOAT32"] * count, declared=False, **options)
    return all_definitions()[operator].output_specs(node)


def run(type, inputs, outputs, /, **options):
    """The interpreter's outputs for one operator."""
    model, feeds = build(type, inputs, outputs, **options)
    return chef.Interpreter(model).run(feeds)


def run_both(type, inputs, outputs, /, **options):
    """The interpreter's outputs, and LiteRT's."""
    model, feeds = build(type, inputs, outputs, **options)
    return chef.Interpreter(model).run(feeds), run_litert(chef.to_bytes(model), feeds)


def assert_agrees(type, inputs, outputs, /, *, rtol=0.0, atol=0.0, **options):
    """Types and shapes equal LiteRT's, integers too, and floats lie within the tolerance."""
    ours, theirs = run_both(type, inputs, outputs, **options)
    context = f"{type} {options}"
    for got, expected in zip(ours, theirs, strict=True):
        if expected.dtype.kind == "S":
            expected = expected.astype(object)
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), context
        if expected.dtype.kind in "fc" and (rtol or atol):
            np.testing.assert_allclose(got, expected, rtol=rtol, atol=atol, err_msg=context)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=context)
    return ours
