"""python:, exec: and dumps:, which users supply."""

from pathlib import Path

import numpy as np
import pytest

import chef
from chef.runtimes.protocol import Call, RuntimeFaultError
from tests.runtimes.test_adapters import ADD, listed

CALL = Call([np.float32([1, 2]), np.float32([10, 20])])


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def fault_of(running, *calls):
    with pytest.raises(RuntimeFaultError) as caught:
        running.run(chef.from_recipe(ADD), calls or [CALL])
    return caught.value.kind, str(caught.value)


def test_a_program_s_files_and_statuses():
    script = Path("my script.sh")
    with chef.open_runtime("exec:sh 'my script.sh' {inputs} {outputs} --in={inputs}") as running:
        script.write_text('cp "$2" "$3"; cp "$1" "$4"; test "$5" = "--in=$1,$2"')
        assert listed(running.run(chef.from_recipe(ADD), [CALL])) == [[[10, 20], [1, 2]]]
        for text, kind, said in (
            ("true", "failed", "output0.bin was not written"),
            ('echo > "$3"', "failed", "holds 1 bytes, but FLOAT32 [2] needs 8"),
            ("echo no kernel; exit 77", "refused", "no kernel"),
            ("exit 3", "crashed", "status 3"),
        ):
            script.write_text(text)
            found = fault_of(running)
            assert found[0] == kind and said in found[1]
        assert "keeps no state" in fault_of(running, CALL, CALL)[1]


def test_a_function_s_mistakes_are_named():
    Path("mine.py").write_text(
        "def load(content):\n    return lambda xs: [xs[0]] if xs[0][0] == 1 else {}['key']\n"
    )
    with chef.open_runtime("python:mine:load") as running:
        assert fault_of(running) == ("failed", "python:mine:load gave 1 output(s), not a list of 2")
        kind, said = fault_of(running, Call(CALL.inputs[::-1]))
        assert kind == "crashed" and "KeyError: 'key' (mine.py, line 2)" in said
    with pytest.raises(chef.ChefError, match="top level of a module"):
        chef.open_runtime(lambda content: None)


def test_dumps_by_name_and_by_position():
    np.save("gap.npy", np.float32([5, 6]))
    np.float32([7, 8]).tofile("output1.bin")
    with chef.open_runtime("dumps:.") as running:
        assert listed(running.run(chef.from_recipe(ADD), [CALL])) == [[[5, 6], [7, 8]]]


@pytest.mark.parametrize("key", ["on", "against", "runtime", "arithmetic"])
def test_no_suite_can_name_a_runtime(key, tflchef):
    Path("add.yaml").write_text(ADD)
    Path("suite.yaml").write_text(f"recipes: add.yaml\n'{key}': 'exec:touch ran'")
    assert tflchef("test", "suite.yaml", "--on", "dumps:.").stderr.startswith("suite.yaml:2:")
    assert not Path("ran").exists()
