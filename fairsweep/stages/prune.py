"""The stage that prunes a finished model."""

from collections.abc import Hashable, Sequence
from typing import Self

import numpy as np

from fairsweep.stages.context import Context
from fairsweep.stages.inputs import DataInputs
from fairsweep.stages.stage import ModelOnRows
from fairsweep.store.keys import Key


class Prune(ModelOnRows):
    """BPFA. A pack shares one pass over the reals."""

    name, version, urgency = "prune", 1, 4
    pack_sizes = 8, 8

    class Inputs(ModelOnRows.Inputs):
        head: Key | None
        data: DataInputs
        rate: float

    inputs: Inputs

    def parents(self) -> Sequence[Key | None]:
        return [self.inputs.head]

    def pack(self) -> Hashable:
        return self.inputs.weights, self.inputs.data

    def size(self) -> int:
        return self.site.weights_bytes

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        from fairsweep.methods.bpfa import filter_bias, prune
        from fairsweep.stages.examples import examples_of
        from fairsweep.stages.weights import extended_curves, keep_model, load_runner

        store, shared = context.store, pack[0].inputs
        runner = load_runner(store, shared.weights)
        examples = examples_of(context, pack[0].rows, shared.data, runner.model.spec.preprocessing)
        reals = np.flatnonzero(examples.labels == 0)
        batches = np.split(reals, range(runner.batch_size, len(reals), runner.batch_size))
        groups = (examples.groups[rows] for rows in batches)
        bias = filter_bias(runner, zip(runner.fed(examples.inputs, batches), groups, strict=True))
        for stage in pack:
            runner = load_runner(store, shared.weights, stage.inputs.head)
            prune(runner.model, bias, stage.inputs.rate)
            curves = extended_curves(store, stage.inputs.head or shared.weights, "", {})
            keep_model(context, stage, runner, curves)
