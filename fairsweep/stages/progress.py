"""What a running task tells the driver."""

from typing import NamedTuple


class Training(NamedTuple):
    """All of one training so far, so that a report that is dropped loses nothing.

    `epoch` of `epochs` are done. `curves` has each loss term and `val_auc` by epoch, and `usage`
    the time, the speed and the memory. Both are named `<phase>/<term>`, and continue those of
    the earlier rounds. `machine` names the host, the device and the libraries' versions.
    """

    phase: str
    epoch: int
    epochs: int
    curves: dict[str, list[float]]
    usage: dict[str, list[float]]
    machine: dict[str, str]

    def latest(self, term: str) -> float | None:
        values = (self.curves | self.usage).get(f"{self.phase}/{term}")
        return values[-1] if values and self.epoch else None


class Progress(NamedTuple):
    """`share` of the task is done."""

    share: float
    training: Training | None = None
