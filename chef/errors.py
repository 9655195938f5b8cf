"""Exceptions and findings, and how they are shown."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

Path = tuple[str | int, ...]
"""The way from the root of a model or recipe to one part of it."""

Severity = Literal["error", "warning"]

MOST_SHOWN = 20
_EXCERPT_WIDTH = 100


class Place(NamedTuple):
    """A position in a text file. Lines and columns count from 1."""

    line: int
    column: int
    source_line: str

    def excerpt(self) -> str:
        """The source line with a caret under the column."""
        start = max(0, self.column - 1 - _EXCERPT_WIDTH * 3 // 4)
        line = self.source_line[start : start + _EXCERPT_WIDTH].replace("\t", " ")
        indent = len(printable(line[: self.column - 1 - start]))
        return f"    {printable(line)}\n    {' ' * indent}^"


class Finding(NamedTuple):
    """One thing that is wrong or suspicious, and where."""

    severity: Severity
    code: str
    message: str
    path: Path = ()
    file: str | None = None
    place: Place | None = None

    def __str__(self) -> str:
        where = [printable(self.file)] if self.file else []
        if self.place:
            where = [":".join([*where, str(self.place.line), str(self.place.column)])]
        elif self.path:
            where.append(path_text(self.path))
        line = ": ".join([*where, self.severity, f"{printable(self.message)} [{self.code}]"])
        return f"{line}\n{self.place.excerpt()}" if self.place else line

    def to_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "path": path_text(self.path),
            "file": self.file,
            "line": self.place and self.place.line,
            "column": self.place and self.place.column,
        }


class ChefError(Exception):
    """Anything that the library raises on bad input. `findings` lists the located causes."""

    def __init__(self, message: str, findings: Sequence[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = tuple(findings)

    def cause(self) -> str:
        """The error on one line, without files and places."""
        messages = (finding.message for finding in self.findings[:MOST_SHOWN])
        return "; ".join(dict.fromkeys(messages)) or str(self)

    @classmethod
    def of(cls, findings: Sequence[Finding], most: int = MOST_SHOWN) -> "ChefError":
        lines = [str(finding) for finding in findings[:most]]
        if len(findings) > most:
            lines.append(f"and {len(findings) - most} more")
        return cls("\n".join(lines), findings)


class InvalidError(ChefError):
    """Arguments or operands that break an operator's rules; `code` is the finding's."""

    def __init__(self, message: str, code: str = "invalid-operator") -> None:
        super().__init__(message)
        self.code = code


class LimitError(InvalidError):
    """A run would take more memory or work than it is allowed."""


class UnsupportedError(ChefError):
    """Something that may well be valid, but that the interpreter cannot run."""


def path_text(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return printable("".join(steps).removeprefix("."))


def printable(text: str) -> str:
    """The text with control characters escaped, so that a terminal only displays it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def quoted(text: object) -> str:
    """A user's word for a message, shortened when it is very long."""
    try:
        shown = repr(text)
    except ValueError:  # Python refuses to print huge integers
        shown = "a huge number"
    return shown if len(shown) <= 120 else f"{shown[:58]}...{shown[-59:]}"


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to a message, or nothing when no choice is close."""
    import difflib
    import heapq
    from itertools import takewhile

    def shared_ends(choice: str) -> int:
        ends = zip(word, choice), zip(reversed(word), reversed(choice))
        return sum(1 for pairs in ends for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))

    # Comparing in full is slow, so among many or long names only the likeliest are compared.
    listed = list(choices)
    if len(listed) > 500 or len(word) > 40:
        alike = (choice for choice in listed if abs(len(choice) - len(word)) < 8)
        listed = heapq.nlargest(10, alike, key=shared_ends)
    by_lower = {choice[-200:].lower(): choice for choice in reversed(listed)}
    close = difflib.get_close_matches(word[-200:].lower(), by_lower, n=1)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""
