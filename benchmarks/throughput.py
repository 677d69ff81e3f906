"""The `train` and `scores` stages, from files to the store, against the model on ready tensors."""

import importlib
import json
import math
import time
from collections import Counter

import torch
import torch.nn.functional as F

from fairsweep.api.launching import prepare
from fairsweep.engine.capacity import local_threads
from fairsweep.engine.here import tasks_here
from fairsweep.models.device import reusing_memory, use_threads
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.execute import run_nodes
from fairsweep.stages.node import Node
from fairsweep.stages.schedule import Schedule, Task
from fairsweep.stages.weights import load_runner
from fairsweep.store.workspace import Workspace

TIMED_STEPS, TRIES = 30, 3


def stage_seconds(config, settings, folder):
    """Compute one run in this process. Return each stage's seconds, and the results."""
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "sweep.yaml").write_text(json.dumps({"config": "config.yaml", "set": settings}))
    space = Workspace(folder / "workspace")
    sweep, plan = prepare(folder / "sweep.yaml", None, (), None, None, False, space)
    plan.add(sweep.points(), [0])
    plan.upload()
    seconds = Counter()
    for task, context in tasks_here(Schedule.of(plan.missing()), plan.store):
        began = time.perf_counter()
        run_nodes(task.nodes, context)
        seconds[task.stage] += time.perf_counter() - began
        assert not context.failures
    return seconds, SweepResults(space, plan.record)


def against_bare_model(config, folder):
    """Yield each kind of work with the stage's seconds, and the bare model's for as many images."""
    importlib.import_module("fairsweep.stages.train")  # imports are no part of a throughput
    seconds, results = stage_seconds(config, {"evaluate.perturb_on": ["data/test"]}, folder)
    (run,) = results.record.runs
    tables = results.suite(run).datasets["data"].tables
    train, val, test = (len(results.table(tables[name])) for name in ("train", "val", "test"))
    runner, epochs = load_runner(results.store, run.weights), config["train"]["epochs"]
    step, forward = _bare_seconds_per_image(runner, "train")
    yield "Training, with decoding", seconds["train"], epochs * (train * step + val * forward)
    _, forward = _bare_seconds_per_image(runner, "scores")
    yield "Evaluation under 20 perturbations", seconds["scores"], (val + 21 * test) * forward


@reusing_memory()
def _bare_seconds_per_image(runner, stage):
    """Use the stage's device, threads, layout and precision, and take the best of three tries."""
    use_threads(local_threads(Task([Node(stage, "", job={"resources": {"cpus": "auto"}})])))
    model, side = runner.model, runner.model.spec.preprocessing.image_size
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)

    def per_image(function, size):
        images = torch.randn(size, side, side, 3, device=runner.device).permute(0, 3, 1, 2)
        for step in range(-3, math.ceil(TIMED_STEPS * 32 / size)):
            if step == 0:
                began = time.perf_counter()
            function(images).sum().item()
        return (time.perf_counter() - began) / (size * (step + 1))

    def train(images):
        with runner.autocast(training=True):
            logits = model(images).logits
        loss = F.cross_entropy(logits, (images[:, 0, 0, 0] > 0).long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    def infer(images):
        with torch.inference_mode(), runner.autocast(training=False):
            return model(images).logits

    model.eval()
    forward = min(per_image(infer, size) for size in (32, 64, 128))
    model.train()
    return min(per_image(train, 32) for _ in range(TRIES)), forward
