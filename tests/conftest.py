import importlib.util
import sys

import pytest
from hypothesis import HealthCheck, settings

from tests.support import SHARED

pytest_plugins = ["pytester"]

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
    """The corpus's own judge of "the same model", which shares no code with the package."""
    spec = importlib.util.spec_from_file_location("compare_models", SHARED / "compare_models.py")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture
def tflchef(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder."""
    from click.testing import CliRunner

    from chef.cli.main import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments, command=main, input=None):
        words = [str(argument) for argument in arguments]
        return CliRunner().invoke(command, words, input=input, catch_exceptions=False)

    return run
