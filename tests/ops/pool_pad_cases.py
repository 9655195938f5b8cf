"""Random models of one pool or pad, and a comparison of results bit for bit."""

import numpy as np

from chef.model import Quantization
from tests.ops.differential import Const, Fed, Out, build, random_quant, random_values

POOL_TYPES = ("FLOAT32", "UINT8", "INT8", "INT16")
PAD_TYPES = (*POOL_TYPES, "FLOAT16", "INT32", "INT64", "BOOL")
MIRROR_TYPES = (*PAD_TYPES, "FLOAT64", "UINT16", "UINT32", "COMPLEX64")
ACTIVATIONS = ("NONE", "NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1", "TANH", "SIGN_BIT")
SPECIAL_BITS = np.array(
    # Both infinities, zeros and largest values; a subnormal; a quiet and a signalling NaN.
    [0x7F800000, 0xFF800000, 0, 0x80000000, 0x7F7FFFFF, 0xFF7FFFFF, 5, 0x7FC00000, 0x7F800001],
    np.uint32,
)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def awkward_values(rng, type, shape):
    """Often with special floats, or with integers at the ends of their range."""
    values = random_values(rng, type, shape)
    special = rng.random(shape) < pick(rng, (0, 0, 0.03, 0.5, 1))
    if type == "FLOAT32":
        bits = SPECIAL_BITS[rng.integers(SPECIAL_BITS.size, size=rng.integers(1, 4))]
        values[special] = rng.choice(bits, special.sum()).view(np.float32)
    elif type in POOL_TYPES:
        values[special] = pick(rng, (np.iinfo(values.dtype).min, np.iinfo(values.dtype).max))
    return values


def random_pool(rng, types=POOL_TYPES, activations=ACTIVATIONS):
    operator = pick(rng, ("MAX_POOL_2D", "AVERAGE_POOL_2D") * 2 + ("L2_POOL_2D",))
    type = "FLOAT32" if operator == "L2_POOL_2D" else pick(rng, types)
    padding = pick(rng, ("SAME", "VALID"))
    longest, channels = pick(rng, ((6, 700), (12, 70), (12, 4), (40, 20), (90, 4)))
    size = rng.integers(1, longest, 2, endpoint=True)
    shape = (pick(rng, (1, 1, 2, 5)), *size.tolist(), int(rng.integers(1, channels)))
    widest = pick(rng, (3, 5, 14))
    filter = size if rng.random() < 0.15 else rng.integers(1, widest, 2, endpoint=True)
    if padding == "VALID":
        filter = np.minimum(filter, size)
    stride = rng.integers(1, pick(rng, (1, 2, 3, 9)), 2, endpoint=True)
    quant = random_quant(rng, type)
    return build(
        operator,
        [Fed(awkward_values(rng, type, shape), quant)],
        Out(type, quant if rng.random() < 0.8 else random_quant(rng, type)),
        padding=padding,
        filter_height=int(filter[0]),
        filter_width=int(filter[1]),
        stride_h=int(stride[0]),
        stride_w=int(stride[1]),
        fused_activation_function=pick(rng, activations),
    )


def random_pad(rng):
    operator = pick(rng, ("PAD", "PADV2", "MIRROR_PAD"))
    mirrors = operator == "MIRROR_PAD"
    type = pick(rng, MIRROR_TYPES if mirrors else PAD_TYPES)
    rank = int(rng.integers(1, 7 if mirrors else 6))
    shape = rng.integers(1, max(4, int(3000 ** (1 / rank))), rank, endpoint=True)
    mode = pick(rng, ("REFLECT", "SYMMETRIC"))
    most = np.minimum(shape - (mode == "REFLECT"), 6) if mirrors else np.full(rank, 4)
    table = rng.integers(0, most[:, None], (rank, 2), endpoint=True) * (rng.random((rank, 1)) < 0.7)
    table = table.astype(pick(rng, ("int32", "int64") if mirrors else ("int32", "int64", "int8")))
    quant = random_quant(rng, type)
    inputs = [Fed(awkward_values(rng, type, shape), quant), pick(rng, (Const, Fed))(table)]
    if operator == "PADV2":
        value = awkward_values(rng, type, pick(rng, ((1,), (1, 1))))
        inputs.append(pick(rng, (Const, Fed))(value, quant))
    if operator == "PAD" and quant is not None and rng.random() < 0.3:
        quant = Quantization(0.5, rng.integers(0, 128))
    return build(operator, inputs, Out(type, quant), **({"mode": mode} if mirrors else {}))


def assert_same_bits(got, expected, operator, context=""):
    """Pools may differ in which NaN they give, and a maximum in the sign of zero."""
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), context
    if got.dtype.kind == "f" and "POOL" in operator:
        got, expected = (np.where(np.isnan(v), np.float32("nan"), v) for v in (got, expected))
        if operator == "MAX_POOL_2D":
            got, expected = got + np.float32(0), expected + np.float32(0)
    assert got.tobytes() == expected.tobytes(), context


def describe(model):
    graph = model.graphs[0]
    tensors = [(tensor.type, tensor.shape, tensor.quant) for tensor in graph.tensors]
    return f"{graph.operators[0].type} {graph.operators[0].options} {tensors}"
