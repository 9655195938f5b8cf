import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

import chef

SUITE = """
name: pool
matrix:
  op: [MaxPool2D, AveragePool2D]
  size: [1, 2, 3, 4, 5]
  depth: [1, 2]
recipe:
  operand: {name: x, type: INT8, shape: [1, 5, 5, $depth], quant: {scale: 1, zero_point: 0}}
  operation: {type: $op, input: x, output: y, options: {padding: SAME, filter_width: $size}}
  input: x
  output: y
"""
RUNTIME = """
import os, time
import chef

def load(content):
    model = chef.load(content)
    operator, depth = model.graphs[0].operators[0], model.graphs[0].tensors[0].shape[3]
    case = operator.type[:3], operator.options.filter_width, depth
    if case == ("MAX", 3, 1):
        os.abort()
    if case == ("MAX", 4, 1) and os.path.exists("hang"):
        time.sleep(100)
    if case[1] == 5:
        raise NotImplementedError("<too> wide")
    run = chef.Interpreter(model).run
    return lambda inputs: [y ^ 2 if case[:2] == ("AVE", 2) else y for y in run(inputs)]

loaded = []

def leaky(content):
    loaded.append(content)
    run = chef.Interpreter(chef.load(content)).run
    return lambda inputs: [y ^ (len(loaded) == 2) for y in run(inputs)]

def spoiling(content):
    loaded.append(chef.load(content).graphs[0].operators[0].options.filter_width)
    run = chef.Interpreter(chef.load(content)).run
    return lambda inputs: [y ^ (2 in loaded) for y in run(inputs)]

def none(content):
    return lambda inputs: [None]

def nothing(content):
    raise NotImplementedError
"""
COMMAND = ("test", "suite.yaml", "--on", "python:mine:load")


@pytest.fixture(autouse=True)
def files(tflchef):
    Path("suite.yaml").write_text(SUITE)
    Path("mine.py").write_text(RUNTIME)


def test_each_trouble_costs_one_case(tflchef):
    Path("hang").touch()
    result = tflchef(*COMMAND, "--json", "--junit", "out.xml", "--timeout", "1", "-j", "2")
    statuses = {
        tuple(c["params"].values()): c["status"] for c in json.loads(result.stdout)["cases"]
    }
    troubles = {case: status for case, status in statuses.items() if status != "passed"}
    assert result.exit_code == 1 and len(statuses) == 20
    assert troubles == {
        **{("MaxPool2D", size, 1): "crashed" for size in (3, 4)},
        **{("AveragePool2D", 2, depth): "failed" for depth in (1, 2)},
        **{(op, 5, n): "unsupported" for op in ("MaxPool2D", "AveragePool2D") for n in (1, 2)},
    }
    suite = ElementTree.parse("out.xml").find("testsuite")
    counts = [suite.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == ["20", "2", "2", "4"]
    assert "<too> wide" in suite.find("testcase/skipped").get("message")


def test_the_summary_leads_to_one_case_and_its_recipe(tflchef):
    said = tflchef(*COMMAND, "--seed", "5", "--write-known", "known.txt").stdout
    assert "AVERAGE_POOL_2D: 2 failed\n  all have: size=2\n" in said
    assert "by at most 2 steps" in said and "13 passed, 2 failed, 1 crashed, 4 unsupported" in said
    repeat, shrink = (
        shlex.split(said.partition(f"{word}: tflchef ")[2].splitlines()[0])
        for word in ("repeat", "shrink")
    )
    again = tflchef(*repeat).stdout
    assert again.splitlines()[3] in said and "1 failed (nothing passed)" in again
    assert tflchef(*shrink).exit_code == 0
    graph = chef.load("bug.yaml").graphs[0]
    assert (graph.tensors[0].shape, graph.operators[0].options.filter_width) == ((1, 1, 1, 1), 2)
    assert len(Path("known.txt").read_text().splitlines()) == 3


def test_known_failures_and_tolerances(runtime):
    with chef.open_runtime("python:mine:load") as mine:
        Path("known.txt").write_bytes(b"\xef\xbb\xbfpool-Max*  # aborts\r\n\r\n*Pool2D-2-*\r\n")
        assert chef.test("suite.yaml", mine, known="known.txt")
        assert not chef.test("suite.yaml", mine, known=["pool-Max*"])
        averages = {"cases": ["*Average*"]}
        assert chef.test("suite.yaml", mine, steps=2, **averages)
        assert chef.test("suite.yaml", mine, steps=1, **averages).counts["failed"] == 2
        shards = [chef.test("suite.yaml", mine, shard=(i, 3), **averages).cases for i in (1, 2, 3)]
        assert len({case.name for cases in shards for case in cases}) == sum(map(len, shards)) == 10
        with pytest.raises(chef.ChefError, match="no case is named 'pol'"):
            chef.test("suite.yaml", mine, cases=["pol"])


def test_a_run_in_which_nothing_passes_fails(tflchef):
    result = tflchef("test", "suite.yaml", "--on", "python:mine:nothing", "--junit", "out.xml")
    assert result.exit_code == 1 and "20 unsupported (nothing passed)" in result.stdout
    assert ElementTree.parse("out.xml").getroot().get("failures") == "1"
    result = tflchef("test", "suite.yaml", "--on", "python:mine:absent")
    assert result.exit_code == 1 and "does not start" in result.stderr and not result.stdout


def test_a_folder_against_dumps(tflchef):
    tflchef("fixtures", "suite.yaml", "-o", "fx", "--emit", "bin", "--shard", "1/10")
    assert chef.test("fx", "dumps:fx").counts["passed"] == 2
    next(Path("fx").rglob("output0.bin")).write_bytes(bytes(25))
    assert chef.test("fx", "dumps:fx").counts["failed"] == 1


def test_a_wrong_result_fails_even_if_a_new_process_gets_it_right():
    report = chef.test("suite.yaml", "python:mine:leaky", cases="pool-Max*-1-?-*")
    assert [case.status for case in report.cases] == ["passed", "failed"]
    assert "a new process gets it right" in report.cases[1].detail


def test_a_failure_does_not_spoil_the_cases_after_it():
    report = chef.test("suite.yaml", "python:mine:spoiling", cases="pool-Max*-[123]-1-*")
    assert [case.status for case in report.cases] == ["passed", "failed", "passed"]


def test_an_output_that_is_no_array_is_named_by_its_type():
    case = chef.test("suite.yaml", "python:mine:none", cases="pool-Max*-1-1-*").cases[0]
    assert case.detail.endswith("its type is NoneType, not int8")


def test_two_reports_cannot_share_a_file(tflchef):
    assert tflchef(*COMMAND, "--junit", "a", "--write-known", "./a").exit_code == 2


@pytest.mark.parametrize("path", ["no/such.xml", "suite.yaml"])
def test_a_report_that_cannot_be_written_is_refused_before_the_run(tflchef, path):
    result = tflchef(*COMMAND, "--junit", path)
    assert (result.exit_code, result.stdout) == (1, "") and path in result.stderr
