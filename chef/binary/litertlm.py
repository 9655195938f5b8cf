"""The sections of a LiteRT-LM file, which a FlatBuffer near its start lists."""

from typing import NamedTuple

from chef.binary.flat_reader import FlatReader
from chef.errors import ChefError
from chef.schema.layout import Schema

_MAJOR_VERSION = 1
_HEADER_START = 32

_SCHEMA = Schema.outlined(
    {
        "Header": "system:Unread sections:Sections",
        "Sections": "listed:[Section]",
        "Section": "items:[Item] begin:uint64 end:uint64 kind:Kind",
        "Item": "key:string value:Value",
        "Text": "value:string",
        "Unread": "",
    }
    | {f"Number{tag}": "" for tag in range(1, 9)},
    {
        "Kind": "unknown binary deprecated model sentencepiece_tokenizer llm_metadata "
        "huggingface_tokenizer weights executor_metadata"
    },
    {"Value": " ".join([*(f"Number{tag}" for tag in range(1, 9)), "Text"])},
)


class Section(NamedTuple):
    """A model's name is its `model_type`; any other section is named for its kind."""

    name: str
    content: memoryview


def sections(data: memoryview) -> list[Section]:
    major, end = (int.from_bytes(data[a:b], "little") for a, b in ((8, 12), (24, _HEADER_START)))
    if not _HEADER_START + 4 <= end <= len(data):
        raise ChefError("its header is truncated or damaged")
    if major != _MAJOR_VERSION:
        raise ChefError(f"this is version {major} of LiteRT-LM; only {_MAJOR_VERSION} is known")
    header = FlatReader(data[_HEADER_START:end], _SCHEMA, drop_unknown=True).root("Header")
    found = []
    for section in header.get("sections", {}).get("listed", ()):
        begin, end, kind = section.get("begin", 0), section.get("end", 0), section.get("kind")
        if not begin <= end <= len(data):
            problem = f"a section reaches to byte {end:,} of {len(data):,}"
            raise ChefError(f"{problem}; the file is truncated or damaged")
        items = {
            item.get("key"): item.get("value", ("", {}))[1] for item in section.get("items", ())
        }
        own = items.get("model_type", {}).get("value") if kind == "model" else None
        found.append(
            Section(own or (kind if isinstance(kind, str) else "unknown"), data[begin:end])
        )
    return found
