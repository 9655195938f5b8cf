"""The one in-memory form of a model, whatever file it came from."""

from chef.model.contents import Appendix, Metadata, Signature
from chef.model.editing import Model
from chef.model.graph import Graph, Operator, OperatorCode, TensorRef
from chef.model.options import Options
from chef.model.origin import Origin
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
    "TensorRef",
]
