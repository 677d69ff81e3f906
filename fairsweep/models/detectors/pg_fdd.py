"""The network of "Preserving Fairness Generalization in Deepfake Detection"."""

from pathlib import Path

import torch.nn.functional as F
from torch import Tensor

from fairsweep.models.detector import DETECTORS, Batch, Output
from fairsweep.models.detectors.disentangle import (
    AuxiliaryHead,
    Disentangler,
    Encoder,
    Projection,
    TermWeights,
    adain,
)
from fairsweep.models.spec import ModelSpec, Needs


@DETECTORS.register("pg_fdd")
class PGFDDNetwork(Disentangler):
    """UCF's parts, and a third encoder for demographics. `train.method: pg_fdd` trains it.

    The authors score the pooled AdaIN(demographic map, shared map). AdaIN gives each channel
    the shared map's mean, so that equals the pooled shared map, which is what is computed here.
    `hidden` and `head` are their fused head.
    """

    needs = Needs(groups=True, forgeries=True, paired=True)
    trained_by = "pg_fdd"

    def __init__(self, spec: ModelSpec, pretrained: Path | None = None) -> None:
        super().__init__(spec, pretrained)
        self.encoder_fair = Encoder(spec, pretrained, self.width)
        self.block_fair = Projection(self.width)
        self.head_fair = AuxiliaryHead(self.width, spec.groups)
        self.head_sha = AuxiliaryHead(self.width, 2)

    def group_maps(self, images: Tensor) -> dict[str, Tensor]:
        return {"demographic": self.block_fair(self.encoder_fair(images))}

    def content(self, images: Tensor, demographic: Tensor | None = None) -> Tensor:
        demographic = self.encoder_fair(images) if demographic is None else demographic
        return adain(demographic, self.encoder_c(images))

    def branches(
        self, output: Output, batch: Batch, weights: TermWeights
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Run what only training needs; return its weighted terms, and the groups' logits."""
        forgery, shared = output.extras["forgery"], output.extras["shared"]
        demographic = self.encoder_fair(batch.images)
        content = self.content(batch.images, demographic)
        terms = {
            "shared": F.cross_entropy(self.head_sha(shared.mean((2, 3))), batch.labels),
            **self.disentangling_losses(batch, weights, content, forgery, shared),
        }
        return terms, self.head_fair(self.block_fair(demographic).mean((2, 3))).float()

    def own_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        return self.branches(output, batch, TermWeights())[0]
