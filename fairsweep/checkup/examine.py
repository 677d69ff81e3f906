"""The stage with which a worker examines itself."""

import math
import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.inputs import StageInputs
from fairsweep.stages.stage import Rows, Stage
from fairsweep.store.entries import Arrays
from fairsweep.store.keys import Key

MOST_WORKERS = 16
# Below this a value is rounding noise, as in a bias that has hardly left zero.
NEGLIGIBLE = 1e-4


class Examine(Stage):
    """Computes `samples` again on its GPU and on its CPU, and measures its throughput.

    All wait for the whole launch and form one pack, so the schedule divides them over all workers.
    `tables` are the user's, which the engine then looks for on every node.
    """

    name, version, urgency = "examine", 1, 9
    pack_sizes = 1, MOST_WORKERS

    class Inputs(StageInputs):
        number: int

    inputs: Inputs
    awaited: Sequence[Key]
    samples: Sequence[Stage]
    tables: Sequence[Key]

    def parents(self) -> Sequence[Key]:
        return self.awaited

    def reads(self) -> Sequence[Rows]:
        return [Rows(table) for table in self.tables]

    def pack(self) -> Hashable:
        return self.name

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        try:
            found = _examined(pack[0].samples, context)
        except Exception as error:  # halving the pack would only repeat it
            context.failures.update((s.key, Failure.of(cls.name, error)) for s in pack)
            return
        for stage in pack:
            context.keep(stage, {}, found)


@dataclass(frozen=True)
class _Rehearsal(Context):
    """Collects what a stage would have stored."""

    kept: dict[str, Any] = field(default_factory=dict)

    def keep(self, stage: Stage, arrays: Arrays, info: Mapping[str, Any] | None = None) -> None:
        self.kept.update(arrays)


def _examined(samples: Iterable[Stage], context: Context) -> dict[str, Any]:
    from fairsweep.checkup.throughput import throughputs
    from fairsweep.models.device import best_device, on_cpu
    from fairsweep.stages.machine import describe_machine

    def computed(stage: Stage) -> Arrays:
        rehearsal = _Rehearsal(context.store, context.threads)
        stage.run([stage], rehearsal)
        if rehearsal.failures:
            raise ArithmeticError(rehearsal.failures[stage.key].reason)
        return rehearsal.kept

    device, errors = best_device(), dict[str, float]()
    for stage in samples if device.type != "cpu" else ():
        with on_cpu():
            expected = computed(stage)
        errors[stage.name] = max(errors.get(stage.name, 0), _error(computed(stage), expected))
    return {
        "machine": describe_machine(device),
        "card": None if device.type == "cpu" else os.environ.get("CUDA_VISIBLE_DEVICES", "0"),
        "errors": errors,
        "throughputs": list(throughputs(device, context.threads)),
    }


def _error(found: Arrays, expected: Arrays) -> float:
    """Return the largest relative error of any array; infinity if a value is not finite."""
    errors = [
        np.linalg.norm(found[name] - (wanted := array.astype(np.float64)))
        / (np.linalg.norm(wanted) + NEGLIGIBLE * math.sqrt(max(1, array.size)))
        for name, array in expected.items()
    ]
    return float(np.max(errors)) if np.isfinite(errors).all() else math.inf
