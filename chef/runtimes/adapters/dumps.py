"""dumps:FOLDER, the outputs that a device has already written."""

import itertools
import os
import re

from chef.arrays import Array
from chef.errors import ChefError, printable
from chef.model import Graph, Tensor
from chef.runtimes.output_files import read_output
from chef.runtimes.protocol import Call, Job, Runtime, Session


class Dumps(Runtime):
    modules = ("chef.binary.reader",)
    runs_any_graph = True
    runs_models = False

    def __init__(self, folder: str) -> None:
        if not os.path.isdir(folder):
            raise ChefError(f"{printable(folder)}: there is no such folder of dumps")
        self.name = self.title = f"dumps:{folder}"
        self._as_given, self._folder = folder, os.path.abspath(folder)

    def shows(self, graph: Graph, index: int) -> bool:
        return _first_file(self._folder, _stems(graph.tensors[index], index)) is not None

    def input_files(self, graph: Graph) -> list[str]:
        found = [
            _first_file(self._folder, [*_stems(graph.tensors[index], index), f"input{position}"])
            for position, index in enumerate(graph.inputs)
        ]
        return [*filter(None, found)] if all(found) else []

    def load(self, job: Job) -> Session:
        steps = itertools.count()

        def answer(call: Call) -> list[Array]:
            step = next(steps)
            folder = os.path.join(self._folder, job.label, f"step{step}" * bool(step))
            graph, outputs = job.model.graphs[call.graph], []
            for position, shape in enumerate(job.output_shapes(call)):
                index, stem = graph.outputs[position], f"output{position}"
                path = _first_file(folder, [*_stems(graph.tensors[index], index), stem])
                path = path or os.path.join(folder, f"{stem}.bin")
                name = os.path.join(self._as_given, os.path.relpath(path, self._folder))
                outputs.append(read_output(path, graph.tensors[index], shape, name))
            return outputs

        return answer


def _stems(tensor: Tensor, index: int) -> list[str]:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", tensor.name or "")
    # Such a name would take another tensor's file, or an input's.
    usable = name and not re.fullmatch(r"(tensor|input|output)\d+", name)
    return [f"tensor{index}", name] if usable else [f"tensor{index}"]


def _first_file(folder: str, stems: list[str]) -> str | None:
    paths = (os.path.join(folder, stem + suffix) for stem in stems for suffix in (".bin", ".npy"))
    return next(filter(os.path.isfile, paths), None)
