"""Checking a config's names against the registries. This imports torch; `facts` caches it."""

from collections.abc import Mapping
from typing import Any

from fairsweep.config.experiment import Config
from fairsweep.config.settings import OpenSettings, field_names
from fairsweep.data.perturb import PERTURBATIONS
from fairsweep.errors import InputError, suggest
from fairsweep.methods.align import ALIGN_LOSSES
from fairsweep.methods.builtin import METHODS
from fairsweep.metrics.catalog import METRICS, metric_info
from fairsweep.planning.facts import Components
from fairsweep.registry import Registry
from fairsweep.stages.inputs import Component


def describe_components(config: Config) -> Components:
    def find(registry: Registry[Any], name: str, key: str) -> Component:
        prefix = key.partition(".")[0]
        block = getattr(config, prefix).blocks.get(name, {})
        settings = registry.find(name, key=key).Config.parse(block, key=f"{prefix}.{name}")
        return Component(name=name, settings=settings.dump(), plugin=registry.plugin_of(name))

    train, align, evaluate = config.train, config.align, config.evaluate
    _check_blocks(train, "train", METHODS)
    _check_blocks(align, "align", ALIGN_LOSSES)
    _check_blocks(evaluate, "evaluate", {**PERTURBATIONS, **METRICS})
    return Components(
        method=find(METHODS, train.method, "train.method"),
        needs=METHODS[train.method].needs,
        architecture=METHODS[train.method].architecture,
        sam=METHODS[train.method].sam,
        loss=find(ALIGN_LOSSES, align.loss, "align.loss"),
        uses_epsilon=ALIGN_LOSSES[align.loss].uses_epsilon,
        damages=[find(PERTURBATIONS, n, "evaluate.perturbations") for n in evaluate.perturbations],
        metrics=[find(METRICS, name, "evaluate.metrics") for name in evaluate.metrics],
        metric_info={name: metric_info(name) for name in evaluate.metrics},
    )


def _check_blocks(section: OpenSettings, prefix: str, known: Mapping[str, Any]) -> None:
    for name, block in section.blocks.items():
        if name not in known:
            fix = suggest(name, [*field_names(type(section)), *known])
            raise InputError("unknown key.", fix, key=f"{prefix}.{name}")
        known[name].Config.parse(block, key=f"{prefix}.{name}")
