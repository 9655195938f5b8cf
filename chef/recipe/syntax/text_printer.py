"""A recipe tree as protobuf text, laid out as ONE's recipes are."""

import re
from collections.abc import Iterator
from typing import Any

from chef.recipe.message import ROOT, Field, Tree
from chef.recipe.syntax.layout import WIDTH, occurrences, remembered, wrapped
from chef.values import scalars

_BLOCKS = {ROOT, "Operand", "Operation", "Graph", "SignatureDef", "TensorSparsity"}
_PLAIN = re.compile(r"[ !#-\[\]-~]*")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def print_text(tree: Tree, numbered: bool = False) -> str:
    """If `numbered`, each operation has its position as a comment."""
    return "\n".join([*_lines(tree, ROOT, "", numbered), ""])


def _lines(tree: Tree, message: str, indent: str, numbered: bool) -> Iterator[str]:
    for field, items in occurrences(tree, message):
        name = field.name
        if field.kind == "message":
            for position, item in enumerate(items):
                if field.type in _BLOCKS:
                    comment = f"  # {position}" if numbered and name == "operation" else ""
                    inner = _lines(item, field.type, indent + "  ", numbered)
                    yield "\n".join([f"{indent}{name} {{{comment}", *inner, f"{indent}}}"])
                else:
                    yield _message(item, name, field.type, indent)
        elif message in _BLOCKS and name != "data":
            for item in items:
                yield f"{indent}{name}: {_scalar(field, item)}"
        else:
            yield from wrapped([f"{name}: {_scalar(field, item)}" for item in items], indent, " ")


@remembered
def _message(tree: Tree, name: str, message: str, indent: str) -> str:
    lines = list(_lines(tree, message, indent + "  ", False))
    if len(lines) < 8:
        line = " ".join([f"{indent}{name} {{", *(line.lstrip(" ") for line in lines), "}"])
        if len(line) <= WIDTH and "\n" not in line:
            return line
    return "\n".join([f"{indent}{name} {{", *lines, f"{indent}}}"])


def _scalar(field: Field, value: Any) -> str:
    kind = field.kind
    if kind == "string":
        return _quoted(value)
    if kind == "bytes":
        return _quoted(scalars.decode_text(bytes(value)))
    if kind == "bool":
        return "true" if value else "false"
    if kind == "float":
        text = scalars.format_float(value)
        return _quoted(text) if ":" in text else text
    return str(value)


def _quoted(text: str) -> str:
    body = text if _PLAIN.fullmatch(text) else "".join(map(_escaped, text))
    return f'"{body}"'


def _escaped(character: str) -> str:
    if character.isprintable() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    return "".join(f"\\{byte:03o}" for byte in scalars.encode_text(character))
