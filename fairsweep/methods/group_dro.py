"""GroupDRO (Sagawa et al., 2020): shifting weight towards the groups that do worst."""

import math
from typing import Any

import torch
from pydantic import Field
from torch import Tensor

from fairsweep.config.settings import Settings
from fairsweep.methods.method import METHODS, Census, Method, cell_means
from fairsweep.models.detector import Batch
from fairsweep.models.spec import Needs


@METHODS.register("group_dro")
class GroupDRO(Method):
    """Minimise a weighted mean of the cells' losses, while the weights climb it.

    A cell is a group's reals or its fakes; unknown groups have cells of their own. A cell that
    a batch lacks keeps its weight, where a loss of 0 would wear down the rarest ones.
    """

    class Config(Settings):
        step_size: float = Field(default=0.01, ge=0, description="0 weighs the cells equally.")
        by_label: bool = Field(default=True, description="Keep reals and fakes apart.")

    needs = Needs(groups=True)
    log_weights: Tensor

    def __init__(self, config: Any, census: Census) -> None:
        super().__init__(config, census)
        self.register_buffer("log_weights", torch.zeros(2 * (len(census.group_counts) + 1)))

    def reduce(self, sample_losses: Tensor, batch: Batch) -> Tensor:
        cells = 2 * (batch.groups + 1) + batch.labels * self.config.by_label
        means, present = cell_means(sample_losses, cells, len(self.log_weights))
        if self.training:
            before = self.log_weights.where(present, -math.inf)
            raised = before + self.config.step_size * means.detach()
            # The cells present share out the weight that they held together.
            rescaled = raised.log_softmax(0) + before.logsumexp(0)
            self.log_weights.copy_(rescaled.where(present, self.log_weights))
        return (self.log_weights.where(present, -math.inf).softmax(0) * means).sum()
