"""LiteRT's three sets of kernels."""

import contextlib
import functools
from typing import Any

import numpy as np

from chef.arrays import Array
from chef.ops.arithmetic import litert_release
from chef.runtimes.agreement import OPTIMIZED
from chef.runtimes.protocol import Call, Job, Runtime, Session


class Litert(Runtime):
    name, title = "litert", "LiteRT"
    format = "tflite"
    # It gives bfloat16 values only once ml_dtypes is loaded.
    package, modules = "ai-edge-litert", ("ai_edge_litert.interpreter", "ml_dtypes")
    runs_any_graph = True
    resolver = "BUILTIN_REF"

    def __init__(self) -> None:
        from importlib import metadata

        # A missing package is reported when the runtime is opened.
        with contextlib.suppress(metadata.PackageNotFoundError):
            self.arithmetic = litert_release(metadata.version("ai-edge-litert")).name

    def load(self, job: Job) -> Session:
        from ai_edge_litert.interpreter import Interpreter, OpResolverType

        interpreter = Interpreter(
            **{"model_path" if isinstance(job.source, str) else "model_content": job.source},
            experimental_op_resolver_type=OpResolverType[self.resolver],
            num_threads=1,
        )
        return functools.partial(_invoke, interpreter, job, set())


class LitertOptimized(Litert):
    name, title = "litert-optimized", "LiteRT (optimized)"
    slack = OPTIMIZED
    resolver = "BUILTIN_WITHOUT_DEFAULT_DELEGATES"


class Xnnpack(LitertOptimized):
    name, title = "xnnpack", "XNNPACK"
    resolver = "BUILTIN"


def _invoke(interpreter: Any, job: Job, allocated: set[int], call: Call) -> list[Array]:
    # The public calls reach another graph only through a signature, which may omit tensors.
    native, number = interpreter._interpreter, call.graph
    if number:
        inputs, outputs = job.model.graphs[number].inputs, job.model.graphs[number].outputs
    else:
        inputs, outputs = native.InputIndices().tolist(), native.OutputIndices().tolist()
    for index, value in zip(inputs, call.inputs, strict=True):
        if tuple(native.TensorSize(index, number)) != value.shape:
            native.ResizeInputTensor(index, np.array(value.shape, np.int32), False, number)
            allocated.discard(number)
    if number not in allocated:
        native.AllocateTensors(number)
        allocated.add(number)
    for index, value in zip(inputs, call.inputs):
        if value.size:
            # It misreads a scalar that is a Python object.
            plain = value.astype(bytes) if value.dtype == object and not value.ndim else value
            native.SetTensor(index, plain, number)
    native.Invoke(number)
    return [_read(native, index, number) for index in outputs]


def _read(native: Any, index: int, graph: int) -> Array:
    shape, dtype = tuple(native.TensorSize(index, graph)), native.TensorType(index, graph)
    if 0 in shape:  # it may have no memory for an empty tensor, and then refuses to read it
        return np.empty(shape, object if dtype is np.bytes_ else dtype)
    value: Array = native.GetTensor(index, graph)
    return value.reshape(shape) if value.dtype == object and value.size == 1 else value
