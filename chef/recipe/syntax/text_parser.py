"""Protobuf text to dictionaries, lists and strings.

protobuf's own parser stops at the first mistake, keeps no positions and is slower.
"""

import bisect
import functools
import itertools
import operator
import re
from collections.abc import Iterator
from typing import Any, NoReturn

from chef.errors import Path, Place, quoted
from chef.limits import MAX_DEPTH
from chef.recipe.syntax.text import NOT_UTF8, Locator, Text
from chef.values.scalars import decode_text, encode_text

_SPACE_AND_COMMENTS = r"[ \n:;\s]*(?:\#.*[ \n:;\s]*)*"
_GAP = re.compile(_SPACE_AND_COMMENTS)
# A message of plain words on one line, such as a shape, is one token: large recipes repeat them.
# The usual characters are spelled out beside their classes, since those are slower to test.
_TOKEN = re.compile(
    r"""( [a-zA-Z0-9_.+\w-]+
        | "[^"\\\n]*(?: " | (?:\\.[^"\\\n]*)*"? )
        | \{ [a-zA-Z0-9_ .:+-]{0,300} \}
        | '[^'\\\n]*(?:\\.[^'\\\n]*)*'?
        | [^\s:;] )"""
    + _SPACE_AND_COMMENTS,
    re.VERBOSE,
)
# Whole lines. Finding the place of a token means reading its block again.
_BLOCK = re.compile(r"(?s:.{1,2048}).*\n?")
_ESCAPE = re.compile(
    rb"""\\(?: ([0-7]{1,3}) | [xX]([\da-fA-F]{1,2})
        | ( u[dD][89abAB][\da-fA-F]{2}\\u[dD][c-fC-F][\da-fA-F]{2}
          | u[\da-fA-F]{4} | U[\da-fA-F]{8} )
        | (.) )""",
    re.VERBOSE,
)
_ESCAPED = dict(zip(b"abfnrtv\\'\"?", b"\a\b\f\n\r\t\v\\'\"?"))
_OCTAL = re.compile(r"-?0[0-7]+")
_UNSIGNED = re.compile(r"[\d.]|(inf|infinity|nan)\Z", re.IGNORECASE)
_CLOSERS = {"{": "}", "<": ">"}
_DEPTHS = {"{": 1, "<": 1, "}": -1, ">": -1}
_END = "\0"
# More tokens than this are not kept for the findings that may follow.
_MOST_KEPT = 1 << 20
_MOST_REMEMBERED = 4096

# What the messages that are one token mean, for all recipes: no one changes a parsed tree.
_small_messages: dict[str, dict[str, Any]] = {}

# For each field name, each occurrence: the tokens of its name and of its value.
_Spots = dict[str, list[tuple[int, int]]]


def parse(source: Text) -> tuple[dict[str, Any], Locator | None]:
    """The tree, and a way to its places if that has come cheaply."""
    tokens = _Tokens(source, _BLOCK.findall(source.text))
    tree = _Parser(tokens).message(_END, 0)
    return tree, tokens.locate if len(tokens.all) <= _MOST_KEPT else None


def locator(source: Text) -> Locator:
    return _Tokens(source, _BLOCK.findall(source.text)).locate


class _Tokens:
    """Those of the text, or those within the token at `origin`."""

    def __init__(
        self, source: Text, blocks: list[str], origin: "tuple[_Tokens, int] | None" = None
    ) -> None:
        self.source, self._blocks, self._origin = source, blocks, origin
        self.all: list[str] = []
        self._ends: list[int] = []
        for block in blocks:
            self.all += _TOKEN.findall(block, _first_token(block))
            self._ends.append(len(self.all))
        self.all.append(_END)
        self._places: dict[int, list[Place]] = {}
        self._spots: dict[int, tuple[_Spots, Iterator[tuple[int, int]]]] = {}

    def within(self, token: int) -> "_Tokens":
        """What follows the brace of a message that is one token."""
        return _Tokens(self.source, [self.all[token][1:]], (self, token))

    def place(self, token: int) -> Place:
        if token >= len(self.all) - 1:
            return self.source.place_at(len(self.source.text.rstrip()))
        block = bisect.bisect_right(self._ends, token)
        if block not in self._places:
            lines = enumerate(self._blocks[block].split("\n"), self._first_lines[block])
            self._places[block] = [
                Place(number, found.start() + 1, line)
                for number, line in lines
                for found in _TOKEN.finditer(line, _first_token(line))
            ]
        place = self._places[block][token - self._ends[block]]
        if self._origin is None:
            return place
        outer = self._origin[0].place(self._origin[1])
        return outer._replace(column=outer.column + place.column)

    @functools.cached_property
    def _first_lines(self) -> list[int]:
        return [*itertools.accumulate((block.count("\n") for block in self._blocks), initial=1)]

    def locate(self, path: Path, key: bool) -> Place | None:
        tokens, start, marked = self, 0, None
        for step, following in zip(path, [*path[1:], None]):
            if isinstance(step, int):
                continue
            # A field given twice is reported where it comes again.
            index = following if isinstance(following, int) else -1
            if start < 0 or not (found := tokens._occurrences(start, step, index)):
                break
            name, value = found[index if index < len(found) else -1]
            is_message = tokens.all[value][0] in _CLOSERS
            marked = tokens, name if key or is_message else value
            start = value + 1 if is_message else -1
            if is_message and len(tokens.all[value]) > 1:
                tokens, start = tokens.within(value), 0
        return marked and marked[0].place(marked[1])

    def _occurrences(self, start: int, field: str, wanted: int) -> list[tuple[int, int]]:
        """Those of a field in the message from `start` on, read no further than is needed."""
        spots, rest = self._spots.get(start) or self._spots.setdefault(
            start, ({}, _fields(self.all, start))
        )
        found = spots.setdefault(field, [])
        while not 0 <= wanted < len(found) and (spot := next(rest, None)):
            spots.setdefault(self.all[spot[0]], []).append(spot)
        return found


def _first_token(text: str) -> int:
    gap = _GAP.match(text)
    return gap.end() if gap else 0


def _fields(tokens: list[str], start: int) -> Iterator[tuple[int, int]]:
    """For text that has been parsed once already, and so needs no checks."""
    places = range(start, len(tokens))
    changes = map(_DEPTHS.get, map(tokens.__getitem__, places), itertools.repeat(0))
    depths = itertools.accumulate(changes, initial=0)
    name, listed, wanted = 0, False, False
    for at in itertools.compress(places, map(operator.not_, depths)):
        token = tokens[at]
        if token in ("}", ">"):
            return
        if token in ("[", "]", ","):
            wanted = listed = token == "[" or (listed and token == ",")
        elif wanted:
            wanted = False
            yield name, at
        elif token.isidentifier() and tokens[at - 1] != "-":
            name, wanted = at, True


class _Parser:
    def __init__(self, tokens: _Tokens) -> None:
        self._tokens = tokens
        self._rest = iter(tokens.all)

    def message(self, closer: str, depth: int) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        rest = self._rest
        last: Any = None
        for name in rest:
            if name == closer:
                return fields
            if not name.isidentifier():
                if name[0] in "\"'" and isinstance(last, str):
                    self._continue_string(fields, last, name)
                elif name != ",":
                    self._unexpected(name, "a field name")
                else:
                    last = None
                continue
            token = next(rest)
            first = token[0]
            last = None
            value: Any
            if first == '"' and token[-1] == '"' and "\\" not in token and len(token) > 1:
                value, last = token[1:-1], name
            elif first == "{":
                value = _small_messages.get(token) or self._nested(token, depth)
            elif first.isalnum() and (first != "0" or len(token) == 1):
                value = token
            elif first == "[":
                value = self._list(depth)
            else:
                value = self._value(token, depth)
                last = name if first in "\"'" else None
            if name not in fields:
                fields[name] = value
                continue
            earlier = fields[name]
            if type(earlier) is not list:
                earlier = fields[name] = [earlier]
            if type(value) is list:
                earlier += value
            else:
                earlier.append(value)
        raise AssertionError("the end token stops every message")

    def _nested(self, token: str, depth: int) -> dict[str, Any]:
        if depth >= MAX_DEPTH:
            self._fail(f"messages nest more than {MAX_DEPTH} deep", "limit")
        if len(token) == 1:
            return self.message(_CLOSERS[token], depth + 1)
        if (known := _small_messages.get(token)) is None:
            if len(_small_messages) > _MOST_REMEMBERED:
                _small_messages.clear()
            inner = _Parser(self._tokens.within(self._position()))
            known = _small_messages[token] = inner.message("}", depth + 1)
        return known

    def _value(self, token: str, depth: int) -> Any:
        if token[0] in _CLOSERS:
            return self._nested(token, depth)
        if token[0] in "\"'":
            return self._unquoted(token)
        if token == "-" and _UNSIGNED.match(self._tokens.all[self._position() + 1]):
            token += next(self._rest)
        if token == "-" or not (token[0].isalnum() or token[0] in "+-._"):
            self._unexpected(token, "a value")
        return str(int(token[:100], 8)) if _OCTAL.fullmatch(token) else token

    def _list(self, depth: int) -> list[Any]:
        items: list[Any] = []
        token = next(self._rest)
        while token != "]":
            items.append(self._value(token, depth))
            last, token = token, next(self._rest)
            while token[0] in "\"'" and last[0] in "\"'":
                items[-1] += self._unquoted(token)
                token = next(self._rest)
            if token == ",":
                token = next(self._rest)
            elif token != "]":
                self._unexpected(token, "a comma or ]")
        return items

    def _continue_string(self, fields: dict[str, Any], name: str, token: str) -> None:
        """Adjacent strings are one string, as in C."""
        if isinstance(fields[name], list):
            fields[name][-1] += self._unquoted(token)
        else:
            fields[name] += self._unquoted(token)

    def _unquoted(self, token: str) -> str:
        body = token[1:-1]
        if len(token) < 2 or token[-1] != token[0] or (len(body) - len(body.rstrip("\\"))) % 2:
            self._fail("this string is not closed on its line")
        try:
            return decode_text(_ESCAPE.sub(_unescape, encode_text(body)))
        except (KeyError, ValueError, OverflowError):
            self._fail("this string has an invalid escape; write a backslash as \\\\")

    def _unexpected(self, token: str, wanted: str) -> NoReturn:
        if token == _END:
            self._fail(f"the file ends where {wanted} or a closing bracket is expected")
        if "\udc80" <= token[0] <= "\udcff":
            self._fail(NOT_UTF8)
        hints = {
            "/": "; comments start with #",
            "-": "; YAML recipes need the extension .yaml",
            "}": "; this brace closes nothing" if wanted == "a field name" else "",
            **dict.fromkeys("“”‘’", "; use plain quotation marks"),
        }
        self._fail(f"expected {wanted}, not {quoted(token)}{hints.get(token, '')}")

    def _position(self) -> int:
        return len(self._tokens.all) - operator.length_hint(self._rest) - 1

    def _fail(self, message: str, code: str = "syntax") -> NoReturn:
        self._tokens.source.fail(self._tokens.place(self._position()), code, message)


def _unescape(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, unicode, letter = escape.groups()
    if unicode:
        codes = "".join(chr(int(part[1:], 16)) for part in unicode.split(b"\\"))
        # Through UTF-16, in which a surrogate pair is one character.
        joined = codes.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return joined.encode("utf-8", "surrogatepass")
    if letter:
        return bytes([_ESCAPED[letter[0]]])
    return bytes([int(octal, 8) & 0xFF if octal else int(hexadecimal, 16)])
