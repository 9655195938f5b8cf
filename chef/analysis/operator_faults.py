"""What can be wrong with an operator, whichever one it is."""

import math
from collections.abc import Iterator

from chef.arrays import Shape
from chef.model import Operator, Tensor
from chef.ops.arithmetic import Arithmetic
from chef.ops.definition import Definition
from chef.ops.node import Node, Spec
from chef.ops.support import MISREAD, Objection, advice
from chef.ops.versions import known_versions, version_16x8
from chef.schema.formats import OPERATORS


def declaration_faults(operator: Operator) -> Iterator[Objection]:
    label, options = operator.label, operator.options
    if operator.type not in OPERATORS:
        yield advice(f"no schema has operator {label}", "unknown-operator")
    elif operator.is_custom and not operator.custom_code:
        yield Objection("invalid-operator", "a custom operator needs custom_code")
    elif options is not None and options.table != OPERATORS[str(operator.type)].options_table:
        yield advice(f"{label} does not read {options.table}", "foreign-options")


def loading_faults(
    operator: Operator, definition: Definition | None, arithmetic: Arithmetic
) -> Iterator[Objection]:
    """Whether the runtime has a kernel for this operator and version. The user adds custom ones."""
    if (
        operator.is_custom
        or arithmetic.is_format
        or (definition and not definition.support(arithmetic))
    ):
        return
    title, versions = arithmetic.title, known_versions().get(str(operator.type))
    if arithmetic.release is None:
        if definition is None:
            yield Objection("runtime-operator", f"{operator.label}: {title} has no such operator")
    elif versions is None or not versions.highest[arithmetic.release]:
        yield Objection("runtime-operator", f"{operator.label}: {title} has no such operator")
    elif not versions.lowest <= operator.version <= versions.highest[arithmetic.release]:
        loaded = f"versions {versions.lowest} to {versions.highest[arithmetic.release]}"
        problem = (
            f"{title} loads {loaded}, not {operator.version}; `version: auto` gives one that fits"
        )
        yield Objection("runtime-version", f"{operator.label}: {problem}")


def version_advice(definition: Definition, node: Node, in_16x8: bool) -> str | None:
    operator = node.operator
    if node.arithmetic.is_format or operator.version >= (needed := definition.version(node)):
        return None
    if in_16x8 and operator.version >= (needed := min(needed, version_16x8(definition, node))):
        return None
    problem = f"it has version {operator.version}, but its types and options need {needed}"
    return f"{operator.label}: {problem}; older runtimes would load it and fail"


def type_fault(operator: Operator, output: Tensor, inferred: Spec) -> str | None:
    """Follows the output's name."""
    if output.type == inferred.type:
        return None
    return f"is declared {output.type}, but {operator.label} gives {inferred.type}"


def fixed_size_fault(output: Tensor, inferred: Shape | None, title: str) -> Objection | None:
    """For the runtime of this title, which never resizes. It follows the output's name."""
    shape = tuple(output.shape or ())
    if 0 in shape and shape != (0,):
        problem = f"has the empty shape {list(shape)}, which {title} refuses for an output"
        return Objection("runtime-shape", problem)
    # Its kernels count and broadcast by the declared shapes, so even an axis of 1 matters.
    if inferred is not None and inferred != shape and (shape or math.prod(inferred) != 1):
        problem = f"needs the shape {list(inferred)}, not {list(shape)}, as {title} never resizes"
        return Objection(MISREAD, problem)
    return None
