"""Our interpreter's run of all of a model: every signature, for several steps if it has state."""

import contextlib
from collections.abc import Iterator, Sequence

from chef.analysis.validator import blocking
from chef.errors import ChefError, Finding, LimitError, UnsupportedError, quoted
from chef.fixtures.steps import STEPS, entries, has_state
from chef.interpreter.inputs import seeded_inputs
from chef.model import Model
from chef.runtimes.protocol import Call
from chef.verification.rig import Reference
from chef.verification.verdict import Results

_ATTEMPTS = 6


class SeededRuns:
    """`calls` are all that there are inputs for. `outputs` are those of the `runnable` ones."""

    def __init__(self, model: Model, reference: Reference, findings: Sequence[Finding]) -> None:
        self.model, self._reference = model, reference
        self.calls: list[Call] = []
        self.runnable: list[Call] = []
        self.outputs: Results = []
        self._why_not: dict[int, str] = {}
        self._is_unsupported = False
        if not model.graphs:
            self._why_not[0] = "the model has no graph"
            return
        self._make_calls()
        if errors := blocking(findings):
            cause = f"the model has errors: {ChefError.of(errors).cause()}"
            self._why_not = dict.fromkeys(entries(model), cause)
            return
        self._run_what_is_left()
        # No range rules out every bad value, such as one that rounds to a divisor of zero.
        for attempt in range(1, _ATTEMPTS):
            if self.runnable or self._is_unsupported:
                break
            self.calls, self._why_not = [], {}
            self._make_calls(attempt)
            self._run_what_is_left()
        if not self.runnable and len(graphs := {call.graph for call in self.calls}) > 1:
            # Find out which signatures are to blame, and run the others.
            for number in graphs:
                del self._why_not[number]
                with self._excusing([number]):
                    reference.outputs(model, [call for call in self.calls if call.graph == number])
            self._run_what_is_left()

    def excuses(self) -> str:
        """Why some or all of it did not run."""
        if not self.runnable and len(causes := set(self._why_not.values())) == 1:
            return causes.pop()
        names = {0: "the first graph"}
        names |= {entry.graph: f"signature {quoted(entry.key)}" for entry in self.model.signatures}
        return "; ".join(f"{names[number]}: {cause}" for number, cause in self._why_not.items())

    def _make_calls(self, attempt: int = 0) -> None:
        seed, limit = self._reference.seed, self._reference.max_bytes
        for step in range(STEPS if has_state(self.model) else 1):
            for number in entries(self.model):
                # The very first inputs are those of `run`.
                key = f"{seed}/{number}/{step}" if number or step else seed
                key = f"{key}/again {attempt}" if attempt else key
                with self._excusing([number]):
                    graph = self.model.graphs[number]
                    inputs = seeded_inputs(graph, key, limit, model=self.model)
                    self.calls.append(Call(inputs, number))

    def _run_what_is_left(self) -> None:
        if calls := [call for call in self.calls if call.graph not in self._why_not]:
            with self._excusing([call.graph for call in calls]):
                self.outputs, self.runnable = self._reference.outputs(self.model, calls), calls

    @contextlib.contextmanager
    def _excusing(self, graphs: Sequence[int]) -> Iterator[None]:
        try:
            yield
        except LimitError:
            raise
        except ChefError as error:
            self._is_unsupported = isinstance(error, UnsupportedError)
            cause = "cannot run " * self._is_unsupported + error.cause()
            self._why_not |= dict.fromkeys(graphs, cause)
