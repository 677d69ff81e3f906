"""A task: the pack of stages that one worker computes at once."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass

from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.plugins import load_plugins
from fairsweep.stages.prints import recorded_prints
from fairsweep.stages.stage import Stage
from fairsweep.store.keys import Key


@dataclass(frozen=True, eq=False)
class Task:
    stages: Sequence[Stage]

    @property
    def first(self) -> Stage:
        """Stands for all in what they ask of a worker."""
        return self.stages[0]

    def halves(self) -> list["Task"]:
        """Split the pack in two between its bundles. A lone bundle stays whole."""
        bundles = list(dict.fromkeys(stage.bundle() for stage in self.stages))
        early = set(bundles[: len(bundles) // 2])
        parts = (
            [s for s in self.stages if (s.bundle() in early) == is_in] for is_in in (True, False)
        )
        return [Task(part) for part in parts if part]

    def run(self, context: Context) -> None:
        """Compute and store the stages. Exceptions pass through."""
        load_plugins(self.first.site.plugins, context.store.read_bytes, context.store.cache)
        if not self.first.uses_torch:
            self.first.run(self.stages, context)
            return
        from torch.random import fork_rng

        from fairsweep.models.device import reusing_memory, using_threads

        with using_threads(context.threads), fork_rng(devices=[]), reusing_memory():
            self.first.run(self.stages, context)

    def attempt(self, context: Context) -> dict[Key, Failure]:
        """Compute the stages, and return the failure of each one that failed.

        A pack that raises, or does not fit in memory, is halved until the culprit stands alone.
        Not after a fault of the machine: a CUDA error sticks to the process, and would fail all.
        """
        tasks = [self]
        while tasks:
            task = tasks.pop()
            try:
                with recorded_prints() as prints:
                    task.run(context)
            except Exception as error:
                failure = Failure.of(task.first.name, error, "".join(prints))
                if failure.cause == "machine":
                    task, tasks = Task([s for each in (task, *tasks) for s in each.stages]), []
                elif len(halves := task.halves()) > 1:
                    tasks += reversed(halves)
                    continue
                print(failure.traceback, end="", file=sys.stderr)
                context.failures.update((stage.key, failure) for stage in task.stages)
        return context.failures
