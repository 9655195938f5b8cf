import subprocess
import sys

import pytest

from chef.schema.formats import CIRCLE, TFLITE
from tests.support import ROOT


def test_derived_files_are_fresh():
    pytest.importorskip("grpc_tools")
    command = [sys.executable, ROOT / "schemas/regenerate.py", "--check"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_formats_have_all_their_operators():
    assert (len(TFLITE.operators), len(CIRCLE.operators)) == (210, 218)
