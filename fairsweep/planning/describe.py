"""Checking a config's names against the registries. This imports torch; `parts` caches it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from fairsweep.config.experiment import AlignConfig, EvaluateConfig, ModelConfig, TrainConfig
from fairsweep.config.settings import OpenSettings, field_names
from fairsweep.data.perturb import PERTURBATIONS
from fairsweep.errors import InputError, suggest
from fairsweep.methods.align import ALIGN_LOSSES
from fairsweep.methods.builtin import METHODS
from fairsweep.metrics.catalog import METRICS, metric_info
from fairsweep.models.build import initial_model
from fairsweep.models.detector import DETECTORS
from fairsweep.models.plain import Plain
from fairsweep.models.resolve import resolve_model
from fairsweep.registry import Registry

Json = dict[str, Any]


def describe_method(train: TrainConfig) -> Json:
    _check_blocks(train, "train", METHODS)
    method = METHODS.find(train.method, key="train.method")
    return {
        "part": _part(METHODS, train.method, train, "train"),
        "needs": dataclasses.asdict(method.needs),
        "architecture": method.architecture,
        "sam": method.sam,
    }


def describe_model(config: ModelConfig, architecture: str | None) -> Json:
    model = resolve_model(config, architecture)
    with torch.device("meta"):
        sized = initial_model(model.spec.model_copy(update={"groups": 2, "forgeries": 2}), None)
    return {
        "spec": model.spec.dump(),
        "plugin": DETECTORS.plugin_of(model.spec.architecture),
        "start": model.start and {"kind": model.start.kind, "file": str(model.start.file)},
        "needs": dataclasses.asdict(model.needs),
        "channels": model.channels,
        "encodes_plainly": type(sized).encode is Plain.encode,
        "has_head": model.has_head,
        "parameters": sum(parameter.numel() for parameter in sized.parameters()),
        "notes": list(model.notes),
    }


def describe_loss(align: AlignConfig) -> Json:
    _check_blocks(align, "align", ALIGN_LOSSES)
    loss = ALIGN_LOSSES.find(align.loss, key="align.loss")
    return {"part": _part(ALIGN_LOSSES, align.loss, align, "align"), "epsilon": loss.uses_epsilon}


def describe_evaluation(evaluate: EvaluateConfig) -> Json:
    _check_blocks(evaluate, "evaluate", {**PERTURBATIONS, **METRICS})
    for name in evaluate.perturbations:
        PERTURBATIONS.find(name, key="evaluate.perturbations")
    for name in evaluate.metrics:
        METRICS.find(name, key="evaluate.metrics")
    return {
        "perturbations": [
            _part(PERTURBATIONS, name, evaluate, "evaluate") for name in evaluate.perturbations
        ],
        "metrics": [_part(METRICS, name, evaluate, "evaluate") for name in evaluate.metrics],
        "metric_info": {name: dataclasses.asdict(metric_info(name)) for name in evaluate.metrics},
    }


def _check_blocks(section: OpenSettings, prefix: str, parts: Mapping[str, Any]) -> None:
    for name, block in section.blocks.items():
        if name not in parts:
            fix = suggest(name, [*field_names(type(section)), *parts])
            raise InputError("unknown key.", fix, key=f"{prefix}.{name}")
        parts[name].Config.parse(block, key=f"{prefix}.{name}")


def _part(registry: Registry[Any], name: str, section: OpenSettings, prefix: str) -> Json:
    """Return what enters a key for one part: its name, its own settings and its plugin."""
    settings = registry[name].Config.parse(section.blocks.get(name, {}), key=f"{prefix}.{name}")
    return {"name": name, "settings": settings.dump(), "plugin": registry.plugin_of(name)}
