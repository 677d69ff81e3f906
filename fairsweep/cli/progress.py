"""A launch's live progress, with the time left."""

import sys
import time
from collections.abc import Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from rich.console import Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from fairsweep.api.launching import Observer
from fairsweep.display.terminal import console
from fairsweep.display.trainings import training_line

if TYPE_CHECKING:
    from fairsweep.launching.forecast import Forecast
    from fairsweep.stages.failure import Failure
    from fairsweep.stages.progress import Progress
    from fairsweep.stages.stage import Stage
    from fairsweep.stages.task import Task

SECONDS_BETWEEN_LINES = 15
MOST_TRAININGS_SHOWN = 12


class LiveProgress(Observer):
    """Bars on a terminal, and an occasional line in a log."""

    def __init__(self) -> None:
        self._console = console(stderr=True)
        self._console.file = sys.stderr  # or these lines would count as an inline task's prints
        self._trainings: list[str] = []
        self._began, self._last_line = time.monotonic(), -float("inf")
        self._live = Live(console=self._console, refresh_per_second=1, transient=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self._live.stop()

    def __rich__(self) -> Group:
        grid = Table.grid(padding=(0, 2))
        for stage, done, total in self._forecast.counts():
            grid.add_row(stage, ProgressBar(total, done, width=30), f"{done:,}/{total:,}")
        return Group(grid, *self._trainings, self._times())

    def say(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)

    def follow(self, forecast: "Forecast") -> None:
        self._forecast = forecast

    def training(self, rows: Sequence[dict[str, Any]]) -> None:
        lines = [f"  {training_line(row)}" for row in rows[:MOST_TRAININGS_SHOWN]]
        more = len(rows) - len(lines)
        self._trainings = lines + ([f"  and {more:,} more: see `fairsweep status`"] if more else [])

    def added(self, stages: Sequence["Stage"]) -> None:
        if stages and self._console.is_terminal:
            self._live.update(self)
            self._live.start()
        elif stages:
            self._log()

    def advanced(self, task: "Task", progress: "Progress") -> None:
        self._log()

    def interrupted(self, task: "Task") -> None:
        self.say(f"A worker died before it finished {task.first.name}.")

    def settled(self, stages: Sequence["Stage"], failure: "Failure | None") -> None:
        self._log()

    def _times(self) -> str:
        spent, left = time.monotonic() - self._began, self._forecast.seconds_left()
        ahead = "measuring the pace" if left is None else f"about {_clock(left)} left"
        return f"{_clock(spent)} so far, {ahead}"

    def _log(self) -> None:
        now = time.monotonic()
        if not self._console.is_terminal and now - self._last_line >= SECONDS_BETWEEN_LINES:
            self._last_line = now
            counts = ", ".join(
                f"{stage} {done:,}/{total:,}" for stage, done, total in self._forecast.counts()
            )
            self.say("\n".join([f"{counts}; {self._times()}", *self._trainings]))


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
