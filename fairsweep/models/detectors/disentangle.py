"""What UCF and PG-FDD share: splitting an image into its content and its forgery traces.

Submodules carry the authors' subscripts: f forgery, c content, sha shared by all forgery
methods, spe specific to one.
"""

from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from fairsweep.config.settings import Settings
from fairsweep.errors import InputError
from fairsweep.models.backbone import Neck, as_map, make_trunk
from fairsweep.models.detector import Batch, Detector, Extracted, Output
from fairsweep.models.spec import ModelSpec

PAPERS_WIDTH = 512
LOGIT_DROPOUT, DECODER_DROPOUT = 0.2, 0.3
TRIPLET_MARGIN = 3


class TermWeights(Settings):
    specific: float = Field(default=0.1, ge=0)
    reconstruction: float = Field(default=0.3, ge=0)
    contrastive: float = Field(default=0.05, ge=0)


def adain(content: Tensor, style: Tensor) -> Tensor:
    """Give each channel of `content` the spatial mean and deviation of `style`'s."""
    (mean, deviation), (style_mean, style_deviation) = _moments(content), _moments(style)
    return torch.addcmul(style_mean, content - mean, style_deviation / deviation)


def _moments(feature_map: Tensor) -> tuple[Tensor, Tensor]:
    values = feature_map.float()
    mean = values.mean((2, 3), keepdim=True)
    degrees = max(1, values.shape[2] * values.shape[3] - 1)  # a 1×1 map has no spread
    variance = (values - mean).square().sum((2, 3), keepdim=True) / degrees
    return mean, (variance + 1e-5).sqrt()


def shuffle_within(classes: Tensor) -> Tensor:
    """Return a random permutation that sends each sample to one of its own class."""
    shuffled = torch.randperm(len(classes), device=classes.device)
    permutation = torch.empty_like(shuffled)
    permutation[classes.argsort(stable=True)] = shuffled[classes[shuffled].argsort(stable=True)]
    return permutation


def partners(values: Tensor) -> Tensor:
    """In a paired batch, swap each real with its fake."""
    return values.roll(len(values) // 2, 0)


def contrastive_loss(features: Tensor, classes: Tensor) -> Tensor:
    """Return the mean triplet loss of the real anchors plus that of the fake anchors."""
    positives = features[shuffle_within(classes)]
    return 2 * F.triplet_margin_loss(features, positives, partners(positives), TRIPLET_MARGIN)


class Encoder(nn.Module):
    def __init__(self, spec: ModelSpec, pretrained: Path | None, width: int) -> None:
        super().__init__()
        self.trunk = make_trunk(spec, pretrained)
        if type(self.trunk).__name__ == "Xception":
            self.trunk.act4 = nn.Identity()  # the authors' Xception stops before its last ReLU
        self.neck = Neck(self.trunk.num_features, width)

    def forward(self, images: Tensor) -> Tensor:
        return self.neck(as_map(self.trunk, self.trunk.forward_features(images)))


class Projection(nn.Sequential):
    def __init__(self, width: int) -> None:
        half = width // 2
        super().__init__(
            nn.Conv2d(width, half, 1),
            nn.LeakyReLU(),
            nn.Conv2d(half, half, 1),
            nn.LeakyReLU(),
            nn.Conv2d(half, half, 1),
        )


class AuxiliaryHead(nn.Sequential):
    """Classifies a projection's pooled output."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(
            nn.Linear(width // 2, width),
            nn.LeakyReLU(),
            nn.Linear(width, max(classes, 2)),
            nn.Dropout(LOGIT_DROPOUT),
        )


class Decoder(nn.Module):
    """Draws content maps in the manner of style maps, as images in [-1, 1]."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.stages = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(wide, narrow, 3, padding=1),
                nn.ReLU(inplace=True),
                nn.Conv2d(narrow, narrow, 3, padding=1),
                nn.ReLU(inplace=True),
            )
            for wide, narrow in pairwise(width // 2**halvings for halvings in range(4))
        )
        self.to_pixels = nn.Conv2d(width // 8, 3, 1)

    def forward(self, content: Tensor, style: Tensor, *, swapped_too: bool = False) -> Tensor:
        """With `swapped_too`, a second batch follows, in which each image has its partner's style.

        A style's path through the stages does not depend on the content, so it is taken once.
        """
        drawn = torch.cat([content, content]) if swapped_too else content
        for stage in self.stages:
            styles = torch.cat([style, partners(style)]) if swapped_too else style
            drawn = self._enlarge(stage, adain(drawn, styles))
            if stage is not self.stages[-1]:
                style = self._enlarge(stage, style)
        small = self.to_pixels(drawn).float().contiguous()
        return F.interpolate(small, self.side, mode="bilinear", align_corners=True).tanh()

    def _enlarge(self, stage: nn.Module, feature_map: Tensor) -> Tensor:
        doubled = F.interpolate(feature_map, scale_factor=2, mode="bilinear", align_corners=True)
        return stage(F.dropout(doubled, DECODER_DROPOUT, self.training))


class Disentangler(Detector):
    """Scores with the forgery encoder and the shared projection; the rest serves training.

    `model.neck` is the encoders' width, 512 in the papers, and every other width follows it.
    `hidden` and `head` are the two layers of the classifier that gives the score.
    """

    default_backbone = "legacy_xception.tf_in1k"

    def __init__(self, spec: ModelSpec, pretrained: Path | None = None) -> None:
        super().__init__(spec, pretrained)
        self.width = width = spec.neck or PAPERS_WIDTH
        if width % 8:
            cause = (
                f"{spec.architecture} halves its width three times, which {width} does not allow."
            )
            raise InputError(cause, "Use a multiple of 8.", key="model.neck")
        self.encoder_f = Encoder(spec, pretrained, width)
        self.encoder_c = Encoder(spec, pretrained, width)
        self.block_sha, self.block_spe = Projection(width), Projection(width)
        self.head_spe = AuxiliaryHead(width, spec.forgeries)
        self.decoder = Decoder(width, spec.preprocessing.image_size)
        self.hidden = nn.Linear(width // 2, width)
        self.add_head(width)
        constants = torch.tensor([spec.preprocessing.mean, spec.preprocessing.std])
        self.normalisation: Tensor
        self.register_buffer("normalisation", constants[..., None, None], persistent=False)

    def extract(self, images: Tensor) -> Extracted:
        forgery = self.encoder_f(images)
        shared = self.block_sha(forgery)
        # A linear layer commutes with pooling. Applied first, it gives each feature a map.
        hidden = self.hidden(shared.movedim(1, -1)).movedim(-1, 1)
        features = F.leaky_relu(hidden.float().mean((2, 3)))
        return Extracted(features, hidden, {"forgery": forgery, "shared": shared})

    def sample_losses(self, output: Output, labels: Tensor) -> Tensor:
        # Dropped here and not in the head, so that alignment sees the scores themselves.
        logits = F.dropout(output.logits, LOGIT_DROPOUT, self.training)
        return F.cross_entropy(logits, labels, reduction="none")

    def content(self, images: Tensor) -> Tensor:
        """Return the map that the decoder draws."""
        return self.encoder_c(images)

    def reconstruct(self, images: Tensor) -> Tensor:
        """Return each normalised image as redrawn from its own content and style, in [-1, 1]."""
        forgery = self.encoder_f(images)
        style = torch.cat([self.block_spe(forgery), self.block_sha(forgery)], 1)
        return self.decoder(self.content(images), style)

    def disentangling_losses(
        self, batch: Batch, weights: TermWeights, content: Tensor, forgery: Tensor, shared: Tensor
    ) -> dict[str, Tensor]:
        """Return the terms that both papers have, weighted, for a paired batch's maps."""
        specific = self.block_spe(forgery)
        pooled_specific, pooled_shared = (m.float().mean((2, 3)) for m in (specific, shared))
        drawn = self.decoder(content, torch.cat([specific, shared], 1), swapped_too=True)
        errors = (drawn.unflatten(0, (2, -1)) - self._targets(batch.images)).abs()
        terms = {
            "specific": F.cross_entropy(self.head_spe(pooled_specific), batch.forgeries),
            # The sum of four means: {real, fake} content × {own, partner's} style.
            "reconstruction": 4 * errors.mean(),
            "contrastive": contrastive_loss(pooled_shared, batch.labels)
            + contrastive_loss(pooled_specific, batch.forgeries),
        }
        return {name: getattr(weights, name) * term for name, term in terms.items()}

    def _targets(self, images: Tensor) -> Tensor:
        """Undo the backbone's normalisation, and scale to the decoder's range."""
        mean, std = self.normalisation.to(images.dtype)
        return torch.addcmul(2 * mean - 1, images.contiguous(), 2 * std)
