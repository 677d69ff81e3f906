"""What the cluster has, and what each trial asks of it."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fairsweep.errors import InputError
from fairsweep.stages.stage import Stage
from fairsweep.stages.task import Task

# Beyond this, more threads do little for one model. It depends on the machine and not on the
# sweep, because the number of threads changes how training rounds.
MOST_CPUS_ALONE = 4


class Shape(NamedTuple):
    cpus: float
    gpus: float

    def holds(self, trial: "Shape") -> int:
        """Return how many such trials fit. The margin lets ten of 0.1 fit into 1."""
        return int(min(have / ask for have, ask in zip(self, trial, strict=True) if ask) + 1e-6)


class Capacity:
    """The nodes' resources, and the slots that trials now hold. A private Ray has one node."""

    def __init__(self, nodes: Iterable[Shape] = (), *, is_private: bool = False) -> None:
        self._is_private = is_private
        self.running: Counter[Shape] = Counter()
        self._nodes: Counter[Shape] = Counter()
        # Kinds of node are remembered, so that losing the last GPU node for a while neither
        # moves training to the CPUs nor refuses the sweep.
        self._kinds: set[Shape] = set()
        self._gpu_shapes: set[Shape] = set()
        self.update(nodes)

    def update(self, nodes: Iterable[Shape]) -> None:
        self._nodes = Counter(node for node in nodes if node.cpus)
        self._kinds.update(self._nodes)

    def shape(self, task: Task) -> Shape:
        """Return what a task asks for; refuse what no node has, as it would wait for ever."""
        gpus, cpus = task.first.site.resources.gpus, task.first.site.resources.cpus
        if not self._kinds:
            raise InputError("no node of the cluster offers a CPU.", "Add a worker to it.")
        if gpus == "auto":
            gpus = 1 if any(node.gpus for node in self._kinds) else 0
        able = [node for node in self._kinds if node.gpus >= gpus]
        if not able:
            raise _too_much("gpus", gpus, max(node.gpus for node in self._kinds))
        if cpus == "auto" and gpus:
            # One CPU is left for the stages that need no GPU.
            share = min((node.cpus - 1) / node.holds(Shape(0, gpus)) for node in able)
            cpus = max(1, int(share))
        elif cpus == "auto":
            # Two trials side by side beat one on twice the threads.
            share = min(node.cpus for node in able) // (2 if self._is_private else 1)
            cpus = min(MOST_CPUS_ALONE, max(1, share))
        if all(node.cpus < cpus for node in able):
            raise _too_much("cpus", cpus, max(node.cpus for node in able))
        return Shape(cpus, gpus) if task.first.gpus or not gpus else Shape(1, 0)

    def expect(self, stages: Iterable[Stage]) -> set[Shape]:
        """Return the shapes of the stages to come, and keep CPUs free for those with a GPU."""
        kinds = {(stage.name, stage.site.resources): stage for stage in stages}
        shapes = {self.shape(Task([stage])) for stage in kinds.values()}
        self._gpu_shapes = {shape for shape in shapes if shape.gpus}
        return shapes

    def threads(self, task: Task) -> int:
        """Return a task's threads. All else waits for a base model, so it may take several slots.

        Asking Ray for another shape instead would cost a new worker.
        """
        shape = self.shape(task)
        is_free = self._is_private and task.first.site.resources.cpus == "auto" and not shape.gpus
        if is_free and task.first.is_bottleneck:
            return int(min(MOST_CPUS_ALONE, *(node.cpus for node in self._kinds)))
        return max(1, int(shape.cpus))

    def width(self, task: Task) -> int:
        """Return how many slots of its shape a task holds."""
        return math.ceil(self.threads(task) / max(1, self.shape(task).cpus))

    def whole_node(self, shape: Shape) -> Shape:
        """Widen a shape to all the CPUs of the smallest node that holds it."""
        return shape._replace(cpus=min(node.cpus for node in self._kinds if node.holds(shape)))

    def slots(self, shape: Shape) -> int:
        """Return how many trials of this shape the idle cluster holds."""
        return sum(count * node.holds(shape) for node, count in self._nodes.items())

    def free_slots(self, task: Task) -> int:
        """Count the room for a task. One trial of each shape may always wait for some."""
        shape = self.shape(task)
        cpus = sum(count * node.cpus for node, count in self._nodes.items())
        gpus = sum(count * node.gpus for node, count in self._nodes.items())
        if shape.gpus:
            gpus -= sum(count * other.gpus for other, count in self.running.items())
        else:
            # Trials without a GPU must not take the CPUs that feed one.
            cpus -= max((self.slots(other) * other.cpus for other in self._gpu_shapes), default=0)
            cpus -= sum(n * other.cpus for other, n in self.running.items() if not other.gpus)
        room = min(Shape(cpus, gpus).holds(shape), self.slots(shape) - self.running[shape])
        room //= self.width(task)
        return room if self.running[shape] else max(1, room)


def _too_much(kind: str, asked: float, most: float) -> InputError:
    cause = f"a trial asks for {asked:g} {kind[:3].upper()}s, and no node has over {most:g}."
    return InputError(cause, "Ask for less, or set it to auto.", key=f"resources.{kind}")
