"""Telling a stage whether it has a GPU, and noticing when the GPU has failed it."""

from collections.abc import Iterable
from typing import Literal

from fairsweep.errors import InputError
from fairsweep.stages.failure import DEVICE_FAULT, Failure


def granting(gpus: float | Literal["auto"]) -> dict[str, str]:
    """Return the variables under which a stage must use a GPU, or must not."""
    return {} if gpus == "auto" else {"FAIRSWEEP_GPU": "1" if gpus else "0"}


def is_device_fault(failures: Iterable[Failure]) -> bool:
    """Say whether CUDA has failed, which it then does at every call until the process ends."""
    texts = (each.reason + each.traceback for each in failures if each.cause == "machine")
    # A GPU that torch cannot use at all is refused, and a fresh process would not change that.
    return any(DEVICE_FAULT.search(text) and InputError.__name__ not in text for text in texts)
