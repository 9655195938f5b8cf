import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import chef
from chef.cli import one
from tests.bindings import unpack
from tests.support import ROOT, run_litert

PAD, POOL = ROOT / "recipes/pad.recipe", ROOT / "recipes/max_pool.yaml"
WRONG_SHAPE = PAD.read_text().replace("dim: 6", "dim: 5")
TWO_INPUTS = """
operand: [{name: a, shape: [2]}, {name: b, shape: [2]}]
operation: [{type: Sub, input: [a, b], output: d}, {type: Neg, input: d, output: n}]
input: [a, b]
output: n
signature_def:
  signature_key: s
  inputs: [{name: second, tensor: a}, {name: first, tensor: b}]
  outputs: {name: result, tensor: n}
"""


def write(name, text):
    Path(name).write_text(text)
    return name


def test_cook_reverse_diff(tflchef):
    assert tflchef("cook", POOL, "-o", "m.tflite").output == ""
    assert tflchef("reverse", "m.tflite", "-o", "m.yaml").exit_code == 0
    assert tflchef("reverse", "m.tflite").stdout.startswith("operand {")
    assert tflchef("reverse", "--yaml", "m.tflite").stdout == Path("m.yaml").read_text()
    assert tflchef("convert", "m.tflite", "-o", "m.circle").exit_code == 0
    assert Path("m.circle").read_bytes()[4:8] == b"CIR0"
    assert tflchef("diff", "m.yaml", "m.circle").exit_code == 0
    result = tflchef("diff", "m.yaml", PAD, "--json")
    assert result.exit_code == 1 and json.loads(result.stdout)[0]["kind"]


@pytest.mark.parametrize("jobs", [1, 2])
def test_cook_into_a_folder_goes_on_after_a_failure(tflchef, jobs):
    result = tflchef("cook", PAD, write("bad.yaml", "x: ["), POOL, "-o", "out", "-j", jobs)
    assert result.exit_code == 1 and "bad.yaml:" in result.stderr and "1 of 3" in result.stderr
    assert sorted(path.name for path in Path("out").iterdir()) == ["max_pool.tflite", "pad.tflite"]
    assert tflchef("cook", PAD, "-o", "out", "--format", "circle").exit_code == 0
    assert Path("out/pad.circle").exists()


def test_two_recipes_cannot_share_a_name(tflchef):
    result = tflchef("cook", PAD, PAD.with_suffix(".yaml"), "-o", "out")
    assert result.exit_code == 1 and "same name" in result.stderr and not Path("out").exists()


def test_findings_are_printed_fatal_or_skipped(tflchef):
    write("r.recipe", WRONG_SHAPE)
    strict = tflchef("cook", "r.recipe", "-o", "m.tflite", "--strict")
    assert strict.exit_code == 1 and not Path("m.tflite").exists()
    lenient = tflchef("cook", "r.recipe", "-o", "m.tflite")
    assert lenient.exit_code == 0 and "shape-mismatch" in lenient.stderr
    assert tflchef("cook", "r.recipe", "-o", "m.tflite", "--no-check").output == ""
    assert tflchef("run", "m.tflite").exit_code == 1
    checked = tflchef("check", "r.recipe", "absent.yaml", PAD, "--json")
    found = [(f["file"], f["code"], f["line"]) for f in json.loads(checked.stdout)]
    assert checked.exit_code == 1
    assert found == [("r.recipe", "shape-mismatch", 17), ("absent.yaml", "unreadable", None)]


def test_warnings_fail_only_a_strict_check(tflchef):
    write("r.yaml", "operand: {name: a, shape: [2], filler: {tag: explicit, arg: 1}}")
    assert [tflchef("check", "r.yaml", *flag).exit_code for flag in ([], ["--strict"])] == [0, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        ["cook", PAD],
        ["cook", PAD, "-o", "m.tflite", "--format", "circle"],
        ["cook", PAD, POOL, "-o", "m.tflite"],
        ["cook", PAD, "-o", "m.yaml"],
        ["cook", PAD, "-o", "m.tflite", "--max-bytes", "lots"],
        ["reverse", PAD, "--weights", "file"],
        ["convert", PAD, "-o", "m.yaml"],
        ["extract", PAD, "-o", "m.tflite", "--ops", "a:b"],
        ["fixtures", PAD, "-o", "out", "--shard", "0/2"],
    ],
)
def test_wrong_usage_is_status_2(tflchef, arguments):
    assert tflchef(*arguments).exit_code == 2
    assert list(Path().iterdir()) == []


def test_no_command_overwrites_its_input(tflchef):
    shutil.copy(PAD, "r.recipe")
    tflchef("cook", PAD, "-o", "m.tflite")
    Path("link.tflite").symlink_to("m.tflite")
    for arguments in (
        ["cook", "m.tflite", "-o", "link.tflite"],
        ["reverse", "r.recipe", "-o", "r.recipe"],
        ["convert", "m.tflite", "-o", "./m.tflite"],
        ["extract", "m.tflite", "-o", "m.tflite", "--ops", "0"],
    ):
        result = tflchef(*arguments)
        assert result.exit_code == 1 and "is an input" in result.stderr


def test_max_bytes_can_be_lowered_and_raised(tflchef):
    write("r.yaml", "operand: {name: a, shape: [1024], filler: {tag: constant, arg: 1}}")
    codes = [
        tflchef("cook", "r.yaml", "-o", "m.tflite", "--max-bytes", n).exit_code
        for n in ("3K", "4K")
    ]
    assert codes == [1, 0]


def test_run_with_files_signatures_and_all_tensors(tflchef):
    write("r.yaml", TWO_INPUTS)
    np.save("a.npy", [5.0, 7.0])
    np.save("b.npy", np.float32([1, 2]))
    np.savez("in.npz", first=[1, 2], second=[5, 7])
    assert "[-4., -5.]" in tflchef("run", "-i", "a.npy", "b.npy", "r.yaml").stdout
    tflchef("run", "r.yaml", "-i", "in.npz", "--signature", "s", "-o", "out.npz")
    assert np.load("out.npz")["result"].tolist() == [-4, -5]
    tflchef("run", "r.yaml", "--all", "--seed", "3", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert list(saved) == ["a", "b", "d", "n"]
        expected = run_litert(chef.to_bytes(chef.load("r.yaml")), [saved["a"], saved["b"]])
        np.testing.assert_array_equal(saved["n"], expected[0])
    assert "takes 2 input(s)" in tflchef("run", "r.yaml", "-i", "a.npy").stderr
    assert "is an input" in tflchef("run", "r.yaml", "-i", "in.npz", "-o", "in.npz").stderr


def test_verify_reports_each_file(tflchef):
    result = tflchef("verify", PAD, write("bad.tflite", "junk"), "--json")
    assert result.exit_code == 1
    assert [report["ok"] for report in json.loads(result.stdout)] == [True, False]


def test_info_and_extract(tflchef):
    write("r.yaml", TWO_INPUTS)
    result = tflchef("extract", "r.yaml", "--inputs", "a", "b", "--outputs", "d", "-o", "part.yaml")
    assert result.stderr == "removed the signature 's'\n"
    assert (
        json.loads(tflchef("info", "part.yaml", "--json").stdout)["operators"][0]["type"] == "SUB"
    )
    assert tflchef("info", "part.yaml", "--mermaid").stdout.startswith("flowchart TD")


def test_ones_commands(tflchef):
    expected = chef.to_bytes(chef.load(PAD))
    assert tflchef(input=PAD.read_text()).stdout_bytes == expected
    assert tflchef(command=one.circlechef, input=PAD.read_text()).stdout_bytes[4:8] == b"CIR0"
    for cook, reverse, identifier in (
        (one.tflchef_file, one.tflchef_reverse, b"TFL3"),
        (one.circlechef_file, one.circlechef_reverse, b"CIR0"),
    ):
        assert tflchef(write("r.txt", WRONG_SHAPE), "model", command=cook).output == ""
        assert Path("model").read_bytes()[4:8] == identifier
        assert tflchef("model", "back", command=reverse).output == ""
        assert chef.diff("back", "r.txt") == []


def test_only_tflite2circle_sorts_by_signature_name(tflchef):
    tflchef("cook", write("r.yaml", TWO_INPUTS), "-o", "m.tflite")
    tflchef("convert", "m.tflite", "-o", "kept.circle")
    assert tflchef("m.tflite", "sorted.circle", command=one.tflite2circle).output == ""
    graphs = [
        unpack(Path(f"{name}.circle").read_bytes()).subgraphs[0] for name in ("kept", "sorted")
    ]
    assert [list(graph.inputs) for graph in graphs] == [[0, 1], [1, 0]]
