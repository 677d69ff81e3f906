import subprocess
import sys
from pathlib import Path

import pytest
from torch.utils import backend_registration

from tests.conftest import ROOT


@pytest.mark.parametrize("marks", ["not slow", pytest.param("slow", marks=pytest.mark.slow)])
def test_on_a_pretend_accelerator(marks, tmp_path):
    """It cannot be taken out of a process again, so it gets one of its own."""
    if not hasattr(backend_registration, "_setup_privateuseone_for_python_backend"):
        pytest.skip("this torch is too old for a device that is written in Python")
    file = Path(__file__).with_name("pretended.py")
    options = ["-q", "-m", marks, "--basetemp", tmp_path / "inner", "-p", "no:cacheprovider"]
    command = [sys.executable, "-m", "pytest", file, *options]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
