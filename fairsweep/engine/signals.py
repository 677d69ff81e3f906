"""Ctrl-C and `fairsweep stop`, which must neither cut Ray's start short nor its end."""

import atexit
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def _handled(handler: Any, *numbers: int) -> Iterator[None]:
    is_allowed = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in numbers if is_allowed}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off SIGINT and SIGTERM until the block has ended."""
    received: list[int] = []
    try:
        with _handled(lambda number, _: received.append(number), signal.SIGINT, signal.SIGTERM):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])


@contextmanager
def stoppable() -> Iterator[ExitStack]:
    """Yield a stack that no signal keeps from unwinding. SIGTERM ends the block, as SIGINT does."""
    stack = ExitStack()
    with _handled(lambda number, _: sys.exit(128 + number), signal.SIGTERM):
        try:
            yield stack
        except (KeyboardInterrupt, SystemExit):
            # A second Ctrl-C would print a traceback from one of the libraries' exit hooks.
            atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)
            raise
        finally:
            with uninterrupted():
                stack.close()
