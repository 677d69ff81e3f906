"""Mapping a function over many items, on this machine's cores or on a cluster's."""

import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import redirect_stdout
from typing import Any

from fairsweep.data.pixels import ahead
from fairsweep.engine.connect import Cluster, attached_ray
from fairsweep.engine.cpus import usable_cpus

TASKS_PER_CPU = 4  # so that one long item leaves no core idle


def mapped(
    function: Callable[[Any], Any], items: Sequence[Any], cluster: Cluster | None = None
) -> Generator[Any, None, None]:
    """Yield the results in order. Without a cluster, threads do the work and Ray is not used."""
    if cluster is None:
        yield from ahead(function, items, usable_cpus())
        return
    with redirect_stdout(sys.stderr), attached_ray(cluster):
        yield from _on_ray(function, items)


def _on_ray(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    import ray

    task, shared = ray.remote(lambda work, item: work(item)), ray.put(function)
    pending: deque[Any] = deque()
    for item in items:
        pending.append(task.remote(shared, item))
        while len(pending) > TASKS_PER_CPU * ray.cluster_resources().get("CPU", 1):
            yield ray.get(pending.popleft())
    yield from map(ray.get, pending)
