"""Copying arrays to a device without making the host wait for the work that is queued there."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """Queue a copy behind the device's other work. On a CPU the tensor may share the array."""
    if device.type != "cuda":
        return torch.from_numpy(np.require(array, requirements="W")).to(device, non_blocking=True)
    # Only a copy from pinned memory is asynchronous. NumPy fills it, on this thread alone.
    dtype = torch.from_numpy(np.empty(0, array.dtype)).dtype
    pinned = torch.empty(array.shape, dtype=dtype, pin_memory=True)
    np.copyto(pinned.numpy(), array)
    return pinned.to(device, non_blocking=True)


def prefetch(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy while the model runs. This is for a loader thread, which waits until it is done.

    If the model has just filled the card, the tensor stays on the host for `Runner.inputs` to copy.
    """
    if device.type != "cuda":
        return upload(array, device)
    stream = _copy_stream(device)
    try:
        with torch.cuda.stream(stream):
            tensor = upload(array, device)
    except torch.OutOfMemoryError:
        return torch.tensor(array)
    stream.synchronize()
    # Or the next copy could be given its memory while the model still reads it.
    tensor.record_stream(torch.cuda.default_stream(device))
    return tensor


@cache
def _copy_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
