"""What the printers share: a walk through a tree, line breaking, and a memory for repeats."""

import functools
import marshal
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from chef.recipe import custom
from chef.recipe.message import NESTING, Field, Tree, fields_of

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


def occurrences(tree: Tree, message: str) -> Iterator[tuple[Field, Sequence[Any]]]:
    """Each field of a tree with its values, as protobuf has them."""
    fields = fields_of(message)
    for name, value in tree.items():
        if name != NESTING:
            field = fields[name]
            plain: Any = custom.to_message(value) if field.is_free else value
            yield field, plain if field.repeated else (plain,)


def wrapped(words: Sequence[str], indent: str, separator: str) -> list[str]:
    """Lines that hold equally many words, so that changing one value changes one line."""
    if not words:
        return []
    count = max(1, (WIDTH - len(indent)) // (max(map(len, words)) + len(separator)))
    return [indent + separator.join(words[i : i + count]) for i in range(0, len(words), count)]
