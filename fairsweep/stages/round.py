"""The stage of a full-scope iteration."""

from collections.abc import Sequence
from typing import Self

from fairsweep.stages.context import Context
from fairsweep.stages.inputs import Component
from fairsweep.stages.refit import Iteration
from fairsweep.stages.stage import Rows


class Round(Iteration):
    """Masks channels, and trains all weights. `val_rows` are only watched."""

    name, version, urgency = "round", 2, 3

    class Inputs(Iteration.Inputs):
        method: Component

    inputs: Inputs
    val_rows: Rows

    def reads(self) -> Sequence[Rows]:
        return self.rows, self.val_rows

    def seconds(self) -> float:
        passes = self.inputs.recipe.passes * (2 if self.inputs.loss else 1)
        return passes * super().seconds()

    def size(self) -> int:
        return self.site.weights_bytes

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        import torch

        from fairsweep.methods.align import ALIGN_LOSSES
        from fairsweep.methods.decouple import decoupled
        from fairsweep.stages.fitting import fit_and_keep, make_trainer
        from fairsweep.stages.weights import load_runner

        (stage,) = pack
        inputs, runner = stage.inputs, load_runner(context.store, stage.inputs.weights)
        if inputs.index:
            index = torch.from_numpy(context.store.read(inputs.index).arrays["index"])
            runner.model.mask.copy_(decoupled(runner.model.mask, index, inputs.channels))
        trainer = make_trainer(stage, context, runner, inputs.iteration)
        if aligned := inputs.loss:
            loss = aligned.build(ALIGN_LOSSES, aligned.epsilon)
            trainer.alignment = lambda *passes: aligned.lambda_ * loss.of_outputs(*passes)
        fit_and_keep(trainer, stage, context, "align")
