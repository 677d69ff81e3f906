"""What a running task tells the driver."""

from typing import NamedTuple


class Training(NamedTuple):
    """All of one training so far, so that a report that is dropped loses nothing.

    `epoch` of `epochs` are done. `curves` has each loss term and `val_auc` by epoch, and `usage`
    the speed and the memory. `machine` names the host, the device and the libraries' versions.
    """

    epoch: int
    epochs: int
    curves: dict[str, list[float]]
    usage: dict[str, list[float]]
    machine: dict[str, str]


class Progress(NamedTuple):
    """`share` of the task is done."""

    share: float
    training: Training | None = None
