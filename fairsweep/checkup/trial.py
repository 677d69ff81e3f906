"""A small launch of every stage, in a corner of the real store that is removed afterwards."""

import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from fairsweep.checkup.examine import MOST_WORKERS, Examine
from fairsweep.checkup.verdicts import Check, of_failure, of_worker
from fairsweep.config.layers import Layer
from fairsweep.config.points import Sweep
from fairsweep.config.sweep import SweepFile
from fairsweep.config.yaml_file import read_yaml
from fairsweep.engine.executors import Executor
from fairsweep.errors import InputError
from fairsweep.launching.schedule import Schedule
from fairsweep.planning.plan import Plan, refuse_credentials
from fairsweep.privacy import without_secrets
from fairsweep.stages.stage import Gate
from fairsweep.store.entries import Store
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace

BACKBONE = "test_resnet"
# SGD, since Adam would turn the rounding of a gradient near zero into a whole step.
FEW_STEPS = {"epochs": 1, "batch_size": 64, "optimizer": "sgd", "lr": 0.01, "schedule": "constant"}
CONFIG: dict[str, Any] = {
    "datasets": {"drawn": {"synthetic": "studio", "scale": 0.03}},
    "model": {"backbone": BACKBONE, "pretrained": False, "image_size": 28, "precision": "float32"},
    "train": FEW_STEPS,
    "decouple": {"iterations": 1},
    "align": FEW_STEPS | {"epsilon": 0.01},
    "evaluate": {"perturbations": ["GN"], "levels": [5], "min_group_size": 2},
}


class Stopped(Exception):
    """A fault, after which nothing more can be checked."""


@contextmanager
def checking(topic: str, fix: str) -> Iterator[None]:
    """Turn an exception into a fault. `fix` serves if it brings none of its own."""
    try:
        yield
    except InputError as error:
        cause = str(InputError(error.cause, "", error.file, error.key))
        raise Stopped(Check(topic, "fault", cause, error.fix or fix)) from None
    except Exception as error:
        cause = without_secrets(f"{type(error).__name__}: {error}")
        raise Stopped(Check(topic, "fault", cause, fix)) from None


def sweep_of(config: Path, **settings: Any) -> Sweep:
    """Return a sweep of the config as it is, but for `settings`. Its store must be safe to name."""
    values = read_yaml(config)
    refuse_credentials(values.get("store"))
    layers = {"config": Layer(values, config), "command_line": Layer(settings, "doctor")}
    return Sweep(file=config, spec=SweepFile(), variants={}, **layers)


def checks(
    config: Path | None,
    space: Workspace,
    executor: Callable[[SweepRecord], Executor],
    *,
    is_cluster: bool,
) -> Iterator[Check]:
    """Yield each finding as it is made. `Stopped` carries a last one."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fairsweep-")))
        settings: dict[str, Any] = {}
        if config:
            with checking("config", "Correct the config."):
                (point,) = sweep_of(config).points()
                settings = point.config.model_dump(include={"store", "resources"})
        with checking("store", "Give `store:` or --workspace a place that you may write to."):
            real = space.store(settings.get("store"))
            real.check()
            store = stack.enter_context(_corner(real))
        yield Check("store", "ok", f"{real.location} can be written and read.")
        settings["store"], tables = store.location, []
        with checking("stages", "Install fairsweep again, with its libraries."):
            plan = _planned(_trial_sweep(folder, settings), space)
        if config:
            with checking("data", "Correct the config, or the files that it names."):
                yours = _planned(sweep_of(config, **settings), space)
            plan.record.suites |= yours.record.suites
            plan.record.points |= yours.record.points
            tables = sorted({r.table for stage in yours.stages.values() for r in stage.reads()})
            yield Check("data", "ok", f"{config} is valid, and its data can be read.")
        with checking("workers", "Put that right, or try `--address inline`, which needs no Ray."):
            yield from _launched(plan, tables, executor(plan.record), is_cluster=is_cluster)


def _launched(
    plan: Plan, tables: list[str], executor: Executor, *, is_cluster: bool
) -> Iterator[Check]:
    stages = plan.missing()
    # One of each kind, and of each way in which a kind reads its rows.
    samples = {
        (stage.name, *(bool(rows.encoded) for rows in stage.reads())): stage
        for stage in stages
        if stage.gpus and not isinstance(stage, Gate)
    }
    examinations = [
        Examine(
            inputs=Examine.Inputs(number=number),
            site=stages[0].site,
            awaited=[stage.key for stage in stages],
            samples=list(samples.values()),
            tables=tables,
        )
        for number in range(MOST_WORKERS)
    ]
    schedule = Schedule([*stages, *examinations])
    executor.run(schedule, plan.store, lambda: False)
    if is_cluster:
        needs = "the store and the data" if tables else "the store"
        yield Check("workers", "ok", f"Every node that is up has this fairsweep, {needs}.")
    yield from map(of_failure, {each.reason: each for each in schedule.failures.values()}.values())
    if not any(stage.key in schedule.failures for stage in stages):
        ran = ", ".join(name for name in schedule.computed if name != Examine.name)
        yield Check("stages", "ok", f"A small launch ran {ran}.")
    headers = filter(None, plan.store.headers(each.key for each in examinations).values())
    workers = {(each.info["machine"]["host"], each.info["card"]): each.info for each in headers}
    for found in workers.values():
        yield from of_worker(found, is_this_machine=not is_cluster)


@contextmanager
def _corner(real: Store) -> Iterator[Store]:
    store = Store(f"{real.location}/doctor-{uuid.uuid4().hex[:8]}", real.cache)
    try:
        store.write_bytes("probe/written", b"fairsweep")
        store.read_bytes("probe/written")
        yield store
    finally:
        if store.is_remote:
            import fsspec

            with suppress(Exception):  # whatever its client raises has been reported
                fsspec.url_to_fs(store.location)[0].rm(store.location, recursive=True)
        else:
            shutil.rmtree(store.location, ignore_errors=True)


def _trial_sweep(folder: Path, settings: dict[str, Any]) -> Sweep:
    import safetensors.torch
    import timm

    # Only a pretrained backbone gets an `encoder` stage, and nothing is to be downloaded.
    file = folder / "weights.safetensors"
    safetensors.torch.save_file(timm.create_model(BACKBONE).state_dict(), file)
    variants: dict[str, Any] = {
        "frozen": {"model.pretrained": str(file), "model.freeze": "all"},
        "head": {},
        "full": {"align.scope": "full", "prune.rate": 0.01},
    }
    return Sweep(
        file=folder,
        spec=SweepFile(variants=variants),
        config=Layer(CONFIG, "doctor"),
        variants={name: Layer(values, "doctor") for name, values in variants.items()},
        command_line=Layer(settings, "doctor"),
    )


def _planned(sweep: Sweep, space: Workspace) -> Plan:
    """Plan a smoke test, so that only a sample of each table goes into the store."""
    plan = Plan(space, SweepRecord(name="doctor", launch={"smoke": True}))
    plan.add(sweep.points(), [0])
    plan.upload()
    return plan
