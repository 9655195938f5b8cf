"""What only a real process shows: signals, pipes, full disks, imports and git."""

import os
import resource
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import chef
from chef import files
from tests.support import ROOT

COMMAND = [sys.executable, "-m", "chef"]
LARGE = "operand: {name: w, shape: [300000], filler: {tag: gaussian, arg: [0, 1]}}"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("large.yaml").write_text(LARGE)


def run(*arguments, **choices):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, **choices)


def test_a_full_disk_leaves_old_outputs_whole():
    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    old = {"m.tflite": "old", "m.yaml": "old recipe", "m.yaml.npz": "old weights"}
    for name, text in old.items():
        Path(name).write_text(text)
    for command, output in (("cook", "m.tflite"), ("reverse", "m.yaml")):
        result = run(command, "large.yaml", "-o", output, preexec_fn=small_disk)
        assert result.returncode == 1 and result.stderr.startswith(f"error: {output}")
    assert {p.name: p.read_text() for p in Path().iterdir()} == old | {"large.yaml": LARGE}


def test_an_interruption_leaves_no_temporary_file():
    def interrupted(file):
        file.write(b"half")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        files.write({"first": b"whole", "large.yaml": interrupted})
    assert {p.name: p.read_text() for p in Path().iterdir()} == {"large.yaml": LARGE}


def test_the_next_run_clears_what_a_killed_one_left():
    code = (
        "import os; from chef import files; files.write({'m': lambda _: os.kill(os.getpid(), 9)})"
    )
    subprocess.run([sys.executable, "-c", code])
    assert len(os.listdir()) == 2
    files.write({"m": b"whole"})
    assert sorted(os.listdir()) == ["large.yaml", "m"]


def test_a_hang_up_leaves_no_temporary_file():
    code = """
import signal
from chef import files
from chef.cli.common import running
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with running():
    files.write({'m': lambda _: signal.raise_signal(signal.SIGHUP)})"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 128 + signal.SIGHUP
    assert os.listdir() == ["large.yaml"]


def test_workers_die_with_their_parent():
    Path("sleepers.py").write_text("""
import os, time
from chef.parallel import mapped
def work(seconds):
    if seconds:
        print(flush=True)
    time.sleep(seconds)
if __name__ == "__main__":
    list(mapped(work, [0, 60, 60], 2))""")
    with subprocess.Popen([sys.executable, "sleepers.py"], stdout=subprocess.PIPE) as parent:
        parent.stdout.read(2)
        parent.kill()
        # The pipe ends only once the workers, which share it, are gone too.
        assert parent.communicate(timeout=30)[0] == b""


@pytest.mark.parametrize(
    ("descriptor", "arguments"),
    [(0, ["cook", "-", "-o", "m.tflite"]), (0, []), (1, ["info", "large.yaml"])],
)
def test_a_closed_standard_stream_is_one_error(descriptor, arguments):
    result = run(*arguments, preexec_fn=lambda: os.close(descriptor))
    assert result.returncode == 1 and result.stderr.endswith("put is closed\n")


def test_the_file_on_standard_input_is_not_replaced():
    Path("recipe").write_text(text := 'operand { name: "x" }')
    with open("recipe") as file:
        assert "is an input" in run("cook", "-", "-o", "recipe", stdin=file).stderr
    assert Path("recipe").read_text() == text


def test_a_closed_pipe_is_quiet():
    pipe = subprocess.PIPE
    with subprocess.Popen([*COMMAND, "reverse", "large.yaml"], stdout=pipe, stderr=pipe) as child:
        child.stdout.read(10)
        child.stdout.close()
        assert child.stderr.read() == b""


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_full_standard_output_is_one_error(unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [*COMMAND, "info", "large.yaml"], stdout=full, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr.count(b"\n")) == (1, 1)


def test_a_terabyte_is_refused_in_little_memory():
    Path("r.yaml").write_text(LARGE.replace("300000", "600000, 600000"))

    def one_gibibyte():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    result = run("cook", "r.yaml", "-o", "m.tflite", preexec_fn=one_gibibyte, env=environment)
    assert result.returncode == 1 and "[limit]" in result.stderr


@pytest.mark.parametrize("statement", ["import chef.fixtures.plugin", "import chef.cli.main"])
def test_help_and_the_plugin_import_nothing_heavy(statement):
    code = f"{statement}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "yaml", "flatbuffers", "google.protobuf"} & set(loaded)


@pytest.mark.skipif(not shutil.which("git"), reason="git is absent")
def test_git_shows_a_changed_model_as_a_recipe():
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        return subprocess.check_output(["git", *identity, *arguments], text=True)

    git("init", "-q")
    git("config", "diff.tflchef.textconv", f"{' '.join(COMMAND)} reverse --yaml --weights digest")
    Path(".gitattributes").write_text("*.tflite diff=tflchef\n")
    chef.save(chef.from_recipe(LARGE), "m.tflite")
    git("add", "m.tflite")
    git("commit", "-qm", "Add a model")
    chef.save(chef.from_recipe(LARGE, seed=1), "m.tflite")
    changed = [line for line in git("diff").splitlines() if line[:2] in ("+ ", "- ")]
    assert len(changed) == 2 and all("shape: [300000], stored: w-" in line for line in changed)
