"""FairAdapter's network: two small adapters on a frozen encoder."""

from pathlib import Path

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairsweep.config.settings import Settings
from fairsweep.models.detector import DETECTORS, Extracted
from fairsweep.models.plain import Plain
from fairsweep.models.spec import ModelSpec


class Adapter(nn.Sequential):
    """A bottleneck whose output replaces the share `ratio` of its input."""

    def __init__(self, width: int, ratio: float) -> None:
        super().__init__(
            nn.Linear(width, width // 2, bias=False),
            nn.ReLU(),
            nn.Linear(width // 2, width, bias=False),
            nn.ReLU(),
        )
        self.ratio = ratio

    def forward(self, features: Tensor) -> Tensor:
        return self.ratio * super().forward(features) + (1 - self.ratio) * features


class Mixer(nn.Module):
    """Blends an image's adapted features with another image's frozen ones, through a gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Linear(2 * width, 2 * width, bias=False)
        self.blend = nn.Sequential(
            nn.Linear(2 * width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)
        )

    def forward(self, adapted: Tensor, partner: Tensor) -> Tensor:
        both = torch.cat([adapted, partner], 1)
        return self.blend(both + both * (2 * self.gate(both)).sigmoid())


@DETECTORS.register("fair_adapter")
class FairAdapterNetwork(Plain):
    """An approximation of the authors' model, which `train.method: fair_adapter` trains.

    They take the scaled cosine with CLIP's embeddings of two prompts. timm has no text encoder,
    so the two rows of a linear head, on features of length `scale`, stand in for the prompts.
    """

    class Config(Settings):
        ratio: float = Field(default=0.4, ge=0, le=1)
        scale: float = Field(default=100, gt=0, description="CLIP's logit scale.")

    default_backbone = "vit_large_patch14_clip_224.openai"
    always_frozen = True
    trained_by = "fair_adapter"

    def __init__(self, spec: ModelSpec, pretrained: Path | None = None) -> None:
        super().__init__(spec, pretrained)
        width, ratio = len(self.mask), self.config.ratio
        self.fair_adapter, self.classify_adapter = Adapter(width, ratio), Adapter(width, ratio)
        self.mixer = Mixer(width)

    def extract(self, images: Tensor) -> Extracted:
        frozen = super().extract(images).features.float()
        adapted = self.fair_adapter(frozen)
        features = self._on_sphere(self.classify_adapter(adapted))
        return Extracted(features, extras={"frozen": frozen, "adapted": adapted})

    def mixed_logits(self, adapted: Tensor, partner: Tensor) -> Tensor:
        """Classify blends of two images' features. Only training does."""
        return self.classify(self._on_sphere(self.mixer(adapted, partner)) * self.mask).float()

    def _on_sphere(self, features: Tensor) -> Tensor:
        return self.config.scale * F.normalize(features.float())
