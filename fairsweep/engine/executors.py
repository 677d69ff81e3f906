"""The two ways to compute stages: on Ray, and in this process."""

import contextlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from fairsweep.engine.capacity import MOST_CPUS_ALONE
from fairsweep.engine.connect import Cluster, attached_ray, embedded_ray, environment
from fairsweep.engine.cpus import usable_cpus
from fairsweep.engine.gpus import granting
from fairsweep.engine.signals import stoppable
from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.progress import Progress
from fairsweep.stages.stage import Stage
from fairsweep.stages.task import Task
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key
from fairsweep.store.record import SweepRecord

# Is called when all work is done. It adds more, or returns False.
Refill = Callable[[], bool]


class Work(Protocol):
    """What an executor asks of a schedule."""

    def is_done(self) -> bool: ...

    def open_stages(self) -> list[Stage]: ...

    def take(self, free_slots: Callable[[Task], int] = ...) -> Task | None: ...

    def advance(self, task: Task, progress: Progress) -> None: ...

    def finish(self, task: Task, failures: Mapping[Key, Failure]) -> None: ...

    def retry(self, task: Task, *, blamed: bool = ...) -> None: ...

    def is_last_try(self, task: Task) -> bool: ...


class Executor(Protocol):
    def run(self, work: Work, store: Store, refill: Refill) -> None:
        """Compute all of the work. Standard output is kept for the command's result."""


@dataclass(frozen=True)
class Inline:
    """One task after another, in this process. With `raises`, the first failure ends it."""

    raises: bool = False

    def run(self, work: Work, store: Store, refill: Refill = lambda: False) -> None:
        with contextlib.redirect_stdout(sys.stderr), stoppable():
            while task := work.take() or (refill() and work.take()):
                context = Context(store, self.threads(task.first), partial(work.advance, task))
                with environment(granting(task.first.gpus)):
                    (task.run if self.raises else task.attempt)(context)
                if self.raises and context.failures:
                    raise ArithmeticError(context.failures.popitem()[1].reason)
                work.finish(task, context.failures)

    @staticmethod
    def threads(stage: Stage) -> int:
        asked = stage.site.resources.cpus
        return min(MOST_CPUS_ALONE, usable_cpus()) if asked == "auto" else max(1, int(asked))


@dataclass(frozen=True)
class OnRay:
    """On a cluster that this machine is part of, or without one on a private Ray."""

    cluster: Cluster | None
    record: SweepRecord
    say: Callable[[str], None]

    def run(self, work: Work, store: Store, refill: Refill) -> None:
        connection = attached_ray(self.cluster) if self.cluster else embedded_ray()
        with contextlib.redirect_stdout(sys.stderr), connection:
            from fairsweep.engine.machines import Machines
            from fairsweep.engine.tune import run_on_tune

            with contextlib.closing(Machines(store, self.record, self.cluster, self.say)) as found:
                run_on_tune(work, refill, found)
