"""Run the manual's examples, page by page, in a folder that holds a copy of recipes/."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPTS = Path(sys.executable).parent
needs_install = pytest.mark.skipif(
    not (SCRIPTS / "tflchef").exists(), reason="the commands are not installed"
)


def shell(script, **variables):
    path = f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT)} | variables
    result = subprocess.run(
        ["bash", "-ec", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, script + result.stdout + result.stderr
    return result.stdout


@needs_install
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "recipes", tmp_path / "recipes")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {}
    for language, body in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if named := re.match(r"(?:#|//) file: (\S+)", body):
            Path(named[1]).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(body, namespace)
        elif language == "console":
            commands = re.findall(r"^\$ (.*)", body, re.MULTILINE)
            assert shell("\n".join(commands)) == re.sub(r"(?m)^\$ .*\n", "", body)
        elif language == "sh" and not body.startswith("python"):
            shell(body)
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target


@needs_install
def test_shell_completion():
    words = {"_TFLCHEF_COMPLETE": "bash_complete", "COMP_WORDS": "tflchef rev", "COMP_CWORD": "1"}
    assert shell("tflchef", **words) == "plain,reverse\n"
