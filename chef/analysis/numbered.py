"""Check what names tensors, operators and buffers from afar: scales, and metadata that counts."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

from chef.errors import ChefError, Finding, Path, Severity, quoted
from chef.model import Graph, Model, Tensor, dtypes, flow
from chef.model.decompression import WIDEST_INDEX
from chef.model.tables import KINDS
from chef.model.tables.compression import Compression, Lookup
from chef.model.tables.memory_plan import MemoryPlan, Span
from chef.model.tables.operator_tables import ControlDependencies, Origins

_Fault = tuple[Severity, str]
_MOST_OVERLAPS = 10


def compressed_tensors(model: Model) -> dict[tuple[int, int], Lookup]:
    """By graph and position, each tensor whose bytes are indices into a table of values."""
    compression = Compression.of(model)
    listed = enumerate(compression.lookups if compression else ())
    return {(number, lookup.tensor): lookup for number, lookups in listed for lookup in lookups}


def scale_findings(model: Model) -> Iterator[Finding]:
    """What is wrong with blockwise and multi-axis quantization."""
    for number, graph in enumerate(model.graphs):
        scaled = [i for i, t in enumerate(graph.tensors) if t.quant and t.quant.scale_tensors()]
        labels = graph.labels() if scaled else []
        supplied = {*graph.inputs, *flow.producers(graph)} if scaled else set()
        for index in scaled:
            path: Path = ("graphs", number, "tensors", index, "quant")
            for code, problem in _scale_faults(graph, graph.tensors[index], labels, supplied):
                yield Finding("error", code, f"tensor {quoted(labels[index])} {problem}", path)


def _scale_faults(
    graph: Graph, tensor: Tensor, labels: list[str], supplied: set[int]
) -> Iterator[tuple[str, str]]:
    assert tensor.quant is not None and tensor.quant.details is not None
    try:
        counts = _scale_counts(tensor, tensor.quant.details.values())
    except ChefError as error:
        counts = set()
        yield "bad-quantization", str(error)
    for field, index in tensor.quant.scale_tensors().items():
        what, are_scales = field.replace("_", " "), field == "scales"
        if index == -1 and not are_scales:
            continue
        if not 0 <= index < len(graph.tensors):
            problem = f"takes its {what} from tensor {index}, but the graph has {len(labels)}"
            yield "index-out-of-range", problem
            continue
        holder = graph.tensors[index]
        said = f"takes its {what} from {quoted(labels[index])}, which"
        count = math.prod(holder.shape or ())
        if holder is tensor:
            yield "bad-quantization", f"{said} is itself"
        elif are_scales and not dtypes.is_float(holder.type):
            yield "bad-quantization", f"{said} is {holder.type}, not a float"
        elif not holder.has_own_values and (tensor.has_own_values or index not in supplied):
            yield "bad-quantization", f"{said} is no constant"
        elif counts and count not in counts and (are_scales or count != 1):
            needed = f"{list(tensor.shape or ())} needs {min(counts)}"
            yield "bad-quantization", f"{said} has {count} value(s), but {needed}"


def _scale_counts(tensor: Tensor, details: dict[str, Any]) -> set[int]:
    """How many scales it may have; nothing where the format does not say."""
    shape, block = tensor.shape or (), details["block_size"]
    if (axes := details.get("quantized_dimensions")) is not None:
        if block < 0:
            raise ChefError(f"has the block size {block}")
        if not axes or len(set(axes)) < len(axes) or not all(0 <= a < len(shape) for a in axes):
            raise ChefError(f"is quantized along dimensions {list(axes)}, but has {len(shape)}")
        return set() if block else {math.prod(shape[axis] for axis in axes)}
    if blocks := details.get("block_shape"):
        fits = len(blocks) == len(shape) and min(blocks) > 0
        return {math.prod(-(-n // size) for n, size in zip(shape, blocks))} if fits else set()
    if block <= 0:
        raise ChefError(f"has the block size {block}")
    return {math.prod(shape) // size * -(-size // block) for size in shape if size > 0}


def metadata_findings(model: Model) -> Iterator[Finding]:
    """Metadata that no longer fits the tensors, operators and buffers that it counts."""
    firsts = {entry.name: at for at, entry in reversed(list(enumerate(model.metadata)))}
    for name, kind in KINDS.items():
        if name not in firsts:
            continue
        try:
            faults = list(_table_faults(kind.read(model), model))
        except ChefError as error:
            faults = [("error", str(error))]
        for severity, problem in faults:
            message = f"the metadata {quoted(name)} {problem}"
            yield Finding(severity, "stale-metadata", message, ("metadata", firsts[name]))


def _table_faults(table: object, model: Model) -> Iterator[_Fault]:
    if isinstance(table, MemoryPlan):
        yield from _plan_faults(table, model)
    elif isinstance(table, Compression):
        for number, lookups in enumerate(table.lookups):
            if not lookups:
                yield "error", f"has an empty list for graph {number}, which TFLite Micro refuses"
            problems = (_lookup_fault(model, number, lookup) for lookup in lookups)
            yield from (("error", problem) for problem in problems if problem)
    elif isinstance(table, ControlDependencies):
        if len(table.edges) != len(model.graphs):
            counts = f"{len(table.edges)} graph(s), but the model has {len(model.graphs)}"
            yield "warning", f"covers {counts}"
        for number, (edges, graph) in enumerate(zip(table.edges, model.graphs)):
            count = len(graph.operators)
            for first, second in [e for e in edges if not 0 <= e[0] < e[1] < count][:1]:
                order = f"puts operator {first} before {second}"
                yield "error", f"{order}, which the {count} operator(s) of graph {number} deny"
    elif isinstance(table, Origins) and table.sources:
        yield from _origin_faults(table, model)


def _plan_faults(plan: MemoryPlan, model: Model) -> Iterator[_Fault]:
    def described(span: Span) -> str:
        label = quoted(model.graphs[span.graph].labels()[span.tensor])
        return f"{label} (bytes {span.start} to {span.stop - 1})"

    if (lowest := min(itertools.chain(*plan.offsets), default=0)) < -1:
        yield "error", f"has the offset {lowest}"
    overlaps = sorted(plan.overlaps(model), key=lambda overlap: overlap.in_place)
    for earlier, later, in_place in overlaps[:_MOST_OVERLAPS]:
        problem = f"puts {described(later)} over {described(earlier)}"
        if in_place:
            yield "warning", f"{problem}, which is right only if their operator works in place"
        else:
            yield "error", f"{problem}, which is still in use; plan again, or remove the entry"


def _lookup_fault(model: Model, number: int, lookup: Lookup) -> str | None:
    if number >= len(model.graphs) or not 0 <= lookup.tensor < len(model.graphs[number].tensors):
        return f"names tensor {lookup.tensor} of graph {number}, which does not exist"
    tensor = model.graphs[number].tensors[lookup.tensor]
    needed = -(-math.prod(tensor.shape or ()) * lookup.bits // 8)
    size = len(tensor.buffer or ())
    if lookup.buffer not in model.unreferenced_buffers:
        problem = f"its values in buffer {lookup.buffer}, which does not exist"
    elif not 0 < lookup.bits <= WIDEST_INDEX:
        problem = f"indices of {lookup.bits} bits; 1 to {WIDEST_INDEX} are possible"
    elif size < needed or needed < size == dtypes.byte_size(
        tensor.type, math.prod(tensor.shape or ())
    ):
        problem = f"{needed} byte(s) of indices, but it holds {size}"
    else:
        return None
    return f"gives {quoted(model.graphs[number].labels()[lookup.tensor])} {problem}"


def _origin_faults(origins: Origins, model: Model) -> Iterator[_Fault]:
    counts = [len(graph.operators) for graph in model.graphs]
    # ONE writes the rows of all graphs into one table.
    if not set(range(counts[0])) <= origins.rows.keys() <= set(range(max(counts))):
        sizes = f"{len(origins.rows)} operator(s), but the graph has {counts[0]}"
        yield "warning", f"gives origins for {sizes}, so they may name other layers"
    if unknown := {*itertools.chain(*origins.rows.values())} - origins.sources.keys():
        yield "error", f"names the origin {min(unknown)}, which {origins.sources_name} lacks"
