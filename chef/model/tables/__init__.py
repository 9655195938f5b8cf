"""Metadata that names tensors, operators or buffers by number."""

from chef.model.contents import Contents
from chef.model.tables.compression import Compression
from chef.model.tables.memory_plan import MemoryPlan
from chef.model.tables.operator_tables import ControlDependencies, ExecutionPlan, Origins
from chef.model.tables.table import Table

KINDS: dict[str | None, type[Table]] = {
    kind.name: kind
    for kind in (Compression, ControlDependencies, ExecutionPlan, MemoryPlan, Origins)
}


def tables_of(model: Contents) -> list[Table]:
    """Those that can be read. The others are left as they are, and `check` reports them."""
    present = dict.fromkeys(KINDS[entry.name] for entry in model.metadata if entry.name in KINDS)
    return [table for kind in present if (table := kind.of(model))]
