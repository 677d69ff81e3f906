"""Turning row numbers into batches on the device."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from fairsweep.data.augment import Augmenter
from fairsweep.methods.recipe import Recipe
from fairsweep.methods.sampling import Indices
from fairsweep.models.detector import Batch
from fairsweep.models.device import Runner
from fairsweep.models.transfer import prefetch, upload


@dataclass(frozen=True)
class Examples:
    """`inputs` holds pixels (n, side, side, 3) or a frozen backbone's output (n, width)."""

    inputs: NDArray[Any]
    labels: Indices
    groups: Indices
    forgeries: Indices


@dataclass(frozen=True)
class FedBatch(Batch):
    """Has labels and groups on the host too, where choosing rows by them waits for no GPU."""

    host_labels: Indices
    host_groups: Indices


class Loaded(NamedTuple):
    """A batch as a loader thread leaves it. Pixels are still bytes, which take less room."""

    inputs: Tensor
    columns: Indices  # labels, groups and forgeries

    def part(self, rows: Indices) -> "Loaded":
        return Loaded(self.inputs[upload(rows, self.inputs.device)], self.columns[:, rows])


def on_host(batch: Batch) -> tuple[Indices, Indices]:
    """Return a batch's labels and groups."""
    if isinstance(batch, FedBatch):
        return batch.host_labels, batch.host_groups
    return batch.labels.cpu().numpy(), batch.groups.cpu().numpy()


class Feed:
    """Gathers, augments and normalises training batches."""

    def __init__(self, examples: Examples, recipe: Recipe, runner: Runner) -> None:
        self._examples, self._runner = examples, runner
        self._augment = Augmenter(recipe.augment) if recipe.augment else None

    def load(self, rows: Indices, seed: int) -> Loaded:
        examples = self._examples
        inputs = examples.inputs[rows]
        if self._augment is not None:
            seeds = np.random.default_rng(seed).integers(2**31, size=len(rows)).tolist()
            for image, own_seed in zip(inputs, seeds, strict=True):
                image[:] = self._augment(image, own_seed)
        columns = examples.labels[rows], examples.groups[rows], examples.forgeries[rows]
        return Loaded(prefetch(inputs, self._runner.device), np.stack(columns))

    def normalised(self, loaded: Loaded) -> FedBatch:
        inputs, columns = loaded
        labels, groups, forgeries = upload(np.ascontiguousarray(columns), self._runner.device)
        return FedBatch(self._runner.inputs(inputs), labels, groups, forgeries, *columns[:2])

    def batch(self, rows: Indices, seed: int) -> FedBatch:
        return self.normalised(self.load(rows, seed))
