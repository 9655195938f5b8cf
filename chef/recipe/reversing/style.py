"""The user's choices for writing a recipe."""

from typing import NamedTuple

from chef.errors import ChefError, quoted

_CHOICES = {
    "weights": ("file", "inline", "random", "digest"),
    "names": ("short", "full"),
    "dialect": ("one", None),
}


class Style(NamedTuple):
    """`spelling` is yaml, text or binary. `digest` weights are `file` without the file."""

    spelling: str = "yaml"
    weights: str = "file"
    names: str = "short"
    auto_shapes: bool = False
    dialect: str | None = None

    def settled(self) -> "Style":
        """With what the spelling and the dialect imply. Contradictions are refused."""
        for field, choices in _CHOICES.items():
            if (value := getattr(self, field)) not in choices:
                listed = ", ".join(map(str, choices))
                raise ChefError(f"{field} must be one of {listed}, not {quoted(value)}")
        if self.dialect:
            if self.spelling != "text":
                raise ChefError("ONE reads only protobuf text, as in a .recipe file")
            if self.auto_shapes or self.weights == "digest":
                raise ChefError("ONE needs every shape and every value written out")
            return self.self_contained()._replace(names="full")
        return self.self_contained() if self.spelling == "binary" else self

    def self_contained(self) -> "Style":
        return self._replace(weights="inline") if self.weights == "file" else self
