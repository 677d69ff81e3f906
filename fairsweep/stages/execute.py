"""Running one task, in a trial or in the user's own process."""

import importlib
import traceback
from collections.abc import Sequence

from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.node import Node
from fairsweep.stages.plugins import load_plugins
from fairsweep.stages.schedule import Task, halves
from fairsweep.store.keys import Key

# Each module has `run(nodes, context)`. They are imported on use, as `measure` needs no torch.
MODULE_OF = {
    "encoder": "train",
    "train": "train",
    "embed": "embed",
    "scores": "embed",
    "index": "index",
    "refit": "refit",
    "round": "round",
    "prune": "prune",
    "measure": "measure",
}


def run_nodes(nodes: Sequence[Node], context: Context) -> None:
    """Compute and store nodes of one pack. Exceptions pass through."""
    store, stage = context.store, nodes[0].stage
    load_plugins(nodes[0].job["plugins"], store.read_bytes, store.cache)
    module = importlib.import_module(f"fairsweep.stages.{MODULE_OF[stage]}")
    if stage == "measure":
        module.run(nodes, context)
        return
    from fairsweep.models.device import reusing_memory, use_threads

    use_threads(context.threads)
    with reusing_memory():
        module.run(nodes, context)


def execute(task: Task, context: Context) -> dict[Key, Failure]:
    """Compute a task, and return the failure of each node that failed.

    A pack that raises, or does not fit in memory, is halved until the culprit stands alone.
    """
    packs = [task.nodes]
    while packs:
        nodes = packs.pop()
        try:
            run_nodes(nodes, context)
        except Exception as error:
            parts = halves(nodes)
            if len(parts) == 1 or isinstance(error, OSError):
                traceback.print_exc()
                context.failures.update((node.key, Failure.of(node.stage, error)) for node in nodes)
                continue
            packs += reversed(parts)
    return context.failures
