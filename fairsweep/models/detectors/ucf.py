"""UCF: uncovering the features that all forgery methods have in common."""

import torch
from torch import Tensor

from fairsweep.models.detector import DETECTORS, Batch, Output
from fairsweep.models.detectors.disentangle import Disentangler, TermWeights, shuffle_within
from fairsweep.models.spec import Needs

SHUFFLE_CHANCE = 0.7


@DETECTORS.register("ucf")
class UCF(Disentangler):
    """DeepfakeBench's form, on any backbone.

    DeepfakeBench also shuffles the shared maps before the head. That leaves the mean loss as it
    is but would hand a sample's loss to another group, so the head sees them in order.
    """

    Config = TermWeights  # type: ignore[assignment]
    needs = Needs(forgeries=True, paired=True)

    def own_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        shared = output.extras["shared"]
        if self.training and torch.rand(()) < SHUFFLE_CHANCE:
            shared = shared[shuffle_within(batch.labels)]
        content = self.content(batch.images)
        return self.disentangling_losses(
            batch, self.config, content, output.extras["forgery"], shared
        )
