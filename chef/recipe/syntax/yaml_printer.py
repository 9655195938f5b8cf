"""A recipe tree as short YAML that any YAML library reads as we do."""

import binascii
import re
from typing import Any

from chef.recipe import operator_names
from chef.recipe.message import NESTING, ROOT, Field, Tree, fields_of, is_dimension_list
from chef.recipe.syntax.layout import WIDTH, remembered, wrapped
from chef.values import scalars

# Printing goes through a tree of dictionaries and lists whose leaves are finished YAML.
_Node = str | list[Any] | dict[str, Any]

_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][\w./;-]*", re.ASCII)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]\d+)?|-?inf|nan|true|false", re.ASCII)
# YAML looks only so far for the colon after a key that no question mark announces.
_LONGEST_KEY = 250
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\0": "\\0"}


class _Numbered(list[Any]):
    """A list whose items get a line each, with their position as a comment."""


def print_yaml(tree: Tree, numbered: bool = False) -> str:
    """If `numbered`, each operation has its position as a comment."""
    root: dict[str, Any] = _message(tree, ROOT)
    for graph in [root, *root.get("graph", ())] if numbered else ():
        if "operation" in graph:
            graph["operation"] = _Numbered(graph["operation"])
    return "\n".join([*_block(root, ""), ""])


def _message(tree: Tree, message: str) -> dict[str, _Node]:
    fields = fields_of(message)
    own_options = None
    if message == "Operation" and "options_table" not in tree:
        type = operator_names.operator_type(tree["type"])
        own_options = operator_names.options_field(type, tree.get("custom_code"))
    node: dict[str, _Node] = {}
    for name, value in tree.items():
        if name == NESTING:
            continue
        field = fields[name]
        key = "options" if name == own_options else name
        if field.is_free:
            node[key] = _free(value)
        elif field.kind == "message":
            if name == "filler":
                node[key] = {"tag": value["tag"], "arg": _values(value["arg"], tree)}
            elif field.repeated:
                node[key] = [_nested(item, field.type) for item in value]
            else:
                node[key] = _single(value, field.type)
        elif name == "data":
            node[key] = _rows(_values(value, tree), tree[NESTING])
        elif not field.repeated:
            node[key] = _scalar(field, value)
        else:
            items = [_scalar(field, item) for item in value]
            node[key] = items[0] if len(items) == 1 else items
    return node


def _nested(tree: Tree, message: str) -> _Node:
    if is_dimension_list(message):
        return "auto" if "auto" in tree else list(map(str, tree["dim"]))
    return _text(tree["text"]) if message == "Blob" and "text" in tree else _message(tree, message)


_single = remembered(_nested)


def _values(items: list[str], operand: Tree) -> list[str]:
    if operand["type"] == "STRING":
        return list(map(_text, items))
    if "INT" in str(operand["type"]):
        return items
    return [_number(item) if _NUMBER.fullmatch(item) else _text(item) for item in items]


def _rows(items: list[str], shape: tuple[int, ...]) -> list[Any]:
    if len(shape) < 2 or shape[1] < 2:
        return items
    return [items[i : i + shape[1]] for i in range(0, len(items), shape[1])]


def _scalar(field: Field, value: Any) -> str:
    kind = field.kind
    if kind == "string":
        return _text(value)
    if kind == "bytes":
        return _binary(bytes(value))
    if kind == "bool":
        return "true" if value else "false"
    return _number(scalars.format_float(value)) if kind == "float" else str(value)


def _free(value: Any) -> _Node:
    if isinstance(value, dict):
        return {_text(key): _free(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(_free, value))
    if isinstance(value, str):
        return _text(value)
    return "null" if value is None else _number(repr(value).lower())


def _number(text: str) -> str:
    """YAML 1.1 wants a dot in every float."""
    if "." in text or text in ("true", "false"):
        return text
    if ":" in text:
        return _text(text)
    return text.replace("e", ".0e").replace("inf", ".inf").replace("nan", ".nan")


def _text(text: str) -> str:
    if _PLAIN.fullmatch(text):
        return text
    if any("\ud800" <= character <= "\udfff" for character in text):
        return _binary(scalars.encode_text(text))
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character.isprintable() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    code = ord(character)
    return f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}"


def _binary(data: bytes) -> str:
    return f'!!binary "{binascii.b2a_base64(data, newline=False).decode()}"'


def _flow(node: _Node, room: int) -> str | None:
    """The node on one line, unless that takes more than `room` characters."""
    if isinstance(node, str):
        return node
    if len(node) * 2 > room or type(node) is _Numbered:
        return None
    parts = []
    for key, inner in node.items() if isinstance(node, dict) else (("", i) for i in node):
        text = inner if type(inner) is str else _flow(inner, room)
        if text is None or (room := room - len(text) - len(key) - (4 if key else 2)) < 0:
            return None
        parts.append(f"{key}: {text}" if key else text)
    return ("{%s}" if isinstance(node, dict) else "[%s]") % ", ".join(parts)


def _block(node: _Node, indent: str) -> list[str]:
    lines: list[str] = []
    deeper = indent + "  "
    pairs = node.items() if isinstance(node, dict) else (("", item) for item in node)
    for position, (key, inner) in enumerate(pairs):
        start = len(lines)
        lead = f"{indent}{key}:" if key else f"{indent}-"
        if len(key) > _LONGEST_KEY:
            lines.append(f"{indent}? {key}")
            lead = f"{indent}:"
        flat = isinstance(inner, list) and all(isinstance(item, str) for item in inner)
        # Operands, operations and the like get a line each, however short.
        entries = isinstance(inner, list) and not flat and not indent
        if not entries and (line := _flow(inner, max(WIDTH - len(lead) - 1, 2))) is not None:
            lines.append(f"{lead} {line}")
        elif flat:
            lines += [f"{lead} [", *(f"{row}," for row in wrapped(inner, deeper, ", "))]
            lines.append(f"{deeper}]")
        elif key:
            lines += [lead, *_block(inner, deeper)]
        else:
            first, *rest = _block(inner, deeper)
            lines += [f"{lead} {first[len(deeper) :]}", *rest]
        if type(node) is _Numbered:
            lines[start] += f"  # {position}"
    return lines
