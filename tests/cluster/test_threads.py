"""What OpenMP itself says of how its threads wait."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from fairsweep.threads import OPENMP_CHOICES


@pytest.mark.parametrize(
    ("chosen", "spins"),
    [({}, 3000), ({"OMP_WAIT_POLICY": "ACTIVE"}, 30_000_000_000), ({"GOMP_SPINCOUNT": "77"}, 77)],
)
def test_threads_spin_only_briefly_unless_the_user_chose_that(chosen, spins):
    library = next(Path(find_spec("torch").origin).parent.glob("lib/libgomp*"), None)
    if not library:
        pytest.skip("this torch does not bring GNU OpenMP")
    variables = {name: value for name, value in os.environ.items() if name not in OPENMP_CHOICES}
    variables |= chosen | {"OMP_DISPLAY_ENV": "VERBOSE"}
    command = [sys.executable, "-c", f"import fairsweep, ctypes; ctypes.CDLL({str(library)!r})"]
    said = subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", said)) == {str(spins)}
