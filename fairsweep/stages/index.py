"""The stage that ranks channels for decoupling."""

from collections.abc import Sequence
from typing import Literal, Self

from fairsweep.stages.context import Context
from fairsweep.stages.inputs import DataInputs
from fairsweep.stages.stage import ModelOnRows


class Index(ModelOnRows):
    """Each channel's fairness index on the training set."""

    name, version, urgency = "index", 1, 2

    class Inputs(ModelOnRows.Inputs):
        data: DataInputs
        distance: Literal["cosine", "euclidean"]
        temperature: float
        seed: int

    inputs: Inputs

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        from fairsweep.methods.decouple import fairness_index
        from fairsweep.stages.examples import examples_of
        from fairsweep.stages.weights import load_runner

        (stage,) = pack
        inputs, runner = stage.inputs, load_runner(context.store, stage.inputs.weights)
        examples = examples_of(context, stage.rows, inputs.data, runner.model.spec.preprocessing)
        index = fairness_index(
            runner, examples, inputs.distance, inputs.temperature, (inputs.seed,)
        )
        context.keep(stage, {"index": index.numpy()})
