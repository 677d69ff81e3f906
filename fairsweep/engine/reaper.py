"""Ending every process of a private Ray, whenever and however its driver ends.

Ray's agents are not the driver's children, and outlive a raylet that ends while they start.
This file also runs as a script, which waits for the driver to go.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "FAIRSWEEP_PRIVATE_RAY"
SECONDS_TO_DIE = 5


@contextmanager
def reaped(folder: str) -> Iterator[dict[str, str]]:
    """Yield variables. Processes that inherit them, and the folder, do not outlast the block."""
    script = [sys.executable, "-P", __file__, folder]
    with subprocess.Popen(script, stdin=subprocess.PIPE, start_new_session=True) as reaper:
        try:
            # Without the second, a process that sets its title overwrites its variables.
            yield {MARK: folder, "SPT_NOENV": "1"}
        finally:
            _reap(folder)
            reaper.kill()


def _reap(folder: str) -> None:
    # One may start another before it is killed, and one that waits for a disk dies late.
    deadline, found = time.monotonic() + SECONDS_TO_DIE, True
    while found and time.monotonic() < deadline:
        found = False
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.environ().get(MARK) == folder:
                    process.kill()
                    found = True
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()
    _reap(sys.argv[1])
