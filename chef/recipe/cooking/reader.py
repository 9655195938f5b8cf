"""Recipe text to a Model, less what is left to inference."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from chef.errors import Path, Place
from chef.limits import MAX_BYTES
from chef.model import Model, Origin
from chef.model.origin import Tracker
from chef.recipe.cooking.binding import bind
from chef.recipe.cooking.model import Gap, ModelCook
from chef.recipe.cooking.operands import OperandCook
from chef.recipe.report import Report
from chef.recipe.syntax.text import Locator
from chef.recipe.weights import Folder

_RECIPE_NAMES = {
    "tensors": "operand",
    "operators": "operation",
    "inputs": "input",
    "outputs": "output",
    "intermediates": "intermediate",
    "unused_codes": "unused_code",
}


class Cooking(NamedTuple):
    """The user's choices for reading a recipe."""

    seed: int = 0
    data_dirs: Sequence[str] = ()
    max_bytes: int = MAX_BYTES


class Draft(NamedTuple):
    """A model, and what its recipe leaves open. Each list has an entry for each graph."""

    model: Model
    # The tensors that inference must complete.
    gaps: list[dict[int, Gap]]
    # The positions of the operators whose version is to be chosen.
    auto_versions: list[set[int]]
    # For each operator, the option fields that the recipe states, by the schema's names.
    stated_options: list[list[frozenset[str]]]
    # One of SCHEMES, if the model is to be quantized.
    quantize: str | None
    seed: int


def read_recipe(raw: Any, spelling: str, file: str, locate: Locator, cooking: Cooking) -> Draft:
    """`raw` is parsed text; files that it names are looked for beside `file`."""
    report = Report(file, locate)
    tree = bind(raw, spelling, report)
    if not raw:
        report.note((), "empty-recipe", "the file is empty, or holds only comments")
    folder = Folder.beside(file, cooking.data_dirs, cooking.max_bytes)
    operands = OperandCook(report, folder, tree.get("weights"), cooking.seed, cooking.max_bytes)
    cook = ModelCook(report, operands)
    model, scheme = cook.model(tree), cook.scheme(tree)
    report.stop_if_failed()
    operands.fill()
    report.stop_if_failed()
    gaps = cook.gaps

    def place(path: Path) -> Place | None:
        return locate(_recipe_path(path, gaps), False)

    tracker = Tracker(place, model.graphs, model.signatures)
    model.origin = Origin(file, tracker, tuple(report.notes), tuple(folder.opened))
    return Draft(model, gaps, cook.auto_versions, cook.stated_options, scheme, cooking.seed)


def _recipe_path(path: Path, gaps: list[dict[int, Gap]]) -> Path:
    """Where the recipe spells a part of the model."""
    match path:
        case ("graphs", int(graph), "tensors", int(tensor), *_) if tensor in gaps[graph]:
            return gaps[graph][tensor].path
        case ("graphs", int(graph), *rest):
            prefix = ("graph", graph - 1) if graph else ()
            return (*prefix, *(_RECIPE_NAMES.get(str(step), step) for step in rest))
        case ("signatures", *rest):
            return ("signature_def", *rest)
    return tuple(_RECIPE_NAMES.get(str(step), step) for step in path)
