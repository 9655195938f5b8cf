"""Small models with each kind of number that an edit must keep right."""

import struct

import flatbuffers

import chef
from chef.model import Metadata

BLOCKWISE = """
operand:
  - {name: x, shape: [1, 32]}
  - {name: w, type: INT4, shape: [4, 32], filler: {tag: uniform},
     quant: {blockwise: {scales: w_scales, block_size: 32}}}
  - {name: y, shape: [1, 4]}
  - {name: w_scales, type: FLOAT16, data: [[0.5], [2], [1], [3]]}
operation:
  - {type: FullyConnected, version: 12, input: [x, w, ""], output: y}
  - {type: Abs, input: y, output: z}
input: x
output: z
"""

BRANCHING = """
operand:
  - {name: x, shape: [4]}
  - {name: go, type: BOOL, shape: [1]}
  - {name: ten, data: [10]}
  - {name: chosen, shape: [4]}
operation:
  - {type: Add, input: [x, ten], output: sum}
  - {type: Neg, input: x, output: negated}
  - {type: If, input: [go, sum], output: chosen,
     options: {then_subgraph_index: 1, else_subgraph_index: 2}}
  - {type: Mul, input: [chosen, negated], output: product}
input: [x, go]
output: [product, sum]
graph:
  - {operand: {name: a, shape: [4]}, operation: {type: Abs, input: a, output: b},
     input: a, output: b}
  - {operand: {name: a, shape: [4]}, operation: {type: Cos, input: a, output: b},
     input: a, output: b}
  - {operand: {name: a, shape: [4]}, operation: {type: Sin, input: a, output: b},
     input: a, output: b}
signature_def:
  - signature_key: main
    inputs: [{name: values, tensor: x}, {name: which, tensor: go}]
    outputs: [{name: result, tensor: product}, {name: total, tensor: sum}]
  - {signature_key: sine, subgraph_index: 3,
     inputs: {name: a, tensor: a}, outputs: {name: b, tensor: b}}
"""

CHAIN = """
operand: {name: x, shape: [1, 4]}
operation:
  - {type: Neg, input: x, output: a}
  - {type: Abs, input: x, output: b}
  - {type: Sub, input: [b, a], output: c}
  - {type: Sin, input: c, output: d}
  - {type: Add, input: [d, c], output: y}
input: x
output: y
"""


def with_metadata(recipe, **entries):
    model = chef.from_recipe(recipe)
    model.metadata += [Metadata(name, chef.Buffer(raw)) for name, raw in entries.items()]
    return model


def metadata(model, name):
    return bytes(dict(model.metadata)[name])


def planned(offsets=(0, 16, 32, 0, 16, 32), recipe=CHAIN):
    """By default each place in the arena is used twice."""
    plan = struct.pack(f"<{3 + len(offsets)}i", 0, 1, len(offsets), *offsets)
    return with_metadata(recipe, OfflineMemoryAllocation=plan)


def words(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def with_origins(recipe=CHAIN, count=5):
    sources = b"".join(words(n, 3) + b"l%d\0" % n for n in range(count))
    rows = b"".join(words(n, 1, n) for n in range(count))
    return with_metadata(
        recipe, ONE_source_table=words(count) + sources, ONE_op_table=words(count) + rows
    )


def compression_table(tensor, buffer, bits):
    builder = flatbuffers.Builder()
    builder.StartObject(3)
    builder.PrependInt32Slot(0, tensor, 0)
    builder.PrependUint32Slot(1, buffer, 0)
    builder.PrependUint8Slot(2, bits, 0)
    inner = builder.EndObject()
    for slot in (0, 1):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(inner)
        vector = builder.EndVector()
        builder.StartObject(2)
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
        inner = builder.EndObject()
    builder.Finish(inner)
    return bytes(builder.Output())


def compressed():
    """The weights of the second operator are 2-bit indices into buffer 7."""
    recipe = """
    x-int8: &int8 {type: INT8, quant: {scale: 1, zero_point: 0}}
    operand:
      - {name: x, shape: [1, 4], <<: *int8}
      - {name: r, shape: [1, 4], <<: *int8}
      - {name: w, shape: [4, 4], base64: G+QFrw==, <<: *int8}
      - {name: y, shape: [1, 4], <<: *int8}
    operation:
      - {type: Relu, input: x, output: r}
      - {type: FullyConnected, input: [r, w, ""], output: y}
    input: x
    output: y
    buffer: [{index: 7, data: {base64: AQIDBA==}}, {index: 8, data: other}]
    """
    return with_metadata(recipe, COMPRESSION_METADATA=compression_table(2, 7, 2))
