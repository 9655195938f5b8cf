"""A recipe's text, and the mistakes found in it."""

import bisect
import functools
import io
import itertools
from collections.abc import Callable
from typing import Any, NoReturn

from chef.errors import ChefError, Finding, Path, Place, Severity, printable
from chef.files import refuse_lfs_pointer
from chef.recipe.limits import MAX_TEXT_BYTES
from chef.schema import formats

_MOST_ERRORS = 30

Locator = Callable[[Path, bool], Place | None]
"""Finds a path's value in the text, or its key when the flag is set."""


class Quoted(str):
    """A YAML scalar that is text whatever it looks like."""

    __slots__ = ()


class Source:
    """Positions are worked out only for findings, so correct recipes never pay for them."""

    def __init__(self, data: bytes | memoryview, file: str, spelling: str) -> None:
        self.file = file
        self.spelling = spelling
        self.text = _decoded(data, printable(file))
        self._locator: Locator | None = None

    def parse(self) -> Any:
        """The text as dictionaries, lists and strings."""
        tree = self._syntax().parse(self)
        if not tree:
            raise ChefError(f"{printable(self.file)}: the file is empty, or holds only comments")
        return tree

    def locate(self, path: Path, key: bool = False) -> Place | None:
        self._locator = self._locator or self._syntax().locator(self)
        return self._locator(path, key)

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

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_locator": None}

    def fail(self, place: Place, code: str, message: str) -> NoReturn:
        raise ChefError.of([Finding("error", code, message, (), self.file, place)])

    def _syntax(self) -> Any:
        if self.spelling == "yaml":
            from chef.recipe import yaml_syntax

            return yaml_syntax
        from chef.recipe import text_syntax

        return text_syntax


class Report:
    """Collects mistakes, so that one run shows several."""

    def __init__(self, file: str, locate: Locator) -> None:
        self._file = file
        self._locate = locate
        self._errors: list[Finding] = []
        self.notes: list[Finding] = []

    def error(self, path: Path, code: str, message: str) -> None:
        """Something that makes cooking impossible."""
        # What could not be read is left out; complaining of the gap would mislead.
        owner = path if code == "missing-field" else path[:-1] if code == "bad-data" else ()
        if owner and any(error.path[: len(owner)] == owner for error in self._errors):
            return
        self._errors.append(self._finding("error", path, code, message))
        if len(self._errors) >= _MOST_ERRORS:
            self.stop_if_failed()

    def fatal(self, path: Path, code: str, message: str) -> NoReturn:
        """An error after which going on would only repeat it."""
        self._errors.append(self._finding("error", path, code, message))
        raise self._failure()

    def caught(self, path: Path, error: Exception) -> None:
        """Report what reading a value raised, unless that is this report giving up."""
        if isinstance(error, ChefError) and error.findings:
            raise error
        self.error(path, "bad-data", str(error))

    def note(self, path: Path, code: str, message: str, severity: Severity = "warning") -> None:
        """Something that can be cooked as written, and that `check` reports."""
        self.notes.append(self._finding(severity, path, code, message))

    def stop_if_failed(self) -> None:
        if self._errors:
            raise self._failure()

    def _failure(self) -> ChefError:
        distinct = dict.fromkeys(self._errors)
        return ChefError.of(sorted(distinct, key=lambda f: f.place[:2] if f.place else (0, 0)))

    def _finding(self, severity: Severity, path: Path, code: str, message: str) -> Finding:
        place = self._locate(path, code in ("unknown-field", "ignored-field"))
        return Finding(severity, code, message, path, self._file, place)


def _decoded(data: bytes | memoryview, file: str) -> str:
    if format := formats.identify(data):
        raise ChefError(f"{file}: this is a {format.title} model, where text is needed")
    refuse_lfs_pointer(data, file)
    if len(data) > MAX_TEXT_BYTES:
        raise ChefError(f"{file}: this is no model, and a recipe may have 1 GiB of text at most")
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read()
        bad = text.find("\0")
        if bad < 0:
            return text
        line = text.count("\n", 0, bad) + 1
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    raise ChefError(
        f"{file}:{line}: this is not UTF-8 text, nor a TFLite or Circle model; "
        "if it is text in another encoding, such as UTF-16, save it as UTF-8"
    )
