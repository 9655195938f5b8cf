"""How recipes refer to tensors, whose real names may be missing or repeated."""

import re
from collections.abc import Iterable

from chef.model import Graph

RAW_INDEX = re.compile(r"#-?\d{1,10}")
"""A bare tensor number, for models that refer to a tensor which they lack."""


def labels_of(graph: Graph) -> list[str]:
    """A name of its own for every tensor: its real one wherever that can serve."""
    taken = {tensor.name for tensor in graph.tensors}
    seen: set[str] = set()
    labels = []
    for index, tensor in enumerate(graph.tensors):
        label = tensor.name
        if not label or label in seen or (label[0] == "#" and RAW_INDEX.fullmatch(label)):
            label = f"{label or 'tensor'}_{index}"
            while label in taken or label in seen:
                label += "_"
        seen.add(label)
        labels.append(label)
    return labels


def references(indices: Iterable[int], labels: list[str]) -> list[str]:
    return [labels[i] if 0 <= i < len(labels) else "" if i == -1 else f"#{i}" for i in indices]
