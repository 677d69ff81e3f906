"""What the doctor makes of the workers' findings."""

import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from fairsweep.stages.failure import Failure
from fairsweep.versions import library_versions

# Relative errors. Steps of training magnify rounding, and so does a tie in pruning.
TOLERANCE, LOOSE_TOLERANCE = 1e-3, 5e-2
LOOSE_STAGES = ("train", "round", "prune")
TARGET_SHARE = 0.85
FIXES = {
    "memory": "Free some memory there, or give a trial more with `resources`.",
    "machine": "Put that right on the worker. For a CUDA error, see what `nvidia-smi` says there.",
}
REINSTALL = "Install the same fairsweep and libraries on every node, and a torch for their driver."


@dataclass(frozen=True)
class Check:
    """One finding. Only a `fault` means that a launch would fail, or give wrong results."""

    topic: str
    state: Literal["ok", "warning", "fault"]
    text: str
    fix: str = ""
    figures: Mapping[str, Any] = field(default_factory=dict)


def of_failure(failure: Failure) -> Check:
    return Check("stages", "fault", failure.reason, FIXES.get(failure.cause, REINSTALL))


def of_worker(found: Mapping[str, Any], *, is_this_machine: bool) -> Iterator[Check]:
    """Judge what `Examine` stored."""
    machine, card = found["machine"], found["card"]
    worker = machine["host"] + (f", GPU {card}" if card else "")
    yield _versions(worker, machine)
    text = f"{worker} computes on {machine['device']}."
    if not card and is_this_machine and shutil.which("nvidia-smi"):
        fix = "If it has a GPU, check CUDA_VISIBLE_DEVICES, `resources.gpus` and torch's build."
        yield Check("device", "warning", f"{text} It has NVIDIA's driver, too.", fix)
    else:
        yield Check("device", "ok", text)
    if found["errors"]:
        yield _agreement(worker, found["errors"])
    for figures in found["throughputs"]:
        yield _throughput(worker, figures, on_gpu=bool(card))


def _versions(worker: str, machine: Mapping[str, str]) -> Check:
    theirs, ours = (
        {k.removeprefix("version."): v for k, v in each.items() if k.startswith("version.")}
        for each in (machine, library_versions())
    )
    # A head without a GPU may well have another build of the same torch, such as 2.9.0+cpu.
    differing = [
        f"{name} {theirs.get(name, 'missing')}, not {version}"
        for name, version in ours.items()
        if theirs.get(name, "").partition("+")[0] != version.partition("+")[0]
    ]
    if differing:
        fix = "Install the driver's versions there, or results may depend on the node."
        return Check("versions", "warning", f"{worker} has {'; '.join(differing)}.", fix, theirs)
    listed = ", ".join(f"{name} {version}" for name, version in theirs.items())
    return Check("versions", "ok", f"{worker} has {listed}.", figures=theirs)


def _agreement(worker: str, errors: Mapping[str, float]) -> Check:
    figures = {name: error if error < float("inf") else None for name, error in errors.items()}
    if wrong := [
        f"{name} by {error:.1e}"
        for name, error in errors.items()
        if error > (LOOSE_TOLERANCE if name in LOOSE_STAGES else TOLERANCE)
    ]:
        fix = "Use no results from this card. Update torch and the driver, or try another card."
        text = f"{worker} differs from its CPU: {', '.join(wrong)}."
        return Check("agreement", "fault", text, fix, figures)
    text = f"{worker} agrees with its CPU within {max(errors.values()):.0e}: {', '.join(errors)}."
    return Check("agreement", "ok", text, figures=figures)


def _throughput(worker: str, figures: Mapping[str, Any], *, on_gpu: bool) -> Check:
    share = figures["fed"] / figures["bare"]
    text = (
        "{worker}, {model} at {side} px, {work}: {fed:,.0f} images/s, "
        "{share:.0%} of the bare model's {bare:,.0f}."
    ).format(worker=worker, share=share, **figures)
    if on_gpu and share < TARGET_SHARE:
        fix = (
            f"The GPU waits for its {figures['threads']} CPUs. Give it more with `resources.cpus`."
        )
        return Check("throughput", "warning", text, fix, figures)
    return Check("throughput", "ok", text, figures=figures)
