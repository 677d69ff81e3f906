"""FairAdapter's loss, with demographic groups in the place of its object categories."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairsweep.config.settings import Settings
from fairsweep.methods.feed import on_host
from fairsweep.methods.method import METHODS, Census, Method, cell_means
from fairsweep.models.detector import Batch, Detector, Output
from fairsweep.models.detectors.fair_adapter import FairAdapterNetwork
from fairsweep.models.spec import Needs
from fairsweep.models.transfer import upload


def trend_weights(losses: Tensor, previous: Tensor, gain: float) -> Tensor:
    """Weigh a rising loss up and a falling one down, within [0, 2]; 1 where `previous` is NaN."""
    ratio = losses / previous
    weights = torch.where(ratio > 1, 1 + gain * ratio, 1 - gain / ratio)
    return weights.nan_to_num(1).clamp(0, 2)


def draw_partners(batch: Batch) -> tuple[Tensor, Tensor]:
    """Return the rows that can be paired, and for each a random real of another known group."""
    labels, groups = map(torch.from_numpy, on_host(batch))
    allowed = (groups[:, None] != groups) & (groups >= 0) & (labels == 0)
    rows = allowed.any(1).nonzero().flatten()
    partners, device = allowed[rows].float().multinomial(1).flatten(), batch.labels.device
    return upload(rows.numpy(), device), upload(partners.numpy(), device)


@METHODS.register("fair_adapter")
class FairAdapter(Method):
    """Keep each image's class recognisable after blending it with a real of another group.

    The blended term keeps its gradient, which it lacks in the authors' code.
    """

    class Config(Settings):
        fairness: float = Field(default=1, ge=0, alias="lambda")
        gain: float = Field(default=0.1, ge=0, description="How far a loss's trend moves it.")

    needs = Needs(groups=True, paired=True)
    architecture = "fair_adapter"
    # By cell: the partner's group and the image's class.
    previous: Tensor
    weights: Tensor

    def __init__(self, config: Any, census: Census) -> None:
        super().__init__(config, census)
        self.register_buffer("previous", torch.full((2 * len(census.group_counts),), torch.nan))
        self.register_buffer("weights", torch.ones_like(self.previous))

    def losses(self, model: Detector, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(model, FairAdapterNetwork)
        fairness = self.config.fairness * self._blended_loss(model, output, batch)
        return super().losses(model, output, batch) | {"fairness": fairness}

    def _blended_loss(self, model: FairAdapterNetwork, output: Output, batch: Batch) -> Tensor:
        rows, partners = draw_partners(batch)
        if len(rows) < 2:  # the mixer's BatchNorm needs two
            return output.logits.new_zeros(())
        adapted, frozen = output.extras["adapted"], output.extras["frozen"]
        labels = batch.labels[rows]
        logits = model.mixed_logits(adapted[rows], frozen[partners])
        losses = F.cross_entropy(logits, labels, reduction="none")
        cells = 2 * batch.groups[partners] + labels
        if self.training:
            means, present = cell_means(losses.detach(), cells, len(self.previous))
            self.weights.copy_(
                trend_weights(means, self.previous, self.config.gain).where(present, 1)
            )
            self.previous.copy_(means.where(present, self.previous))
        return (self.weights[cells] * losses).mean()
