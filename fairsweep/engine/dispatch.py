"""Which worker gets which task, and when workers start and end."""

import math
import pickle
import time
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import ray

from fairsweep.engine.capacity import Shape
from fairsweep.engine.executors import Refill, Work
from fairsweep.engine.machines import Machines
from fairsweep.stages.task import Task

# On a cluster, idle workers make way for others, and let an autoscaler give their node back.
SECONDS_IDLE_ON_CLUSTER = 120
# A task that has waited this long for resources gets those of an idle worker of another shape.
SECONDS_BEFORE_EVICTION = 1


@dataclass(eq=False)
class Booking:
    """A task, and the room that is kept for it. `receipt` is its worker's answer on getting it."""

    task: Task
    shape: Shape
    width: int
    when: float = field(default_factory=time.monotonic)
    receipt: Any = None


@dataclass(eq=False)
class Slot:
    """What the driver knows of a worker. It has no `actor` until it has started."""

    shape: Shape
    warms_up: bool = False
    is_requested: bool = False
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
            self._waiting.append(Booking(task, shape, width))
        # The worker that was busy last comes first, so that spare ones grow old.
        idle = [slot for slot in self.slots if slot.actor and not slot.booking]
        for slot in sorted(idle, key=lambda slot: -slot.idle_since):
            if booking := self._next_for(slot):
                threads = self._capacity.threads(booking.task)
                booking.receipt, slot.booking = (
                    slot.actor.give.remote(booking.task, threads),
                    booking,
                )
        starting = Counter(slot.shape for slot in self.slots if not slot.actor)
        self.slots += map(Slot, (Counter(b.shape for b in self._waiting) - starting).elements())
        self._retire([slot for slot in idle if not slot.booking])
        return True

    def hear(self, slot: Slot, report: dict[str, Any]) -> None:
        if "actor" in report:
            slot.actor, slot.actor_id, slot.node = pickle.loads(report["actor"])
            slot.idle_since = time.monotonic()
        elif (booking := slot.booking) and "share" in report:
            self._work.advance(booking.task, report["share"])
        elif booking and "failures" in report:
            slot.booking, slot.idle_since = None, time.monotonic()
            self._capacity.running[booking.shape] -= booking.width
            if failures := pickle.loads(report["failures"]):
                self._machines.refresh(now=True)
            if failures and self._machines.joined_since(slot.node, booking.when):
                self._work.retry(booking.task, blamed=False)
            else:
                self._work.finish(booking.task, failures)

    def lose(self, slot: Slot, *, blamed: bool = True) -> None:
        """Take back a dead worker's task. One that cannot start counts against a waiting task."""
        self.slots.remove(slot)
        if booking := slot.booking if slot.actor else self._next_for(slot):
            self._capacity.running[booking.shape] -= booking.width
            self._machines.refresh(now=True)
            try:
                ray.get(booking.receipt or [], timeout=0)
            except ray.exceptions.RayError:  # it had died while it was idle
                blamed = False
            blamed &= not self._machines.lost_since(booking.when)
            self._work.retry(booking.task, blamed=blamed)

    def lose_all(self, cause: str) -> None:
        """Take back every task. The workers that `cause` names are to blame, or else all are."""
        named = [slot for slot in self.slots if slot.booking and slot.actor_id in cause]
        for slot in list(self.slots):
            self.lose(slot, blamed=slot in named if named else bool(cause))

    def _next_for(self, slot: Slot) -> Booking | None:
        if booking := next((each for each in self._waiting if each.shape == slot.shape), None):
            self._waiting.remove(booking)
        return booking

    def _retire(self, idle: list[Slot]) -> None:
        """End the worker that has been idle longest, if that is too long or it is in the way."""
        if not idle:
            return
        now, oldest = time.monotonic(), min(idle, key=lambda slot: slot.idle_since)
        patience = SECONDS_IDLE_ON_CLUSTER if self._machines.cluster else math.inf
        waited = now - max(self._waiting[0].when, self._last_eviction) if self._waiting else 0
        if waited > SECONDS_BEFORE_EVICTION:
            self._last_eviction = now
            if any(
                each["state"] == "PENDING" for each in ray.util.placement_group_table().values()
            ):
                patience = 0
        if now - oldest.idle_since >= patience:
            self.slots.remove(oldest)

    def _admit(self, *, warm_up: bool) -> None:
        """Refuse new stages that could not run, before any of them does."""
        stages = self._work.open_stages()
        shapes = {self._capacity.shape(Task([stage])) for stage in stages}
        self._machines.require(stages)
        # Slots that the narrow top of the tree leaves free can do their imports meanwhile.
        if warm_up and len(shapes) == 1:
            packs = {(stage.name, stage.pack()) for stage in stages if stage.uses_torch}
            widest, shape = (
                max(Counter(name for name, _ in packs).values(), default=0),
                shapes.pop(),
            )
            self.slots += [
                Slot(shape, True) for _ in range(min(widest, self._capacity.slots(shape)))
            ]
