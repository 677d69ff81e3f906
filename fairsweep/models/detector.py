"""The seam that every detector offers: a map, features, a channel mask and a head."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fairsweep.config.settings import Settings
from fairsweep.models.spec import ModelSpec, Needs
from fairsweep.registry import Registry


@dataclass(frozen=True)
class Batch:
    """Labels are 1 for fake. A group is -1 if unknown. Forgery method 0 is real."""

    images: Tensor
    labels: Tensor
    groups: Tensor
    forgeries: Tensor


@dataclass(frozen=True)
class Extracted:
    """Features (batch, channels); the map (batch, channels, h, w) pooled into them, if any."""

    features: Tensor
    map: Tensor | None = None
    extras: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Output:
    """A forward pass. `features` are masked; logit 0 is real and logit 1 is fake."""

    logits: Tensor
    features: Tensor
    map: Tensor | None
    extras: dict[str, Any]

    @property
    def margins(self) -> Tensor:
        """The scores. Probabilities would saturate into ties."""
        return self.logits[:, 1] - self.logits[:, 0]


def full_precision(inputs: Tensor) -> AbstractContextManager[Any]:
    """Return a context that switches autocast off on the device of `inputs`."""
    return nullcontext() if inputs.is_meta else torch.autocast(inputs.device.type, enabled=False)


class Detector(nn.Module):
    """A subclass builds its parts, calls `add_head`, and writes `extract`.

    Its settings live under `model.<name>`. `pretrained` is a file of timm weights for the backbone.

    Attributes
    ----------
    backbones
        Glob patterns of the timm architectures that it can stand on.
    always_frozen
        Whether it implies `freeze: all`, unless the backbone starts from random weights.
    trained_by
        The one training method that can train it from the start, if it needs one.
    weights_of
        Another detector with the same network, whose checkpoints it takes.
    """

    class Config(Settings):
        pass

    needs: ClassVar[Needs] = Needs()
    default_backbone: ClassVar[str] = "resnet50.a1_in1k"
    backbones: ClassVar[tuple[str, ...]] = ("*",)
    always_frozen: ClassVar[bool] = False
    trained_by: ClassVar[str | None] = None
    weights_of: ClassVar[str | None] = None

    head: nn.Linear | None
    mask: Tensor

    def __init__(self, spec: ModelSpec, pretrained: Path | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.config: Any = self.Config.parse(spec.options, key=f"model.{spec.architecture}")

    def add_head(self, channels: int, *, linear: bool = True) -> None:
        """Add the mask and a head that starts at zero. Without `linear`, override `classify`."""
        self.register_buffer("mask", torch.ones(channels))
        self.head = nn.Linear(channels, 2) if linear else None
        for parameter in self.head.parameters() if self.head else ():
            nn.init.zeros_(parameter)

    def extract(self, images: Tensor) -> Extracted:
        """Return the features of normalised images."""
        raise NotImplementedError

    def classify(self, features: Tensor) -> Tensor:
        """Return the two logits of masked features."""
        assert self.head is not None
        return self.head(features)

    def forward(self, images: Tensor) -> Output:
        extracted = self.extract(images)
        # The head stays in float32: bfloat16 has so few values that scores would tie.
        with full_precision(images):
            features = extracted.features.float() * self.mask
            return Output(self.classify(features), features, extracted.map, extracted.extras)

    def sample_losses(self, output: Output, labels: Tensor) -> Tensor:
        """Return each sample's classification loss, which the training method weighs."""
        return F.cross_entropy(output.logits, labels, reduction="none")

    def own_losses(self, output: Output, batch: Batch) -> dict[str, Tensor]:
        """Return this detector's further loss terms, already weighted."""
        return {}

    def encode(self, images: Tensor) -> Tensor:
        """Return the output (batch, width) of a wholly frozen backbone.

        A detector that supports `freeze: all` writes this, and its `extract` takes that output
        in place of images, so that the backbone runs once for every seed and training set.
        """
        raise NotImplementedError

    def reconstruct(self, images: Tensor) -> Tensor | None:
        """Return normalised images as the detector redraws them, in [-1, 1], if it can."""
        return None

    def group_maps(self, images: Tensor) -> dict[str, Tensor]:
        """Return by name the maps (batch, channels, h, w) that it trains to tell groups apart."""
        return {}

    def trunks(self) -> list[nn.Module]:
        """Return the backbones, on which `model.freeze` acts."""
        return [module for module in self.modules() if hasattr(module, "pretrained_cfg")]

    def freeze(self) -> Self:
        """Apply `spec.freeze` to the finished model."""
        for module in self._frozen_modules():
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad = False
        return self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._frozen_modules():
            module.training = False
        return self

    def _frozen_modules(self) -> list[nn.Module]:
        if self.spec.freeze is None:
            return []
        modules = (module for trunk in self.trunks() for module in trunk.modules())
        return [module for module in modules if self.spec.freeze == "all" or not _is_norm(module)]


def _is_norm(module: nn.Module) -> bool:
    # timm's own norms (RmsNorm, EvoNorm2dS0, ...) share no base class.
    return "Norm" in type(module).__name__ and hasattr(module, "weight")


DETECTORS: Registry[type[Detector]] = Registry("detector")
