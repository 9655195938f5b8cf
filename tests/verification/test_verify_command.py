import json
from pathlib import Path

UNRUNNABLE = """
operand: [{name: x, shape: [1, 4]}, {name: z, shape: [1, 3]}, {name: y, shape: [1, 4]}]
operation: {type: Add, input: [x, z], output: y}
input: [x, z]
output: y
"""
TILE = """
operand:
- {name: c, shape: [10, 10], filler: {tag: constant, arg: 1}}
- {name: m, type: INT32, data: [1000, 1000]}
- {name: x, shape: [1]}
operation: [{type: Tile, input: [c, m], output: t}, {type: Shape, input: t, output: y}]
input: x
output: y
"""
SOFTMAX = """
operand: {name: x, shape: [1, 4]}
operation: {type: Softmax, input: x, output: y}
input: x
output: y
"""


def test_comparing_nothing_is_a_failure(tflchef):
    Path("m.yaml").write_text(UNRUNNABLE)
    result = tflchef("verify", "m.yaml", "--against", "litert")
    assert result.exit_code == 1
    assert "LiteRT: not run: LiteRT refuses it" in result.stdout
    assert "not broadcastable" in result.stdout


def test_strict_needs_every_step(tflchef):
    Path("m.yaml").write_text(UNRUNNABLE)
    Path("fine.yaml").write_text(SOFTMAX)
    assert tflchef("verify", "m.yaml").exit_code == 0
    assert tflchef("verify", "fine.yaml", "--strict").exit_code == 0
    result = tflchef("verify", "m.yaml", "--strict")
    assert result.exit_code == 1 and "FAILED: a step was not run" in result.stdout


def test_findings_are_those_of_cook(tflchef):
    for recipe, code in ((SOFTMAX, "softmax-beta"), (UNRUNNABLE, "invalid-operator")):
        Path("m.yaml").write_text(recipe)
        said = tflchef("verify", "m.yaml").stderr
        assert said and said == tflchef("cook", "m.yaml", "-o", "m.tflite").stderr
        assert said == tflchef("run", "m.yaml").stderr
        (report,) = json.loads(tflchef("verify", "m.yaml", "--json").stdout)
        assert [finding["code"] for finding in report["findings"]] == [code]


def test_the_memory_limit_refuses_as_in_run(tflchef):
    Path("m.yaml").write_text(TILE)
    result = tflchef("verify", "m.yaml", "--max-bytes", "1M")
    assert result.exit_code == 1 and "over the limit" in result.stderr
    assert result.stderr == tflchef("run", "m.yaml", "--max-bytes", "1M").stderr
