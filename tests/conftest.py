import contextlib
import functools
import importlib
import inspect

import pytest
from hypothesis import HealthCheck, settings

import chef

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def judge():
    """The judge of "the same model", which shares no code with the package."""
    return importlib.import_module("tests.judge")


@pytest.fixture(scope="session")
def runtime():
    """Gives a runtime by name, started once for all tests. Skips if it is not installed."""
    from chef.runtimes.catalog import open_runtime

    with contextlib.ExitStack() as stack:

        @functools.cache
        def named(name):
            try:
                return stack.enter_context(open_runtime(name))
            except chef.ChefError as error:
                if "pip install" in str(error):
                    pytest.skip(str(error))
                raise

        yield named


@pytest.fixture
def tflchef(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    from click.testing import CliRunner

    from chef.cli.main import main

    monkeypatch.chdir(tmp_path)
    # Click 8.1 keeps the two streams apart only when asked to.
    asks = "mix_stderr" in inspect.signature(CliRunner).parameters
    runner = CliRunner(mix_stderr=False) if asks else CliRunner()

    def run(*arguments, command=main, input=None):
        words = [str(argument) for argument in arguments]
        return runner.invoke(command, words, input=input, catch_exceptions=False)

    return run
