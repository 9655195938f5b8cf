"""The text of a file, and places in it."""

import bisect
import functools
import itertools
from collections.abc import Callable
from typing import NoReturn

from chef.errors import ChefError, Finding, Path, Place, printable
from chef.files import refuse_packaging
from chef.limits import MAX_TEXT_BYTES
from chef.schema import formats

Locator = Callable[[Path, bool], Place | None]
"""Finds a path's value in the text, or its key when the flag is set."""


NOT_UTF8 = (
    "this is not UTF-8 text, nor a TFLite or Circle model; "
    "if it is text in another encoding, such as UTF-16, save it as UTF-8"
)


class Text:
    """With `any_bytes`, those that are not UTF-8 are kept, as protobuf keeps them."""

    def __init__(self, data: bytes | memoryview, file: str, any_bytes: bool = False) -> None:
        self.file = file
        self.text = _decoded(data, printable(file), "surrogateescape" if any_bytes else "strict")

    def place(self, line: int, column: int) -> Place:
        """Both count from 0."""
        line = min(line, len(self.lines) - 1)
        return Place(line + 1, column + 1, self.lines[line])

    def place_at(self, offset: int) -> Place:
        line = bisect.bisect_right(self._line_starts, offset) - 1
        return self.place(line, offset - self._line_starts[line])

    @functools.cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *itertools.accumulate(len(line) + 1 for line in self.lines[:-1])]

    def fail(self, place: Place, code: str, message: str) -> NoReturn:
        raise ChefError.of([Finding("error", code, message, (), self.file, place)])


def _decoded(data: bytes | memoryview, file: str, errors: str) -> str:
    if format := formats.identify(data):
        raise ChefError(f"{file}: this is a {format.title} model, where text is needed")
    refuse_packaging(data, file)
    if len(data) > MAX_TEXT_BYTES:
        raise ChefError(f"{file}: this is no model, and a recipe may have 1 GiB of text at most")
    try:
        text = str(data, "utf-8-sig", errors)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        bad = text.find("\0")
        if bad < 0:
            return text
        line = text.count("\n", 0, bad) + 1
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    raise ChefError(f"{file}:{line}: {NOT_UTF8}")
