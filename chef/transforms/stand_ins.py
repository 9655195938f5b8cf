"""A model to share: only what is known to fix its structure stays, and the rest is made up."""

import collections
from typing import NamedTuple

from chef.errors import quoted
from chef.model import Buffer, Model
from chef.recipe.message import Tree
from chef.transforms.sharing.fillers import filler_for, regular_sparsity
from chef.transforms.sharing.needs import Need, needs_of
from chef.transforms.sharing.opaque import strip

_MOST_NAMED = 12


class Shared(NamedTuple):
    """A model without what it learned. `fillers` are by the identity of the buffer they replace."""

    model: Model
    fillers: dict[int, Tree]
    # What to tell the user was left out, and what was kept.
    notes: list[str]


def for_sharing(original: Model) -> Shared:
    model = original.clone()
    notes = strip(model)
    needs = needs_of(model)
    fillers: dict[int, Tree] = {}
    # Tensors go on sharing a buffer only where the same stand-in suits them.
    renewed: dict[object, Buffer] = {}
    kept: dict[str, list[str]] = collections.defaultdict(list)
    for number, graph in enumerate(model.graphs):
        for index, (tensor, label) in enumerate(zip(graph.tensors, graph.labels())):
            need, old = needs.get((number, index), Need()), tensor.buffer
            if tensor.sparsity:
                tensor.sparsity = regular_sparsity(tensor.sparsity)
            if old and need.kept_because:
                kept[need.kept_because].append(quoted(label))
            elif old:
                filler = filler_for(tensor, need)
                key = id(old), tensor.type, tensor.shape, str(filler)
                tensor.buffer = renewed.setdefault(key, Buffer(old.raw))
                fillers[id(tensor.buffer)] = filler
    for reason, labels in kept.items():
        more = f" and {len(labels) - _MOST_NAMED} more" * (len(labels) > _MOST_NAMED)
        notes.append(f"kept the constants that {reason}: {', '.join(labels[:_MOST_NAMED])}{more}")
    notes.append("kept all names, shapes, scales, zero points and options that are single numbers")
    return Shared(model, fillers, notes)
