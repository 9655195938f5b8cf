"""What the commands share: errors, output, and the options for reading a file.

Nothing heavy is imported at the top of any module here, so that `--help` is instant.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

import click

from chef.collector import collector_paused
from chef.errors import ChefError, printable
from chef.limits import MAX_BYTES

if TYPE_CHECKING:
    from chef.files import Content
    from chef.model import Model

_Item = TypeVar("_Item")
_Function = TypeVar("_Function", bound=Callable[..., Any])
_MANY_TENSORS = 5000
_UNITS = {"": 0, "K": 10, "M": 20, "G": 30, "T": 40}

FILE = click.Path(readable=False)


class Command(click.Command):
    """The `variadic` options take several values after one flag, which click alone cannot do."""

    def __init__(
        self, *args: Any, variadic: Sequence[str] = (), uses_blas: bool = False, **kwargs: Any
    ) -> None:
        kwargs.setdefault("context_settings", {"help_option_names": ["-h", "--help"]})
        super().__init__(*args, **kwargs)
        self._variadic = variadic
        self._uses_blas = uses_blas

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = None
        for argument in args:
            if argument.startswith("-") or (flag and _is_model_file(argument)):
                flag = argument if argument in self._variadic else None
            elif flag and spread[-1] != flag:
                spread.append(flag)
            spread.append(argument)
        return super().parse_args(ctx, spread)

    def invoke(self, ctx: click.Context) -> Any:
        if not self._uses_blas:
            limit_blas_threads(1)
        with running():
            return super().invoke(ctx)


def _is_model_file(argument: str) -> bool:
    """Whether it ends a list of values. A tensor may be named `lstm.h`, so that file must exist."""
    from chef import files

    if argument.endswith((".tflite", ".circle", ".recipe", ".yaml", ".yml", ".json", ".binpb")):
        return True
    file = files.split_member(argument)[0]
    return os.path.isfile(file) and file.endswith((".task", ".litertlm", ".zip", ".h", ".c", ".cc"))


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Set the process up for one command, and turn bad input into a message and status 1."""
    import signal

    from chef import files

    atexit.register(gc.freeze)  # to collect at exit is lost time
    # As an exception, so that temporary files are removed when CI cancels a job.
    with contextlib.suppress(ValueError):  # only the main thread may do this
        for number in files.ENDING_SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:  # nohup's choice stands
                signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        with files.mapping(), files.watching():
            yield
    except ChefError as error:
        complain(error)
        sys.exit(1)
    except MemoryError:
        say("error: there is not enough memory for this")
        sys.exit(1)


def abandon(model: Model) -> None:
    """Leave a large model for the system to free, at the end of a command. That takes no time."""
    if _is_large(model):
        ring: list[object] = [model]
        ring.append(ring)
        gc.freeze()


def _is_large(model: Model) -> bool:
    return sum(len(graph.tensors) for graph in model.graphs) > _MANY_TENSORS


def limit_blas_threads(count: int) -> None:
    """Call before NumPy is imported. Idle BLAS threads spin, and slow our own down."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", str(count))


def error_text(error: ChefError) -> str:
    return str(error) if error.findings else f"error: {printable(str(error))}"


def complain(error: ChefError) -> None:
    say(error_text(error))


def say(message: object) -> None:
    click.echo(str(message), err=True)


def show(result: object) -> None:
    """Print a result. It is UTF-8 whatever the locale, since it may be a recipe."""
    write_out(f"{result}\n".encode("utf-8", "backslashreplace"))


def show_json(value: Any) -> None:
    import json

    show(json.dumps(value, indent=2))


def write_out(content: Content) -> None:
    from chef import files

    if sys.stdout is None:
        raise ChefError("standard output is closed")
    # Python's own stream may be unbuffered, and would then drop the rest of a short write.
    stream = io.BufferedWriter(sys.stdout.buffer)
    with files.reporting("standard output"):
        try:
            files.emit(content, stream)
            stream.detach().flush()
        except OSError:
            # Otherwise Python would try again at exit, and print a second error.
            for failed in (stream, sys.stdout):
                with contextlib.suppress(OSError, ValueError):
                    failed.close()
            raise


def write_files(contents: Mapping[str, Content]) -> None:
    """Write outputs, unless one of them is a file that this command has read."""
    from chef import files

    for path in contents:
        _refuse_input(path)
    files.write(contents)


def require_output(path: str, what: str = "report") -> None:
    """Refuse at once a file that could not be written at the end of a long run."""
    from chef import files
    from chef.storage.saving import refuse_to_replace_model

    _refuse_input(files.checked(path))
    refuse_to_replace_model(path, what)
    with files.reporting(path):
        files.refuse_read_only(path)
    if os.path.isdir(path):
        raise ChefError(f"{path} is a folder")
    if not os.path.isdir(folder := os.path.dirname(path) or "."):
        raise ChefError(f"{path}: there is no folder {folder}")


def _refuse_input(path: str) -> None:
    from chef import files

    if files.was_read(path):
        raise ChefError(f"{path} is an input of this command; choose another output")


def _model_or_recipe(_context: click.Context, _option: click.Parameter, path: str) -> str:
    limit_blas_threads(1)
    from chef import files, storage

    is_model = storage.model_format_of(path) or storage.names_c_source(path)
    if not (is_model or storage.names_recipe(path) or files.is_stream(path)):
        raise click.BadParameter("end it in .tflite or .circle for a model, or in .yaml or .recipe")
    return path


def require_model_name(output: str) -> None:
    """A model is never written over what looks like a recipe or a bundle."""
    from chef import storage

    if storage.names_recipe(output):
        raise click.UsageError(f"{printable(output)} is a recipe's name, but the output is a model")
    if storage.names_bundle(output):
        raise click.UsageError(f"{printable(output)} is a bundle's name, but bundles are only read")


def is_terminal(stream: TextIO | None) -> bool:
    """A standard stream is None when the process was started with it closed."""
    return stream is not None and stream.isatty()


def progress(items: Iterable[_Item], length: int, label: str) -> Iterator[_Item]:
    if length < 20 or not is_terminal(sys.stderr):
        yield from items
        return
    with click.progressbar(items, length, label=label, file=sys.stderr, show_pos=True) as bar:
        yield from bar


def _byte_count(_context: click.Context, _option: click.Parameter, text: str) -> int:
    number = text.upper().removesuffix("B").removesuffix("I")
    unit = number[-1:] if number[-1:] in _UNITS else ""
    if not number.removesuffix(unit).isdecimal():
        raise click.BadParameter("give a number of bytes, such as 500000, 512M or 16G")
    return int(number.removesuffix(unit)) << _UNITS[unit]


class Loader(functools.partial["Model"]):
    """`chef.load` with the command line's choices."""

    @property
    def seed(self) -> int:
        return int(self.keywords["seed"])

    @property
    def max_bytes(self) -> int:
        return int(self.keywords["max_bytes"])


def load_file(path: str, **choices: Any) -> Model:
    """Load a file, saying which unknown fields were dropped. `-` is a recipe on standard input."""
    from chef import files, storage

    if path == "-":
        if sys.stdin is None:
            raise ChefError("standard input is closed")
        with files.reporting("standard input"):
            text = sys.stdin.buffer.read()
        files.note_read("/dev/stdin")
        choices.pop("drop_unknown", None)
        return storage.from_recipe(text, "text", name="<stdin>", **choices)
    with collector_paused():
        model = storage.load(path, mapped=True, **choices)
        if _is_large(model):
            gc.freeze()  # or the collector would go through all of it at once
    if model.origin.locate is None:
        for finding in model.origin.placed(model.origin.findings):
            say(finding)
        model.origin = model.origin._replace(findings=())
    return model


def reads_files(command: _Function) -> _Function:
    """Add the options for reading a model or recipe; the command gets them as `load`."""

    @click.option("--seed", default=0, metavar="N", help="Seed for random values.  [default: 0]")
    @click.option(
        "--data-dir",
        "data_dirs",
        multiple=True,
        type=click.Path(exists=True, file_okay=False),
        help="Another folder that file fillers may read.",
    )
    @click.option(
        "--max-bytes",
        default=f"{MAX_BYTES >> 30}G",
        callback=_byte_count,
        metavar="SIZE",
        show_default=True,
        help="Limit on the bytes that a recipe generates or a run holds.",
    )
    @click.option(
        "--drop-unknown", is_flag=True, help="Leave out fields that no schema here knows."
    )
    @functools.wraps(command)
    def wrapped(**arguments: Any) -> Any:
        names = ("seed", "data_dirs", "max_bytes", "drop_unknown")
        choices = {name: arguments.pop(name) for name in names}
        return command(load=Loader(load_file, **choices), **arguments)

    return wrapped  # type: ignore[return-value]


files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True, type=FILE)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
model_or_recipe_option = click.option(
    "-o",
    "--output",
    required=True,
    type=FILE,
    callback=_model_or_recipe,
    help="The model or recipe to write, by its extension.",
)
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(1),
    metavar="N",
    help="Processes to use.  [default: all cores, for a large batch]",
)
inputs_option = click.option(
    "-i",
    "--input",
    "inputs",
    metavar="INPUT...",
    multiple=True,
    type=FILE,
    help="The model's inputs: one .npz by name, or an .npy or .bin for each.  [default: seeded]",
)
