"""The `train` and `scores` stages, from files to the store, against the model on ready tensors."""

import importlib
import json
import time
from collections import Counter

import torch

from fairsweep.checkup.throughput import bare_scoring, bare_training
from fairsweep.engine.capacity import MOST_CPUS_ALONE
from fairsweep.engine.cpus import usable_cpus
from fairsweep.engine.executors import Inline
from fairsweep.launching.schedule import Schedule, Watcher
from fairsweep.models.device import reusing_memory
from fairsweep.planning.plan import prepare
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.weights import load_runner
from fairsweep.store.workspace import Workspace

SECONDS_PER_TRY, TRIES = 2, 3


class Clock(Watcher):
    def __init__(self):
        self.seconds = Counter()

    def started(self, task):
        self.seconds[task.first.name] -= time.perf_counter()

    def finished(self, task):
        self.seconds[task.first.name] += time.perf_counter()


def stage_seconds(config, settings, folder):
    """Compute one run in this process. Return each stage's seconds, and the results."""
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "sweep.yaml").write_text(json.dumps({"config": "config.yaml", "set": settings}))
    space = Workspace(folder / "workspace")
    sweep, plan = prepare(folder / "sweep.yaml", None, (), None, None, False, space)
    plan.add(sweep.points(), [0])
    plan.upload()
    clock = Clock()
    Inline(raises=True).run(Schedule(plan.missing(), [clock]), plan.store)
    return clock.seconds, SweepResults(space, plan.record)


def against_bare_model(config, folder):
    """Yield each kind of work with the stage's seconds, and the bare model's for as many images."""
    importlib.import_module("fairsweep.stages.fitting")  # imports are no part of a throughput
    seconds, results = stage_seconds(config, {"evaluate.perturb_on": ["data/test"]}, folder)
    (run,) = results.record.runs
    tables = results.suite(run).datasets["data"].tables
    train, val, test = (len(results.table(tables[name])) for name in ("train", "val", "test"))
    runner, epochs = load_runner(results.store, run.weights), config["train"]["epochs"]
    step, forward = _bare_seconds_per_image(runner)
    yield "Training, with decoding", seconds["train"], epochs * (train * step + val * forward)
    yield "Evaluation under 20 perturbations", seconds["scores"], (val + 21 * test) * forward


@reusing_memory()
def _bare_seconds_per_image(runner):
    """Use the stage's device, threads, layout and precision, and take the best of three tries."""
    torch.set_num_threads(min(MOST_CPUS_ALONE, usable_cpus()))
    forward = max(bare_scoring(runner, size, SECONDS_PER_TRY) for size in (32, 64, 128))
    return 1 / max(bare_training(runner, SECONDS_PER_TRY) for _ in range(TRIES)), 1 / forward
