"""The library call."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from chef import files, storage
from chef.arrays import Array
from chef.errors import ChefError, printable
from chef.model import Model
from chef.model.labels import unique_names
from chef.runtimes.adapters.command import Condition
from chef.runtimes.catalog import Choice
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import RuntimeFaultError
from chef.values.array_files import write_npz
from chef.verification.diagnosis import diagnosed
from chef.verification.reducing.brief import MOST_INLINE, brief_recipe
from chef.verification.reducing.reducer import Reducer
from chef.verification.rig import Choices, Rig, reference_and_terms, rigged
from chef.verification.search import Examiner, Test
from chef.verification.specimen import (
    Inputs,
    Specimen,
    largest_tensor,
    listed_inputs,
    require_meaning,
    specimens,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Holds = str | Callable[[Model, list[Array]], object]
"""A command that ends with status 0, or a function that is true, while the fault is there."""


@dataclass(frozen=True)
class Reduction:
    """A model, the inputs on which it shows the fault, and how the runtime fails on them."""

    model: Model
    inputs: list[Array]
    detail: str = ""

    def __str__(self) -> str:
        labels = [operator.label for operator in self.model.graph().operators]
        listed = f" ({', '.join(labels)})" if 0 < len(labels) <= 4 else ""
        count, largest = len(labels), largest_tensor(self.model)
        size = f"largest tensor {largest:,} value{'s' * (largest != 1)}"
        return printable(f"{count} operator{'s' * (count != 1)}{listed}, {size}")

    def contents(self, path: str, inputs_file: str) -> dict[str, files.Content]:
        """What `save` writes, by path."""
        small = largest_tensor(self.model) <= MOST_INLINE
        weights = "inline" if small else "file"
        contents = storage.contents(self.model, path, None, weights)
        is_yaml = storage.names_recipe(path) and storage.spelling_of(path) == "yaml"
        if small and is_yaml and (brief := brief_recipe(self.model)):
            contents[path] = brief
        if self.inputs and not files.is_stream(path):
            names = unique_names(self.model.graph().tensors)
            named = {names[index]: x for index, x in zip(self.model.graph().inputs, self.inputs)}
            contents[inputs_file] = functools.partial(write_npz, named)
        return contents

    def save(self, path: files.StrPath) -> None:
        """Writes the model or its recipe, by extension, and the inputs beside it."""
        output = files.checked(path)
        files.write(self.contents(output, inputs_path(output)))


def inputs_path(path: str) -> str:
    """A file that is there without the output belongs to something else, and is left alone."""
    usual, longer = f"{os.path.splitext(path)[0]}.inputs.npz", f"{path}.inputs.npz"
    if os.path.exists(path):
        return longer if os.path.exists(longer) else usual
    for free in (usual, longer):
        if not os.path.lexists(free):
            return free
    raise ChefError(f"{printable(longer)} is in the way; remove it, or choose another output")


def reduce(
    model: Any,
    *,
    on: Choice | None = None,
    while_: Holds | None = None,
    inputs: Inputs | None = None,
    signature: str | None = None,
    timeout: float | None = None,
    progress: Callable[[Reduction], object] | None = None,
    **choices: "Unpack[Choices]",
) -> Reduction:
    """Shrink a model for as long as it fails in the same way `on` a runtime, or `while_` holds.

    `progress` is called with the model itself, once it is seen to fail, and then with each smaller
    one. Raises ChefError if there is no fault to begin with. The `choices` are those of `compare`.
    """
    if (on is None) == (while_ is None):
        raise ChefError("reduce needs either a runtime or a condition")
    reference, terms = reference_and_terms(**choices)
    whole = model if isinstance(model, Model) else storage.load(model, seed=reference.seed)

    def keep(specimen: Specimen) -> None:
        if progress:
            progress(Reduction(specimen.model, list(specimen.inputs)))

    if on is not None:
        with rigged(on, reference, terms, timeout) as rig:
            require_meaning(whole, rig.reference)
            starts = specimens(whole, rig.reference, listed_inputs(inputs), signature)
            return _on_runtime(rig, (start for _, start in starts), keep)
    assert while_ is not None
    with _as_test(while_, timeout) as test:
        for _, start in specimens(whole, reference, listed_inputs(inputs), signature):
            if test(start):
                keep(start)
                best = Reducer(start, test, reference, keep).run()
                return Reduction(best.model, list(best.inputs))
    hint = ": the command must end with status 0 while it is" if isinstance(while_, str) else ""
    raise ChefError(f"the fault is not there to begin with{hint}")


def _on_runtime(
    rig: Rig, starts: Iterable[Specimen], keep: Callable[[Specimen], None]
) -> Reduction:
    title, examiner = rig.runtime.runtime.title, Examiner(rig)
    if not rig.runtime.runtime.runs_models:
        raise ChefError(f"{printable(title)} cannot run smaller models; reduce needs a runtime")
    for start in starts:
        found = diagnosed(examiner, start)
        if found.failure is None:
            continue
        for test in examiner.tests(found.failure):
            keep(start)
            best = Reducer(start, test, rig.reference, keep).run(found.suspect, found.step)
            failure = found.failure if best is start else examiner.confirmed(best)
            if failure and failure.is_like(found.failure):
                return Reduction(best.model, list(best.inputs), failure.detail)
        keep(start)
        raise ChefError(f"{printable(title)} fails only now and then: {found.failure.detail}")
    raise ChefError(f"{printable(title)} runs the model rightly, so there is nothing to reduce")


@contextlib.contextmanager
def _as_test(holds: Holds, timeout: float | None) -> Iterator[Test]:
    if callable(holds):
        yield lambda specimen: bool(holds(specimen.model.clone(), [*specimen.inputs]))
        return
    with Isolated(Condition(holds), timeout) as command:

        def test(specimen: Specimen) -> bool:
            try:
                return bool(command.run(specimen.model, specimen.calls())[0][0])
            except RuntimeFaultError:
                return False

        yield test
