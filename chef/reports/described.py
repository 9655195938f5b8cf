"""What TFLITE_METADATA and the attached files say, as values that JSON can hold."""

import contextlib
import math
from typing import TYPE_CHECKING, Any

import numpy as np

from chef.binary import task_metadata
from chef.errors import ChefError
from chef.model import Model
from chef.values.scalars import shortest

if TYPE_CHECKING:
    from chef.files.zips import Zip

_LONGEST_LABEL_FILE = 1 << 24
_FIRST_LABELS = 5
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


def attached_files(model: Model) -> list[dict[str, Any]]:
    if not model.archive:
        return []
    try:
        return [{"name": e.filename, "bytes": e.file_size} for e in _archive(model).entries]
    except ChefError:
        return [{"name": "(a damaged zip archive)", "bytes": len(model.archive)}]


def described(model: Model) -> dict[str, Any] | None:
    """The model's own words on itself, and on each graph's inputs and outputs in their order."""
    try:
        table = task_metadata.read(model, drop_unknown=True)
    except ChefError as error:
        return {"error": str(error)}
    if table is None:
        return None
    labels = _Labels(model)
    graphs = [
        {side: [_tensor(t, labels) for t in graph.get(side, ())] for side in ("inputs", "outputs")}
        for graph in table.get("graphs", ())
    ]
    fields = ("name", "description", "version", "author", "license")
    return {field: table[field] for field in fields if table.get(field)} | {"graphs": graphs}


def plain(value: Any) -> Any:
    """Floats are float32s, with their shortest digits; those that JSON lacks are None."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, np.ndarray) and value.dtype == np.float32:
        return [short if math.isfinite(short) else None for short in map(shortest, value)]
    if isinstance(value, np.ndarray | list | tuple):
        return [*map(plain, value.tolist() if isinstance(value, np.ndarray) else value)]
    if isinstance(value, float):
        if abs(value) <= _LARGEST_FLOAT32:
            return shortest(np.float32(value))
        return value if math.isfinite(value) else None
    return f"{len(value):,} bytes" if isinstance(value, bytes) else value


class _Labels(dict[str, dict[str, Any]]):
    """How many lines each attached file has, and the first of them."""

    def __init__(self, model: Model) -> None:
        self._entries = {}
        with contextlib.suppress(ChefError):
            self._zip = _archive(model)
            self._entries = {entry.filename: entry for entry in self._zip.entries}

    def __missing__(self, name: str) -> dict[str, Any]:
        if name not in self._entries:
            return {"missing": True}
        try:
            lines = str(self._zip.content(self._entries[name]), "utf-8-sig", "replace").splitlines()
        except ChefError:
            return {}
        return self.setdefault(name, {"count": len(lines), "first": lines[:_FIRST_LABELS]})


def _archive(model: Model) -> "Zip":
    from chef.files.zips import Zip

    return Zip(
        model.archive.raw.data if model.archive else memoryview(b""), "", _LONGEST_LABEL_FILE
    )


def _tensor(table: dict[str, Any], labels: _Labels) -> dict[str, Any]:
    facts = {
        key: table[key] for key in ("name", "description", "dimension_names") if table.get(key)
    }
    if properties := table.get("content", {}).get("properties"):
        facts["content"] = {"kind": properties[0], **properties[1]}
    facts.update(step["options"] for step in table.get("steps", ()) if "options" in step)
    if any(map(len, table.get("stats", {}).values())):
        facts["range"] = {end: table["stats"].get(end, ()) for end in ("min", "max")}
    for file in table.get("files", ()):
        name, is_labels = file.get("name", ""), str(file.get("type")).endswith("labels")
        entry = {"file": name, **(labels[name] if is_labels else {"type": file.get("type")})}
        locale = {"locale": file["locale"]} if file.get("locale") else {}
        facts.setdefault("labels" if is_labels else "files", []).append(entry | locale)
    return dict(plain(facts))
