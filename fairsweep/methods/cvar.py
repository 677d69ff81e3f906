"""DAG-FDD and DAW-FDD: training on the hardest samples, or on the hardest groups."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fairsweep.config.settings import Settings
from fairsweep.methods.feed import on_host
from fairsweep.methods.method import METHODS, Method
from fairsweep.models.detector import Batch
from fairsweep.models.spec import Needs
from fairsweep.models.transfer import upload


def cvar(losses: Tensor, alpha: float, members: Tensor | None = None) -> Tensor:
    """Return the mean of the worst share `alpha` of the losses; the last one counts in part.

    This is the minimum over η of η + mean([losses − η]₊) / alpha. With `members`, a boolean
    matrix (sets, samples), it is returned for each set.
    """
    members = torch.ones_like(losses, dtype=torch.bool) if members is None else members
    worst_first = losses.where(members, -math.inf).argsort(descending=True, stable=True)
    kept = alpha * members.sum(-1, keepdim=True)
    ranks = torch.arange(len(losses), device=losses.device)
    return (losses[worst_first] * (kept - ranks).clamp(0, 1) / kept).sum(-1)


class Share(Settings):
    """`alpha` is the share kept. It falls from 1 over the first share `warmup` of the training.

    The papers have no warm-up. But until a model does well even on its worst share, the CVaR is
    lowest for a constant score, and a head that starts at zero stays there.
    """

    alpha: float = Field(default=0.5, gt=0, le=1)
    warmup: float = Field(default=0.5, ge=0, le=1)

    def eased(self, alpha: float, progress: float) -> float:
        return alpha if progress >= self.warmup else 1 - (1 - alpha) * progress / self.warmup


class GroupShares(Share):
    """`alpha` is the share kept of a batch's groups, `inner_alpha` that of a group's samples."""

    inner_alpha: float = Field(default=0.9, gt=0, le=1)


def group_cvar(losses: Tensor, batch: Batch, shares: GroupShares, progress: float) -> Tensor:
    """Return the CVaR over the groups present of each group's own CVaR.

    Samples of unknown group form one more group, so that they are still learnt from.
    """
    _, groups = on_host(batch)
    members = upload(np.unique(groups)[:, None] == groups, losses.device)
    by_group = cvar(losses, shares.eased(shares.inner_alpha, progress), members)
    return cvar(by_group, shares.eased(shares.alpha, progress))


@METHODS.register("dag_fdd")
class DemographicAgnostic(Method):
    """Train on the hardest share of each batch. Needs no group labels."""

    Config = Share  # type: ignore[assignment]

    def reduce(self, sample_losses: Tensor, batch: Batch) -> Tensor:
        return cvar(sample_losses, self.config.eased(self.config.alpha, self.progress))


@METHODS.register("daw_fdd")
class DemographicAware(Method):
    """Train on the hardest groups of each batch, each counting once whatever its size."""

    Config = GroupShares  # type: ignore[assignment]
    needs = Needs(groups=True)

    def reduce(self, sample_losses: Tensor, batch: Batch) -> Tensor:
        return group_cvar(sample_losses, batch, self.config, self.progress)
