"""Read the FlexBuffer maps in which custom operators keep their options."""

from collections.abc import Iterator
from typing import Any

LARGEST_MAP = 1 << 14
_DEEPEST = 16


def read_map(raw: bytes) -> dict[str, Any] | None:
    """Plain values, with keys in the order of their writing; None for any other or huge bytes."""
    from flatbuffers import flexbuffers

    if len(raw) > LARGEST_MAP:
        return None
    # Foreign bytes can describe a cycle or a huge tree; a true map has fewer values than bytes.
    budget = iter(range(len(raw)))

    def plain(ref: Any, depth: int) -> Any:
        next(budget)
        if depth > _DEEPEST:
            raise ValueError
        for kind in ("Map", "Vector", "TypedVector", "FixedTypedVector"):
            if getattr(ref, f"Is{kind}"):
                items = getattr(ref, f"As{kind}")
                values = [plain(items[i], depth + 1) for i in range(len(items))]
                if kind != "Map":
                    return values
                entries = zip((items.Keys[i].AsKey for i in range(len(values))), values)
                # A map lists its keys sorted, but stores them as they were written.
                return dict(sorted(entries, key=lambda entry: raw.find(entry[0].encode() + b"\0")))
        return ref.AsStringBytes.decode("utf-8", "surrogateescape") if ref.IsString else ref.Value

    try:
        values = plain(flexbuffers.GetRoot(raw), 0)
    except Exception:  # the library checks nothing, so foreign bytes raise nearly anything
        return None
    return values if isinstance(values, dict) else None


def integers_in(value: Any) -> Iterator[int]:
    """Every whole number within a value that `read_map` gave."""
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from integers_in(inner)
    elif type(value) is int:
        yield value
