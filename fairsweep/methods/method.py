"""A training method: what turns a forward pass into loss terms."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from fairsweep.config.settings import Settings
from fairsweep.models.detector import Batch, Detector, Output
from fairsweep.models.spec import Needs
from fairsweep.registry import Registry


@dataclass(frozen=True)
class Census:
    """The training set's size in each group of `train.groups`; empty unless groups are needed."""

    group_counts: tuple[int, ...] = ()


def cell_means(values: Tensor, cells: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return the mean value in each of `count` cells, 0 if empty, and which ones are not empty."""
    members = torch.arange(count, device=cells.device)[:, None] == cells
    sizes = members.sum(1)
    return (members * values).sum(1) / sizes.clamp_min(1), sizes > 0


class Method(nn.Module):
    """The loop owns the optimiser, devices and checkpoints; a method holds only what differs.

    Its settings live under `train.<name>`. Its parameters are trained with the model's, and its
    buffers are checkpointed. During SAM's second pass it is in eval mode and must not update them.

    Attributes
    ----------
    architecture
        The detector that the method brings with it, if any.
    sam
        Whether SAM is on when `train.sam` does not say.
    progress
        The share of the base training that is done, which the loop sets before each step.
    """

    class Config(Settings):
        pass

    needs: ClassVar[Needs] = Needs()
    architecture: ClassVar[str | None] = None
    sam: ClassVar[bool] = False
    progress: float = 1

    def __init__(self, config: Any, census: Census) -> None:
        super().__init__()
        self.config, self.census = config, census

    def reduce(self, sample_losses: Tensor, batch: Batch) -> Tensor:
        """Combine the samples' classification losses into one."""
        return sample_losses.mean()

    def losses(self, model: Detector, output: Output, batch: Batch) -> dict[str, Tensor]:
        """Return the loss terms, already weighted. Their sum is minimised; each is a curve."""
        classification = self.reduce(model.sample_losses(output, batch.labels), batch)
        return {"classification": classification, **model.own_losses(output, batch)}


METHODS: Registry[type[Method]] = Registry("training method")


@METHODS.register("erm")
class EmpiricalRisk(Method):
    """Plain training: the papers' "Ori"."""
