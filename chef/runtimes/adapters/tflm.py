"""TFLite Micro, from its Python package."""

import importlib
import math

from chef.arrays import Array
from chef.runtimes.protocol import Call, Job, Runtime, Session

# Kernels take scratch space from the arena too. What is never touched costs nothing. From
# 32 MB on, malloc gives fresh zeros, as in the static arena of firmware.
_ARENA_BASE, _ARENA_PER_VALUE, _LARGEST_ARENA = 33 << 20, 16, (1 << 31) - 1


class Tflm(Runtime):
    name, title = "tflm", "TFLite Micro"
    arithmetic, format = "tflm", "tflite"
    package, modules = "tflite-micro", ("tflite_micro", "chef.binary.reader")

    def load(self, job: Job) -> Session:
        runtime = importlib.import_module("tflite_micro").runtime
        graphs = job.model.graphs
        values = sum(abs(math.prod(t.shape or ())) for graph in graphs for t in graph.tensors)
        arena = min(_ARENA_BASE + _ARENA_PER_VALUE * values, _LARGEST_ARENA)
        interpreter = runtime.Interpreter.from_bytes(job.content, arena_size=arena)

        def invoke(call: Call) -> list[Array]:
            for position, value in enumerate(call.inputs):
                interpreter.set_input(value, position)
            interpreter.invoke()
            return [interpreter.get_output(i) for i in range(len(graphs[0].outputs))]

        return invoke
