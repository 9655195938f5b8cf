import struct

import pytest

import chef
from chef.binary import flat_reader
from tests.bindings import make, model_of, pack
from tests.support import ROOT

GOOD = chef.to_bytes(chef.load(ROOT / "recipes/pad.yaml"))


def test_every_truncation_is_refused():
    for length in range(len(GOOD) - 3):
        with pytest.raises(chef.ChefError, match="truncated|not a TFLite"):
            chef.load(GOOD[:length])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"\x89PNG\r\n\x1a\n" * 9, "not a TFLite or Circle model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (pack(model_of([make("Tensor", name="w", buffer=4)])), "tensor 'w' uses buffer 4"),
        (pack(model_of([], [make("Operator", opcodeIndex=2)])), "uses code 2"),
        (pack(model_of(buffers=[make("Buffer", offset=99, size=2**40)])), "truncated"),
    ],
)
def test_error_names_file_and_cause(content, cause, tmp_path):
    (tmp_path / "bad.tflite").write_bytes(content)
    with pytest.raises(chef.ChefError, match=f"bad.tflite: .*{cause}"):
        chef.load(tmp_path / "bad.tflite")


def test_shared_tables_cannot_unfold_without_bound():
    class Repeated:
        """Packs its table once, however often it is listed."""

        def __init__(self, table):
            self.table, self.offset = table, None

        def Pack(self, builder):
            self.offset = self.offset or self.table.Pack(builder)
            return self.offset

    graph = make("SubGraph", tensors=[Repeated(make("Tensor"))] * 5000)
    with pytest.raises(chef.ChefError, match="unfold"):
        chef.load(pack(model_of(subgraphs=[Repeated(graph)] * 5000)))


def test_table_count_is_limited(monkeypatch):
    monkeypatch.setattr(flat_reader, "MAX_TABLES", 3)
    with pytest.raises(chef.ChefError, match="more than 3 tables"):
        chef.load(GOOD)


def test_root_offset_outside_the_file():
    with pytest.raises(chef.ChefError, match="truncated or damaged"):
        chef.load(struct.pack("<I", 2**32 - 1) + GOOD[4:])


def test_values_that_a_field_cannot_hold_are_named():
    model = chef.load(ROOT / "recipes/max_pool.yaml")
    model.graphs[0].operators[0].options.stride_w = 2**40
    model.graphs[0].tensors[0].shape = ("a",)
    with pytest.raises(chef.ChefError, match="(?s)stride_w cannot hold.*shape cannot hold"):
        chef.to_bytes(model)
