"""ONE's runtime, on its CPU backend."""

import importlib

from chef.arrays import Array
from chef.runtimes.agreement import OPTIMIZED
from chef.runtimes.protocol import Call, Job, Runtime, Session


class Onert(Runtime):
    name = title = "onert"
    slack = OPTIMIZED
    package, modules = "onert", ("onert", "chef.binary.reader")

    def load(self, job: Job) -> Session:
        session = importlib.import_module("onert").infer.session(job.path)

        def infer(call: Call) -> list[Array]:
            outputs = [value.copy() for value in session.infer(list(call.inputs))]
            # It gives a scalar the shape [1].
            return [
                value.reshape(()) if not shape and value.size == 1 else value
                for value, shape in zip(outputs, job.output_shapes(call), strict=True)
            ]

        return infer
