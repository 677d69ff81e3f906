"""Moving models into and out of the store."""

from collections.abc import Mapping
from typing import Any

import torch

from fairsweep.models.build import restore_model
from fairsweep.models.detector import Detector
from fairsweep.models.device import Runner
from fairsweep.models.spec import ModelSpec
from fairsweep.results.measurement import stored_weights
from fairsweep.stages.context import Context
from fairsweep.stages.machine import describe_machine
from fairsweep.stages.stage import Stage
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key


def load_model(store: Store, weights: Key, head: Key | None = None) -> Detector:
    """Return a stored model on the CPU, in eval mode, with a refitted head and mask if given."""
    entry = stored_weights(store, weights, head)
    state = {name: torch.from_numpy(array) for name, array in entry.arrays.items()}
    return restore_model(ModelSpec.parse(entry.info["spec"]), state)


def load_runner(store: Store, weights: Key, head: Key | None = None) -> Runner:
    precision = store.required_header(weights).info["precision"]
    return Runner(load_model(store, weights, head), precision)


def keep_model(
    context: Context, stage: Stage, runner: Runner, curves: Mapping[str, list[float]], **more: Any
) -> None:
    state = {name: value.cpu().numpy() for name, value in runner.model.state_dict().items()}
    about = {"spec": runner.model.spec.dump(), "precision": runner.precision, "curves": curves}
    shrunk = {"out_of_memory": " ".join(runner.notes)} if runner.notes else {}
    machine = describe_machine(runner.device) | shrunk
    context.keep(stage, state, about | {"machine": machine, **more})


def extended_curves(
    store: Store, earlier: Key | None, phase: str, curves: Mapping[str, list[float]]
) -> dict[str, list[float]]:
    """Return an earlier stage's curves, continued by `curves` under `<phase>/<term>`."""
    header = store.header(earlier) if earlier else None
    return continued(header.info["curves"] if header else {}, phase, curves)


def continued(
    earlier: Mapping[str, list[float]], phase: str, curves: Mapping[str, list[float]]
) -> dict[str, list[float]]:
    joined = dict(earlier)
    for term, values in curves.items():
        joined[f"{phase}/{term}"] = [*joined.get(f"{phase}/{term}", ()), *values]
    return joined
