import pytest

import chef
from chef.analysis.numbered import compressed_tensors, metadata_findings, scale_findings
from tests.bindings import unpack
from tests.model import subjects
from tests.model.subjects import BLOCKWISE, BRANCHING, CHAIN
from tests.support import SHARED, needs_corpus


def said(findings):
    return "\n".join(f"{finding.severity}: {finding.message}" for finding in findings)


@pytest.mark.parametrize("spelling", ["yaml", "text"])
def test_scales_follow_their_operand(spelling):
    text = chef.to_recipe(chef.from_recipe(BLOCKWISE), spelling)
    assert "scales: w_scales" in text.replace('"', "") and "zero_points" not in text
    if spelling == "yaml":
        text = text.replace("operand:", "operand:\n  - {name: first}")
    else:
        text = 'operand { name: "first" }' + text
    model = chef.from_recipe(text, spelling)
    details = unpack(chef.to_bytes(model)).subgraphs[0].tensors[2].quantization.details
    assert (details.scales, details.zeroPoints, said(scale_findings(model))) == (4, -1, "")


@pytest.mark.parametrize(
    ("name", "details", "positions"),
    [("s", "scales: 1", (1, 0)), ("s", "zero_points: -1", (0, -1)), ("'0'", "scales: 1", (1, 0))],
)
def test_scales_by_position(name, details, positions):
    text = f"operand: [{{name: w, quant: {{blockwise: {{{details}}}}}}}, {{name: {name}}}]"
    model = chef.from_recipe(text)
    for cooked in (model, chef.from_recipe(chef.to_recipe(model))):
        assert tuple(cooked.graphs[0].tensors[0].quant.scale_tensors().values()) == positions


@pytest.mark.parametrize(
    ("details", "cause"),
    [
        ("blockwise: {scales: 99, block_size: 32}", "from tensor 99, but the graph has 5"),
        ("blockwise: {scales: y, block_size: 32}", "'y', which is no constant"),
        ("blockwise: {scales: w, block_size: 32}", "which is itself"),
        ("blockwise: {scales: w_scales, block_size: 16}", "4 value(s), but [4, 32] needs 8"),
        ("blockwise: {scales: w_scales}", "the block size 0"),
        ("multi_axis: {scales: w_scales, quantized_dimensions: [0, 1]}", "needs 128"),
        ("multi_axis: {scales: w_scales, quantized_dimensions: 2}", "along dimensions [2]"),
    ],
)
def test_wrong_scales(details, cause):
    text = BLOCKWISE.replace("blockwise: {scales: w_scales, block_size: 32}", details)
    assert cause in said(scale_findings(chef.from_recipe(text)))


def test_a_misspelled_scales_operand_is_located():
    with pytest.raises(chef.ChefError, match=r":5:34: .*did you mean 'w_scales'"):
        chef.from_recipe(BLOCKWISE.replace("scales: w_scales", "scales: w_scale"))


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            lambda: subjects.planned(recipe=CHAIN.replace("[1, 4]", "[1, 8]")),
            "error: the metadata 'OfflineMemoryAllocation' puts 'a' (bytes 16 to 47) over 'x'",
        ),
        (lambda: subjects.planned([0, 16]), "plans 2 tensor(s), but the model has 6"),
        (lambda: subjects.planned([0, 16, 32, 48, 64, 64]), "warning: "),
        (
            lambda: subjects.planned([0, *[-1] * 3, 32, 16, -1, 16, *[-1] * 5], BRANCHING),
            "'negated'",
        ),
        (lambda: subjects.with_origins(count=4), "origins for 4 operator(s), but the graph has 5"),
        (lambda: subjects.with_metadata(CHAIN, ONE_op_table=b"\1"), "truncated or damaged"),
        (lambda: subjects.with_metadata(CHAIN, COMPRESSION_METADATA=b"\xff" * 40), "damaged"),
        (
            lambda: subjects.with_metadata(CHAIN, model_control_dependencies=b"\1\1\1\0\x20"),
            "puts operator 0 before 16",
        ),
    ],
)
def test_stale_metadata(model, cause):
    assert cause in said(metadata_findings(model()))


def test_compressed_tensors():
    model = subjects.compressed()
    assert list(compressed_tensors(model)) == [(0, 2)] and said(metadata_findings(model)) == ""
    model.graphs[0].tensor("w").data = [[1] * 4] * 4
    assert "4 byte(s) of indices, but it holds 16" in said(metadata_findings(model))
    del model.unreferenced_buffers[7]
    assert "buffer 7, which does not exist" in said(metadata_findings(model))


@needs_corpus
def test_velas_scratch_tensors_may_overlap_and_stay_in_place():
    model = chef.load(SHARED / "corpus/models/tflm/person_detect_vela.tflite")
    plan = subjects.metadata(model, "OfflineMemoryAllocation")
    assert said(metadata_findings(model)) == ""
    assert subjects.metadata(chef.extract(model), "OfflineMemoryAllocation") == plan
