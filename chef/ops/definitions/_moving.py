"""What runtimes ask of operators that move values without computing with them."""

import math
from collections.abc import Iterator

from chef.errors import UnsupportedError
from chef.ops.definitions._simple import FLOAT, INDICES, MOVABLE
from chef.ops.node import Node
from chef.ops.specification import coding_text, same_coding
from chef.ops.support import Check, Kernel, Objection, Support, misreads, refuses

# LiteRT moves these by their size alone, in operators that keep no list of types.
WORDS = (*MOVABLE, "FLOAT8_E4M3FN", "FLOAT8_E5M2")
BYTES = (*WORDS, "COMPLEX128")
CARRIED = (*BYTES, "INT4", "UINT4", "INT2", "STRING")
# What most of LiteRT's lists of types begin with, and most of TFLite Micro's.
USUAL = (*FLOAT, "INT8", "UINT8", *INDICES)
MICRO_USUAL = (*FLOAT, "INT8")
MICRO_WIDE = (*MICRO_USUAL, "INT16", "INT32")
# TFLite Micro has room for shapes of no higher rank.
MICRO_RANK = 6


def read_as_int32(position: int, what: str) -> Check:
    """The runtime does not look at the type. A lone INT64 begins with the right four bytes."""

    def check(node: Node) -> Iterator[Objection]:
        spec = node.input(position)
        if spec.type != "INT32" and math.prod(spec.shape) > (spec.type == "INT64"):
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
        for position in range(len(node.inputs))[inputs]:
            source = node.input(position)
            for output in node.outputs:
                if output and not same_coding(source, output):
                    rule = f"needs its output quantized like input {position}"
                    found = f"with {coding_text(source)}, not {coding_text(output)}"
                    yield refuses(node, "quantization", f"{rule}, {found}")
                    return

    return check


def not_empty(node: Node, position: int = 0) -> Iterator[Objection]:
    if not all(shape := node.input(position).shape):
        yield refuses(
            node, "shape", f"needs values in input {position}, not the shape {list(shape)}"
        )


def none_left_out(node: Node) -> Iterator[Objection]:
    """An optional last input must then be missing from the list, and not be -1."""
    if node.inputs[-1] is None:
        rule = f"needs {len(node.inputs) - 1} input(s), not a further one that is left out"
        yield refuses(node, "operands", rule)


def right_only_for(types: tuple[str, ...], *checks: Check) -> Support:
    """For a kernel that looks at no type, and moves the wrong bytes for all but these."""

    def refuse(node: Node) -> Kernel:
        how = f"moves the wrong bytes for {node.output().type}; it is right for {', '.join(types)}"
        raise UnsupportedError(misreads(node, how).message)

    return Support(types, checks, {type: refuse for type in CARRIED if type not in types})
