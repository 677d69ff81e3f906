"""What the store's headers say of how runs were computed."""

from collections.abc import Iterable, Iterator, Sequence

from fairsweep.store.entries import Header, Store
from fairsweep.store.keys import Key
from fairsweep.store.record import RunRecord


class Trail:
    """Reads all of the runs' headers at once, since a remote store answers slowly."""

    def __init__(self, store: Store, runs: Sequence[RunRecord]) -> None:
        self._headers = store.headers({run.measure for run in runs})
        self._store = store

    def load(self, runs: Sequence[RunRecord]) -> None:
        """Read on from the runs' results up to their base models."""
        keys: Iterable[Key | None] = [k for run in runs for k in (run.base, run.weights, run.head)]
        while unread := set(filter(None, keys)) - self._headers.keys():
            self._headers |= self._store.headers(unread)
            keys = [_earlier(header) for key in unread if (header := self._headers[key])]

    def result(self, run: RunRecord) -> Header | None:
        return self._headers[run.measure]

    def curves(self, run: RunRecord) -> dict[str, list[float]]:
        """Return the loss terms by epoch, those of the base model included."""
        headers = filter(None, (self._headers[k] for k in (run.base, run.weights, run.head) if k))
        return {k: v for header in headers for k, v in header.info.get("curves", {}).items()}

    def usage(self, run: RunRecord) -> dict[str, list[float]]:
        return next((h.info["usage"] for h in self._own(run) if "usage" in h.info), {})

    def machine(self, run: RunRecord) -> dict[str, str]:
        header = self._headers[run.weights]
        return header.info.get("machine", {}) if header else {}

    def seconds(self, run: RunRecord) -> float:
        headers = filter(None, (*self._own(run), self.result(run)))
        return sum(header.info.get("seconds", 0) for header in headers)

    def _own(self, run: RunRecord) -> Iterator[Header]:
        """Yield the run's models, the last first. The base counts only if it is the run's model."""
        key: Key | None = run.head or run.weights
        while key and (header := self._headers[key]):
            yield header
            key = None if _earlier(header) == run.base else _earlier(header)


def _earlier(header: Header) -> Key | None:
    inputs = header.inputs
    return inputs.get("previous") or inputs.get("head") or inputs.get("weights")
