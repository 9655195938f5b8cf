"""YAML to dictionaries, lists and strings. Scalars stay text: their field gives them a type."""

import binascii
import collections
import contextlib
import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any, NamedTuple, NoReturn

import yaml
from yaml import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from chef.errors import ChefError, Path, Place, quoted
from chef.limits import MAX_ALIAS_GROWTH, MAX_DEPTH
from chef.recipe.syntax.text import Locator, Text
from chef.values.scalars import Quoted, decode_text

_STANDARD_TAG = "tag:yaml.org,2002:"
_PLAIN_TAGS = {_STANDARD_TAG + tag for tag in ("int", "float", "bool", "null", "map", "seq")}
_NULLS = dict.fromkeys(["", "null", "Null", "NULL", "~"])
_PAIR = re.compile(r"\\\\|\\u([dD][89abAB][\da-fA-F]{2})\\u([dD][c-fC-F][\da-fA-F]{2})")
_SURROGATE = re.compile(r"\\u[dD](?=[89a-fA-F])")
_LONG = 1 << 16
# What long texts repeat, each after what leads up to it: all that a mapping on one line says
# after its name; and a shape or a short mapping.
_REST = re.compile(
    r"(\{name: [\w./-]+, )([\w .,:+{}\[\]-]{20,300})(?=\}$)", re.ASCII | re.MULTILINE
)
_VALUE = re.compile(r"(: )(\[[\w .,+-]{7,200}\]|\{[\w .,:+\[\]-]{7,300}\})", re.ASCII)
_OWN_ALIAS = "*__"
_HINTS = {
    "\t": "; YAML is indented with spaces, not tabs",
    "\xa0": "; there is a no-break space here or on the line before, where a plain one is needed",
    "```": "; remove the Markdown fence",
}


def parse(source: Text) -> tuple[Any, Locator]:
    """The tree, and a way to its places."""
    try:
        text = _with_whole_characters(source.text)
        parser = _abridged(source, text) or _Parser(source, text, {})
        return parser.tree, _Places(source, text, parser.entries).locate
    except yaml.MarkedYAMLError as error:
        problem = ", ".join(filter(None, [error.problem, error.context]))
        place = _place(source, error.problem_mark)
        # libyaml often notices a mistake only on the next line.
        nearby = "".join(source.lines[max(place.line - 2, 0) : place.line])
        hint = next((hint for sign, hint in _HINTS.items() if sign in nearby), "")
        source.fail(place, "syntax", problem + hint)
    except yaml.reader.ReaderError as error:
        offset = len(source.text.encode()[: error.position].decode(errors="ignore"))
        source.fail(source.place_at(offset), "syntax", error.reason)


def locator(source: Text) -> Locator:
    return _Places(source, _with_whole_characters(source.text), {}).locate


def _abridged(source: Text, text: str) -> "_Parser | None":
    """Read each piece that a long text repeats only once, as if by an alias.

    None if that does not go through, as for a mistake, or for such a piece within a string.
    """
    if len(text) < _LONG or _OWN_ALIAS in text:
        return None
    pieces: dict[str, Any] = {}
    uses = 0
    with contextlib.suppress(ChefError, yaml.YAMLError):
        for pattern in (_REST, _VALUE):
            parts = pattern.split(text)
            aliases = {}
            for piece, count in collections.Counter(parts[2::3]).items():
                if count > 2:
                    alias = f"{_OWN_ALIAS}{len(pieces)}"
                    if pattern is _REST:
                        pieces[alias[1:]] = tuple(_Parser(source, f"{{{piece}}}", {}).tree.items())
                    else:
                        pieces[alias[1:]] = _Parser(source, piece, {}).tree
                    # Of the same length, so that every place stays true.
                    aliases[piece], uses = alias.ljust(len(piece)), uses + count
            parts[2::3] = map(aliases.get, parts[2::3], parts[2::3])
            text = "".join(parts)
        parser = _Parser(source, text, pieces)
        if parser.pieces_met == uses:
            return parser
    return None


def _with_whole_characters(text: str) -> str:
    """JSON spells an emoji as two escapes, which libyaml refuses: in quotes they become one."""

    def joined(pair: re.Match[str]) -> str:
        code = pair[1] and bytes.fromhex(pair[1] + pair[2]).decode("utf-16-be")
        return f"\\U{ord(code):08x}" if code else pair[0]

    if _SURROGATE.search(text):
        pieces: list[str] = []
        end = 0
        token: Any
        for token in yaml.scan(_SURROGATE.sub(r"\\u0", text), yaml.CBaseLoader):
            if getattr(token, "style", None) == '"':
                start, stop = token.start_mark.index, token.end_mark.index
                pieces += text[end:start], _PAIR.sub(joined, text[start:stop])
                end = stop
        text = "".join([*pieces, text[end:]])
    return text


class _Spot(NamedTuple):
    """Where a value starts, with its text, its items, or its keys and their values."""

    mark: Any
    content: "str | list[_Spot] | dict[str, tuple[_Spot, _Spot]]"


_Span = tuple[Any, int]
"""The mark at which a value starts, and the offset at which it ends."""


class _Places:
    """`entries` has the items of the top level's lists, so that one can be read again alone."""

    def __init__(self, source: Text, text: str, entries: dict[Any, list[_Span]]) -> None:
        self._source, self._text, self._entries = source, text, entries
        self._spots: dict[Path, _Spot] = {}

    def locate(self, path: Path, key: bool) -> Place | None:
        spans = self._entries.get(path[0], []) if len(path) > 1 else []
        if spans and isinstance(path[1], int) and path[1] < len(spans):
            start, end = spans[path[1]]
            if path[:2] not in self._spots:
                self._spots[path[:2]] = _spots(self._text[start.index : end], start.column)
            mark = _mark(self._spots[path[:2]], path[2:], key)
            return self._source.place(start.line + mark.line, mark.column)
        if () not in self._spots:
            self._spots[()] = _spots(self._text, 0)
        return _place(self._source, _mark(self._spots[()], path, key))


def _spots(text: str, indent: int) -> _Spot:
    events = iter(yaml.CBaseLoader(" " * indent + text).get_event, None)
    next(events), next(events)
    return _spot(next(events), events, {})


def _mark(spot: _Spot, path: Path, key: bool) -> Any:
    marked = spot
    for step in path:
        if isinstance(step, int):
            if isinstance(spot.content, list) and step < len(spot.content):
                spot = marked = spot.content[step]
        elif step != "dim" or isinstance(spot.content, dict):
            entries = spot.content if isinstance(spot.content, dict) else {}
            name = "options" if step not in entries and step.endswith("_options") else step
            if name not in entries:
                break
            named, spot = entries[name]
            marked = spot if isinstance(spot.content, str) and not key else named
    return marked.mark


def _spot(event: Any, events: Iterator[Any], anchors: dict[str, _Spot]) -> _Spot:
    """For text that has been parsed once already, and so needs no checks."""
    if type(event) is AliasEvent:
        return anchors[str(event.anchor)]
    content: Any = getattr(event, "value", "")
    if type(event) is not ScalarEvent:
        inner = takewhile(lambda e: type(e) not in (MappingEndEvent, SequenceEndEvent), events)
        content = [_spot(child, events, anchors) for child in inner]
    if type(event) is MappingStartEvent:
        pairs = zip(content[::2], content[1::2])
        content = {str(named.content): (named, value) for named, value in pairs}
        if "<<" in content:
            merged = content.pop("<<")[1]
            for part in merged.content if isinstance(merged.content, list) else [merged]:
                content = part.content | content if isinstance(part.content, dict) else content
    spot = _Spot(event.start_mark, content)
    if event.anchor:
        anchors[event.anchor] = spot
    return spot


def _place(source: Text, mark: Any) -> Place:
    return source.place(mark.line, mark.column)


class _Parser:
    """Builds the tree straight from libyaml's events, several times faster than yaml.load."""

    def __init__(self, source: Text, text: str, pieces: dict[str, Any]) -> None:
        self._source, self._pieces = source, pieces
        self._next: Any = yaml.CBaseLoader(text).get_event
        # Each anchor's value, with the number of nodes and levels that it unfolds to.
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._extents: dict[int, tuple[Any, int, int]] = {}
        self._growth = self.pieces_met = 0
        self._spans: dict[int, list[_Span]] = {}
        self._last_end: Any = None
        self.tree = tree = self._document()
        # An entry that uses an anchor cannot be read alone.
        lists = tree.items() if isinstance(tree, dict) and not self._anchors else ()
        self.entries = {key: self._spans.get(id(value), []) for key, value in lists}

    def _document(self) -> Any:
        self._next()
        if type(self._next()) is not DocumentStartEvent:
            return None
        tree = self._node(self._next(), 0)
        self._next()
        while type(event := self._next()) is DocumentStartEvent:
            if self._node(self._next(), 0) is not None:
                self._fail(event, "a second YAML document starts here; a file holds one")
            self._next()
        return tree

    def _node(self, event: Any, depth: int) -> Any:
        kind = type(event)
        if kind is AliasEvent:
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            self._fail(event, f"values nest more than {MAX_DEPTH} deep", "limit")
        value: Any
        if kind is MappingStartEvent:
            value = self._mapping(depth + 1)
        elif kind is SequenceStartEvent:
            value = self._sequence(depth + 1)
        else:
            value = Quoted(event.value) if event.style else _NULLS.get(event.value, event.value)
        if event.tag:
            value = self._tagged(event, value)
        if event.anchor:
            self._anchors[event.anchor] = (value, *self._extent(value))
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items: list[Any] = []
        spans = self._spans.setdefault(id(items), []) if depth == 2 else None
        next_event = self._next
        while (kind := type(event := next_event())) is not SequenceEndEvent:
            if kind is ScalarEvent and not (event.style or event.anchor or event.tag):
                items.append(None if (value := event.value) in _NULLS else value)
                continue
            bare = (
                kind is MappingStartEvent and not (event.anchor or event.tag) and depth < MAX_DEPTH
            )
            items.append(self._mapping(depth + 1) if bare else self._node(event, depth))
            if spans is not None and kind is MappingStartEvent and len(spans) + 1 == len(items):
                spans.append((event.start_mark, self._last_end.end_mark.index))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        next_event, pieces = self._next, self._pieces
        while (kind := type(named := next_event())) is not MappingEndEvent:
            if kind is ScalarEvent and not (named.tag or named.anchor):
                key = named.value
            elif kind is AliasEvent and type(rest := pieces.get(named.anchor)) is tuple:
                count = len(entries) + len(rest)
                entries.update(rest)
                # A repeated key leaves the piece unmet, and so the whole text is read again.
                self.pieces_met += len(entries) == count
                next_event()
                continue
            elif not isinstance(key := self._node(named, depth), str):
                self._fail(named, "a key must be a plain word")
            if key in entries:
                self._fail(named, f"the key {quoted(key)} is repeated", "repeated-key")
            kind = type(event := next_event())
            if kind is ScalarEvent and not (event.style or event.anchor or event.tag):
                value = event.value
                entries[key] = None if value in _NULLS else value
            elif kind is AliasEvent and event.anchor in pieces:
                entries[key] = pieces[event.anchor]
                self.pieces_met += 1
            else:
                entries[key] = self._node(event, depth)
            if key == "<<":
                merge = named
        self._last_end = named
        if "<<" in entries:
            merged = entries.pop("<<")
            for part in merged if isinstance(merged, list) else [merged]:
                if not isinstance(part, dict):
                    self._fail(merge, "only mappings can be merged with <<")
                entries = part | entries
        return entries

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            self._fail(event, f"no complete anchor &{event.anchor} comes before this alias")
        value, nodes, levels = self._anchors[event.anchor]
        self._growth += nodes
        if self._growth > MAX_ALIAS_GROWTH:
            self._fail(event, f"aliases unfold to more than {MAX_ALIAS_GROWTH:,} values", "limit")
        if depth + levels > MAX_DEPTH:
            self._fail(event, f"values nest more than {MAX_DEPTH} deep", "limit")
        return value

    def _extent(self, value: Any) -> tuple[int, int]:
        if not isinstance(value, dict | list):
            return 1 + len(value or "") // 64, 0
        if known := self._extents.get(id(value)):
            return known[1:]
        children = value.values() if isinstance(value, dict) else value
        nodes, levels = 1, 0
        for child_nodes, child_levels in map(self._extent, children):
            nodes, levels = nodes + child_nodes, max(levels, child_levels)
        self._extents[id(value)] = (value, nodes, levels + 1)
        return nodes, levels + 1

    def _tagged(self, event: Any, value: Any) -> Any:
        if event.tag in _PLAIN_TAGS:
            return value
        if type(event) is ScalarEvent:
            if event.tag == _STANDARD_TAG + "str":
                return Quoted(event.value)
            if event.tag == _STANDARD_TAG + "binary":
                try:
                    return Quoted(decode_text(binascii.a2b_base64(event.value)))
                except ValueError:
                    self._fail(event, "this !!binary value is not base64")
        self._fail(event, f"the tag {quoted(event.tag)} has no meaning here")

    def _fail(self, event: Any, message: str, code: str = "syntax") -> NoReturn:
        self._source.fail(_place(self._source, event.start_mark), code, message)
