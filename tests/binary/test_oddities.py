"""What real files hold, and what they might: each must survive both spellings."""

import io
import struct
import weakref
import zipfile

import flatbuffers
import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers
from hypothesis import given
from hypothesis import strategies as st

import chef
from chef.binary import writer
from chef.collector import collector_paused
from tests.bindings import buffer, code, make, meaning, model_of, pack, rebuilt, schema, unpack
from tests.support import ROOT, run_litert

TYPES = {k: v for k, v in vars(schema.TensorType).items() if k.isupper()}


def tensor(name="t", **fields):
    return make("Tensor", name=name, **fields)


def custom(name, options, **model_fields):
    operator = make("Operator", customOptions=list(options))
    return model_of([], [operator], [code(32, customCode=name)], **model_fields)


def quantized(**fields):
    return model_of([tensor(quantization=make("QuantizationParameters", **fields))])


def floats(*bits):
    return np.array(bits, np.uint32).view(np.float32)


def operator_with(number, **fields):
    return model_of([], [make("Operator", **fields)], [code(number)])


SPARSE = make(
    "SparsityParameters",
    traversalOrder=[0, 1],
    dimMetadata=[
        make("DimensionMetadata", denseSize=40),
        make(
            "DimensionMetadata",
            format=1,
            arraySegmentsType=2,
            arraySegments=make("Uint16Vector", values=list(range(41))),
            arrayIndicesType=3,
            arrayIndices=make("Uint8Vector", values=[1] * 40),
        ),
    ],
)
NAMES = [
    None,
    "",
    "a",
    "a",
    "a_3",
    "#0",
    "no",
    "007",
    "größe ;\n\"'\\\t\x1b",
    b"\xff\xfe",
    "x" * 2000,
]
ODDITIES = {
    "names": model_of([tensor(n) for n in NAMES], inputs=range(len(NAMES))),
    "shapes": model_of(
        [tensor(f"t{i}", shape=s) for i, s in enumerate([None, [], [0, 2], [-1, 3]])]
        + [tensor(shape=[1, 2], shapeSignature=[-1, 2, 3], hasRank=True, isVariable=True)]
    ),
    "wrong data size": model_of([tensor(shape=[5], buffer=1)], buffers=[buffer(b"abc")]),
    "scalar without shape": model_of([tensor(buffer=1)], buffers=[buffer(b"abcd")]),
    "special floats": model_of(
        [tensor("a", shape=[4], buffer=1), tensor("b", shape=[3], buffer=2)],
        buffers=[
            buffer(floats(0x80000000, 0x7F800000, 0x7FC00000, 1)),
            buffer(floats(0x7F800001, 0xFFC12345, 0x15AE43FD)),
        ],
    ),
    "special scales": quantized(
        scale=floats(0x7F800001, 0x80000000, 0x15AE43FD), zeroPoint=[-(2**63)]
    ),
    "per channel": quantized(scale=floats(*range(1, 99)), zeroPoint=[3] * 98, quantizedDimension=7),
    "custom details": quantized(detailsType=1, details=make("CustomQuantization", custom=[0, 255])),
    "blockwise": quantized(detailsType=2, details=make("BlockwiseQuantization", blockShape=[1, 8])),
    "multi axis": quantized(
        detailsType=3, details=make("MultiAxisQuantization", scales=1, quantizedDimensions=[0, 1])
    ),
    "sparse": model_of(
        [tensor(shape=[40, 3], buffer=1, sparsity=SPARSE)],
        buffers=[buffer(np.arange(40, dtype="f"))],
    ),
    "sparse with a negative size": model_of(
        [tensor(shape=[-4, 3], buffer=1, sparsity=SPARSE)],
        buffers=[buffer(np.arange(40, dtype="f"))],
    ),
    "variant": model_of(
        [tensor(type=14, variantTensors=[make("VariantSubType", shape=[2], type=2)])]
    ),
    "external buffers": model_of(
        [tensor(externalBuffer=7)],
        externalBufferGroups=[make("ExternalBufferGroup", name="w.bin")],
        externalBuffers=[make("ExternalBuffer", id=7, offset=2**40, length=9, packing="p")],
    ),
    "unknown numbers": model_of(
        [tensor(type=-2), tensor("u", type=99)],
        [make("Operator"), make("Operator", opcodeIndex=1, customOptionsFormat=5)],
        [code(250), code(2_000_000_000)],
    ),
    "unknown enum in options": operator_with(
        17, builtinOptionsType=5, builtinOptions=make("Pool2DOptions", padding=9)
    ),
    "two versions": model_of(
        [], [make("Operator"), make("Operator", opcodeIndex=1)], [code(19), code(19, version=3)]
    ),
    "absent options": operator_with(3),
    "empty reshape options": operator_with(
        22, builtinOptionsType=17, builtinOptions=make("ReshapeOptions")
    ),
    "foreign options": operator_with(
        0, builtinOptionsType=9, builtinOptions=make("SoftmaxOptions", beta=-0.0 + 2)
    ),
    "both unions": operator_with(
        0,
        builtinOptionsType=11,
        builtinOptions=make("AddOptions", potScaleInt16=False),
        builtinOptions2Type=1,
        builtinOptions2=make("StablehloConcatenateOptions", dimension=2**40),
    ),
    "indices": operator_with(
        19,
        inputs=[-1, 5, -7],
        outputs=[2],
        intermediates=[3],
        mutatingVariableInputs=[True, False],
        debugMetadataIndex=0,
    ),
    "opaque custom options": custom("x y", b"\x00\xff not a map"),
    "ONE's name without options": custom("AddV2", b""),
    "ONE's name with other options": custom("AddV2", flexbuffers.Dumps({"T": 3})),
    "custom map": custom("c", flexbuffers.Dumps({"z": 1.5, "a": {"no": "7", "k": [1, "x", None]}})),
    "custom cycle": custom("c", b"\x01\x00\x28\x02\x28\x01"),
    "metadata": model_of(
        buffers=[buffer(b"1.5\0\0"), buffer(bytes(range(256)) * 3)],
        metadata=[make("Metadata", name=n, buffer=b) for n, b in [("m", 1), ("m", 2), (None, 0)]],
        metadataBuffer=[2, 0],
        description="",
        version=2,
    ),
    "signatures": model_of(
        [tensor(None), tensor(None)],
        signatureDefs=[
            make("SignatureDef", inputs=[make("TensorMap", name="b", tensorIndex=1)]),
            make("SignatureDef", outputs=[make("TensorMap", tensorIndex=9)], subgraphIndex=4),
        ],
    ),
    "no graph": model_of(subgraphs=[]),
}


@pytest.mark.parametrize("weights", ["file", "inline"])
@pytest.mark.parametrize("name", ODDITIES)
def test_oddity_survives(name, weights, tmp_path):
    content = pack(ODDITIES[name])
    assert meaning(rebuilt(content, tmp_path, weights)) == meaning(content)


@given(st.sampled_from(sorted(TYPES)), st.integers(1, 40), st.data())
def test_any_bytes_of_any_type_survive(tmp_path_factory, type, count, data):
    size = chef.model.dtypes.byte_size(type, count) or count
    raw = data.draw(st.binary(min_size=size, max_size=size))
    name = data.draw(st.text() | st.binary())
    model = model_of(
        [tensor(name, type=TYPES[type], shape=[count], buffer=1)], buffers=[buffer(raw)]
    )
    content = pack(model)
    assert meaning(rebuilt(content, tmp_path_factory.mktemp("any"), "inline")) == meaning(content)


def test_shared_and_unreferenced_buffers_keep_their_roles(tmp_path):
    model = model_of(
        [tensor(n, shape=[1], buffer=b) for n, b in zip("abc", [3, 3, 1])],
        buffers=[buffer(b"same"), buffer(b"opaque"), buffer(b"same")],
    )
    model.subgraphs.append(make("SubGraph", tensors=[tensor(shape=[1], buffer=3)]))
    result = unpack(rebuilt(pack(model), tmp_path))
    a, b, c = (t.buffer for t in result.subgraphs[0].tensors)
    assert a == b == result.subgraphs[1].tensors[0].buffer != c
    assert bytes(result.buffers[2].data) == b"opaque"


def test_data_in_buffer_zero_stays_there(tmp_path):
    model = model_of([tensor("a"), tensor("b", buffer=1)], buffers=[buffer()])
    model.buffers[0] = buffer(b"zero")
    assert meaning(rebuilt(pack(model), tmp_path)) == meaning(pack(model))


def raw_options_model(slots):
    """A RESIZE_BILINEAR whose options hold int32 values in the given slots."""

    class Options:
        def Pack(self, builder):
            builder.StartObject(max(slots) + 1)
            for slot, value in slots.items():
                builder.PrependInt32Slot(slot, value, 0)
            return builder.EndObject()

    return pack(operator_with(23, builtinOptionsType=15, builtinOptions=Options()))


def test_deprecated_fields_survive(tmp_path):
    content = rebuilt(raw_options_model({0: 12, 1: 34}), tmp_path)
    table = tflite.Model.GetRootAs(content).Subgraphs(0).Operators(0).BuiltinOptions()
    int32 = flatbuffers.number_types.Int32Flags
    assert [table.GetSlot(4 + 2 * slot, 0, int32) for slot in (0, 1)] == [12, 34]


def test_unknown_field_is_refused_unless_dropped():
    content = raw_options_model({0: 12, 9: 1})
    with pytest.raises(chef.ChefError, match="slot 9 of the table ResizeBilinearOptions"):
        chef.load(content)
    model = chef.load(content, drop_unknown=True)
    assert model.graphs[0].operators[0].options.new_height == 12
    assert [finding.code for finding in model.origin.findings] == ["dropped-field"]


@pytest.mark.parametrize(
    ("narrow", "wide", "type"), [(3, 0, "CONV_2D"), (0, 3, "CONV_2D"), (127, 150, "GELU")]
)
def test_either_operator_code_field_suffices(narrow, wide, type):
    entry = make("OperatorCode", deprecatedBuiltinCode=narrow, builtinCode=wide)
    model = chef.load(pack(model_of([], [make("Operator")], [entry])))
    assert model.graphs[0].operators[0].type == type


def test_old_circle_code_is_negative():
    entry = make("OperatorCode", deprecatedBuiltinCode=-2)
    content = pack(model_of([], [make("Operator")], [entry])).replace(b"TFL3", b"CIR0")
    assert chef.load(content).graphs[0].operators[0].type == "INSTANCE_NORM"


@pytest.mark.parametrize("members", [{}, {"labels.txt": b"cat\ndog", "b": bytes(5000)}])
@pytest.mark.parametrize("zip64", [False, True])
def test_appended_zip_still_opens(members, zip64, tmp_path, monkeypatch):
    if zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    file = io.BytesIO(pack(model_of(description="d" * 99)) + b"log text")
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = b"kept"
        for name, data in members.items():
            archive.writestr(name, data)
    content = rebuilt(file.getvalue(), tmp_path)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        assert {name: archive.read(name) for name in archive.namelist()} == members
        assert archive.comment == b"kept"
    assert b"log textPK" in content
    if members and not zip64:
        directory = struct.unpack_from("<I", content, content.rindex(b"PK\5\6") + 16)[0]
        assert content[directory : directory + 4] == b"PK\1\2"


@pytest.mark.parametrize("growth", [0, 100_000])
def test_pointers_to_appended_code_stay_right(growth):
    options = flexbuffers.Dumps({"bytecode_offset": 1024, "bytecode_size": 6})
    tag = b"<npu_byte_code>" + b"1024".ljust(10, b"\0") + b"6"
    metadata = [make("Metadata", name="NPU_BYTE_CODE", buffer=1)]
    original = custom("DISPATCH_OP", options, buffers=[buffer(tag)], metadata=metadata)
    model = chef.from_recipe(
        chef.to_recipe(chef.load(pack(original).ljust(1024, b"\0") + b"\0\0code"))
    )
    model.description = "x" * growth
    content = chef.to_bytes(model)
    result = unpack(content)
    at = flexbuffers.Loads(bytes(result.subgraphs[0].operators[0].customOptions))["bytecode_offset"]
    assert content[at:] == b"\0\0code"
    assert at % 1024 == 0 and (at == 1024) == (growth == 0)
    assert meaning(content)["metadata"][0]["buffer"][15:25].rstrip(b"\0") == str(at).encode()


def test_large_custom_options_stay_after_the_flatbuffer(tmp_path):
    original = operator_with(32, largeCustomOptionsOffset=512, largeCustomOptionsSize=3)
    content = rebuilt(pack(original).ljust(512, b"\0") + b"big", tmp_path)
    operator = unpack(content).subgraphs[0].operators[0]
    assert content[operator.largeCustomOptionsOffset :][: operator.largeCustomOptionsSize] == b"big"


def test_constants_move_out_when_the_flatbuffer_would_be_too_large(monkeypatch):
    weights = np.arange(2000, dtype=np.float32)
    tensors = [
        chef.Tensor("x", shape=(2000,)),
        chef.Tensor.constant("w", weights),
        chef.Tensor("y"),
    ]
    model = chef.Model([chef.Graph(tensors, [chef.Operator("ADD", [0, 1], [2])], [0], [2])])
    monkeypatch.setattr(writer, "FLATBUFFER_LIMIT", 8100)
    content = chef.to_bytes(model)
    stored = unpack(content).buffers[1]
    assert stored.data is None and stored.offset % 16 == 0
    np.testing.assert_array_equal(run_litert(content, [weights])[0], 2 * weights)


def test_constants_are_aligned_views_and_tflite_models_load():
    content = chef.to_bytes(chef.load(ROOT / "recipes/pad_v2.yaml"))
    start = np.frombuffer(content, np.uint8).ctypes.data
    for source in (content, tflite.Model.GetRootAs(content)):
        constants = [t.data for t in chef.load(source).graphs[0].tensors if t.buffer]
        offsets = [values.ctypes.data - start for values in constants]
        assert len(offsets) == 2 and all(0 < o < len(content) and o % 16 == 0 for o in offsets)


def test_each_constant_stays_inside_or_outside(tmp_path):
    inner, outer = make("Buffer", data=np.uint8([3])), make("Buffer", offset=1024, size=4)
    tensors = [tensor("a", type=3, buffer=1), tensor("b", type=3, shape=[4], buffer=2)]
    content = pack(model_of(tensors, buffers=[inner, outer])).ljust(1024, b"\0") + b"abcd"
    circle = chef.to_bytes(chef.convert(chef.load(content), "circle"))
    for result in (rebuilt(content, tmp_path), circle):
        assert [entry.size for entry in unpack(result).buffers] == [0, 0, 4]
        assert result.endswith(b"abcd")


@pytest.mark.parametrize("seeds", [(7, 0), (0, -7), (7, 9)])
def test_seeds_of_32_bits_from_older_schemas(seeds):
    class OldOptions:
        def Pack(self, builder):
            builder.StartObject(2)
            builder.PrependInt32Slot(0, seeds[0], 0)
            builder.PrependInt32Slot(1, seeds[1], 0)
            return builder.EndObject()

    kind = schema.BuiltinOptions.RandomOptions
    old = operator_with(148, builtinOptionsType=kind, builtinOptions=OldOptions(), outputs=[1])
    options = chef.load(pack(old)).graphs[0].operators[0].options
    assert (options.seed, options.seed2) == seeds


def test_nameless_metadata_is_not_matched_by_searching():
    class Counting(list):
        passes = 0

        def __iter__(self):
            self.passes += 1
            return super().__iter__()

    model = chef.from_recipe("metadata: {name: m, data: a}")
    model.metadata = Counting(model.metadata)
    model.metadata_buffers = [chef.Buffer(b"%d" % number) for number in range(50)]
    assert "49" in chef.to_recipe(model) and model.metadata.passes < 5


def test_writing_keeps_no_hold_on_the_model():
    weights = np.zeros(8, np.uint8)
    model = chef.Model([chef.Graph([chef.Tensor("w", "UINT8", (8,), buffer=chef.Buffer(weights))])])
    watcher = weakref.ref(weights)
    with collector_paused():
        chef.to_bytes(model)
        del model, weights
        assert watcher() is None
