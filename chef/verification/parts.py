"""One signature of a model, as a model of its own."""

from chef.errors import ChefError, quoted
from chef.model import Model
from chef.transforms.extract import Cutter


def as_first_graph(model: Model, number: int) -> Model:
    """A model that starts at this graph."""
    if number == 0:
        return model
    graph = model.graph(number)
    positions = list(range(len(graph.operators)))
    return Cutter(model, number).assembled(positions, graph.inputs, graph.outputs)


def graph_of(model: Model, key: str) -> int:
    graphs = {signature.key: signature.graph for signature in reversed(model.signatures)}
    if key not in graphs:
        keys = ", ".join(map(quoted, reversed(graphs))) or "none"
        raise ChefError(f"no signature is named {quoted(key)}; the model has {keys}")
    return graphs[key]
