"""The stage of a head-scope iteration, and what it shares with a full-scope one."""

from collections.abc import Hashable, Sequence
from functools import cache
from typing import Self

from fairsweep.methods.recipe import Recipe
from fairsweep.stages.context import Context
from fairsweep.stages.failure import Failure
from fairsweep.stages.inputs import Alignment, DataInputs
from fairsweep.stages.progress import Training
from fairsweep.stages.stage import ModelOnRows
from fairsweep.store.keys import Key

SECONDS_PER_IMAGE = 2e-6


class Iteration(ModelOnRows):
    """Masks the `channels` worst channels by `index`, and then trains with the alignment loss."""

    class Inputs(ModelOnRows.Inputs):
        index: Key | None
        channels: int
        loss: Alignment | None
        recipe: Recipe
        data: DataInputs
        iteration: int
        seed: int

    inputs: Inputs

    def parents(self) -> Sequence[Key | None]:
        return [self.inputs.index]


class Refit(Iteration):
    """Refits the head on stored features. `groups` lets a run that reads none join any pack."""

    # Refits come last, since they can be divided over whichever slots are left.
    name, version, urgency = "refit", 1, 6
    pack_sizes, uses_gpu = (64, 512), False

    class Inputs(Iteration.Inputs):
        previous: Key | None

    inputs: Inputs
    groups: str

    def parents(self) -> Sequence[Key | None]:
        return self.inputs.index, self.inputs.previous

    def pack(self) -> Hashable:
        inputs = self.inputs
        return inputs.weights, inputs.seed, inputs.iteration, inputs.recipe, self.rows, self.groups

    def seconds(self) -> float:
        return self.rows.count * self.inputs.recipe.epochs * SECONDS_PER_IMAGE

    def size(self) -> int:
        return 12 * self.site.channels + 2_000

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        import torch

        from fairsweep.methods.align import ALIGN_LOSSES
        from fairsweep.methods.decouple import decoupled
        from fairsweep.methods.refit import HeadRun, refit_heads
        from fairsweep.models.device import CPU
        from fairsweep.stages.examples import examples_of
        from fairsweep.stages.weights import extended_curves, load_model

        store, shared = context.store, pack[0].inputs

        @cache
        def arrays(key: Key | None) -> dict[str, torch.Tensor]:
            if key:
                return {name: torch.from_numpy(a) for name, a in store.read(key).arrays.items()}
            model = load_model(store, shared.weights)
            assert model.head is not None
            weight, bias = (p.detach().diff(dim=0)[0] for p in (model.head.weight, model.head.bias))
            return {"weight": weight * model.mask, "bias": bias, "mask": model.mask}

        def start_of(inputs: Refit.Inputs) -> HeadRun:
            head, loss = arrays(inputs.previous), inputs.loss
            mask = head["mask"]
            if inputs.index:
                mask = decoupled(mask, arrays(inputs.index)["index"], inputs.channels)
            aligned = (loss.lambda_, loss.build(ALIGN_LOSSES, loss.epsilon)) if loss else ()
            return HeadRun(head["weight"], head["bias"], mask, *aligned)

        data = next((stage.inputs.data for stage in pack if stage.inputs.data.groups), shared.data)
        examples, seed = examples_of(context, pack[0].rows, data), (shared.seed, shared.iteration)
        starts = [start_of(stage.inputs) for stage in pack]
        fitted = refit_heads(examples, starts, shared.recipe, seed, CPU, context.report)
        for stage, head in zip(pack, fitted, strict=True):
            curves = extended_curves(store, stage.inputs.previous, "align", head.curves)
            if not (head.weight.isfinite().all() and head.bias.isfinite()):
                reason = "refit: training diverged; try a lower `align.lr`"
                done = Training("align", shared.recipe.epochs, shared.recipe.epochs, curves, {}, {})
                context.failures[stage.key] = Failure("point", reason, training=done)
                continue
            kept = {name: getattr(head, name).numpy() for name in ("weight", "bias", "mask")}
            context.keep(stage, kept, {"curves": curves})
