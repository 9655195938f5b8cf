"""The last step of `verify`: what another runtime makes of the model."""

import functools
import operator
import os

from chef import storage
from chef.errors import ChefError, quoted
from chef.fixtures.steps import entries
from chef.model import Model
from chef.runtimes.protocol import Call
from chef.verification.parts import as_first_graph
from chef.verification.rig import Rig, has_chance
from chef.verification.seeded_runs import SeededRuns
from chef.verification.verdict import allowances, differences, explained, first_difference

Verdict = tuple[bool, str]
"""Whether the runtime agrees, and in what sense."""


class SecondOpinion:
    """`file` holds the model, if any does. Other models are saved in `folder`."""

    def __init__(
        self, rig: Rig, runs: SeededRuns, rebuilt: Model | None, file: str | None, folder: str
    ) -> None:
        self._rig, self._runs, self._model = rig, runs, runs.model
        self._rebuilt, self._file, self._folder = rebuilt, file, folder
        self._runtime = rig.runtime.runtime

    def verdict(self) -> Verdict:
        """Raises ChefError if something could not be compared."""
        model, runs = self._model, self._runs
        if {call.graph for call in runs.calls} != entries(model).keys():
            raise ChefError("there are no inputs to give it")
        if not any(model.graphs[number].outputs for number in entries(model)):
            raise ChefError("the model has no outputs to compare")
        details = []
        # A runtime that knows no signatures gets each as a model of its own.
        for first in [0] if self._runtime.runs_any_graph else entries(model):
            runnable, calls = self._session(first, runs.runnable), self._session(first, runs.calls)
            checks = [(self._with_ours, runnable)] * bool(runnable)
            checks += [(self._with_itself, calls)] * (len(runnable) < len(calls))
            for check, chosen in checks:
                agrees, detail = check(first, chosen)
                if not agrees:
                    where = f"signature {quoted(entries(model)[first])}, " if first else ""
                    return False, where + detail
                details.append(detail)
        return True, "; ".join(dict.fromkeys(details))

    def _session(self, first: int, calls: list[Call]) -> list[Call]:
        if not self._runtime.runs_any_graph:
            calls = [Call(call.inputs) for call in calls if call.graph == first]
        return calls[: self._rig.steps_for(self._model) * len({call.graph for call in calls})]

    def _with_ours(self, first: int, calls: list[Call]) -> Verdict:
        rig, model, ours = self._rig, as_first_graph(self._model, first), self._runs.outputs
        if first or len(calls) < len(self._runs.runnable):
            ours = rig.reference.outputs(model, calls)
        theirs = rig.run(self._path_of(model), calls, ours)
        inexact = [found.mismatch for found in differences(model, calls, ours, theirs)]
        if not inexact:
            return True, "its outputs equal ours"
        worst = max(inexact, key=operator.attrgetter("distance"))
        largest = f"the largest difference is {worst.extent}"
        allowed = allowances(rig, model, calls)
        difference = first_difference(model, calls, ours, theirs, allowed)
        if difference is None:
            widest = functools.reduce(operator.or_, (t for each in allowed.values() for t in each))
            return True, f"its outputs match ours {widest}; {largest}"
        if failure := explained(rig, model, calls, theirs, difference):
            return False, failure.detail
        if has_chance(model):
            return True, "each operator agrees, but random values without a seed were not compared"
        return True, f"each operator agrees on the runtime's own inputs; in the outputs, {largest}"

    def _with_itself(self, first: int, calls: list[Call]) -> Verdict:
        """Without kernels of our own, a runtime can still say whether the rebuilt model behaves."""
        if self._rebuilt is None or not self._runtime.runs_models:
            raise ChefError("there are no outputs of ours to compare with")
        models = [as_first_graph(model, first) for model in (self._model, self._rebuilt)]
        before, after = (self._rig.runtime.run(self._path_of(model), calls) for model in models)
        if difference := first_difference(models[0], calls, before, after):
            return False, f"after the round trip, {difference}"
        detail = "it gives the same outputs for the original and the rebuilt model"
        extent = " in full" * bool(self._runs.runnable)
        return True, f"{detail}; our interpreter was not compared{extent}"

    def _path_of(self, model: Model) -> str:
        format = self._runtime.format or model.format or "tflite"
        if model is self._model and self._file and format == model.format:
            return self._file
        path = os.path.join(self._folder, f"for_runtime.{format}")
        storage.save(model, path)
        return path
