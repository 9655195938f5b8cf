"""Lists of case names: the cases to run, and the failures that are known."""

import fnmatch
import re
from collections.abc import Iterable, Sequence

from chef import files
from chef.errors import ChefError, did_you_mean, quoted
from chef.fixtures.case import CasePlan
from chef.recipe.syntax.text import Text


class Names:
    """Whole names, and patterns with *, ? or [...]."""

    def __init__(self, entries: Iterable[str]) -> None:
        self._names = set(entries)
        patterns = sorted(entry for entry in self._names if re.search(r"[*?[]", entry))
        self._pattern = re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")

    def __contains__(self, name: str) -> bool:
        return name in self._names or bool(self._pattern.match(name))

    @classmethod
    def read(cls, path: files.StrPath) -> "Names":
        """One to a line. What follows a # is a comment."""
        lines = Text(files.read(path), files.checked(path)).lines
        return cls(filter(None, (line.partition("#")[0].strip() for line in lines)))


def chosen(plans: Sequence[CasePlan], entries: Sequence[str]) -> Sequence[CasePlan]:
    """Each entry must name a case. With none, all are chosen."""
    for entry in entries:
        if not any(map(Names([entry]).__contains__, (plan.name for plan in plans))):
            hint = did_you_mean(entry, (plan.name for plan in plans))
            raise ChefError(f"no case is named {quoted(entry)}{hint}")
    names = Names(entries)
    return [plan for plan in plans if plan.name in names] if entries else plans
