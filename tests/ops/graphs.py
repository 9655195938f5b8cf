"""Small graphs, written as lists of calls on named tensors."""

import numpy as np

from chef.model import Options, Tensor
from chef.schema.formats import OPERATORS
from chef.transforms.builder import Builder


def graph(tensors, calls, inputs, outputs):
    """`tensors` maps names to an array, for a constant, or to a type and a shape.

    A call is an operator, its inputs, its outputs and perhaps its options. Names are separated by
    spaces.
    """
    builder = Builder()
    for name, given in tensors.items():
        constant = isinstance(given, np.ndarray | np.generic)
        builder.add(Tensor.constant(name, given) if constant else Tensor(name, *given))
    known = {tensor.name: tensor for tensor in builder.graph.tensors}
    for type, reads, writes, *options in calls:
        reads, writes = ([known[name] for name in side.split()] for side in (reads, writes))
        options = schema_options(type, options[0] if options else {})
        builder.operator(type, reads, writes, options, version=1, infer=False)
    builder.model.set_inputs(inputs.split())
    builder.model.set_outputs(outputs.split())
    return builder.graph


def schema_options(type, values):
    """Options that start from the schema's defaults, as those of a model's file do."""
    table = OPERATORS[type].options_table
    return Options.of(table, **values) if table else None


def floats(names, shape=(3,)):
    return dict.fromkeys(names.split(), ("FLOAT32", shape))


def one_call(type, shape=(3,)):
    """A graph of one float operator with one input."""
    return graph(floats("x y", shape), [(type, "x", "y")], "x", "y")
