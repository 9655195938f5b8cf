"""Which file a recipe's weights go to, so that no other file's data is ever replaced."""

import contextlib
import os
import re
import zlib
from collections.abc import Collection

from chef import files
from chef.errors import ChefError
from chef.recipe.syntax.source import Source
from chef.storage.extensions import model_format_of, spelling_of

# A written recipe names its weights at the top; this leaves room for comments above that.
_HEAD = 1 << 14
_WEIGHTS_LINE = re.compile(rb"^(?:\xef\xbb\xbf)?[ \t]*(\"?weights\"? *:.*?),?\r?$", re.MULTILINE)


def usual_path(recipe: str) -> str:
    """Beside the recipe itself, if a link leads to it."""
    return f"{os.path.realpath(recipe) if os.path.islink(recipe) else recipe}.npz"


def choose(recipe: str, keys: Collection[str]) -> tuple[str | None, str | None]:
    """Where weights with these keys go, if there are any, and which file is then obsolete."""
    path = usual_path(recipe)
    if keys and _holds(path, keys) and not files.was_read(path):
        return path, None if _named_by(recipe) == os.path.basename(path) else _own_file(recipe)
    own = _own_file(recipe)
    if not keys:
        return None, own
    if os.path.lexists(path) and path != own:
        digest = zlib.crc32(" ".join(keys).encode())
        path = f"{path.removesuffix('.npz')}.{digest:08x}.npz"
    return path, None if own == path else own


def _own_file(recipe: str) -> str | None:
    """The weights file that was written with this recipe, unless something else needs it."""
    folder, recipe_name = os.path.split(usual_path(recipe).removesuffix(".npz"))
    name = _named_by(recipe)
    if not name or not re.fullmatch(rf"{re.escape(recipe_name)}(\.[0-9a-f]{{8}})?\.npz", name):
        return None
    path = os.path.join(folder, name)
    if not os.path.isfile(path) or files.was_read(path):
        return None
    # A copy of the recipe, kept as a backup, still names the same file.
    for other in os.listdir(folder or "."):
        if other == recipe_name or other.endswith((".npz", ".npy")) or model_format_of(other):
            continue
        other = os.path.join(folder, other)
        if _named_by(other) == name and not os.path.islink(other):
            return None
    return path


def _named_by(recipe: str) -> str | None:
    if found := _WEIGHTS_LINE.search(files.head(recipe, _HEAD)):
        # A renamed copy's extension may say nothing of its spelling.
        for spelling in (spelling_of(recipe), "yaml", "text"):
            with contextlib.suppress(ChefError):
                line = Source(found[1], recipe, spelling).parse()
                return str(line.get("weights")) if isinstance(line, dict) else None
    return None


def _holds(path: str, keys: Collection[str]) -> bool:
    """Keys end with checksums, so a file with the same keys holds the same weights."""
    import zipfile

    if not os.path.isfile(path):
        return False
    with contextlib.suppress(Exception), zipfile.ZipFile(path) as archive:
        return archive.namelist() == [f"{key}.npy" for key in keys]
    return False
