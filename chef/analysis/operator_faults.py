"""What can be wrong with an operator, whichever one it is."""

from collections.abc import Iterator

from chef.model import Operator, Tensor
from chef.ops.arithmetic import Arithmetic
from chef.ops.node import Spec
from chef.ops.support import Objection, advice
from chef.schema.formats import OPERATORS


def declaration_faults(operator: Operator, arithmetic: Arithmetic) -> Iterator[Objection]:
    label, options = operator.label, operator.options
    if operator.type not in OPERATORS:
        yield advice(f"no schema has operator {label}", "unknown-operator")
    elif operator.type == "CUSTOM" and not operator.custom_code:
        yield Objection("invalid-operator", "a custom operator needs custom_code")
    elif options is not None and options.table != OPERATORS[str(operator.type)].options_table:
        yield advice(f"{label} does not read {options.table}", "foreign-options")


def type_fault(operator: Operator, output: Tensor, inferred: Spec) -> str | None:
    """Follows the output's name."""
    if output.type == inferred.type:
        return None
    return f"is declared {output.type}, but {operator.label} gives {inferred.type}"
