"""What is wrong or suspicious in a model."""

from collections.abc import Iterable
from typing import Any

from chef.analysis.validator import findings_of
from chef.errors import Finding
from chef.model.bulk import bulk_work
from chef.ops.definition import Definition
from chef.storage import as_model


def check(
    source: Any, arithmetic: str | None = None, *, definitions: Iterable[Definition] = ()
) -> list[Finding]:
    """The findings for a Model, or for anything that `load` takes, by an arithmetic's rules."""
    model = as_model(source)
    with bulk_work("the check"):
        return findings_of(model, arithmetic, definitions)
