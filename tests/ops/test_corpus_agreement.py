import os
import re
import subprocess
import sys

import numpy as np
import pytest

import chef
from tests.generated import network
from tests.ops.differential import random_values
from tests.ops.weighted import seeded
from tests.support import ROOT, corpus, needs_corpus, run_litert


@needs_corpus
def test_large_models_agree_with_litert():
    """`python -m benchmarks.agreement` does the same for the whole corpus."""
    rows = [row for row in corpus("models") if row["litert_ref"] == "ok"]
    names = [row["file"] for row in rows if int(row["operators"]) >= 10]
    command = [sys.executable, "-m", "benchmarks.agreement", *names]
    # On a busy machine, BLAS threads mostly wait for each other.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    survey = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert survey.returncode == 0, survey.stdout + survey.stderr
    agreeing = re.search(r"or more operators: .*\((\d+) agrees", survey.stdout)
    assert int(agreeing[1]) >= len(names) - 2, survey.stdout


@needs_corpus
@pytest.mark.parametrize(
    "name",
    [
        "kws_ref_model",
        "model_ToyCar_quant_fullint_micro_intio",
        "pretrainedResnet_quant",
        "str_ww_ref_model",
        "vww_96_int8",
        "keyword_scrambled",
        "keyword_scrambled_8bit",
        "micro_speech_quantized",
        "hey_jarvis",
        "v2_okay_nabu",
    ],
)
def test_networks_agree_with_tflite_micro(name):
    path = next(row["path"] for row in corpus("models") if row["path"].stem == name)
    assert_agrees_with_tflite_micro(path.read_bytes(), seeded(name))


@pytest.mark.parametrize("seed", range(6))
def test_generated_networks_agree_with_tflite_micro(seed):
    assert_agrees_with_tflite_micro(network(seed, quantized=True), np.random.default_rng(seed))


@pytest.mark.parametrize("type", ["FLOAT32", "INT8"])
@pytest.mark.parametrize("seed", range(6))
def test_generated_networks_agree_with_litert(seed, type):
    content = network(seed, quantized=type == "INT8")
    x = random_values(np.random.default_rng(seed), type, (1, 12, 12, 3))
    assert {finding.code for finding in chef.check(content)} <= {"low-version"}
    ours = chef.Interpreter(chef.load(content)).run([x])
    for got, expected in zip(ours, run_litert(content, [x]), strict=True):
        assert len(np.unique(expected)) > 3
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def assert_agrees_with_tflite_micro(content, rng):
    runtime = pytest.importorskip("tflite_micro.python.tflite_micro.runtime")
    ours = chef.Interpreter(chef.load(content), arithmetic="tflm")
    micro = runtime.Interpreter.from_bytes(content, arena_size=1 << 22)
    tensor = ours.graph.tensors[ours.graph.inputs[0]]
    for _ in range(5):
        x = random_values(rng, tensor.type, tensor.shape)
        micro.set_input(x, 0)
        micro.invoke()
        np.testing.assert_array_equal(ours.run([x])[0], micro.get_output(0))
