"""Which worker gets which task, and when workers start and end."""

import pickle
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import ray

from fairsweep.engine.capacity import Shape
from fairsweep.engine.executors import Refill, Work
from fairsweep.engine.gpus import is_device_fault
from fairsweep.engine.machines import Machines
from fairsweep.stages.failure import Failure
from fairsweep.stages.task import Task
from fairsweep.store.keys import Key

# On a cluster, idle workers make way for others, and let an autoscaler give their node back.
SECONDS_IDLE_ON_CLUSTER = 120
# A task that has waited this long for resources gets those of an idle worker of another shape.
SECONDS_BEFORE_EVICTION = 1


class Booking(NamedTuple):
    task: Task
    shape: Shape
    width: int
    when: float


@dataclass(eq=False)
class Slot:
    """What the driver knows of a worker. It has no `actor` until it has started."""

    shape: Shape
    warms_up: bool = False
    actor: Any = None
    actor_id: str = ""
    node: str = ""
    booking: Booking | None = None
    idle_since: float = 0.0


class Dispatcher:
    """Gives out each task as soon as its inputs are ready and there is room for it."""

    def __init__(self, work: Work, refill: Refill, machines: Machines) -> None:
        self._work, self._refill = work, refill
        self._machines, self._capacity = machines, machines.capacity
        self.slots: list[Slot] = []
        self._waiting: list[Booking] = []
        self._last_eviction = 0.0
        self._admit(warm_up=not machines.cluster)

    def advance(self) -> bool:
        """Give out what can be given, and say whether any work is left."""
        if self._work.is_done():
            if not self._refill():
                return False
            self._admit(warm_up=False)
        self._machines.refresh()
        while task := self._work.take(self._capacity.free_slots):
            shape, width = self._capacity.shape(task), self._capacity.width(task)
            if self._work.is_last_try(task):
                # It may have lacked only the memory that its neighbours took.
                shape, width = self._capacity.whole_node(shape), 1
            self._capacity.running[shape] += width
            self._waiting.append(Booking(task, shape, width, time.monotonic()))
        # The worker that was busy last comes first, so that spare ones grow old.
        spare = None
        for slot in sorted(self.slots, key=lambda slot: -slot.idle_since):
            if slot.actor and not slot.booking:
                if booking := self._book(slot):
                    slot.actor.give.remote(booking.task, self._capacity.threads(booking.task))
                else:
                    spare = slot
        if spare and self._should_end(spare):
            self.slots.remove(spare)
        starting = Counter(slot.shape for slot in self.slots if not slot.actor)
        self.slots += map(Slot, (Counter(b.shape for b in self._waiting) - starting).elements())
        return True

    def hear(self, slot: Slot, report: dict[str, Any]) -> None:
        if "actor" in report:
            slot.actor, slot.actor_id, slot.node = pickle.loads(report["actor"])
            slot.idle_since = time.monotonic()
        if (booking := slot.booking) and "progress" in report:
            self._work.advance(booking.task, pickle.loads(report["progress"]))
        if booking and "failures" in report:
            slot.booking, slot.idle_since = None, time.monotonic()
            self._settle(slot, booking, pickle.loads(report["failures"]))
            self._release(booking)

    def lose(self, slot: Slot, *, blamed: bool = True) -> None:
        """Take back a dead worker's task. One that cannot start counts against a waiting task."""
        self.slots.remove(slot)
        if booking := slot.booking if slot.actor else self._book(slot):
            self._machines.refresh(now=True)
            blamed &= self._machines.last_loss < booking.when
            self._work.retry(booking.task, blamed=blamed)
            self._release(booking)

    def _settle(self, slot: Slot, booking: Booking, failures: dict[Key, Failure]) -> None:
        if failures:
            self._machines.refresh(now=True)
        if is_broken := slot.shape.gpus and is_device_fault(failures.values()):
            self.slots.remove(slot)
        if failures and self._machines.checked.get(slot.node, 0) > booking.when:
            self._work.retry(booking.task, blamed=False)  # its node was not ready yet
        elif is_broken and not self._work.is_last_try(booking.task):
            self._work.retry(booking.task)
        else:
            self._work.finish(booking.task, failures)

    def _release(self, booking: Booking) -> None:
        running = self._capacity.running
        running[booking.shape] -= booking.width
        if booking.shape.gpus and not any(shape.gpus for shape in +running):
            self._capacity.expect(self._work.open_stages())  # the GPUs' work may be over

    def _book(self, slot: Slot) -> Booking | None:
        slot.booking = next((each for each in self._waiting if each.shape == slot.shape), None)
        if slot.booking:
            self._waiting.remove(slot.booking)
        return slot.booking

    def _should_end(self, spare: Slot) -> bool:
        now = time.monotonic()
        blocked_since = max(self._waiting[0].when, self._last_eviction) if self._waiting else now
        if now - blocked_since > SECONDS_BEFORE_EVICTION:
            self._last_eviction, requests = now, ray.util.placement_group_table().values()
            return any(request["state"] == "PENDING" for request in requests)
        return bool(self._machines.cluster) and now - spare.idle_since > SECONDS_IDLE_ON_CLUSTER

    def _admit(self, *, warm_up: bool) -> None:
        """Refuse new stages that could not run, before any of them does."""
        stages = self._work.open_stages()
        shapes = self._capacity.expect(stages)
        self._machines.require(stages)
        # Slots that the narrow top of the tree leaves free can do their imports meanwhile.
        if warm_up and len(shapes) == 1:
            packs = {(stage.name, stage.pack()) for stage in stages if stage.uses_torch}
            widest = max(Counter(name for name, _ in packs).values(), default=0)
            count = min(widest, self._capacity.slots(shape := shapes.pop()))
            self.slots += [Slot(shape, warms_up=True) for _ in range(count)]
