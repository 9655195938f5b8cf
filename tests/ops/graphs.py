"""Small graphs, written as lists of calls on named tensors."""

import numpy as np

from chef.model import Graph, Operator, Options, Tensor
from chef.schema.formats import OPERATORS


def graph(tensors, calls, inputs, outputs):
    """`tensors` maps names to an array, for a constant, or to a type and a shape.

    A call is an operator, its inputs, its outputs and perhaps its options. Names are separated by
    spaces.
    """
    result = Graph()
    for name, given in tensors.items():
        constant = isinstance(given, np.ndarray | np.generic)
        result.tensors.append(Tensor.constant(name, given) if constant else Tensor(name, *given))

    positions = {name: index for index, name in enumerate(tensors)}

    def indices(names):
        return [positions[name] for name in names.split()]

    for type, reads, writes, *options in calls:
        operator = Operator(type, indices(reads), indices(writes))
        if table := OPERATORS[type].options_table:
            operator.options = Options.of(table, **(options[0] if options else {}))
        result.operators.append(operator)
    result.inputs, result.outputs = indices(inputs), indices(outputs)
    return result


def floats(names, shape=(3,)):
    return dict.fromkeys(names.split(), ("FLOAT32", shape))


def one_call(type, shape=(3,)):
    """A graph of one float operator with one input."""
    return graph(floats("x y", shape), [(type, "x", "y")], "x", "y")
