"""The words in which a definition says which version the converter gives its operator."""

from collections.abc import Callable

from chef.ops.node import Node


def by_type(position: int = 0, /, *, otherwise: int = 1, **versions: int) -> Callable[[Node], int]:
    """The version that goes with an input's type. FLOAT8 stands for both of its kinds."""

    def choose(node: Node) -> int:
        type = str(node.input(position).type)
        return versions.get("FLOAT8" if type.startswith("FLOAT8") else type, otherwise)

    return choose


def first(*cases: tuple[object, int]) -> int:
    """The version of the first case whose condition holds; else 1."""
    return next((version for holds, version in cases if holds), 1)


FOR_INT8 = by_type(INT8=2)
FOR_INT8_AND_INT16 = by_type(INT8=2, INT16=3)
