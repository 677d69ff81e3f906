"""The training loop as a stage runs it: with its method, its data, and a checkpoint each epoch."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from fairsweep.methods.builtin import METHODS
from fairsweep.methods.loop import History, Trainer
from fairsweep.methods.method import Census
from fairsweep.metrics.auc import Ranking
from fairsweep.models.device import Runner
from fairsweep.stages.context import Context
from fairsweep.stages.examples import examples_of, inputs_of
from fairsweep.stages.machine import Gauges, describe_machine
from fairsweep.stages.progress import Training
from fairsweep.stages.stage import Stage
from fairsweep.stages.weights import continued, keep_model
from fairsweep.store.entries import MissingEntry

if TYPE_CHECKING:
    from fairsweep.stages.round import Round
    from fairsweep.stages.train import Train


class EpochCheckpoints:
    """A stage's state after its latest epoch, kept in the store until the stage is done."""

    def __init__(self, context: Context, stage: Stage) -> None:
        self._store, self.key = context.store, f"checkpoint/{stage.key.partition('/')[2]}"
        self._origin = context.origin_stamp(stage)

    def load(self) -> dict[str, Any] | None:
        with suppress(MissingEntry):
            entry = self._store.read(self.key)
            if entry.info["origin"] == self._origin:
                return torch.load(io.BytesIO(entry.arrays["bytes"].data), "cpu", weights_only=True)
        return None

    def save(self, state: dict[str, Any]) -> None:
        buffer = io.BytesIO()
        torch.save(state, buffer)
        self._store.write_bytes(self.key, buffer.getvalue(), info={"origin": self._origin})


def make_trainer(
    stage: "Train | Round", context: Context, runner: Runner, iteration: int
) -> Trainer:
    inputs = stage.inputs
    examples = examples_of(context, stage.rows, inputs.data, runner.model.spec.preprocessing)
    census = Census(tuple(np.bincount(examples.groups[examples.groups >= 0]).tolist()))
    val = inputs_of(context, stage.val_rows, runner.model.spec.preprocessing)
    is_fake = context.table(stage.val_rows.table)["label"].to_numpy() == 1
    torch.manual_seed(inputs.seed)
    return Trainer(
        runner,
        inputs.method.build(METHODS, census),
        examples,
        inputs.recipe,
        seed=(inputs.seed, iteration),
        validate=lambda: float(Ranking(runner.margins(val)[None], is_fake).auc()[0]),
        resumes_method=iteration > 0,
        checkpoints=EpochCheckpoints(context, stage),
    )


def fit_and_keep(trainer: Trainer, stage: Stage, context: Context, phase: str) -> None:
    epochs, machine = trainer.recipe.epochs, describe_machine(trainer.runner.device)
    before = context.store.required_header(key).info if (key := stage.origin()) else {}
    # The base model's usage belongs to its own run.
    used = {name: v for name, v in before.get("usage", {}).items() if name.startswith(phase)}
    latest: dict[str, Any] = {}

    def report(history: History) -> None:
        curves = continued(before.get("curves", {}), phase, history.curves)
        usage = continued(used, phase, history.usage)
        # These seconds include those of the epochs before a resume.
        latest.update(curves=curves, usage=usage, seconds=sum(history.usage.get("seconds", ())))
        training = Training(phase, history.epoch, epochs, curves, usage, machine)
        context.report(history.epoch / max(1, epochs), training)

    with Gauges(trainer.runner.device) as gauges:
        trainer.report, trainer.gauges = report, gauges.read
        trainer.fit()
    keep_model(context, stage, trainer.runner, **latest)
    context.store.remove([EpochCheckpoints(context, stage).key])
