"""What runtimes ask of operators that move values without computing with them."""

import math
from collections.abc import Iterator

from chef.model.dtypes import PACKED_BITS
from chef.ops.definitions._simple import FLOAT, INDICES, MOVABLE
from chef.ops.node import Node, Spec
from chef.ops.specification import coding_text, same_coding
from chef.ops.support import Check, Objection, misreads, refuses

HALVES = ("FLOAT16", "BFLOAT16")
FLOAT8 = ("FLOAT8_E4M3FN", "FLOAT8_E5M2")
# LiteRT moves these by their size alone, in operators that keep no list of types.
WORDS = (*MOVABLE, *FLOAT8)
CARRIED = (*WORDS, "COMPLEX128", *map(str, PACKED_BITS), "STRING")
# What most of LiteRT's lists, and most of TFLite Micro's, begin with.
USUAL = (*FLOAT, "INT8", "UINT8", *INDICES)
MICRO_USUAL = (*FLOAT, "INT8")


def read_as_int32(position: int, what: str) -> Check:
    """The runtime does not look at the type. A lone INT64 begins with the right four bytes."""

    def check(node: Node) -> Iterator[Objection]:
        spec = node.input(position)
        count = math.prod(spec.shape)
        if spec.type != "INT32" and count > (spec.type == "INT64"):
            yield misreads(node, f"reads {what} as INT32, though given {spec.type}")

    return check


def input_rank(position: int, what: str, rank: int) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        if (found := len(node.input(position).shape)) != rank:
            yield refuses(node, "shape", f"needs the rank {rank} for {what}, not {found}")

    return check


def output_rank(most: int) -> Check:
    def check(node: Node) -> Iterator[Objection]:
        if (rank := len(node.output().shape)) > most:
            yield refuses(node, "shape", f"gives a rank of at most {most}, not {rank}")

    return check


def coded_alike(inputs: slice = slice(1)) -> Check:
    """These inputs and all outputs have one scale and zero point, whatever their type."""

    def check(node: Node) -> Iterator[Objection]:
        sources = list(enumerate(node.inputs))[inputs]
        for position, source in sources:
            for output in node.outputs:
                if source and output and not same_coding(source, output):
                    yield _unlike(node, position, source, output)
                    return

    return check


def _unlike(node: Node, position: int, source: Spec, output: Spec) -> Objection:
    rule = f"needs its output quantized like input {position}"
    return refuses(
        node, "quantization", f"{rule}, with {coding_text(source)}, not {coding_text(output)}"
    )


def own_options(node: Node) -> Iterator[Objection]:
    """The runtime does not load the operator without its options."""
    if node.operator.options is not node.options is not node.operator.second_options:
        yield refuses(node, "options", f"needs its {node.options.table}")
