"""Shrink a specimen for as long as a test says that the fault is still there."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from chef import storage
from chef.analysis.validator import findings_of
from chef.errors import ChefError
from chef.fixtures.case_folder import digest
from chef.model import dtypes
from chef.verification.parts import as_first_graph
from chef.verification.reducing.brief import as_briefly_cooked
from chef.verification.reducing.draft import Edit, Move
from chef.verification.reducing.numbers import plain_constants, plain_inputs, plain_scales
from chef.verification.reducing.sizes import smaller_sizes, smaller_with_other_values
from chef.verification.reducing.structure import fewer_parts, plain_labels, usual_options
from chef.verification.rig import Reference
from chef.verification.search import Test, fewest
from chef.verification.specimen import Parts, Specimen, largest_tensor

# A model that fails on seeded inputs needs no second file, which is worth this many values.
_SMALL_ENOUGH = 64


class Reducer:
    """`keep` is called with each specimen that is better than the last."""

    def __init__(
        self, start: Specimen, test: Test, reference: Reference, keep: Callable[[Specimen], None]
    ) -> None:
        self.best, self._test, self._reference, self._keep = start, test, reference, keep
        self._tried: set[str] = set()
        self._codes: set[str] = set()
        self._runs = self._seeded = False

    def run(self, suspect: int | None = None, step: int = 0) -> Specimen:
        self._cut(suspect, step)
        while self._enter_called_graph():
            self._cut()
        self._note_standing()
        self._seeded = True
        if self._is_seeded(self.best) or self._accepts(self.best):
            self._repeat([plain_labels, fewer_parts, smaller_sizes, usual_options])
        if not self._is_seeded(self.best) or largest_tensor(self.best.model) > _SMALL_ENOUGH:
            self._seeded = False
            self._repeat([plain_labels, fewer_parts, smaller_with_other_values, usual_options])
            self._seeded = self._is_seeded(self.best)
        self._repeat([plain_scales, plain_constants, usual_options, plain_labels])
        self._seeded = False
        self._repeat([plain_inputs, as_briefly_cooked])
        return self.best

    def _cut(self, suspect: int | None = None, step: int = 0) -> None:
        with contextlib.suppress(ChefError):  # its operands may be too broken to cut
            parts = Parts(self.best, self._reference, step)
            if positions := fewest(parts, self._test, suspect):
                self._take(parts.part(positions))

    def _enter_called_graph(self) -> bool:
        model = self.best.model
        for number in sorted({n for op in model.graph().operators for n in op.called_graphs()}):
            with contextlib.suppress(ChefError):
                inner = Specimen.seeded(as_first_graph(model, number), self._reference)
                if len(inner.model.graphs) < len(model.graphs) and self._test(inner):
                    self._take(inner)
                    return True
        return False

    def _repeat(self, moves: Sequence[Move]) -> None:
        """Until a whole round has changed nothing."""
        before = None
        while before is not self.best:
            before = self.best
            for move in moves:
                for edit in move(self.best):
                    while any(map(self._accepts, self._candidates(edit))):
                        pass

    def _candidates(self, edit: Edit) -> Iterator[Specimen]:
        with contextlib.suppress(ChefError):  # an edit may not apply to this model
            yield from edit(self.best)

    def _accepts(self, candidate: Specimen) -> bool:
        """A model with new findings, or one that we can no longer run, would be another fault."""
        try:
            if self._seeded:
                candidate = Specimen.seeded(candidate.model, self._reference)
            if (key := _fingerprint(candidate)) in self._tried:
                return False
            self._tried.add(key)
            if not self._codes_of(candidate) <= self._codes:
                return False
            if self._runs:
                self._reference.outputs(candidate.model, candidate.calls())
        except ChefError:
            return False
        if not self._test(candidate):
            return False
        self._take(candidate)
        return True

    def _take(self, better: Specimen) -> None:
        self.best = better
        self._keep(better)

    def _note_standing(self) -> None:
        self._codes = self._codes_of(self.best)
        with contextlib.suppress(ChefError):
            self._tried.add(_fingerprint(self.best))
            self._reference.outputs(self.best.model, self.best.calls())
            self._runs = True

    def _is_seeded(self, specimen: Specimen) -> bool:
        with contextlib.suppress(ChefError):
            seeded = Specimen.seeded(specimen.model, self._reference)
            return _fingerprint(seeded) == _fingerprint(specimen)
        return False

    def _codes_of(self, specimen: Specimen) -> set[str]:
        return {finding.code for finding in findings_of(specimen.model, self._reference.arithmetic)}


def _fingerprint(specimen: Specimen) -> str:
    graph = specimen.model.graph()
    pairs = zip(graph.inputs, specimen.inputs)
    inputs = (dtypes.encode(values, graph.tensors[index].type).data for index, values in pairs)
    return digest([*storage.model_pieces(specimen.model), *inputs])
