"""The mistakes found while reading a recipe or a suite."""

from typing import NoReturn

from chef.errors import ChefError, Finding, Path, Severity
from chef.recipe.syntax.text import Locator

_MOST_ERRORS = 30


class Report:
    """Collects mistakes, so that one run shows several."""

    def __init__(self, file: str, locate: Locator) -> None:
        self._file = file
        self._locate = locate
        self._errors: list[Finding] = []
        self.notes: list[Finding] = []
        # How often anything was reported. Work that leaves it unchanged can serve for its like.
        self.count = 0

    def error(self, path: Path, code: str, message: str) -> None:
        """Something that makes cooking impossible."""
        self.count += 1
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
        self.count += 1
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
