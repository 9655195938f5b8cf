"""Random stand-ins for trained weights, so that a recipe can be shared without them."""

import dataclasses
from typing import NamedTuple

from chef.model import Buffer, Model, Operator, Tensor, dtypes
from chef.recipe import custom
from chef.recipe.message import Tree

_SMALL = 32
# Every constant of these operators is learned, but for the inputs listed.
_LEARNED = {
    **dict.fromkeys(
        [
            *("CONV_2D", "CONV_3D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "BATCH_MATMUL"),
            *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM", "GRU"),
            *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
            *("DEQUANTIZE", "DENSIFY", "HASHTABLE_IMPORT", "BCQ_FULLY_CONNECTED", "BCQ_GATHER"),
        ],
        (),
    ),
    **dict.fromkeys(["TRANSPOSE_CONV", "CONV_3D_TRANSPOSE", "EMBEDDING_LOOKUP"], (0,)),
}
# Inputs that fix a shape or a fill value, whatever their type and size.
_STRUCTURAL = {
    "RANGE": (0, 1, 2),
    "PADV2": (2,),
    "ONE_HOT": (1, 2, 3),
    "GATHER": (1,),
    "GATHER_ND": (1,),
    "SCATTER_ND": (0, 2),
    "SPLIT_V": (1, 2),
    "SEGMENT_SUM": (1,),
}


class Shared(NamedTuple):
    """A model without what it learned. `fillers` are by the identity of the buffer they replace."""

    model: Model
    fillers: dict[int, Tree]
    # What to tell the user was left out, and what was kept.
    notes: list[str]


def for_sharing(model: Model) -> Shared:
    bare, removed = without_opaque_data(model)
    kept = kept_buffers(bare)
    fillers = {
        id(t.buffer): filler_for(t).get("filler", {})
        for g in bare.graphs
        for t in g.tensors
        if t.buffer and id(t.buffer) not in kept
    }
    return Shared(bare, fillers, [f"left out, since weights may hide there: {r}" for r in removed])


def kept_buffers(model: Model) -> set[int]:
    """The identities of the buffers that fix shapes and axes."""
    kept = set()
    for graph in model.graphs:
        for operator in graph.operators:
            type = str(operator.type)
            for position, index in enumerate(operator.inputs):
                tensor = graph.tensors[index] if 0 <= index < len(graph.tensors) else Tensor()
                learned = position not in _LEARNED.get(type, (position,))
                if position in _STRUCTURAL.get(type, ()) or (not learned and _is_index(tensor)):
                    kept.add(id(tensor.buffer))
    return kept


def filler_for(tensor: Tensor) -> Tree:
    if tensor.dtype is None:
        return {}
    if tensor.type == "STRING":
        return {"filler": {"tag": "constant", "arg": ["text"]}}
    if tensor.dtype.kind not in "iub":
        tag, low = ("uniform", "-0.1") if tensor.sparsity else ("gaussian", "0")
        return {"filler": {"tag": tag, "arg": [low, "0.1"]}}
    low_limit, high_limit = dtypes.integer_range(tensor.type) or (0, 1)
    # Quantized weights are symmetric, and wider types hold biases, which are far from full.
    bounds = [max(low_limit, -min(high_limit, 127)), min(high_limit, 127 if low_limit else 255)]
    return {"filler": {"tag": "uniform", "arg": list(map(str, bounds))}}


def without_opaque_data(model: Model) -> tuple[Model, list[str]]:
    """The model less the bytes that may hide weights, such as compiled code; and what they were."""
    removed = {
        "appended bytes": bool(model.appended),
        "the attached files": bool(model.archive),
        "unreferenced buffers": bool(model.unreferenced_buffers),
    }

    def cleaned(operator: Operator) -> Operator:
        if operator.custom_options and _is_opaque(operator.custom_options):
            removed[f"the options of {operator.label}"] = True
            return dataclasses.replace(operator, custom_options=None)
        return operator

    graphs = [dataclasses.replace(g, operators=[*map(cleaned, g.operators)]) for g in model.graphs]
    for tensor in (tensor for graph in graphs for tensor in graph.tensors):
        if tensor.buffer and tensor.dtype is None:
            removed[f"the data of {tensor.type} tensors"] = True
    bare = dataclasses.replace(
        model, graphs=graphs, appended=[], archive=None, unreferenced_buffers={}
    )
    return bare, [what for what, present in removed.items() if present]


def _is_index(tensor: Tensor) -> bool:
    if tensor.type not in ("INT32", "INT64", "BOOL") or tensor.scaling:
        return False
    return len(tensor.buffer or b"") <= (dtypes.byte_size(tensor.type, _SMALL) or 0)


def _is_opaque(options: Buffer) -> bool:
    return len(options) > 1024 or (len(options) > 256 and custom.readable(bytes(options)) is None)
