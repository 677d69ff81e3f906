"""Working through a schedule in this process, without Ray."""

from collections.abc import Iterator

from fairsweep.engine.capacity import local_threads
from fairsweep.stages.context import Context
from fairsweep.stages.schedule import Schedule, Task
from fairsweep.store.entries import Store


def tasks_here(schedule: Schedule, store: Store) -> Iterator[tuple[Task, Context]]:
    """Yield each task for the caller to compute, and then settle it."""
    while not schedule.is_done() and (task := schedule.take()):
        context = Context(store, local_threads(task))
        yield task, context
        schedule.finish(task, context.failures)
