"""What people call tensors, whose real names may be missing, repeated or very long."""

import base64
import functools
import re
import zlib
from collections.abc import Iterable, Sequence

from chef.errors import ChefError, did_you_mean, quoted
from chef.model.tensor import Tensor

RAW_INDEX = re.compile(r"#-?\d{1,10}")
"""A bare tensor number, as for models that refer to a tensor which they lack."""

POSITION = re.compile(r"-?\d{1,10}")
"""A tensor number where a recipe's field has always taken one."""

LONGEST_NAME = 48
_LONGEST_PATH, _USUAL_PATH, _LONGEST_STEP = 43, 28, 26
# PyTorch's exporters write each step as package.module.Class_attribute.
_MODULE_STEP = re.compile(r"(?:\w+\.)+(?P<kind>[A-Z][A-Za-z0-9]*)(?:_(?P<attribute>\w+))?")
_WORD_START = re.compile(r"[A-Z][a-z]|(?<=_)[A-Za-z]")
_LAST_WORD = re.compile(r"[A-Z][a-z]+\d*\Z")
# Not the digits of conv2d or MobileNetV2.
_NUMBERED = re.compile(r"(?<![\dV])\d+(?![\ddD])")


def unique_names(tensors: Sequence[Tensor]) -> list[str]:
    """A name of its own for every tensor: its real one wherever that can serve."""
    taken = {tensor.name for tensor in tensors}
    seen: set[str] = set()
    names = []
    for index, tensor in enumerate(tensors):
        name = tensor.name
        if not name or name in seen or (name[0] == "#" and RAW_INDEX.fullmatch(name)):
            name = f"{name or 'tensor'}_{index}"
            while name in taken or name in seen:
                name += "_"
        seen.add(name)
        names.append(name)
    return names


def labels_of(tensors: Sequence[Tensor]) -> list[str]:
    """The unique names, with long ones shortened. Such a label follows from its name alone."""
    labels = unique_names(tensors)
    taken = set(labels)
    repeats: dict[str, int] = {}
    for index, tensor in enumerate(tensors):
        if tensor.name and len(tensor.name) > LONGEST_NAME:
            label = short = shortened(tensor.name)
            while label in taken:
                repeats[short] = repeats.get(short, 1) + 1
                label = f"{short}-{repeats[short]}"
            taken.add(label)
            labels[index] = label
    return labels


def shortened(name: str) -> str:
    """The layer's number and the last steps of a long name's path, and a digest of all of it."""
    if len(name) <= LONGEST_NAME:
        return name
    digest = zlib.crc32(name.encode("utf-8", "surrogatepass")).to_bytes(4, "big")
    # Converters join the names of all that they have fused; the first is the tensor's own.
    first = name.lstrip(";").partition(";")[0]
    return f"{_telling(first[-2048:])}-{base64.b32encode(digest)[:4].decode().lower()}"


@functools.lru_cache(maxsize=1024)
def _telling(path: str) -> str:
    steps = [step for part in path.split("/") for step in _steps(part) if step]
    if not steps:
        return "tensor"
    backwards = range(len(steps) - 2, -1, -1)
    numbered = [at for at in backwards if _NUMBERED.search(steps[at])]
    # The end of a step tells most, such as its number.
    chosen = {at: _end(steps[at], _LONGEST_STEP) for at in numbered[:1]}
    room = _LONGEST_PATH - sum(len(step) + 1 for step in chosen.values())
    chosen[len(steps) - 1] = _end(steps[-1], room)
    room -= len(steps[-1])
    for at in (*numbered, *backwards):
        if at not in chosen:
            room -= len(steps[at]) + 1
            if room < (0 if at in numbered else _LONGEST_PATH - _USUAL_PATH):
                break
            chosen[at] = steps[at]
    return "/".join(step for _, step in sorted(chosen.items()))


def _end(step: str, room: int) -> str:
    """As much of its end as fits, from the start of a word if there is one."""
    word = _WORD_START.search(step, len(step) - room) if len(step) > room else None
    return step[word.start() :] if word else step[-room:]


def _steps(part: str) -> list[str]:
    if (found := _MODULE_STEP.fullmatch(part)) is None:
        # In model.layers.3.mlp, the number belongs to the word before it.
        return re.split(r"\.(?!\d)", part)
    kind, attribute = found["kind"], found["attribute"]
    if attribute and attribute.isdecimal():
        word = _LAST_WORD.search(kind)
        return [f"{word[0] if word else kind}_{attribute}"]
    return [attribute or kind]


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
    for names in (labels, unique_names(tensors)):
        if text in names:
            return names.index(text)
    raise ChefError(f"no tensor is named {quoted(text)}{did_you_mean(text, labels)}")


def references(indices: Iterable[int], labels: list[str]) -> list[str]:
    return [labels[i] if 0 <= i < len(labels) else "" if i == -1 else f"#{i}" for i in indices]
