"""The stages that run a model over one split, under one kind of damage or none."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal, Self

from fairsweep.stages.context import Context
from fairsweep.stages.inputs import DamageInputs
from fairsweep.stages.stage import ModelOnRows
from fairsweep.store.keys import Key, output_key

if TYPE_CHECKING:
    from torch import Tensor

    from fairsweep.models.detector import Output

LARGEST_FLOAT16 = 65504


class Embed(ModelOnRows):
    """A model's features. `view` is the digest of the images and the damage."""

    name, version, urgency = "embed", 1, 5
    pack_sizes = 1, 4  # several models in one task share the decoding and the damage

    class Inputs(ModelOnRows.Inputs):
        images: str
        damage: DamageInputs | None
        precision: Literal["float32"] | None = None  # in place of the model's own

    inputs: Inputs
    view: str

    @cached_property
    def outputs(self) -> Key:
        """Names the model's outputs on all views."""
        weights, precision = self.inputs.weights, self.inputs.precision
        return self.key_of([weights, precision] if precision else weights)

    @cached_property
    def key(self) -> Key:
        return output_key(self.outputs, self.view)

    def pack(self) -> Hashable:
        return self.inputs.images

    def bundle(self) -> Hashable:
        return self.inputs.weights

    def work(self) -> Hashable:
        return self.inputs.weights, self.view

    def size(self) -> int:
        return 2 * self.rows.count * self.site.channels

    @staticmethod
    def values(output: "Output") -> "Tensor":
        return output.features.clamp(-LARGEST_FLOAT16, LARGEST_FLOAT16).half().contiguous()

    @classmethod
    def run(cls, pack: Sequence[Self], context: Context) -> None:
        from fairsweep.stages.passes import run_passes

        run_passes(pack, context)


class Margins(Embed):
    """Logit margins only, for a model whose head is final."""

    name = "scores"

    def size(self) -> int:
        return 4 * self.rows.count

    @staticmethod
    def values(output: "Output") -> "Tensor":
        return output.margins
