"""Bytes after the FlatBuffer, and the absolute positions in a model that point into them."""

import dataclasses
import re
from collections.abc import Callable

import numpy as np

from chef.binary import archive
from chef.model import Appendix, Buffer, Metadata, Model, Operator, flex

Span = tuple[int, int]

_OPTION = "bytecode_offset"
# The older form, in metadata: a tag, then the position in decimal, zero-padded to ten bytes.
_METADATA = re.compile(rb"(?<=\A<npu_byte_code>)(?=\d)[\d\0]{10}")
_LONGEST_PADDING = 64
_PAGE = 4096


def collect(model: Model, data: memoryview, end: int, used: list[Span]) -> None:
    """Keep whatever follows `end` and lies in none of the `used` spans."""
    gaps = []
    for start, stop in sorted(used):
        gaps.append((end, start))
        end = max(end, stop)
    if end < len(data):
        rest, zipped = archive.split(data[end:])
        model.archive = Buffer(zipped) if zipped else None
        gaps.append((end, end + len(rest)))
    gaps = [(start, stop) for start, stop in gaps if start < stop]
    if not gaps:
        return
    operators = [op for graph in model.graphs for op in graph.operators]
    pointers = [*map(_option_pointer, operators), *map(_metadata_pointer, model.metadata)]
    # Any opaque bytes might hold a position, so with such bytes around nothing is moved.
    pinned = any(pointers) or model.unreferenced_buffers or any(o.custom_options for o in operators)
    for start, stop in gaps:
        raw = np.frombuffer(data[start:stop], np.uint8)
        targets = [at - start for at in pointers if start <= at < stop]
        if not targets and not raw.any() and (raw.size < _LONGEST_PADDING or stop < len(data)):
            continue
        padding = min([int((raw != 0).argmax()), *targets]) if pinned else 0
        model.appended.append(Appendix(Buffer(raw[padding:]), start + padding if pinned else None))


def position_for(appendix: Appendix, earliest: int) -> int:
    """Its own position if that is free; otherwise the next that is aligned as well."""
    wanted = appendix.position
    if wanted is None or wanted >= earliest:
        return wanted or earliest
    return earliest + (wanted - earliest) % min(wanted & -wanted or 1, _PAGE)


def repointed(model: Model, positions: list[int]) -> Model:
    """The model as it must read when its appended parts start at these positions."""
    moves = [
        (part.position, len(part.buffer), position - part.position)
        for part, position in zip(model.appended, positions)
        if part.position not in (None, position)
    ]
    if not moves:
        return model

    def moved(at: int) -> int:
        return at + next((by for start, size, by in moves if 0 <= at - start < size), 0)

    graphs = [
        dataclasses.replace(graph, operators=[_move_option(op, moved) for op in graph.operators])
        for graph in model.graphs
    ]
    metadata = [_move_metadata(entry, moved) for entry in model.metadata]
    renewed = {id(old.buffer): new.buffer for old, new in zip(model.metadata, metadata)}
    nameless = [renewed.get(id(buffer), buffer) for buffer in model.metadata_buffers]
    return dataclasses.replace(model, graphs=graphs, metadata=metadata, metadata_buffers=nameless)


def _option_pointer(operator: Operator) -> int:
    if not operator.is_custom or operator.custom_options is None:
        return 0
    position = (flex.read_map(bytes(operator.custom_options)) or {}).get(_OPTION)
    return position if isinstance(position, int) else 0


def _move_option(operator: Operator, moved: Callable[[int], int]) -> Operator:
    at = _option_pointer(operator)
    if moved(at) == at:
        return operator
    from flatbuffers import flexbuffers

    options = bytearray(bytes(operator.custom_options or b""))
    if not flexbuffers.GetRoot(options).AsMap[_OPTION].MutateInt(moved(at)):
        options = flexbuffers.Dumps(flexbuffers.Loads(options) | {_OPTION: moved(at)})
    return dataclasses.replace(operator, custom_options=Buffer(bytes(options)))


def _metadata_pointer(entry: Metadata) -> int:
    found = entry.buffer and _METADATA.search(entry.buffer.raw[:32].tobytes())
    return int(found[0].split(b"\0")[0]) if found else 0


def _move_metadata(entry: Metadata, moved: Callable[[int], int]) -> Metadata:
    at = _metadata_pointer(entry)
    if moved(at) == at:
        return entry
    digits = str(moved(at)).encode().ljust(10, b"\0")
    return Metadata(entry.name, Buffer(_METADATA.sub(digits, bytes(entry.buffer or b""))))
