"""exec:COMMAND, any program that reads and writes raw files."""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np

from chef.arrays import Array
from chef.errors import ChefError, quoted
from chef.model import dtypes
from chef.runtimes.output_files import read_output
from chef.runtimes.protocol import Call, Job, Runtime, RuntimeFaultError, Session, ending

# As in Automake's and Meson's tests. Any other status may be a failed assertion.
UNSUPPORTED_STATUS = 77
_SHELL_WORDS = frozenset(["|", "||", "&&", ";", ">", "<", "2>&1"])


class Command(Runtime):
    modules = ("chef.binary.reader",)
    keeps_state = runs_in_parallel = False

    def __init__(self, line: str) -> None:
        try:
            self.words = shlex.split(line)
        except ValueError as error:
            raise ChefError(f"the command {quoted(line)}: {str(error).lower()}") from None
        for word in _SHELL_WORDS.intersection(self.words):
            problem = f"no shell runs it, so {word} means nothing; put it in sh -c '...'"
            raise ChefError(f"the command {quoted(line)}: {problem}")
        program = shutil.which(self.words[0]) if self.words else None
        if program is None:
            raise ChefError(f"there is no program {quoted(''.join(self.words[:1]))} to run")
        self.name, self.title = f"exec:{line}", os.path.basename(program)
        self._folder = os.getcwd()

    def load(self, job: Job) -> Session:
        def answer(call: Call) -> list[Array]:
            tensors, shapes = job.output_tensors(call), job.output_shapes(call)
            paths = _output_paths(job, call)
            status = self.execute(job, call, paths)
            if status == UNSUPPORTED_STATUS:
                raise RuntimeFaultError("refused", f"{self.title} refuses it")
            if status:
                raise RuntimeFaultError("crashed", f"{self.title} crashed ({ending(status)})")
            return list(map(read_output, paths, tensors, shapes))

        return answer

    def execute(self, job: Job, call: Call, outputs: list[str]) -> int:
        """Writes the model and the inputs, runs the program, and gives its status."""
        graph = job.model.graphs[call.graph]
        inputs = [os.path.join(job.scratch, f"input{i}.bin") for i in range(len(call.inputs))]
        for path, index, value in zip(inputs, graph.inputs, call.inputs):
            dtypes.encode(value, graph.tensors[index].type).tofile(path)
        paths = {"{model}": [job.path], "{inputs}": inputs, "{outputs}": outputs}
        pattern = re.compile("|".join(map(re.escape, paths)))
        arguments = []
        for word in self.words:
            within = pattern.sub(lambda found: ",".join(paths[found[0]]), word)
            arguments += paths.get(word, [within])
        try:
            return subprocess.call(arguments, cwd=self._folder)
        except OSError as error:
            raise RuntimeFaultError("crashed", f"{self.title} does not start", str(error)) from None


class Condition(Command):
    """A command that only says yes or no, by its status. By default the model is its last word."""

    def __init__(self, line: str) -> None:
        super().__init__(line)
        if not any("{model}" in word for word in self.words):
            self.words.append("{model}")

    def load(self, job: Job) -> Session:
        return lambda call: [np.array(self.execute(job, call, _output_paths(job, call)) == 0)]


def _output_paths(job: Job, call: Call) -> list[str]:
    """With the files of the last call removed."""
    count = len(job.output_tensors(call))
    paths = [os.path.join(job.scratch, f"output{i}.bin") for i in range(count)]
    for path in filter(os.path.lexists, paths):
        os.unlink(path)
    return paths
