"""Work out a format's field table by watching its published Python bindings.

The bindings are never copied: each `Add` function is called with a recording builder, which
shows the field's slot, storage type and default.
"""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
Row = tuple[str, ...]

BINDINGS = {"tflite": "ai_edge_litert.schema_py_generated", "circle": "circle_schema.v0_10.circle"}

# Bindings leave out deprecated fields, which old files still store.
DEPRECATED = [
    ("tflite circle", "ResizeBilinearOptions", 0, "new_height", "int32"),
    ("tflite circle", "ResizeBilinearOptions", 1, "new_width", "int32"),
    ("tflite circle", "SignatureDef", 3, "deprecated_tag", "string"),
    ("circle", "SubGraph", 5, "deprecated_data_format", "int8"),
]
ALIGNMENT = {
    "Buffer.data": 16,
    "CustomQuantization.custom": 16,
    "Uint16Vector.values": 4,
    "Uint8Vector.values": 4,
}
# Conversion matches fields by name, so Circle's new names for old fields are undone.
RENAMED = {"adjoint_lhs": "adj_x", "adjoint_rhs": "adj_y"}
# Circle dropped this enum together with its field.
RETIRED_ENUMS = {"circle": {"DataFormat": {"CHANNELS_LAST": 0, "CHANNELS_FIRST": 1}}}


def read_rows(name: str) -> list[Row]:
    """The rows of one of this folder's tables, without comments."""
    lines = (HERE / name).read_text(encoding="utf-8").splitlines()
    return [tuple(line.split("\t")) for line in lines if not line.startswith("#")]


def describe(format_name: str) -> list[Row]:
    """Every enum value, union member and field of one format."""
    names = _public_names(BINDINGS[format_name])
    classes = {n: c for n, c in sorted(names.items()) if inspect.isclass(c)}
    tables = [n for n in classes if f"{n}Start" in names]
    enums = {
        n: {k: v for k, v in vars(c).items() if not k.startswith("_")}
        for n, c in classes.items()
        if n not in tables and n.removesuffix("T") not in tables
    } | RETIRED_ENUMS.get(format_name, {})
    rows: list[Row] = []
    for name, values in enums.items():
        kind = "union" if f"{name}Creator" in names else "enum"
        rows += [(kind, name, str(number), member) for member, number in values.items()]
    for table in tables:
        fields = list(_fields(table, names))
        fields += [
            (slot, name, kind, "" if kind == "string" else "0")
            for formats, owner, slot, name, kind in DEPRECATED
            if owner == table and format_name in formats
        ]
        rows.append(("table", table))
        rows += [_field_row(table, *field) for field in sorted(fields)]
    return rows


class _Recorder:
    """Stands in for a FlatBuffers builder and remembers the one call made to it."""

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self.__dict__.update(call=(method, *arguments))


def _public_names(module_name: str) -> dict[str, Any]:
    root = importlib.import_module(module_name)
    parts = pkgutil.iter_modules(getattr(root, "__path__", []), f"{module_name}.")
    modules = [root, *(importlib.import_module(part.name) for part in parts)]
    return {
        name: value
        for module in modules
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__
    }


def _fields(table: str, names: dict[str, Any]) -> Iterator[tuple[int, str, str, str]]:
    for accessor in vars(names[table]):
        add = names.get(f"{table}Add{accessor}")
        if add is None:
            continue
        recorder = _Recorder()
        add(recorder, 0)
        method, slot, _, default = recorder.call
        kind = method.removeprefix("Prepend").removesuffix("Slot").lower()
        if kind == "uoffsettrelative":
            kind, default = _reference_type(table, accessor, names), ""
        name = re.sub(r"(?<=.)(?=[A-Z])", "_", accessor).lower()
        yield slot, RENAMED.get(name, name), kind, str(bool(default) if kind == "bool" else default)


def _reference_type(table: str, accessor: str, names: dict[str, Any]) -> str:
    source = inspect.getsource(getattr(names[table], accessor))
    if ".Union(" in source:
        unpack = inspect.getsource(names[f"{table}T"]._UnPack)
        return str(re.findall(rf"(\w+)Creator\(.*\.{accessor}\(\)\)", unpack)[0])
    if ".String(" in source:
        element = "string"
    elif found := re.search(r"obj = (\w+)\(\)", source):
        element = found[1]
    else:
        element = re.findall(r"Get\(flatbuffers\.number_types\.(\w+)Flags", source)[0].lower()
    return f"[{element}]" if ".Vector(" in source else element


def _field_row(table: str, slot: int, name: str, kind: str, default: str) -> Row:
    enums = {row[0]: row[1] for row in read_rows("enum_fields.tsv")}
    enum = enums.get(f"{table}.{name}") or enums.get(f"*.{name}", "")
    # StableHLO tables have a `padding` too: a vector of sizes.
    enum = "" if "int64" in kind else enum
    alignment = str(ALIGNMENT.get(f"{table}.{name}", ""))
    return ("field", table, str(slot), name, kind, default or "-", enum or "-", alignment or "-")
