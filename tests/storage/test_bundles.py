import io
import struct
import zipfile
from pathlib import Path

import flatbuffers
import pytest

import chef
from tests.support import ROOT, SHARED, needs_corpus

POOL, PAD = (chef.to_bytes(chef.load(ROOT / f"recipes/{n}.yaml")) for n in ("max_pool", "pad"))


def zipped(members, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def litertlm(sections):
    """Each section is its kind's number, its `model_type` or None, and its bytes."""
    builder = flatbuffers.Builder()

    def table(*slots):
        builder.StartObject(len(slots))
        for slot, (kind, value) in enumerate(slots):
            getattr(builder, f"Prepend{kind}Slot")(slot, value, 0)
        return builder.EndObject()

    def vector(tables):
        builder.StartVector(4, len(tables), 4)
        for offset in reversed(tables):
            builder.PrependUOffsetTRelative(offset)
        return "UOffsetTRelative", builder.EndVector()

    def item(key, value):
        key, value = (("UOffsetTRelative", builder.CreateString(text)) for text in (key, value))
        return table(key, ("Uint8", 9), ("UOffsetTRelative", table(value)))

    listed = []
    for n, (kind, name, content) in enumerate(sections, 1):
        items = vector([item("model_type", name)] if name else [])
        span = ("Uint64", n << 14), ("Uint64", (n << 14) + len(content))
        listed.append(table(items, *span, ("Uint8", kind)))
    builder.Finish(table(("Uint8", 0), ("UOffsetTRelative", table(vector(listed)))))
    header = bytes(builder.Output())
    start = b"LITERTLM" + struct.pack("<4IQ", 1, 5, 0, 0, 32 + len(header)) + header
    return b"".join(part.ljust(1 << 14, b"\0") for part in [start, *(s[2] for s in sections)])


@pytest.mark.parametrize(
    "content",
    [
        zipped({"labels.txt": "cat", "m.tflite": POOL}),
        b"\0\0" + zipped({"folder/TF_LITE_MODEL": POOL}, zipfile.ZIP_DEFLATED),
        zipped({"inner.task": zipped({"m.tflite": POOL})}),
        litertlm([(4, None, b"words"), (3, "tf_lite_decode", POOL)]),
    ],
    ids=["zip", "padded", "nested", "litertlm"],
)
def test_one_model_needs_no_member(content, tflchef):
    Path("b.task").write_bytes(content)
    assert chef.to_bytes(chef.load("b.task")) == chef.to_bytes(chef.load(content)) == POOL
    for command in ("info", "check", "verify", "run", "reverse"):
        assert tflchef(command, "b.task").exit_code == 0


def test_several_models_are_chosen_by_name(tflchef):
    Path("b.zip").write_bytes(zipped({"a/pool.tflite": POOL, "pad.tflite": PAD, "x.txt": "x"}))
    Path("b.litertlm").write_bytes(litertlm([(3, "same", POOL), (3, "same", PAD)]))
    for name in ("b.zip:a/pool.tflite", "b.zip:pool.tflite", "b.litertlm:same"):
        assert chef.to_bytes(chef.load(name)) == POOL
    assert chef.to_bytes(chef.load("b.litertlm:same-2")) == PAD
    assert tflchef("cook", "b.zip:pad.tflite", "-o", "out").exit_code == 0
    assert Path("out/pad.tflite").read_bytes() == PAD
    for name, cause in {
        "b.zip": "holds 2 models.*as in b.zip:a/pool.tflite",
        "b.zip:pat.tflite": "did you mean 'pad.tflite'",
        "b.zip:x.txt": "is not a TFLite",
        "out/pad.tflite:x": "is no bundle",
    }.items():
        with pytest.raises(chef.ChefError, match=cause):
            chef.load(name)


def test_a_bundle_is_never_replaced(tflchef):
    Path("b.task").write_bytes(content := zipped({"m.tflite": POOL}))
    for command in ("cook", "convert", "reverse", "extract"):
        assert tflchef(command, ROOT / "recipes/pad.yaml", "-o", "b.task").exit_code == 2
    Path("plain").write_bytes(content)
    for command, output in (("convert", "b.task:m.tflite"), ("reverse", "plain")):
        assert "bundle" in tflchef(command, ROOT / "recipes/pad.yaml", "-o", output).stderr
    assert [path.read_bytes() for path in Path().iterdir()] == [content] * 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"m.tflite": POOL})[:-30], "not a whole zip"),
        (zipped({"m.tflite": POOL}).replace(b"main", b"mail"), "damaged|not a whole"),
        (zipped({"x.txt": "x"}), "holds no .* it has 'x.txt'"),
        (zipped({"m.tflite": POOL + bytes(1 << 20)}, zipfile.ZIP_DEFLATED), "--max-bytes"),
        (litertlm([(3, None, POOL)])[:16400], "truncated"),
        (b"LITERTLM", "truncated"),
        (zipped({"a.task": zipped({"a.tflite": POOL}), "b.tflite": PAD})[:-200], "not a whole"),
        (zipped({"a.tflite": POOL + zipped({}), "b.tflite": PAD})[:-200], "not a whole"),
        (zipped({}), "holds no"),
    ],
    ids=range(9),
)
def test_bad_bundles(content, cause):
    with pytest.raises(chef.ChefError, match=cause):
        chef.load(content, max_bytes=1 << 19)


@needs_corpus
def test_real_bundles():
    modern = SHARED / "corpus/modern"
    assert chef.diff(modern / "llama_dyn8.litertlm", modern / "llama_dyn8.tflite") == []
    assert chef.diff(f"{modern}/bundle.task:embedder.tflite", modern / "keras_f32.tflite") == []
