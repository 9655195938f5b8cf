"""Models made and read with LiteRT's own bindings, as an oracle for our reader and writer."""

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

import chef


def make(table, **fields):
    value = getattr(schema, f"{table}T")()
    for name, field in fields.items():
        assert hasattr(value, name), name
        setattr(value, name, field)
    return value


def buffer(data=None):
    return make("Buffer", data=None if data is None else np.frombuffer(bytes(data), np.uint8))


def model_of(tensors=(), operators=(), codes=(), buffers=(), inputs=(), outputs=(), **fields):
    graph = make(
        "SubGraph",
        tensors=list(tensors),
        operators=list(operators),
        inputs=list(inputs),
        outputs=list(outputs),
    )
    fields = {"version": 3, "subgraphs": [graph], "buffers": [buffer(), *buffers]} | fields
    return make("Model", operatorCodes=list(codes), **fields)


def code(number, **fields):
    return make(
        "OperatorCode", builtinCode=number, deprecatedBuiltinCode=min(number, 127), **fields
    )


def pack(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def unpack(content):
    return schema.ModelT.InitFromPackedBuf(content, 0)


def plain(value):
    """Nested lists and dictionaries in which an absent field equals an empty one."""
    if isinstance(value, np.ndarray):
        return value.tobytes() or None if value.dtype.kind == "f" else plain(value.tolist())
    if isinstance(value, list):
        return [plain(item) for item in value] or None
    if isinstance(value, float):
        return np.float32(value).tobytes()
    if hasattr(value, "__dict__"):
        return {name: plain(field) for name, field in vars(value).items()}
    return value


def meaning(content):
    """All that a file says, with buffers and operator codes in place of their numbers."""
    model = unpack(content)
    payloads = [
        content[b.offset : b.offset + b.size] if b.offset else bytes(plain(b.data) or [])
        for b in model.buffers
    ]
    tree = plain(model)
    for graph in tree["subgraphs"] or []:
        for tensor in graph["tensors"] or []:
            tensor["buffer"] = payloads[tensor["buffer"]]
        for operator in graph["operators"] or []:
            operator["opcodeIndex"] = tree["operatorCodes"][operator["opcodeIndex"]]
    for entry in tree["metadata"] or []:
        entry["buffer"] = payloads[entry["buffer"]]
    tree["metadataBuffer"] = [payloads[index] for index in tree["metadataBuffer"] or []]
    del tree["buffers"], tree["operatorCodes"]
    return tree


def rebuilt(content, folder, weights="file"):
    """The model after each spelling, which must agree; and it must reverse to the same text."""
    results = []
    for name in ("m.recipe", "m.yaml"):
        path = folder / name
        chef.save(chef.load(content), path, weights=weights)
        text = path.read_bytes()
        results.append(chef.to_bytes(chef.load(path)))
        chef.save(chef.load(results[-1]), path, weights=weights)
        assert path.read_bytes() == text
    assert results[0] == results[1]
    return results[0]
