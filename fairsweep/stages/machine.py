"""What a training runs on, and how much of it the training uses."""

import platform
import shutil
import socket
import statistics
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any, Self

import psutil
import torch

from fairsweep.versions import library_versions

SECONDS_BETWEEN_SAMPLES = 5


def describe_machine(device: torch.device) -> dict[str, str]:
    about = {"host": socket.gethostname(), "device": f"{device.type} ({platform.machine()})"}
    if device.type == "cuda":
        about["device"] = torch.cuda.get_device_name(device)
        about["version.cuda"] = str(torch.version.cuda)
    return about | library_versions()


class Gauges:
    """Samples a GPU's use from a thread, since it is idle just when an epoch ends."""

    def __init__(self, device: torch.device) -> None:
        self._gpu = device if device.type == "cuda" else None
        self._samples: list[float] = []
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._last_reading = time.monotonic()
        if self._gpu:
            torch.cuda.reset_peak_memory_stats(self._gpu)
        if self._gpu and shutil.which("nvidia-smi"):
            # Its number would depend on CUDA_VISIBLE_DEVICES, which nvidia-smi ignores.
            name = f"GPU-{torch.cuda.get_device_properties(self._gpu).uuid}"
            threading.Thread(target=self._sample, args=(name,), daemon=True).start()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._closed.set()

    def read(self) -> dict[str, float]:
        """Return the figures since the last reading. NaN stands for one that is unknown."""
        then, self._last_reading = self._last_reading, time.monotonic()
        figures = {"seconds": self._last_reading - then}
        figures["memory_gb"] = psutil.Process().memory_info().rss / 1e9
        if self._gpu:
            samples, self._samples = self._samples, []
            figures["gpu_percent"] = statistics.fmean(samples or [float("nan")])
            figures["gpu_memory_gb"] = torch.cuda.max_memory_allocated(self._gpu) / 1e9
            torch.cuda.reset_peak_memory_stats(self._gpu)
        return figures

    def _sample(self, name: str) -> None:
        query = ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
        while not self._closed.wait(SECONDS_BETWEEN_SAMPLES):
            with suppress(OSError, ValueError, subprocess.SubprocessError):
                answer = subprocess.check_output(["nvidia-smi", "-i", name, *query], timeout=30)
                self._samples.append(float(answer))
