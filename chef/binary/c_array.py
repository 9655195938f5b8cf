"""Models as arrays in C or C++ source, the form in which microcontrollers get them."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from chef.errors import ChefError, quoted
from chef.files import Bytes
from chef.schema import formats

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
# Comments, preprocessor lines and literals: all that may hold a brace or a comma as plain text.
_OPAQUE = re.compile(
    rf"""//[^\n]* | /\*.*?(?:\*/|\Z) | \#(?:\\\n|/\*.*?\*/|[^\n])*
        | '(?:[^'\\\n]|\\[^\n][\da-fA-F]{{0,2}})' | {_STRING}""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]+)|([0-7]{1,3})|(.))", re.DOTALL)
_ESCAPED = dict(zip("abfnrtv\n", [*"\a\b\f\n\r\t\v", ""]))
# Strings become their numbers between these marks, so that adjacent ones can be joined.
_OPEN, _CLOSE = "\x02", "\x03"
# What stays of an #if or #else. Which values count would then be up to the compiler.
_BRANCH = "\x04"
_CONDITION = re.compile(r"#\s*(?:if|el)")
_ADJACENT = re.compile(rf"{_CLOSE}(\s*){_OPEN}")
_VALUES = re.compile(r"\{([^{}]*)\}")
_NUMBER = re.compile(
    r"(?:\([\w\s]+\))?\s*([-+]?)\s*(?:(0x[\da-f]+|0b[01]+|[1-9]\d{0,9})|(0[0-7]*))[ul]*"
)
_NAME_BEFORE_SIZE = re.compile(r"([A-Za-z_]\w*)\s*\[(?!\[)")
_PIECE = 1 << 20
_PER_LINE = 16


class CArray(NamedTuple):
    name: str
    content: Callable[[], memoryview]


def model_arrays(source: Bytes, file: str) -> list[CArray]:
    """The arrays that start as a model does. `file` is for messages."""
    # Latin-1 reads any bytes, and only comments and strings can hold others than ASCII.
    text = str(source, "latin-1").removeprefix("\xef\xbb\xbf")
    if "\0" in text[:_PIECE]:
        raise ChefError(f"{file}: this is not C source; if it is UTF-16, save it as UTF-8")
    text = _OPAQUE.sub(_plain, text.replace("\r\n", "\n").replace("\r", "\n"))
    text = _ADJACENT.sub(r"\1", text).replace(_OPEN, "{").replace(_CLOSE, "}")
    # For input from a pipe, xxd writes the values alone.
    spans = [found.span(1) for found in _VALUES.finditer(text)] if "{" in text else [(0, len(text))]
    arrays = [
        CArray(_name(text, start), functools.partial(_content, text, start, stop, file))
        for start, stop in spans
        if _starts_a_model(text[start : min(stop, start + _PIECE)])
    ]
    if not arrays:
        hint = ""
        if text.count("{") > text.count("}"):
            hint = "; a brace is never closed, so the file may be cut short"
        elif re.search(r"\bextern\b[^;{]*\[", text):
            hint = "; it only declares one, so give the file that has the values"
        raise ChefError(f"{file}: no array here holds a TFLite or Circle model{hint}")
    return arrays


def _plain(found: re.Match[str]) -> str:
    """Its values if it is a literal, and its line ends so that line numbers hold."""
    text = found[0]
    ends = "\n" * text.count("\n")
    if text[0] not in "\"'":
        return f"{_BRANCH if _CONDITION.match(text) else ' '}{ends}"
    numbers = [str(ord(character)) for character in _ESCAPE.sub(_unescaped, text[1:-1])]
    return " ".join(numbers) if text[0] == "'" else _OPEN + ",".join([*numbers, ends + _CLOSE])


def _unescaped(escape: re.Match[str]) -> str:
    hexadecimal, octal, letter = escape.groups()
    if letter:
        return _ESCAPED.get(letter, letter)
    return chr(min(int(octal, 8) if octal else int(hexadecimal, 16), 0xFFFF))


def _name(text: str, start: int) -> str:
    declaration = re.split(r"[;}]", text[max(0, start - 1000) : start])[-1]
    names = _NAME_BEFORE_SIZE.findall(declaration) or re.findall(r"[A-Za-z_]\w*", declaration)
    return str(names[-1]) if names else "model"


class _Values(dict[str, int]):
    """The byte for each way of writing one. A file has few, so each is worked out once."""

    def __missing__(self, word: str) -> int:
        found = _NUMBER.fullmatch(word.replace("\\\n", "").strip().lower())
        if found is None:
            raise KeyError(word)
        value = int(found[2], 0) if found[2] else int(found[3], 8)
        if value > (128 if found[1] == "-" else 255):
            raise KeyError(word)
        return self.setdefault(word, -value % 256 if found[1] == "-" else value)


def _starts_a_model(values: str) -> bool:
    try:
        head = bytes(map(_Values().__getitem__, values.replace(_BRANCH, "").split(",", 8)[4:8]))
    except KeyError:
        return False
    return formats.identify(bytes(4) + head) is not None


def _content(text: str, start: int, stop: int, file: str) -> memoryview:
    if (at := text.find(_BRANCH, start, stop)) >= 0:
        line = 1 + text.count("\n", 0, at)
        raise ChefError(f"{file}:{line}: the values depend on the preprocessor; keep one branch")
    values, content = _Values(), bytearray()
    while start < stop:
        end = text.find(",", start + _PIECE, stop)
        words = text[start : stop if end < 0 else end].split(",")
        if end < 0 and not words[-1].strip(" \t\n\\"):
            words.pop()
        try:
            content += bytes(map(values.__getitem__, words))
        except KeyError as error:
            (word,) = error.args
            at = start + sum(len(w) + 1 for w in words[: words.index(word)])
            line = 1 + text.count("\n", 0, at + len(word) - len(word.lstrip()))
            shown = str(word.encode("latin-1"), "utf-8", "replace")
            problem = f"{quoted(' '.join(shown.split()))} is not a byte"
            raise ChefError(f"{file}:{line}: {problem}") from None
        start = stop if end < 0 else end + 1
    return memoryview(content).toreadonly()


def source_pieces(model: Iterable[Bytes], stem: str, header: bool) -> Iterator[Bytes]:
    """The text that defines `g_STEM` and `g_STEM_len`, for C11 and C++11 alike."""
    pieces = list(model)
    name = "g_" + (re.sub(r"[^A-Za-z0-9]+", "_", stem).strip("_") or "model")
    if header:
        guard = f"{name.upper()}_H_"
        opening, closing, const = (
            f"#ifndef {guard}\n#define {guard}\n",
            "\n#endif\n",
            "static const",
        )
    else:
        # Without these, C++ would hide the constants from other files.
        opening = f"extern const unsigned char {name}[];\nextern const unsigned int {name}_len;\n"
        closing, const = "", "const"
    yield (
        f"{opening}\n#ifndef __cplusplus\n#include <stdalign.h>\n#endif\n\n"
        f"alignas(16) {const} unsigned char {name}[] = {{\n"
    ).encode()
    yield from _lines(pieces)
    yield f"}};\n{const} unsigned int {name}_len = {sum(map(len, pieces))};\n{closing}".encode()


def _lines(pieces: Iterable[Bytes]) -> Iterator[Bytes]:
    words = np.array([f" 0x{value:02x},".encode() for value in range(256)])
    parts = (piece[at : at + _PIECE] for piece in pieces for at in range(0, len(piece), _PIECE))
    waiting = bytearray()
    for part in itertools.chain(parts, [b""]):
        waiting += part
        if len(waiting) >= _PIECE or not part:
            count = len(waiting) - len(waiting) % _PER_LINE
            rows = words.take(np.frombuffer(waiting[:count], np.uint8)).view(np.uint8)
            lines = np.pad(rows.reshape(-1, _PER_LINE * words.itemsize), ((0, 0), (1, 1)))
            lines[:, 0], lines[:, -1] = b" \n"
            yield lines.tobytes()
            del waiting[:count]
    if waiting:
        yield b" " + words.take(np.frombuffer(waiting, np.uint8)).tobytes() + b"\n"
