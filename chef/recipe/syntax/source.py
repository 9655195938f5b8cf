"""A file in either spelling, parsed."""

from collections.abc import Mapping
from typing import Any

from chef.errors import ChefError, Path, Place, printable
from chef.recipe.syntax.text import Locator, Text


def parsed(given: Any, spelling: str, file: str) -> tuple[Any, str, Locator]:
    """A recipe in any form as dictionaries, lists and strings; their spelling; and their places."""
    if isinstance(given, str):
        given = given.encode("utf-8", "surrogatepass")
    is_bytes = isinstance(given, bytes | bytearray | memoryview)
    if is_bytes and spelling != "binary":
        source = Source(given, file, spelling)
        return source.parse(), spelling, source.locate
    from chef.recipe.syntax import data

    if is_bytes:
        given = data.decoded(given, file)
    elif not isinstance(given, Mapping) and not hasattr(given, "ListFields"):
        kinds = "a recipe's text, a dict or a ModelRecipe"
        raise ChefError(f"from_recipe takes {kinds}, not {type(given).__name__}")
    # A dict has YAML's shorthands, and a message the structure of protobuf text.
    return (
        data.Unfolder(file).value(given),
        "yaml" if isinstance(given, Mapping) else "text",
        _nowhere,
    )


def _nowhere(_path: Path, _key: bool) -> None:
    return None


class Source:
    """Positions are worked out only for findings, so correct recipes never pay for them."""

    def __init__(self, data: bytes | memoryview, file: str, spelling: str) -> None:
        # Not a base class: a locator holds the text, and a cycle would keep both alive.
        self.content = Text(data, file, any_bytes=spelling == "text")
        self.file, self.spelling = file, spelling
        self._locator: Locator | None = None

    def parse(self) -> Any:
        """The text as dictionaries, lists and strings."""
        tree, self._locator = self._syntax().parse(self.content)
        # To protobuf, and so to ONE, no text is a recipe with nothing in it.
        if not tree and self.spelling == "yaml":
            raise ChefError(f"{printable(self.file)}: the file is empty, or holds only comments")
        return tree

    def locate(self, path: Path, key: bool = False) -> Place | None:
        self._locator = self._locator or self._syntax().locator(self.content)
        return self._locator(path, key)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_locator": None}

    def _syntax(self) -> Any:
        if self.spelling == "yaml":
            from chef.recipe.syntax import yaml_parser

            return yaml_parser
        from chef.recipe.syntax import text_parser

        return text_parser
