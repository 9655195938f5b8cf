"""What both printers share: line breaking, and a memory for the small messages that repeat."""

import functools
import marshal
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

WIDTH = 100
_LONGEST_REMEMBERED = 256

_Result = TypeVar("_Result")


def remembered(spell: Callable[..., _Result]) -> Callable[..., _Result]:
    """Like `lru_cache`, for a function of a tree and strings. Its results must not be changed."""

    @functools.lru_cache(maxsize=4096)
    def known(key: bytes, *words: str) -> list[_Result]:
        return []

    def spelled(tree: dict[str, Any], *words: str) -> _Result:
        try:
            # Unlike equality, this tells 0.0 from -0.0, and one NaN from another.
            key = marshal.dumps(tree)
        except ValueError:
            return spell(tree, *words)
        results = known(key, *words) if len(key) <= _LONGEST_REMEMBERED else []
        if not results:
            results.append(spell(tree, *words))
        return results[0]

    return spelled


def wrapped(words: Sequence[str], indent: str, separator: str) -> list[str]:
    """Lines that hold equally many words, so that changing one value changes one line."""
    if not words:
        return []
    count = max(1, (WIDTH - len(indent)) // (max(map(len, words)) + len(separator)))
    return [indent + separator.join(words[i : i + count]) for i in range(0, len(words), count)]
