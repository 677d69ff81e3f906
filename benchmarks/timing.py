"""Timing a whole command."""

import os
import platform
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).resolve().parent.parent
FAIRSWEEP = [sys.executable, "-m", "fairsweep"]


class Timing(NamedTuple):
    """`memory` is the peak private memory, in MiB, of the command's largest process."""

    seconds: float
    memory: float


def timed(command, folder, variables=None):
    """Run a command in `folder`, with its output in `log.txt` there."""
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(variables or {})}
    with (folder / "log.txt").open("w") as log:
        began, peak = time.perf_counter(), 0
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        while process.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.25)
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                family = [each.memory_info() for each in (parent, *parent.children(True))]
                peak = max(peak, *(memory.rss - memory.shared for memory in family))
        seconds = time.perf_counter() - began
    if process.returncode:
        sys.exit(f"{command} failed:\n{(folder / 'log.txt').read_text()[-3000:]}")
    return Timing(seconds, peak / 2**20)


def hardware():
    import torch

    bf16 = "with" if torch.cpu._is_avx512_bf16_supported() else "without"
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    return f"{psutil.cpu_count()} {platform.machine()} cores {bf16} AVX-512 bf16, {gpu}"
