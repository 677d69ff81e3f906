"""CORE: consistent representations (Ni et al., 2022)."""

import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairsweep.config.settings import Settings
from fairsweep.models.detector import DETECTORS, Batch, Output
from fairsweep.models.detectors.xception import XCEPTION
from fairsweep.models.plain import OneTrunk
from fairsweep.models.spec import Needs


@DETECTORS.register("core")
class Core(OneTrunk):
    """A plain network that is asked for the same features from two augmentations of an image.

    This is the authors' form. DeepfakeBench compares the halves of one batch, which are unrelated.
    """

    class Config(Settings):
        consistency: float = Field(default=1, ge=0, description="Weight of mean (1 − cosine)².")

    weights_of = "plain"
    needs = Needs(views=2, augment=("flip", "erase"))
    default_backbone = XCEPTION

    def own_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        first, second = output.features.chunk(2)
        distances = 1 - F.cosine_similarity(first, second)
        return {"consistency": self.config.consistency * distances.square().mean()}
