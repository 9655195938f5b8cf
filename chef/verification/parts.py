"""Parts of a model."""

from chef.model import Model
from chef.transforms.extract import Cutter


def as_first_graph(model: Model, number: int) -> Model:
    """A model that starts at this graph."""
    if number == 0:
        return model
    graph = model.graph(number)
    positions = list(range(len(graph.operators)))
    return Cutter(model, number).assembled(positions, graph.inputs, graph.outputs)
