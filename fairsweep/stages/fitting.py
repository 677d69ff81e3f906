"""The training loop as a stage runs it: with its method, its data, and a checkpoint each epoch."""

import io
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from fairsweep.methods.builtin import METHODS
from fairsweep.methods.loop import History, Trainer
from fairsweep.methods.method import Census
from fairsweep.models.device import Runner
from fairsweep.stages.context import Context
from fairsweep.stages.examples import examples_of
from fairsweep.stages.machine import Gauges, describe_machine
from fairsweep.stages.progress import Training
from fairsweep.stages.stage import Stage
from fairsweep.stages.weights import extended_curves, keep_model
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
    torch.manual_seed(inputs.seed)
    return Trainer(
        runner,
        inputs.method.build(METHODS, census),
        examples,
        inputs.recipe,
        seed=(inputs.seed, iteration),
        resumes_method=iteration > 0,
        checkpoints=EpochCheckpoints(context, stage),
    )


def fit_and_keep(trainer: Trainer, stage: Stage, context: Context, phase: str) -> None:
    epochs, machine = trainer.recipe.epochs, describe_machine(trainer.runner.device)

    def report(history: History) -> None:
        training = Training(history.epoch, epochs, history.curves, history.usage, machine)
        context.report(history.epoch / max(1, epochs), training)

    with Gauges(trainer.runner.device) as gauges:
        trainer.report, trainer.gauges = report, gauges.read
        curves = extended_curves(context.store, stage.origin(), phase, trainer.fit())
    keep_model(context, stage, trainer.runner, curves)
    context.store.remove([EpochCheckpoints(context, stage).key])
