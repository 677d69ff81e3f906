"""The settings of one stretch of training."""

from pydantic import Field

from fairsweep.config.experiment import Optimizer, Sampler, Schedule
from fairsweep.config.settings import Settings

PASSES_PER_STEP = 5


class Recipe(Settings):
    epochs: int
    batch_size: int
    optimizer: Optimizer
    lr: float
    schedule: Schedule
    weight_decay: float
    sampler: Sampler
    momentum: int | float = 0  # stored keys hold an unused value as 0, not as 0.0
    augment: tuple[str, ...] = ()
    # The version of the augmentations, which is in a key only if there are any.
    augmenter: int | None = Field(default=None, exclude_if=lambda given: given is None)
    views: int = 1
    sam_rho: int | float = 0
    accumulate: int = 1
    patience: int | None = Field(default=None, exclude_if=lambda given: given is None)

    @property
    def passes(self) -> int:
        """Its rough cost, in forward passes over the data."""
        return self.epochs * self.views * PASSES_PER_STEP * (2 if self.sam_rho else 1)
