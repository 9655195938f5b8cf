"""A recipe tree as short YAML that any YAML library reads as we do."""

import binascii
import functools
import itertools
import re
from collections.abc import Callable
from typing import Any

from chef.model.alike import Memo
from chef.recipe import operator_names
from chef.recipe.message import NESTING, ROOT, Tree, fields_of, is_dimension_list
from chef.recipe.syntax.layout import WIDTH, wrapped
from chef.values import scalars

# Printing goes through a tree of dictionaries and lists whose leaves are finished YAML.
_Node = str | list[Any] | dict[str, Any]

_PLAIN = re.compile(r"(?!(?i:y|n|yes|no|on|off|true|false|null)\Z)[A-Za-z_][\w./;-]*", re.ASCII)
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:e[-+]\d+)?|-?inf|nan|true|false", re.ASCII)
# YAML looks only so far for the colon after a key that no question mark announces.
_LONGEST_KEY = 250
_TOO_LONG = " " * (WIDTH + 1)
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t", "\0": "\\0"}


class _Numbered(list[Any]):
    """A list whose items get a line each, with their position as a comment."""


def print_yaml(tree: Tree, numbered: bool = False) -> str:
    """If `numbered`, each operation has its position as a comment."""
    root: dict[str, Any] = _Speller().message(tree, ROOT)
    for graph in [root, *root.get("graph", ())] if numbered else ():
        if "operation" in graph:
            graph["operation"] = _Numbered(graph["operation"])
    page = _Page()
    page.add(root, "", "")
    return "\n".join([*page.lines, ""])


class _Speller:
    """Turns a typed tree into nodes. Parts that are one object in the tree stay one."""

    def __init__(self) -> None:
        self._spellers: dict[str, Callable[[Any], str]] = {
            "string": Memo(_text).__getitem__,
            "bytes": lambda value: _binary(bytes(value)),
            "bool": lambda value: "true" if value else "false",
            "float": lambda value: _number(scalars.format_float(value)),
        }
        self._nodes: dict[int, _Node] = {}

    def message(self, tree: Tree, message: str) -> dict[str, _Node]:
        fields, spellers = fields_of(message), self._spellers
        own_options = None
        if message == "Operation" and "options_table" not in tree:
            own_options = _options_field(tree["type"], tree.get("custom_code"))
        node: dict[str, _Node] = {}
        for name, value in tree.items():
            if name == NESTING:
                continue
            field = fields[name]
            if field.kind != "message":
                spell = spellers.get(field.kind, str)
                if not field.repeated:
                    node[name] = spell(value)
                elif name == "data":
                    node[name] = _rows(_values(value, tree), tree[NESTING])
                else:
                    node[name] = spell(value[0]) if len(value) == 1 else [*map(spell, value)]
                continue
            key = "options" if name == own_options else name
            if field.is_free:
                node[key] = _free(value)
            elif name == "filler":
                node[key] = {"tag": value["tag"], "arg": _values(value["arg"], tree)}
            elif field.repeated:
                node[key] = [self._nested(item, field.type) for item in value]
            elif id(value) in self._nodes:
                node[key] = self._nodes[id(value)]
            else:
                node[key] = self._nodes[id(value)] = self._nested(value, field.type)
        return node

    def _nested(self, tree: Tree, message: str) -> _Node:
        if is_dimension_list(message):
            return "auto" if "auto" in tree else [*map(str, tree["dim"])]
        if message == "Blob" and "text" in tree:
            return _text(tree["text"])
        return self.message(tree, message)


@functools.lru_cache(maxsize=1024)
def _options_field(type: str, custom_code: str | None) -> str | None:
    return operator_names.options_field(operator_names.operator_type(type), custom_code)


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
        return str(text)  # of no subclass, since nodes are told apart by their exact types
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


class _Page:
    """Lays nodes out, each on one line where it fits."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._flows: dict[int, str] = {}

    def add(self, node: _Node, indent: str, opening: str) -> None:
        """A node that takes several lines. The first starts with `opening`, and not `indent`."""
        lines, deeper, numbered = self.lines, indent + "  ", type(node) is _Numbered
        pairs = node.items() if isinstance(node, dict) else zip(itertools.repeat(""), node)
        for position, (key, inner) in enumerate(pairs):
            start = len(lines)
            lead = f"{opening}{key}:" if key else f"{opening}-"
            if len(key) > _LONGEST_KEY:
                lines.append(f"{opening}? {key}")
                lead = f"{indent}:"
            opening = indent
            if isinstance(inner, str):
                lines.append(f"{lead} {inner}")
            else:
                is_list = isinstance(inner, list)
                flat = is_list and {*map(type, inner)} <= {str}
                # Operands, operations and the like get a line each, however short.
                line = _TOO_LONG if is_list and not flat and not indent else self._flow(inner)
                if len(lead) + len(line) < WIDTH or not inner:
                    lines.append(f"{lead} {line}")
                elif flat:
                    rows = wrapped(list(inner), deeper, ", ")
                    lines += [f"{lead} [", *(f"{row}," for row in rows), f"{deeper}]"]
                elif key:
                    lines.append(lead)
                    self.add(inner, deeper, deeper)
                else:
                    self.add(inner, deeper, f"{lead} ")
            if numbered:
                lines[start] += f"  # {position}"

    def _flow(self, node: list[Any] | dict[str, Any]) -> str:
        """The node on one line; or, if no line could hold it, just something that is too long."""
        if (line := self._flows.get(id(node))) is not None:
            return line
        flow = self._flow
        if len(node) * 2 > WIDTH or type(node) is _Numbered:
            line = _TOO_LONG
        elif isinstance(node, dict):
            parts = [f"{k}: {v if type(v) is str else flow(v)}" for k, v in node.items()]
            line = f"{{{', '.join(parts)}}}"
        else:
            line = f"[{', '.join([v if type(v) is str else flow(v) for v in node])}]"
        line = self._flows[id(node)] = line if len(line) <= WIDTH else _TOO_LONG
        return line
