"""What is known of a detector without building it, and so without torch."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field

from fairsweep.config.settings import Settings
from fairsweep.data.images import EQUALIZED, Interpolation, Pixels, resize, with_equalizing

# `ema` is a checkpoint of which the averaged weights are taken.
StartKind = Literal["pretrained", "checkpoint", "ema"]


class Preprocessing(Settings):
    """RGB in [0, 1], resized to a square without cropping, then normalised."""

    image_size: int
    interpolation: Interpolation | Annotated[str, Field(pattern=f"^[a-z_]+{EQUALIZED}[0-9]+$")]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]

    def resized(self, images: Iterable[Pixels]) -> Pixels:
        return np.stack([resize(image, self.image_size, self.interpolation) for image in images])


class ModelSpec(Settings):
    """`groups` and `forgeries` size auxiliary heads; they stay 0 where a detector has none."""

    architecture: str
    backbone: str
    preprocessing: Preprocessing
    neck: int | None = None
    freeze: Literal["all", "all_but_norms"] | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    groups: int = 0
    forgeries: int = 0

    def equalized(self, side: int) -> Self:
        name = with_equalizing(self.preprocessing.interpolation, side)
        steps = self.preprocessing.model_copy(update={"interpolation": name})
        return self.model_copy(update={"preprocessing": steps})


class Start(NamedTuple):
    """Where training starts: timm weights for the backbone, or a whole trained detector."""

    kind: StartKind
    file: Path


@dataclass(frozen=True)
class Needs:
    """What a detector or a method asks of the training data and its batches.

    Attributes
    ----------
    groups, forgeries
        Group labels or forgery-method labels.
    paired
        Batches whose first half is real and whose second half is fake.
    views
        How many independently augmented copies of each batch to stack, one after another.
    augment
        Augmentations to use when the config names none.
    """

    groups: bool = False
    forgeries: bool = False
    paired: bool = False
    views: int = 1
    augment: tuple[str, ...] = ()

    def __or__(self, other: "Needs") -> "Needs":
        return Needs(
            self.groups or other.groups,
            self.forgeries or other.forgeries,
            self.paired or other.paired,
            max(self.views, other.views),
            self.augment or other.augment,
        )


class ModelFacts(BaseModel):
    """A model that is known to build and run. The planner adds the class counts to `spec`."""

    spec: ModelSpec
    plugin: str | None
    start: Start | None
    needs: Needs
    channels: int
    parameters: int
    encodes_plainly: bool
    has_head: bool
    notes: tuple[str, ...]
