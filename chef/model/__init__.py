"""The one in-memory form of a model, whatever file it came from."""

from chef.model.graph import (
    Appendix,
    Graph,
    Metadata,
    Model,
    Operator,
    OperatorCode,
    Origin,
    Signature,
)
from chef.model.options import Options
from chef.model.sparsity import Dimension, Sparsity
from chef.model.tensor import Buffer, Quantization, Tensor

__all__ = [
    "Appendix",
    "Buffer",
    "Dimension",
    "Graph",
    "Metadata",
    "Model",
    "Operator",
    "OperatorCode",
    "Options",
    "Origin",
    "Quantization",
    "Signature",
    "Sparsity",
    "Tensor",
]
