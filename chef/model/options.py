"""Operator options and quantization details: one small class per schema table."""

import functools
from typing import TYPE_CHECKING, Any, ClassVar

from chef.errors import ChefError, did_you_mean, quoted
from chef.schema import formats
from chef.schema.layout import ARRAY, TUPLE, Field, float32_bits, float32_from_bits


class Options:
    """The fields of one options table, as attributes with the schema's names.

    Enums are member names, or numbers where the schema knows none; vectors are tuples.
    """

    table: ClassVar[str]
    fields: ClassVar[dict[str, Field]]
    defaults: ClassVar[dict[str, Any]]
    # The fields that hold the numbers of graphs to call.
    graph_fields: ClassVar[tuple[str, ...]]

    @staticmethod
    def of(table: str, /, **values: Any) -> "Options":
        """Options with the schema's defaults, such as `Options.of("SoftmaxOptions", beta=1.0)`."""
        options = _class_for(table)()
        for name, value in values.items():
            setattr(options, name, value)
        return options

    @staticmethod
    def adopt(table: str, values: dict[str, Any]) -> "Options":
        """Like `of`, for readers whose values are already checked."""
        options = _class_for(table)()
        options.__dict__.update(values)
        return options

    def values(self) -> dict[str, Any]:
        """Every field, default or not."""
        return self.defaults | self.__dict__

    def clone(self) -> "Options":
        twin = type(self)()
        twin.__dict__.update(self.__dict__)
        return twin

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.fields:
            raise ChefError(f"{self.table} has no field {name!r}{did_you_mean(name, self.fields)}")
        field = self.fields[name]
        try:
            if field.kind in (TUPLE, ARRAY) and field.type != "uint8":
                value = tuple(_stored(field, item) for item in value)
            self.__dict__[name] = value if isinstance(value, tuple) else _stored(field, value)
        except (OverflowError, TypeError):
            raise ChefError(f"{self.table}.{name} cannot hold {quoted(value)}") from None

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.values() == other.values()

    def __reduce__(self) -> tuple[Any, ...]:
        return Options.adopt, (self.table, self.__dict__)

    def __repr__(self) -> str:
        return f"{self.table}({', '.join(f'{k}={v!r}' for k, v in self.values().items())})"


def _stored(field: Field, value: Any) -> Any:
    """The value as it will read back from a file."""
    if field.type == "float32":
        return float32_from_bits(float32_bits(value))
    plain = value.item() if hasattr(value, "item") and not getattr(value, "ndim", 0) else value
    return field.names.get(plain, plain) if field.names else plain


@functools.cache
def _class_for(table: str) -> type[Options]:
    fields = formats.table_fields(table)
    defaults = {
        name: () if field.kind in (TUPLE, ARRAY) and field.type != "uint8" else field.default
        for name, field in fields.items()
    }
    members = {**defaults, "table": table, "fields": fields, "defaults": defaults}
    members["graph_fields"] = tuple(n for n in fields if "subgraph" in n or "computations" in n)
    return type(table, (Options,), members)
