"""The library call."""

import contextlib
from typing import TYPE_CHECKING, Any

from chef import storage
from chef.analysis.validator import blocking
from chef.errors import ChefError
from chef.model import Model
from chef.ops.support import MISREAD
from chef.runtimes.catalog import Choice
from chef.verification.comparing.table import Comparison, layers, measured
from chef.verification.comparing.two_models import compared_models
from chef.verification.diagnosis import diagnosed
from chef.verification.parts import as_first_graph, graph_of
from chef.verification.rig import Choices, Rig, reference_and_terms, rigged
from chef.verification.search import Examiner, culprits
from chef.verification.specimen import (
    Inputs,
    Parts,
    Specimen,
    listed_inputs,
    require_meaning,
    specimens,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


def compare(
    model: Any,
    other: Any = None,
    *,
    on: Choice | None = None,
    inputs: Inputs | None = None,
    signature: str | None = None,
    timeout: float | None = None,
    **choices: "Unpack[Choices]",
) -> Comparison:
    """A model on a runtime against our interpreter, or against an `other` model, by layer.

    Models are given as for `load`. With both `other` and `on`, the runtime runs the other model.
    Of the `choices`, `steps`, `atol` and `rtol` replace the tolerances for an operator's own error;
    `seed`, `arithmetic`, `max_bytes` and `max_iterations` are those of Interpreter.
    """
    if other is None and on is None:
        raise ChefError("compare needs a second model, or a runtime to run the first on")
    reference, terms = reference_and_terms(**choices)
    given = listed_inputs(inputs)
    with contextlib.nullcontext() if on is None else rigged(on, reference, terms, timeout) as rig:
        first = storage.as_model(model, reference.seed)
        if other is not None:
            second = storage.as_model(other, reference.seed)
            require_meaning(first, reference)
            require_meaning(second, rig.reference if rig else reference)
            key, specimen = next(specimens(first, reference, given, signature))
            twin = _entered(second, signature)
            result = compared_models(specimen, twin, not given, reference, terms, rig)
            result.signature = key
            return result
        assert rig is not None
        try:
            require_meaning(first, rig.reference)
        except ChefError as error:
            return _known_misreading(first, error)
        results = []
        given = given or rig.runtime.runtime.input_files(_entered(first, signature).graph())
        for key, specimen in specimens(first, rig.reference, given, signature):
            results.append(_on_runtime(rig, specimen))
            results[-1].signature = key
            if not results[-1]:
                return results[-1]
            if not rig.runtime.runtime.runs_models:
                break
        return results[0]


def _known_misreading(model: Model, error: ChefError) -> Comparison:
    """Where `check` knows that the runtime computes nonsense, that is the answer."""
    errors = blocking(error.findings)
    if any(f.code != MISREAD or f.path[:3] != ("graphs", 0, "operators") for f in errors):
        raise error
    positions = [int(finding.path[3]) for finding in errors]
    rows = layers(model.graph(), {}, positions)
    return Comparison(rows, positions[0], (), "misread", errors[0].message)


def _entered(model: Model, signature: str | None) -> Model:
    return model if signature is None else as_first_graph(model, graph_of(model, signature))


def _on_runtime(rig: Rig, specimen: Specimen) -> Comparison:
    examiner, graph = Examiner(rig), specimen.model.graph()
    found = diagnosed(examiner, specimen)
    errors = measured(found.inspection) if found.inspection else {}
    if found.failure is None:
        return Comparison(layers(graph, errors, ()))
    group: list[int] = []
    if rig.runtime.runtime.runs_models:
        parts = Parts(specimen, rig.reference, found.step)
        group = culprits(examiner, parts, found.failure, found.suspect)
    is_confirmed = found.departures and found.suspect in group
    first = found.suspect if is_confirmed or not group else group[-1]
    departing = {*group, *(departure.position for departure in found.departures)}
    together = group if len(group) > 1 else ()
    rows = layers(graph, errors, departing)
    return Comparison(rows, first, together, found.failure.kind, found.failure.detail)
