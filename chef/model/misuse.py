"""Name the attribute to which a program has assigned a value of the wrong kind."""

import contextlib
from collections.abc import Iterator
from numbers import Integral
from typing import Any

from chef.errors import ChefError, Path, path_text
from chef.model.contents import Appendix, Contents, Metadata, Signature
from chef.model.graph import Graph, Operator, OperatorCode
from chef.model.options import Options
from chef.model.sparsity import Sparsity
from chef.model.tensor import Buffer, Quantization, Tensor

# A class in a list stands for a sequence of it. Any single value but a number may also be None.
_ATTRIBUTES: dict[type, dict[str, Any]] = {
    Contents: {
        "graphs": [Graph],
        "signatures": [Signature],
        "metadata": [Metadata],
        "appended": [Appendix],
        "unused_codes": [OperatorCode],
        "archive": Buffer,
        "description": str,
    },
    Graph: {
        "tensors": [Tensor],
        "operators": [Operator],
        "inputs": [Integral],
        "outputs": [Integral],
        "name": str,
    },
    Tensor: {"name": str, "quant": Quantization, "buffer": Buffer, "sparsity": Sparsity},
    Operator: {
        "inputs": [Integral],
        "outputs": [Integral],
        "options": Options,
        "custom_code": str,
        "custom_options": Buffer,
    },
    Metadata: {"name": str, "buffer": Buffer},
    Appendix: {"buffer": Buffer},
}


@contextlib.contextmanager
def explained(*models: Contents) -> Iterator[None]:
    """Looks only once something has gone wrong, so that sound models pay nothing."""
    try:
        yield
    except (AttributeError, TypeError, ValueError):
        for model in models:
            _require(model, Contents, ())
        raise


def _require(value: Any, wanted: Any, path: Path) -> None:
    kind = list if isinstance(wanted, list) else wanted
    if not isinstance(value, list | tuple if kind is list else kind):
        name = "position in graph.tensors" if kind is Integral else kind.__name__
        hint = "; write chef.Buffer(data)" if kind is Buffer else ""
        raise ChefError(f"{path_text(path)} must be a {name}, not {type(value).__name__}{hint}")
    if kind is list:
        for position, item in enumerate(value):
            _require(item, wanted[0], (*path, position))
    for name, inner in _ATTRIBUTES.get(kind, {}).items():
        if (attribute := getattr(value, name)) is not None or isinstance(inner, list):
            _require(attribute, inner, (*path, name))
