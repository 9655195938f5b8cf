"""What is wrong or suspicious in a model."""

from typing import Any

from chef.analysis.validator import findings_of
from chef.errors import Finding
from chef.storage import as_model, bulk_work


def check(source: Any) -> list[Finding]:
    """The findings for a Model, or for anything that `load` takes."""
    model = as_model(source)
    with bulk_work("the check"):
        return findings_of(model)
