"""Keeping the end of what a task prints, in case it fails."""

import sys
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

WRITES_KEPT = 4000


class _Tee:
    def __init__(self, stream: TextIO, kept: deque[str]) -> None:
        self._stream, self._kept = stream, kept

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        written = self._stream.write(text)
        self._kept.append(text)
        return written


@contextmanager
def recorded_prints() -> Iterator[deque[str]]:
    """Yield the latest writes to standard output and error, which still go where they went."""
    kept: deque[str] = deque(maxlen=WRITES_KEPT)
    out: Any = _Tee(sys.stdout, kept)
    errors: Any = _Tee(sys.stderr, kept)
    with redirect_stdout(out), redirect_stderr(errors):
        yield kept
