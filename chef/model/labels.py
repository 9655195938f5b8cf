"""What people call tensors, whose real names may be missing or repeated."""

import re
from collections.abc import Iterable, Sequence

from chef.errors import ChefError, did_you_mean, quoted
from chef.model.tensor import Tensor

RAW_INDEX = re.compile(r"#-?\d{1,10}")
"""A bare tensor number, for models that refer to a tensor which they lack."""


def labels_of(tensors: Sequence[Tensor]) -> list[str]:
    return unique_names(tensors)


def unique_names(tensors: Sequence[Tensor]) -> list[str]:
    """A name of its own for every tensor: its real one wherever that can serve."""
    taken = {tensor.name for tensor in tensors}
    seen: set[str] = set()
    labels = []
    for index, tensor in enumerate(tensors):
        label = tensor.name
        if not label or label in seen or (label[0] == "#" and RAW_INDEX.fullmatch(label)):
            label = f"{label or 'tensor'}_{index}"
            while label in taken or label in seen:
                label += "_"
        seen.add(label)
        labels.append(label)
    return labels


def find(tensors: Sequence[Tensor], text: str) -> int:
    """The position of the one tensor with this name, or else with this label or `#number`."""
    found = [i for i, tensor in enumerate(tensors) if tensor.name == text]
    if len(found) > 1:
        choices = ", ".join(f"#{index}" for index in found[:9])
        raise ChefError(f"{len(found)} tensors are named {quoted(text)}: choose among {choices}")
    if found:
        return found[0]
    if RAW_INDEX.fullmatch(text):
        if not 0 <= int(text[1:]) < len(tensors):
            raise ChefError(f"there is no tensor {text}: the graph has {len(tensors)}")
        return int(text[1:])
    labels = labels_of(tensors)
    if text not in labels:
        raise ChefError(f"no tensor is named {quoted(text)}{did_you_mean(text, labels)}")
    return labels.index(text)


def references(indices: Iterable[int], labels: list[str]) -> list[str]:
    return [labels[i] if 0 <= i < len(labels) else "" if i == -1 else f"#{i}" for i in indices]
