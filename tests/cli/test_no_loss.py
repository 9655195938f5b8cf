"""No command or call destroys data that it was not asked to replace."""

import gc
import gzip
import os
import shutil
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest

import chef
from chef import files
from chef.cli import one
from chef.model.bulk import bulk_work
from chef.values.array_files import npz_key, write_npz

RECIPE = "operand: {name: w, shape: [%d], filler: {tag: gaussian, arg: [0, 1]}}"


@pytest.fixture(autouse=True)
def models(tflchef):
    for seed, name in enumerate(("a.tflite", "b.tflite")):
        chef.save(chef.from_recipe(RECIPE % 100, seed=seed), name)


def cooks_to(recipe, model):
    return chef.to_bytes(chef.load(recipe)) == Path(model).read_bytes()


def weights_files():
    return sorted(str(path) for path in Path().rglob("*.npz"))


@pytest.mark.parametrize("name", ["big.tflite", "big.yaml"])
def test_a_loaded_model_owes_nothing_to_its_files(name):
    chef.save(chef.from_recipe(RECIPE % 300_000), name)
    model = chef.load(name)
    before = chef.to_bytes(model)
    for path in Path().glob("big.*"):
        with open(path, "r+b") as file:
            file.write(bytes(path.stat().st_size))
    assert chef.to_bytes(model) == before
    with open(name, "wb") as file:
        file.write(chef.to_bytes(model))
    assert Path(name).read_bytes() == before


def test_a_loaded_model_shares_the_caller_s_buffer_only_on_request():
    content = bytearray(Path("a.tflite").read_bytes())
    own, shared = chef.load(content), chef.load(content, mapped=True)
    content[:] = bytes(len(content))
    assert chef.diff(own, "a.tflite") == [] and not shared.graphs[0].tensors[0].data.any()


def test_an_unrelated_npz_is_kept(tflchef):
    np.savez("resnet.npz", mine=[1])
    for model in ("a.tflite", "b.tflite"):
        assert tflchef("reverse", model, "-o", "resnet").exit_code == 0
        assert cooks_to("resnet", model) and len(weights_files()) == 2
    assert list(np.load("resnet.npz")) == ["mine"]


@pytest.mark.parametrize("keep", [os.rename, shutil.copy])
@pytest.mark.parametrize("name", ["m.yaml", "mü 1.recipe"])
def test_a_renamed_or_copied_recipe_keeps_its_weights(tflchef, keep, name):
    tflchef("reverse", "a.tflite", "-o", name)
    keep(name, f"v1 {name}")
    tflchef("reverse", "b.tflite", "-o", name)
    assert cooks_to(f"v1 {name}", "a.tflite") and cooks_to(name, "b.tflite")


def test_a_recipe_s_own_weights_are_replaced_even_after_a_kill(tflchef):
    tflchef("reverse", "a.tflite", "-o", "m.yaml")
    os.remove("m.yaml")  # as if the run had died between its two files
    for model in ("a.tflite", "b.tflite"):
        tflchef("reverse", model, "-o", "m.yaml")
        assert cooks_to("m.yaml", model) and weights_files() == ["m.yaml.npz"]


def test_weights_lie_beside_the_recipe_that_a_link_leads_to(tflchef):
    os.mkdir("other")
    tflchef("reverse", "a.tflite", "-o", "other/real.yaml")
    os.symlink("other/real.yaml", "link.yaml")
    tflchef("reverse", "b.tflite", "-o", "link.yaml")
    assert cooks_to("other/real.yaml", "b.tflite") and cooks_to("link.yaml", "b.tflite")
    assert weights_files() == ["other/real.yaml.npz"]


def test_real_weights_beside_a_recipe_for_sharing_are_removed_or_reported(tflchef):
    tflchef("reverse", "a.tflite", "-o", "r.yaml")
    result = tflchef("reverse", "a.tflite", "-o", "r.yaml", "--weights", "random")
    assert weights_files() == [] and "real weights" not in result.stderr
    tflchef("reverse", "a.tflite", "-o", "r.yaml")
    shutil.copy("r.yaml", "r.yaml.bak")
    result = tflchef("reverse", "a.tflite", "-o", "r.yaml", "--weights", "random")
    assert "r.yaml.npz may hold real weights" in result.stderr and len(weights_files()) == 1


def test_swapped_arguments_replace_nothing(tflchef):
    tflchef("reverse", "a.tflite", "-o", "a.recipe")
    tflchef("reverse", "b.tflite", "-o", "b.recipe")
    tflchef("convert", "a.tflite", "-o", "a.circle")
    shutil.copy("a.tflite", "model")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command, *arguments in (
        (one.tflchef_reverse, "a.recipe", "b.tflite"),
        (one.tflchef_reverse, "a.recipe", "model"),
        (one.tflchef_file, "a.recipe", "b.recipe"),
        (one.tflchef_file, "a.recipe", "a.recipe.npz"),
        (one.tflite2circle, "a.circle", "b.tflite"),
    ):
        assert tflchef(*arguments, command=command).exit_code != 0
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_read_only_output_is_refused(tflchef):
    os.chmod("b.tflite", 0o444)
    result = tflchef("cook", "a.tflite", "-o", "b.tflite")
    assert "b.tflite is read-only" in result.stderr and chef.diff("a.tflite", "b.tflite")


def test_an_open_descriptor_is_appended_to_with_the_weights_inline():
    Path("log").write_text("# earlier\n")
    with open("log", "a") as log:
        chef.save(chef.load("a.tflite"), f"/dev/fd/{log.fileno()}")
    assert Path("log").read_text().startswith("# earlier\noperand") and cooks_to("log", "a.tflite")


def test_a_part_is_a_model_or_a_recipe_only_by_a_known_extension(tflchef):
    Path("r.yaml").write_text(
        "{operand: {name: x, shape: [2]}, operation: {type: Neg, input: x, output: y}, input: x}"
    )
    assert tflchef("extract", "r.yaml", "--ops", 0, "-o", "part.bin").exit_code == 2
    tflchef("extract", "r.yaml", "--ops", 0, "-o", "part.lite")
    assert Path("part.lite").read_bytes()[4:8] == b"TFL3"


def test_writers_of_one_file_take_turns():
    def write(byte):
        for _ in range(20):
            files.write({"shared": [byte * 10_000] * 3})
            seen.append(Path("shared").read_bytes())

    seen = []
    threads = [threading.Thread(target=write, args=[byte]) for byte in (b"a", b"b", b"c")]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert len(seen) == 60 and set(seen) <= {byte * 30_000 for byte in (b"a", b"b", b"c")}
    assert not list(Path().glob(".*"))


def test_misplaced_arguments_work_or_are_named():
    model = chef.load("a.tflite")
    for call in (
        lambda: chef.save("m.tflite", model),
        lambda: chef.save(model, 7),
        lambda: chef.save(model, "a\0b.tflite"),
        lambda: chef.load("a\0b.tflite"),
        lambda: chef.to_bytes("a.tflite"),
        lambda: chef.to_recipe("a.tflite"),
        lambda: chef.edit(model, shape=[1]),
        lambda: chef.edit(model, rename=["w"]),
        lambda: chef.edit(model, add_output=1.5),
        lambda: chef.extract(model, ops=(0, 1)),
        lambda: chef.Builder("a.tflite"),
        lambda: chef.Builder().input("x", "FLOAT32", 3),
        lambda: chef.from_recipe(Path("r.yaml")),
    ):
        with pytest.raises(chef.ChefError):
            call()
    os.mkdir("data")
    np.save("data/w.npy", np.float32([1, 2]))
    recipe = "operand: {name: w, filler: {tag: file, arg: %s}}"
    for folder in (Path("data"), os.path.abspath("data")):
        cooked = chef.from_recipe(recipe % "w.npy", name="sub/r", data_dirs=folder)
        assert cooked.graphs[0].tensors[0].data.tolist() == [1, 2]
        with pytest.raises(chef.ChefError, match="outside"):
            chef.from_recipe(recipe % os.path.abspath("a.tflite"), name="sub/r", data_dirs=folder)


def test_a_load_that_another_thread_s_end_overtakes_leaves_the_collector_on(monkeypatch):
    first = bulk_work("first")
    first.__enter__()

    def found_off_as_the_first_ends():
        first.__exit__(None, None, None)
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", found_off_as_the_first_ends)
        with bulk_work("second"):
            pass
    enabled = gc.isenabled()
    gc.enable()
    assert enabled


def test_any_tensor_name_gets_its_own_npz_entry():
    names = ["é/x:0", "a\0b", "a\0c", "\udcff", "\udcfe", "n" * 70_000, "n" * 70_001]
    with open("t.npz", "wb") as file:
        write_npz({name: np.int32([i]) for i, name in enumerate(names)}, file)
    with np.load("t.npz") as saved:
        assert [saved[npz_key(name)][0] for name in names] == list(range(7))
        assert saved.files[0] == names[0]


@pytest.mark.parametrize("name", ["m.tflite.gz", "m.tflite", "m.yaml"])
def test_a_gzip_file_is_named_as_such(name):
    Path(name).write_bytes(gzip.compress(Path("a.tflite").read_bytes()))
    with pytest.raises(chef.ChefError, match="gzip"):
        chef.load(name)


@pytest.mark.parametrize(("mode", "kind"), [("w", "tar"), ("w:xz", "xz"), ("w:bz2", "bzip2")])
def test_other_packings_are_named(mode, kind):
    with tarfile.open("packed", mode) as archive:
        archive.add("a.tflite")
    with pytest.raises(chef.ChefError, match=f"{kind} file; unpack"):
        chef.load("packed")


def test_a_json_recipe_is_read():
    Path("r.json").write_text('{"operand": [{"name": "w", "data": [1.5, 2]}]}')
    assert chef.load("r.json").graphs[0].tensors[0].data.tolist() == [1.5, 2]
