"""Checking a config's names against the registries. This imports torch; `facts` caches it."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel

from fairsweep.config.experiment import AlignConfig, EvaluateConfig, TrainConfig
from fairsweep.config.settings import OpenSettings, field_names
from fairsweep.data.perturb import PERTURBATIONS
from fairsweep.errors import InputError, suggest
from fairsweep.methods.align import ALIGN_LOSSES
from fairsweep.methods.builtin import METHODS
from fairsweep.metrics.catalog import METRICS, metric_info
from fairsweep.models.resolve import resolve_model
from fairsweep.models.spec import ModelFacts
from fairsweep.planning.facts import EvaluationFacts, LossFacts, MethodFacts
from fairsweep.registry import Registry
from fairsweep.stages.inputs import Component


def describe_method(train: TrainConfig) -> MethodFacts:
    _check_blocks(train, "train", METHODS)
    method = METHODS.find(train.method, key="train.method")
    component = _component(METHODS, train.method, train, "train")
    return MethodFacts(
        component=component, needs=method.needs, architecture=method.architecture, sam=method.sam
    )


def describe_loss(align: AlignConfig) -> LossFacts:
    _check_blocks(align, "align", ALIGN_LOSSES)
    loss = ALIGN_LOSSES.find(align.loss, key="align.loss")
    component = _component(ALIGN_LOSSES, align.loss, align, "align")
    return LossFacts(component=component, uses_epsilon=loss.uses_epsilon)


def describe_evaluation(evaluate: EvaluateConfig) -> EvaluationFacts:
    _check_blocks(evaluate, "evaluate", {**PERTURBATIONS, **METRICS})
    for name in evaluate.perturbations:
        PERTURBATIONS.find(name, key="evaluate.perturbations")
    for name in evaluate.metrics:
        METRICS.find(name, key="evaluate.metrics")
    damages = [_component(PERTURBATIONS, n, evaluate, "evaluate") for n in evaluate.perturbations]
    return EvaluationFacts(
        perturbations=damages,
        metrics=[_component(METRICS, name, evaluate, "evaluate") for name in evaluate.metrics],
        metric_info={name: metric_info(name) for name in evaluate.metrics},
    )


DESCRIBERS: dict[type, Callable[..., BaseModel]] = {
    MethodFacts: describe_method,
    ModelFacts: resolve_model,
    LossFacts: describe_loss,
    EvaluationFacts: describe_evaluation,
}


def _check_blocks(section: OpenSettings, prefix: str, parts: Mapping[str, Any]) -> None:
    for name, block in section.blocks.items():
        if name not in parts:
            fix = suggest(name, [*field_names(type(section)), *parts])
            raise InputError("unknown key.", fix, key=f"{prefix}.{name}")
        parts[name].Config.parse(block, key=f"{prefix}.{name}")


def _component(registry: Registry[Any], name: str, section: OpenSettings, prefix: str) -> Component:
    settings = registry[name].Config.parse(section.blocks.get(name, {}), key=f"{prefix}.{name}")
    return Component(name=name, settings=settings.dump(), plugin=registry.plugin_of(name))
