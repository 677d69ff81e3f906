"""The loss of "Preserving Fairness Generalization in Deepfake Detection"."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fairsweep.methods.cvar import GroupShares, group_cvar
from fairsweep.methods.method import METHODS, Census, Method
from fairsweep.models.detector import Batch, Detector, Output
from fairsweep.models.detectors.disentangle import TermWeights
from fairsweep.models.detectors.pg_fdd import PGFDDNetwork

LARGEST_MARGIN, LOGIT_SCALE = 0.5, 30


def group_margins(counts: tuple[int, ...]) -> Tensor:
    """Return LDAM's margins, which fall with the fourth root of a group's size."""
    sizes = torch.tensor(counts, dtype=torch.float32)
    margins = sizes.pow(-0.25).where(sizes > 0, 0)
    return LARGEST_MARGIN * margins / margins.max()


def margin_loss(logits: Tensor, groups: Tensor, margins: Tensor) -> Tensor:
    """Return LDAM's loss, averaged over the samples of known group; 0 if there are none."""
    logits = logits[:, : len(margins)]
    is_own = groups[:, None] == torch.arange(len(margins), device=groups.device)
    scaled = LOGIT_SCALE * (logits - margins * is_own)
    total = F.cross_entropy(scaled, groups, ignore_index=-1, reduction="sum")
    return total / is_own.sum().clamp_min(1)


@METHODS.register("pg_fdd")
class PGFDD(Method):
    """Separate forgery from demographic features, and even out the groups' losses, with SAM.

    The fairness term is the plain bi-level CVaR; the authors' code smooths its outer hinge.
    """

    class Config(TermWeights, GroupShares):
        # The fairness term is all that trains the scoring head, so it cannot be switched off.
        fairness: float = Field(default=1, gt=0, alias="lambda")
        demographic: float = Field(default=0.1, ge=0)

    needs = PGFDDNetwork.needs
    architecture = "pg_fdd"
    sam = True
    margins: Tensor

    def __init__(self, config: Any, census: Census) -> None:
        super().__init__(config, census)
        self.register_buffer("margins", group_margins(census.group_counts))

    def losses(self, model: Detector, output: Output, batch: Batch) -> dict[str, Tensor]:
        assert isinstance(model, PGFDDNetwork)
        config = self.config
        terms, group_logits = model.branches(output, batch, config)
        demographic = margin_loss(group_logits, batch.groups, self.margins)
        sample_losses = model.sample_losses(output, batch.labels)
        fairness = group_cvar(sample_losses, batch, config, self.progress)
        return terms | {
            "demographic": config.demographic * demographic,
            "fairness": config.fairness * fairness,
        }
