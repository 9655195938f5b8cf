"""Protobuf text to dictionaries, lists and strings.

protobuf's own parser stops at the first mistake, keeps no positions and is slower.
"""

import functools
import operator
import re
from typing import Any, NoReturn

from chef.errors import Path, Place, quoted
from chef.limits import MAX_DEPTH
from chef.recipe.syntax.text import NOT_UTF8, Locator, Text
from chef.values.scalars import decode_text, encode_text

_TOKEN = re.compile(
    r"""[\s:;]*(?:
        ( [\w.+-]+
        | "[^"\\\n]*(?:\\.[^"\\\n]*)*"?
        | '[^'\\\n]*(?:\\.[^'\\\n]*)*'?
        | [^\s:;#] )
        | \#.* | \Z )""",
    re.VERBOSE,
)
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
_END = "\0"

# For each field name, each occurrence: the tokens of its name and value, and the same within it.
_Spots = dict[str, list[tuple[int, int, Any]]]


def parse(source: Text) -> dict[str, Any]:
    return _Parser(source).message(_END, 0, None)


def locator(source: Text) -> Locator:
    parser = _Parser(source)
    root: _Spots = {}
    parser.message(_END, 0, root)

    def locate(path: Path, key: bool) -> Place | None:
        spots, token = root, None
        for step, following in zip(path, [*path[1:], None]):
            if isinstance(step, int):
                continue
            found = spots.get(step) if spots else None
            if not found:
                break
            # A field given twice is reported where it comes again.
            index = following if isinstance(following, int) else -1
            name, value, spots = found[index if index < len(found) else -1]
            token = name if key or spots is not None else value
        return None if token is None else parser.place(token)

    return locate


class _Parser:
    def __init__(self, source: Text) -> None:
        self._source = source
        self._tokens = [*filter(None, _TOKEN.findall(source.text)), _END]
        self._rest = iter(self._tokens)

    def message(self, closer: str, depth: int, spots: _Spots | None) -> dict[str, Any]:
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
            inner: _Spots | None = None
            if spots is not None:
                inner = {} if first in _CLOSERS else None
                if first != "[":
                    at = self._position()
                    spots.setdefault(name, []).append((at - 1, at, inner))
            value: Any
            if first == '"' and token[-1] == '"' and "\\" not in token and len(token) > 1:
                value, last = token[1:-1], name
            elif first.isalnum() and (first != "0" or len(token) == 1):
                value = token
            elif first == "[":
                value = self._list(name, depth, spots)
            else:
                value = self._value(token, depth, inner)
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

    def place(self, token: int) -> Place:
        return self._source.place_at(self._offsets[token])

    @functools.cached_property
    def _offsets(self) -> list[int]:
        text = self._source.text
        return [*(m.start(1) for m in _TOKEN.finditer(text) if m[1]), len(text.rstrip())]

    def _value(self, token: str, depth: int, spots: _Spots | None) -> Any:
        if token in _CLOSERS:
            if depth >= MAX_DEPTH:
                self._fail(f"messages nest more than {MAX_DEPTH} deep", "limit")
            return self.message(_CLOSERS[token], depth + 1, spots)
        if token[0] in "\"'":
            return self._unquoted(token)
        if token == "-" and _UNSIGNED.match(self._tokens[self._position() + 1]):
            token += next(self._rest)
        if token == "-" or not (token[0].isalnum() or token[0] in "+-._"):
            self._unexpected(token, "a value")
        return str(int(token[:100], 8)) if _OCTAL.fullmatch(token) else token

    def _list(self, name: str, depth: int, spots: _Spots | None) -> list[Any]:
        named = self._position() - 1
        items: list[Any] = []
        token = next(self._rest)
        while token != "]":
            inner: _Spots | None = None
            if spots is not None:
                inner = {} if token in _CLOSERS else None
                spots.setdefault(name, []).append((named, self._position(), inner))
            items.append(self._value(token, depth, inner))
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
        return len(self._tokens) - operator.length_hint(self._rest) - 1

    def _fail(self, message: str, code: str = "syntax") -> NoReturn:
        self._source.fail(self.place(self._position()), code, message)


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
