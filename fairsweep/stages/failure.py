"""Why a stage failed, and whether its point is to blame."""

import errno
import re
import traceback
from typing import NamedTuple

from fairsweep.errors import InputError
from fairsweep.privacy import without_secrets
from fairsweep.stages.progress import Training
from fairsweep.store.entries import MissingEntry
from fairsweep.store.record import Cause

LONGEST_REASON, LONGEST_DETAILS = 400, 20_000
# torch and OpenCV report these as plain RuntimeErrors, or with types of their own.
_NO_MEMORY = re.compile(
    r"out of memory|allocate memory|insufficient memory|bad_alloc|ALLOC_FAILED", re.I
)
DEVICE_FAULT = re.compile(r"CUDA (error|driver)|cuDNN error|CUBLAS_STATUS|can't start new thread")


class Failure(NamedTuple):
    """`prints` is the end of what the task wrote to its standard output and error.

    `training` is the last report of a training that failed.
    """

    cause: Cause
    reason: str
    traceback: str = ""
    prints: str = ""
    training: Training | None = None

    @classmethod
    def of(cls, stage: str, error: Exception, prints: str = "") -> "Failure":
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        reason = f"{stage}: {kind}{' '.join(without_secrets(str(error)).split())}"
        details = "".join(traceback.format_exception(error)), prints
        trace, prints = (without_secrets(text)[-LONGEST_DETAILS:] for text in details)
        return cls(_cause(error), reason[:LONGEST_REASON], trace, prints)


def _cause(error: BaseException) -> Cause:
    from fairsweep.data.images import UnreadableImage  # a launch's driver needs no OpenCV

    if isinstance(error, MissingEntry):
        return "damage"
    is_enomem = getattr(error, "errno", None) == errno.ENOMEM
    if isinstance(error, MemoryError) or is_enomem or _NO_MEMORY.search(str(error)):
        return "memory"
    # A remote store's client has exceptions of its own, so these are known by where they arise.
    modules = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)
    )
    in_store = any(module.startswith("fairsweep.store.") for module in modules)
    if in_store or isinstance(error, OSError | UnreadableImage) or DEVICE_FAULT.search(str(error)):
        return "machine"
    return _cause(error.__cause__) if error.__cause__ else "point"
