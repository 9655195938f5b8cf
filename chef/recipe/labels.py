"""The keys under which arrays are saved for a graph's tensors."""

from chef.model import Graph
from chef.model.labels import unique_names


def labels_of(graph: Graph) -> list[str]:
    return unique_names(graph.tensors)
