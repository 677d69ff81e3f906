"""Building a detector from its spec and its weights."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

import fairsweep.models.detectors
import fairsweep.models.plain  # noqa: F401 (these register the detectors)
from fairsweep.models.backbone import known_backbone
from fairsweep.models.checkpoint import Checkpoint
from fairsweep.models.detector import DETECTORS, Detector
from fairsweep.models.spec import ModelSpec, Start


def initial_model(spec: ModelSpec, start: Start | None) -> Detector:
    """Return the model before training. What `start` does not set is drawn from torch's seed."""
    if start is None or start.kind == "pretrained":
        return _new(spec, start.file if start else None)
    model = _new(spec, None)
    model.load_state_dict(Checkpoint(start.file, ema=start.kind == "ema").state_for(model))
    return model


def restore_model(spec: ModelSpec, weights: Mapping[str, Tensor]) -> Detector:
    """Return the model, in eval mode, whose complete state dict is `weights`."""
    model = _new(spec, None)
    model.load_state_dict(weights)
    return model.eval()


def _new(spec: ModelSpec, pretrained: Path | None) -> Detector:
    known_backbone(spec.backbone)  # a spec may come from a file, and timm also takes hub addresses
    return DETECTORS.find(spec.architecture, key="model.detector")(spec, pretrained).freeze()
