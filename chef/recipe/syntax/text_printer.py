"""A recipe tree as protobuf text, laid out as ONE's recipes are."""

import re
from collections.abc import Callable
from typing import Any

from chef.model.alike import Memo
from chef.recipe import custom
from chef.recipe.message import NESTING, ROOT, Field, Tree, fields_of
from chef.recipe.syntax.layout import WIDTH, wrapped
from chef.values import scalars

_BLOCKS = {ROOT, "Operand", "Operation", "Graph", "SignatureDef", "TensorSparsity"}
_PLAIN = re.compile(r"[ !#-\[\]-~]*")
_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def print_text(tree: Tree, numbered: bool = False) -> str:
    """If `numbered`, each operation has its position as a comment."""
    lines: list[str] = []
    _Printer(numbered).add(lines, tree, ROOT, "")
    return "\n".join([*lines, ""])


class _Printer:
    def __init__(self, numbered: bool) -> None:
        self._numbered = numbered
        self._spellers: dict[str, Callable[[Any], str]] = {
            "string": Memo(_quoted).__getitem__,
            "bytes": lambda value: _quoted(scalars.decode_text(bytes(value))),
            "bool": lambda value: "true" if value else "false",
            "float": _float,
        }
        # By identity, which equal small messages share; each is kept, so that its id stays its own.
        self._spelled: dict[tuple[int, Field, str], tuple[str, Tree]] = {}

    def add(self, lines: list[str], tree: Tree, message: str, indent: str) -> None:
        fields, spellers, is_block = fields_of(message), self._spellers, message in _BLOCKS
        for name, value in tree.items():
            if name == NESTING:
                continue
            field = fields[name]
            if field.kind != "message":
                spell = spellers.get(field.kind, str)
                if not field.repeated:
                    lines.append(f"{indent}{name}: {spell(value)}")
                elif is_block and name != "data":
                    for item in value:
                        lines.append(f"{indent}{name}: {spell(item)}")
                else:
                    lines += wrapped([f"{name}: {spell(item)}" for item in value], indent, " ")
            elif field.type in _BLOCKS:
                self._add_blocks(lines, value if field.repeated else [value], field, indent)
            else:
                plain: Any = custom.to_message(value) if field.is_free else value
                for item in plain if field.repeated else (plain,):
                    if (known := self._spelled.get(key := (id(item), field, indent))) is None:
                        known = self._spelled[key] = self._small(item, field, indent), item
                    lines.append(known[0])

    def _add_blocks(self, lines: list[str], trees: list[Tree], field: Field, indent: str) -> None:
        opening, closing, deeper = f"{indent}{field.name} {{", f"{indent}}}", f"{indent}  "
        numbered = self._numbered and field.name == "operation"
        for position, tree in enumerate(trees):
            lines.append(f"{opening}  # {position}" if numbered else opening)
            self.add(lines, tree, field.type, deeper)
            lines.append(closing)

    def _small(self, tree: Tree, field: Field, indent: str) -> str:
        """A message that stands on one line if it can."""
        opening, lines = f"{indent}{field.name} {{", list[str]()
        self.add(lines, tree, field.type, f"{indent}  ")
        if len(lines) < 8:
            line = " ".join([opening, *[line.lstrip(" ") for line in lines], "}"])
            if len(line) <= WIDTH and "\n" not in line:
                return line
        return "\n".join([opening, *lines, f"{indent}}}"])


def _float(value: float) -> str:
    text = scalars.format_float(value)
    return _quoted(text) if ":" in text else text


def _quoted(text: str) -> str:
    body = text if _PLAIN.fullmatch(text) else "".join(map(_escaped, text))
    return f'"{body}"'


def _escaped(character: str) -> str:
    if character.isprintable() or character in _ESCAPES:
        return _ESCAPES.get(character, character)
    return "".join(f"\\{byte:03o}" for byte in scalars.encode_text(character))
