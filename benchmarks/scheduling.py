"""A simulation: how busy the engine keeps its slots, and how the driver's memory behaves.

The tree is the planner's for a real sweep, and Ray, Tune and the workers are real. The GPUs are
logical, and the stages only sleep. Each slot is a process, so 64 need about 8 GB of memory.

    python benchmarks/scheduling.py [--slots 64] [--seeds 100] [--points 100]
"""

import argparse
import json
import os
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil

from fairsweep.engine.connect import embedded_ray, environment
from fairsweep.engine.machines import Machines
from fairsweep.engine.tune import run_on_tune
from fairsweep.engine.worker import Worker
from fairsweep.launching.schedule import Schedule, Watcher
from fairsweep.planning.plan import prepare
from fairsweep.stages.task import Task
from fairsweep.store.workspace import Workspace

# Seconds that a task sleeps. Real stages on a GPU take far longer, which is easier to schedule.
SECONDS = {"train": 20, "index": 6, "embed": 6, "scores": 6, "refit": 6, "measure": 2}
CONFIG = {
    "datasets": {"studio": {"synthetic": "studio", "scale": 0.15}},
    "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 32},
    "decouple": {"iterations": 3},
    "evaluate": {"perturbations": ["GN"], "levels": [5]},
    "resources": {"gpus": 1, "cpus": 1},
}


class SleepingWorker(Worker):
    def compute(self, task, threads):
        # The clock starts once every slot has its process, which takes a small machine minutes.
        gate = Path(self.config["cache"], "gate")
        if task.first.gpus:
            (gate / str(os.getpid())).touch()
        while not (gate / "open").exists():
            time.sleep(1)
            if len(list(gate.iterdir())) >= int(os.environ["SLOTS"]):
                (gate / "open").touch()
        began = time.time()
        time.sleep(SECONDS[task.first.name])
        if task.first.gpus:
            with Path(self.config["cache"], "busy").open("a") as file:
                file.write(f"{began} {time.time()}\n")
        return {}


class Log(Watcher):
    """Notes when there was work for every slot, and the driver's memory after each task."""

    def __init__(self, slots: int) -> None:
        self.schedule: Schedule
        self.memory: list[float] = []
        self.moments: list[tuple[float, bool]] = []
        self._free = slots

    def started(self, task: Task) -> None:
        self._free -= bool(task.first.gpus)

    def finished(self, task: Task) -> None:
        self._free += bool(task.first.gpus)
        self.memory.append(psutil.Process().memory_info().rss / 1e6)

    def watch(self) -> None:
        while True:
            has_work = not self._free or any(t.first.gpus for t in self.schedule.ready())
            self.moments.append((time.time(), has_work))
            time.sleep(0.1)


def simulate(folder: Path, slots: int, seeds: int, points: int) -> None:
    grid = {"align.lambda": [number / 10 for number in range(1, points + 1)]}
    (folder / "config.yaml").write_text(json.dumps(CONFIG))
    (folder / "sweep.yaml").write_text(json.dumps({"config": "config.yaml", "grid": grid}))
    space = Workspace(folder / "workspace")
    sweep, plan = prepare(folder / "sweep.yaml", None, (), range(seeds), None, False, space)
    plan.add(sweep.points(), sweep.spec.seeds)
    log = Log(slots)
    schedule = log.schedule = Schedule(plan.missing(), [log])
    threading.Thread(target=log.watch, daemon=True).start()
    # Ray would start a process for each logical CPU at once, on however few real ones.
    patient = {"RAY_enable_worker_prestart": "0", "RAY_worker_register_timeout_seconds": "900"}
    patient["SLOTS"] = str(slots)
    (space.cache / "gate").mkdir()
    with environment(patient), embedded_ray(num_cpus=2 * slots + 4, num_gpus=slots):
        run_on_tune(
            schedule, lambda: False, Machines(plan.store, plan.record, None, print), SleepingWorker
        )
    assert not schedule.failures
    began, ended = np.loadtxt(space.cache / "busy").T
    during = [(now, has_work) for now, has_work in log.moments if began.min() < now < ended.max()]
    busy = np.array([((began <= now) & (now < ended)).sum() / slots for now, _ in during])
    has_work = np.array([has_work for _, has_work in during])
    print(f"{len(plan.record.runs):,} runs, {len(log.memory):,} tasks, {slots} slots")
    print(f"slots busy while there was work for all: {busy[has_work].mean():.1%}")
    print(f"that was {has_work.mean():.0%} of {ended.max() - began.min():.0f} seconds")
    print(f"slots busy from start to end: {busy.mean():.1%}")
    quarters = [part.max() for part in np.array_split(log.memory, 4)]
    print("driver's MB in each quarter:", ", ".join(f"{size:.0f}" for size in quarters))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("slots", 64), ("seeds", 100), ("points", 100)):
        parser.add_argument(f"--{name}", type=int, default=default)
    with tempfile.TemporaryDirectory() as scratch:
        simulate(Path(scratch), **vars(parser.parse_args()))
