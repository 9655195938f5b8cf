"""Files that hold models: zips such as .task, LiteRT-LM files, and C source."""

import collections
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from chef.errors import ChefError, did_you_mean, printable, quoted
from chef.files import Bytes
from chef.schema import formats
from chef.storage.extensions import names_c_source

HEAD = 64
"""So many bytes tell what a file is."""

_LITERT_LM = b"LITERTLM"
_DEEPEST = 4
_MOST_LISTED = 12


class Member(NamedTuple):
    """`format` is None for what is no model."""

    name: str
    size: int
    format: str | None
    content: Callable[[], memoryview]


def is_bundle(head: Bytes) -> bool:
    return not formats.identify(head) and (_is_zip(head) or head[:8] == _LITERT_LM)


def members_of(data: memoryview, path: str | None, max_bytes: int) -> list[Member] | None:
    """What a file holds, each under a name of its own; None if it is no bundle."""
    if formats.identify(data):
        return None
    shown = printable(path or "the bytes given")
    if _is_zip(data):
        return _distinct(_in_zip(data, shown, [max_bytes], _DEEPEST))
    if data[:8] == _LITERT_LM:
        from chef.binary.litertlm import sections

        try:
            return _distinct(_ready(*section) for section in sections(data))
        except ChefError as error:
            raise ChefError(f"{shown}: {error}") from None
    if path and names_c_source(path):
        from chef.binary.c_array import model_arrays

        return _distinct(_ready(name, content()) for name, content in model_arrays(data, shown))
    return None


def chosen(members: list[Member], name: str | None, path: str | None) -> Member:
    """The model with this name, with or without its folder; or else the only model."""
    shown = printable(path or "the bytes given")
    models = [member for member in members if member.format]
    if name is not None:
        models = [m for m in members if m.name == name] or [
            m for m in models if name in (os.path.basename(m.name), os.path.splitext(m.name)[0])
        ]
        if not models:
            hint = did_you_mean(name, (m.name for m in members)) or f"; it has {_listed(members)}"
            raise ChefError(f"{shown} has no member {quoted(name)}{hint}")
        if not models[0].format:
            raise ChefError(f"{shown}: its member {quoted(name)} is not a TFLite or Circle model")
    if not models:
        raise ChefError(f"{shown} holds no TFLite or Circle model; it has {_listed(members)}")
    if len(models) > 1:
        example = f", as in {printable(f'{path}:{models[0].name}')}" if path else ""
        raise ChefError(f"{shown} holds {len(models)} models, {_listed(models)}; name one{example}")
    return models[0]


def _is_zip(head: Bytes) -> bool:
    return bytes(head[:HEAD]).startswith((b"PK\x03\x04", b"PK\x05\x06"), _padding(head))


def _padding(head: Bytes) -> int:
    """MediaPipe puts zeros first, to align the models within."""
    start = bytes(head[:HEAD])
    return len(start) - len(start.lstrip(b"\0"))


def _in_zip(data: memoryview, shown: str, allowance: list[int], depth: int) -> Iterator[Member]:
    """`allowance` holds how many bytes the bundles within may still come to, all together."""
    from chef.files.zips import Zip

    archive = Zip(data, shown, allowance[0])
    # A zip is read from its end. If that is cut off, a zip within a member is found in its place.
    empty = 0 if bytes(data[:HEAD]).startswith(b"PK\x05", _padding(data)) else len(data)
    if min((entry.header_offset for entry in archive.entries), default=empty) > _padding(data):
        raise ChefError(f"{shown}: this is not a whole zip file")
    for entry in archive.entries:
        if entry.filename.endswith("/"):
            continue
        head, content = archive.head(entry, HEAD), functools.partial(archive.checked_content, entry)
        # MediaPipe's tasks hold other tasks.
        if depth and entry.filename.lower().endswith((".task", ".zip")) and _is_zip(head):
            allowance[0] -= entry.file_size
            if allowance[0] < 0:
                raise ChefError(f"{shown} unpacks to more than --max-bytes allows")
            for inner in _in_zip(content(), shown, allowance, depth - 1):
                yield inner._replace(name=f"{entry.filename}/{inner.name}")
        else:
            yield Member(entry.filename, entry.file_size, _format(head), content)


def _ready(name: str, content: memoryview) -> Member:
    return Member(name, len(content), _format(content), lambda: content)


def _format(head: Bytes) -> str | None:
    format = formats.identify(head)
    return format.name if format else None


def _distinct(members: Iterable[Member]) -> list[Member]:
    seen = collections.Counter[str]()
    renamed = []
    for member in members:
        seen[member.name] += 1
        suffix = f"-{seen[member.name]}" * (seen[member.name] > 1)
        renamed.append(member._replace(name=member.name + suffix))
    return renamed


def _listed(members: list[Member]) -> str:
    more = f" and {len(members) - _MOST_LISTED} more" * (len(members) > _MOST_LISTED)
    return ", ".join(quoted(member.name) for member in members[:_MOST_LISTED]) + more or "nothing"
