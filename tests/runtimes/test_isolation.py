import os
import subprocess
import sys
import time

import pytest

import chef
from chef.runtimes.isolation import Isolated
from chef.runtimes.protocol import Call, RuntimeFaultError
from tests.runtimes.moody import Broken, Moody
from tests.support import ROOT


@pytest.fixture(scope="module")
def moody():
    with Isolated(Moody()) as isolated:
        yield isolated


def worker_of(isolated, order=b"work", **choices):
    return int(isolated.run(order, [Call([])], **choices)[0][0])


def eventually(condition):
    for _ in range(3000):
        if condition():
            return True
        time.sleep(0.01)
    return False


def has_ended(process):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True).stdout
    return state.strip()[:1] in (b"", b"Z")


@pytest.mark.parametrize(
    ("order", "kind", "message"),
    [
        (b"refuse", "refused", "Moody refuses it: no such operator (a word on standard output)"),
        (b"abort", "crashed", r"(Aborted): a word on standard output last words \x1b[2J"),
        (b"exit", "crashed", "Moody crashed (status 3)"),
    ],
)
def test_a_fault_costs_one_model(moody, order, kind, message):
    before = worker_of(moody)
    with pytest.raises(RuntimeFaultError) as caught:
        worker_of(moody, order)
    assert caught.value.kind == kind and message in str(caught.value)
    assert (worker_of(moody) == before) == (kind == "refused")


def test_a_hang_is_ended(moody, tmp_path):
    before = worker_of(moody)
    with pytest.raises(RuntimeFaultError, match="no answer in 0.1 s") as caught:
        worker_of(moody, f"hang {tmp_path}/ids".encode(), timeout=0.1)
    assert caught.value.kind == "hung" and has_ended(before) and worker_of(moody) != before


def test_damage_from_an_earlier_model_is_not_blamed_on_the_next(moody):
    poisoned = worker_of(moody, b"poison")
    assert worker_of(moody, b"poison") != poisoned
    with pytest.raises(RuntimeFaultError, match="crashed"):
        worker_of(moody, retry=False)


def test_a_runtime_that_does_not_start_is_no_fault_of_a_model():
    with Isolated(Broken()) as broken:
        for _ in range(2):
            with pytest.raises(chef.ChefError, match="does not start: a library is") as caught:
                worker_of(broken)
            assert not isinstance(caught.value, RuntimeFaultError)


def test_everything_ends_with_a_killed_parent(tmp_path):
    ids = tmp_path / "ids"
    script = (
        "from chef.runtimes.isolation import Isolated; from tests.runtimes.moody import Moody; "
        f"Isolated(Moody()).run(b'hang {ids}', [])"
    )
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT) as parent:
        started = eventually(lambda: ids.exists() and ids.read_text().endswith("\n"))
        parent.kill()
    assert started
    *processes, scratch = ids.read_text().split()
    assert eventually(lambda: all(map(has_ended, processes)))
    assert not os.path.exists(scratch)
