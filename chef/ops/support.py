"""What one runtime asks of an operator, beyond what the operator means."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from chef.arrays import Array
from chef.errors import Severity
from chef.model.dtypes import TypeName
from chef.ops.node import Node

Kernel = Callable[..., Array | Sequence[Array]]
"""Takes an array or None for each input; gives the output, or a sequence of several.

It changes no argument. A result is a new array, a view of an argument, or read-only.
"""

Prepare = Callable[[Node], Kernel]

REFUSALS = frozenset(
    [
        "stale-metadata",
        "runtime-operator",
        "runtime-version",
        "runtime-type",
        "runtime-operands",
        "runtime-options",
        "runtime-shape",
        "runtime-quantization",
    ]
)
"""The codes of errors in models that have a clear meaning, and so still run in the interpreter."""

MISREAD = "runtime-misreads"
"""The code for what a runtime accepts, and then computes nonsense from. That gets no result."""


class Objection(NamedTuple):
    """The message follows the operator's name. It gives the rule, and the value that would fit."""

    code: str
    message: str
    severity: Severity = "error"


Check = Callable[[Node], Iterable[Objection]]
"""Gets a valid operator, whose outputs have their declared types and their inferred shapes."""


class Support(NamedTuple):
    """`types` are those of the main input, if the runtime takes others than our kernel does."""

    types: tuple[str, ...] | None = None
    checks: Sequence[Check] = ()
    # In place of the definition's `prepare`, for the types that the runtime computes its own way.
    kernels: Mapping[TypeName, Prepare] = MappingProxyType({})
    # The inputs that it can read in a sparse form.
    sparse: Sequence[int] = ()


def refuses(node: Node, what: str, rule: str) -> Objection:
    """`what` ends one of the REFUSALS, and `rule` follows the runtime's name."""
    return Objection(f"runtime-{what}", f"{node.arithmetic.title} {rule}")


def misreads(node: Node, how: str) -> Objection:
    return Objection(MISREAD, f"{node.arithmetic.title} {how}")


def advice(message: str, code: str = "bad-quantization") -> Objection:
    return Objection(code, message, "warning")
