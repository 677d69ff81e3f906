"""The stages that make a base model."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from fairsweep.methods.recipe import Recipe
from fairsweep.models.spec import Start
from fairsweep.stages.context import Context
from fairsweep.stages.inputs import Component, DataInputs, ModelInputs, StageInputs
from fairsweep.stages.stage import Rows, Stage
from fairsweep.store.keys import Key

if TYPE_CHECKING:
    from fairsweep.models.device import Runner

RECONSTRUCTED_IMAGES = 4


class Untrained(Stage):
    """A base model that is its starting weights as they are."""

    name, version, urgency = "train", 1, 1

    class Inputs(StageInputs):
        model: ModelInputs
        seed: int = 0

    inputs: Inputs

    def seconds(self) -> float:
        return 1

    def size(self) -> int:
        return self.site.weights_bytes

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        from fairsweep.stages.weights import keep_model

        (stage,) = pack
        keep_model(context, stage, stage.initial_runner(context), {})

    def initial_runner(self, context: Context) -> "Runner":
        import torch

        from fairsweep.models.build import initial_model
        from fairsweep.models.device import Runner

        model, start = self.inputs.model, None
        torch.manual_seed(self.inputs.seed)
        with tempfile.TemporaryDirectory() as folder:
            if model.start:
                start = Start(model.start.kind, Path(folder, f"weights{model.start.suffix}"))
                start.file.write_bytes(context.store.read_bytes(model.start.key))
            return Runner(initial_model(model.spec, start), model.precision)


class Encoder(Untrained):
    """A wholly frozen, pretrained backbone, which all seeds and training sets share."""

    name = "encoder"


class Train(Untrained):
    """A trained base model."""

    is_bottleneck = True

    class Inputs(Untrained.Inputs):
        method: Component
        recipe: Recipe
        select: Literal["auc", "last"]
        data: DataInputs
        val: DataInputs

    inputs: Inputs
    rows: Rows
    val_rows: Rows

    def reads(self) -> Sequence[Rows]:
        return self.rows, self.val_rows

    def seconds(self) -> float:
        return self.inputs.recipe.passes * self.seconds_to_read(self.rows)

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        from fairsweep.stages.examples import inputs_of
        from fairsweep.stages.fitting import fit_and_keep, make_trainer

        (stage,) = pack
        runner = stage.initial_runner(context)
        trainer = make_trainer(stage, context, runner, iteration=0)
        val = inputs_of(context, stage.val_rows, runner.model.spec.preprocessing)

        def after_epoch(epochs: int) -> None:
            if (drawn := runner.redraw(val[:RECONSTRUCTED_IMAGES].copy())) is not None:
                context.store.write(reconstructions_key(stage.key, epochs), {"pixels": drawn})

        trainer.keep_best, trainer.after_epoch = stage.inputs.select == "auc", after_epoch
        fit_and_keep(trainer, stage, context, "train")


def reconstructions_key(base: Key, epoch: int) -> Key:
    """Name the first validation images, as a model that reconstructs gave them after an epoch."""
    return f"reconstructions/{base.partition('/')[2]}-{epoch}"
