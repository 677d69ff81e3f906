"""Alignment losses: what λ multiplies, in both scopes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from fairsweep.config.settings import Settings
from fairsweep.methods.feed import on_host
from fairsweep.methods.sampling import Indices
from fairsweep.methods.sinkhorn import transport_cost
from fairsweep.models.detector import Batch, Output
from fairsweep.models.transfer import upload
from fairsweep.registry import Registry


@dataclass(frozen=True)
class PackedBatch:
    """One step of several runs: the main batch's rows, then those drawn from one group.

    `margins` is (runs, rows). `features(i)` gives run i's masked features (rows, channels).
    Choosing rows by `host_labels`, and not by `labels`, waits for no GPU.
    """

    margins: Tensor
    features: Callable[[int], Tensor]
    labels: Tensor
    groups: Tensor
    main_rows: int
    host_labels: Indices | None = None


class AlignLoss:
    """A fairness term. Its settings live under `align.<name>`."""

    class Config(Settings):
        pass

    uses_epsilon: ClassVar[bool] = False

    def __init__(self, config: Any, epsilon: float | None = None) -> None:
        self.config, self.epsilon = config, epsilon

    def __call__(self, logits: Tensor, features: Tensor, labels: Tensor, groups: Tensor) -> Tensor:
        """Return one run's loss from logits (rows, 2). A group of -1 is unknown."""
        raise NotImplementedError

    @classmethod
    def packed(cls, losses: Sequence[Self], batch: PackedBatch) -> Tensor:
        """Return each run's loss. Override this to compute them all at once."""
        logits = torch.stack([-batch.margins, batch.margins], dim=-1) / 2
        return torch.stack(
            [
                loss(own_logits, batch.features(run), batch.labels, batch.groups)
                for run, (loss, own_logits) in enumerate(zip(losses, logits, strict=True))
            ]
        )

    def of_outputs(
        self, batch: Batch, output: Output, group: Batch, group_output: Output
    ) -> Tensor:
        """Return the loss of a single model, from its passes over the two batches."""
        features = torch.cat([output.features, group_output.features])
        packed = PackedBatch(
            margins=torch.cat([output.margins, group_output.margins])[None],
            features=lambda run: features,
            labels=torch.cat([batch.labels, group.labels]),
            groups=torch.cat([batch.groups, group.groups]),
            main_rows=len(batch.labels),
            host_labels=np.concatenate([on_host(each)[0] for each in (batch, group)]),
        )
        return self.packed([self], packed)[0]


ALIGN_LOSSES: Registry[type[AlignLoss]] = Registry("alignment loss")


@ALIGN_LOSSES.register("sinkhorn")
class GlobalDistributionAlignment(AlignLoss):
    """OT_ε from one group's P(fake) to everyone's, on reals plus on fakes.

    From "Decoupling Bias, Aligning Distributions". The main batch stands for everyone, and the
    gradient flows through both samples. A class with under two points on either side is skipped.
    """

    uses_epsilon = True

    @classmethod
    def packed(cls, losses: Sequence[Self], batch: PackedBatch) -> Tensor:
        probabilities, device = batch.margins.sigmoid(), batch.margins.device
        epsilon = upload(np.array([loss.epsilon for loss in losses]), device).to(
            probabilities.dtype
        )
        labels = batch.labels.cpu().numpy() if batch.host_labels is None else batch.host_labels
        in_main = np.arange(len(labels)) < batch.main_rows

        def among(chosen: Any) -> Tensor:
            return probabilities[:, upload(np.flatnonzero(chosen), device)]

        pairs = [
            (among(of_class & ~in_main), among(of_class & in_main))
            for of_class in (labels == 0, labels == 1)
        ]
        pairs = [(x, z) for x, z in pairs if min(x.shape[1], z.shape[1]) >= 2]
        if len(pairs) == 2 and all(a.shape == b.shape for a, b in zip(*pairs, strict=True)):
            x, z = map(torch.cat, zip(*pairs, strict=True))
            return transport_cost(x, z, epsilon.repeat(2)).view(2, -1).sum(0)
        return sum((transport_cost(x, z, epsilon) for x, z in pairs), torch.zeros_like(epsilon))
