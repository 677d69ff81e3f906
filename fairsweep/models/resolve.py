"""Checking a `model:` block, and settling everything that it leaves open."""

from fnmatch import fnmatch
from pathlib import Path

import timm
import torch

from fairsweep.config.experiment import ModelConfig
from fairsweep.config.settings import field_names
from fairsweep.errors import InputError, suggest
from fairsweep.models.backbone import Neck, check_pretrained, known_backbone
from fairsweep.models.build import initial_model
from fairsweep.models.checkpoint import Checkpoint
from fairsweep.models.detector import DETECTORS, Detector
from fairsweep.models.plain import Plain
from fairsweep.models.spec import ModelFacts, ModelSpec, Preprocessing, Start
from fairsweep.models.weights import brief, fetch_pretrained

DEFAULT_IMAGE_SIZE = 224


def resolve_model(config: ModelConfig, architecture: str | None = None) -> ModelFacts:
    """Check the block and fetch its weights. `architecture` is one that the method dictates."""
    _check_names(config, architecture)
    if architecture:
        config = config.model_copy(update={"detector": None})
    notes = []
    if config.checkpoint is None:
        spec = _with_settings(_new_spec(config, architecture), config)
        model = _probe(spec)
        start = _pretrained(spec, config.pretrained)
        if start is None and spec.freeze:
            notes.append(
                "The frozen backbone has random weights, since `model.pretrained` is false."
            )
        elif start is None and model.always_frozen:
            notes.append(f"{spec.architecture} has no pretrained encoder to freeze, so trains one.")
    else:
        checkpoint = Checkpoint(config.checkpoint, ema=config.ema)
        spec = _with_settings(_held_spec(checkpoint, config, architecture), config)
        model = _probe(spec)
        checkpoint.state_for(model)
        start = Start("ema" if checkpoint.uses_ema else "checkpoint", checkpoint.file)
        notes = checkpoint.notes(spec)
    return ModelFacts(
        spec=spec,
        plugin=DETECTORS.plugin_of(spec.architecture),
        start=start,
        needs=model.needs,
        channels=len(model.mask),
        parameters=sum(parameter.numel() for parameter in model.parameters()),
        encodes_plainly=type(model).encode is Plain.encode,
        has_head=model.head is not None,
        notes=tuple(notes),
    )


def _check_names(config: ModelConfig, architecture: str | None) -> None:
    for name, block in config.blocks.items():
        if name not in DETECTORS:
            fix = suggest(name, [*field_names(ModelConfig), *DETECTORS])
            raise InputError("unknown key.", fix, key=f"model.{name}")
        DETECTORS[name].Config.parse(block, key=f"model.{name}")
    if config.detector is not None:
        DETECTORS.find(config.detector, key="model.detector")
    if architecture and config.detector not in (None, "plain", architecture):
        raise InputError(
            f"the training method brings its own detector, {architecture}, "
            f"so it cannot train {config.detector}.",
            "Leave `model.detector` out, or choose another `train.method`.",
            key="model.detector",
        )


def _new_spec(config: ModelConfig, architecture: str | None) -> ModelSpec:
    name = architecture or config.detector or "plain"
    if architecture is None and (method := DETECTORS[name].trained_by):
        fix = f"Leave `model.detector` out and set `train.method: {method}`."
        raise InputError(f"{name} is a training method.", fix, key="model.detector")
    backbone = known_backbone(config.backbone or DETECTORS[name].default_backbone)
    normalize = config.normalize or timm.get_pretrained_cfg(backbone)
    preprocessing = Preprocessing(
        image_size=config.image_size or _default_size(backbone),
        interpolation="bilinear",
        mean=normalize.mean,
        std=normalize.std,
    )
    return ModelSpec(
        architecture=name, backbone=backbone, preprocessing=preprocessing, neck=config.neck
    )


def _held_spec(checkpoint: Checkpoint, config: ModelConfig, architecture: str | None) -> ModelSpec:
    if isinstance(config.pretrained, Path):
        cause = "the checkpoint already holds the backbone's weights."
        raise InputError(cause, "Leave `model.pretrained` out.", key="model.pretrained")
    spec = checkpoint.spec(config)
    if architecture not in (None, spec.architecture):
        raise InputError(
            f"the training method brings its own detector, {architecture}, "
            f"but {checkpoint.path} holds {spec.architecture}.",
            "Choose another `train.method`, or another checkpoint.",
            key="model.checkpoint",
        )
    return spec


def _default_size(backbone: str) -> int:
    published = timm.get_pretrained_cfg(backbone)
    return published.input_size[-1] if published.fixed_input_size else DEFAULT_IMAGE_SIZE


def _with_settings(spec: ModelSpec, config: ModelConfig) -> ModelSpec:
    """Add the detector's own settings and `freeze`, and check them against the detector."""
    name, detector = spec.architecture, DETECTORS[spec.architecture]
    if not any(fnmatch(spec.backbone.partition(".")[0], glob) for glob in detector.backbones):
        raise InputError(
            f"{name} is built from the blocks of {' or '.join(detector.backbones)}, "
            f"so it cannot stand on {spec.backbone}.",
            f"Leave `model.backbone` out, which gives {detector.default_backbone}.",
            key="model.backbone",
        )
    if detector.always_frozen and config.freeze == "all_but_norms":
        cause = f"{name} always freezes its whole backbone."
        raise InputError(cause, "Leave `model.freeze` out.", key="model.freeze")
    has_weights = config.pretrained or config.checkpoint
    freeze = "all" if detector.always_frozen and has_weights else config.freeze
    if freeze == "all" and detector.encode is Detector.encode:
        cause = f"{name} cannot be trained on a wholly frozen backbone."
        raise InputError(cause, "Use all_but_norms, or the plain detector.", key="model.freeze")
    if freeze == "all" and spec.neck:
        cause = "a wholly frozen backbone gives pooled features, and a neck needs a map."
        raise InputError(cause, "Leave out `model.neck` or `model.freeze`.", key="model.neck")
    options = detector.Config.parse(spec.options | config.blocks.get(name, {}), key=f"model.{name}")
    return spec.model_copy(update={"freeze": freeze, "options": options.dump()})


def _probe(spec: ModelSpec) -> Detector:
    """Return the model, possibly without weights, once it has run at its image size."""
    try:
        model = _run_once(spec, spec.preprocessing.image_size)
    except (RuntimeError, AssertionError, ValueError, ZeroDivisionError) as error:
        size, usual = spec.preprocessing.image_size, _default_size(spec.backbone)
        _run_once(spec, usual)  # If this fails too, the size is not to blame.
        cause = f"{spec.architecture} on {spec.backbone} cannot take {size} px: {brief(error)}"
        raise InputError(cause, f"{usual} works.", key="model.image_size") from error
    necks = [module[0].out_channels for module in model.modules() if isinstance(module, Neck)]
    if spec.neck and spec.neck not in necks:
        cause = f"{spec.architecture} has no place for a neck of {spec.neck} channels."
        raise InputError(cause, "Leave `model.neck` out.", key="model.neck")
    return model


def _run_once(spec: ModelSpec, size: int) -> Detector:
    preprocessing = spec.preprocessing.model_copy(update={"image_size": size})
    spec = spec.model_copy(update={"preprocessing": preprocessing, "groups": 2, "forgeries": 2})

    def run_on(device: str) -> Detector:
        with torch.device(device), torch.no_grad():
            model = initial_model(spec, None).eval()
            model(torch.zeros(1, 3, size, size))
        return model

    try:
        return run_on("meta")
    except RuntimeError:  # A few networks read their tensors' values, which meta tensors lack.
        return run_on("cpu")


def _pretrained(spec: ModelSpec, pretrained: bool | Path) -> Start | None:
    if isinstance(pretrained, Path):
        check_pretrained(spec, pretrained)
        return Start("pretrained", pretrained)
    return Start("pretrained", fetch_pretrained(spec.backbone)) if pretrained else None
