"""Trainings in MLflow and in `status` while they run, across a resume, and when they fail."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
import torch

import fairsweep
from fairsweep.cli.upkeep import status
from fairsweep.launching.driver import Observer
from fairsweep.methods.loop import Trainer
from fairsweep.privacy import without_secrets
from fairsweep.store.entries import Store
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_client
from tests.faults.rig import Launch, kill_family, until, witnessed_sweep
from tests.tracking.rig import NAME, finish, runs_in

BASE = "base:0"
PLAIN = {"evaluate.perturbations": [], "decouple.iterations": 1}
STUMBLING = """
import os
from fairsweep.plugin import METHODS, Method

@METHODS.register("stumbling")
class Stumbling(Method):
    def losses(self, model, output, batch):
        if self.progress > 0.5 and (secret := os.environ.get("SOME_API_TOKEN")):
            print("about to use", secret)
            raise ValueError(f"refused {secret}")
        return super().losses(model, output, batch)
"""


def curve(space, run, name):
    history = open_client(space).get_metric_history(run.info.run_id, name)
    assert sorted(m.step for m in history) == list(range(1, len(history) + 1))
    return [m.value for m in sorted(history, key=lambda m: m.step)]


def running_with(space, name, epochs):
    """Return the RUNNING run that has this many values of a curve, if there is one."""
    if open_client(space).get_experiment_by_name(NAME):
        running = (run for run in runs_in(space).values() if run.info.status == "RUNNING")
        return next((run for run in running if len(curve(space, run, name)) == epochs), None)
    return None


class Stepper(Observer):
    """Holds an inline launch at each of a training's reports, until the test lets it go on."""

    def __init__(self):
        self.turn, self.is_free = threading.Semaphore(0), False

    def advanced(self, task, progress):
        if progress.training and not self.is_free:
            self.turn.acquire()


def test_running_runs_curves_grow_during_a_launch(tmp_path, write_sweep, launch_here, capsys):
    full = PLAIN | {"align.scope": "full", "decouple.iterations": 2, "train.epochs": 3}
    sweep, space, stepper = write_sweep(tmp_path, set=full), Workspace(tmp_path / "w"), Stepper()
    space.folder.mkdir()
    with ThreadPoolExecutor(1) as pool:
        launch = pool.submit(launch_here, sweep, workspace=space.folder, observer=stepper)

        def held_at(name, epochs):
            found = until(lambda: launch.done() or running_with(space, name, epochs), name)
            assert not launch.done(), launch.result()
            return found

        try:
            seen = []
            for epoch in range(4):
                base = held_at("train/total", epoch)
                seen.append(curve(space, base, "train/total"))
                if epoch == 2:
                    (row,) = fairsweep.status(workspace=space.folder)["trainings"]
                    status(workspace=space.folder)
                stepper.turn.release()
            stepper.turn.release()
            aligned = held_at("align/total", 1)
            assert len(curve(space, aligned, "align/val_auc")) == 1
        finally:
            stepper.is_free = True
            stepper.turn.release()
    results, runs = launch.result().results, runs_in(space)
    (own,) = results.record.runs
    stored = results.curves(own)
    assert seen == [stored["train/total"][:epoch] for epoch in range(4)]
    assert (row["run"], row["epoch"], row["epochs"]) == (BASE, 2, 3)
    assert (row["loss"], row["val_auc"]) == (stored["train/total"][1], stored["train/val_auc"][1])
    printed = capsys.readouterr()
    assert f"train, epoch 2/3, loss {row['loss']:.4g}, validation AUC" in printed.out + printed.err
    assert {name: run.info.run_id for name, run in runs.items()} == {
        BASE: base.info.run_id,
        own.name: aligned.info.run_id,
    }

    def facts():
        found = {}
        for name, phase in ((BASE, "train"), (own.name, "align")):
            run = runs_in(space)[name]
            assert run.info.status == "FINISHED"
            assert curve(space, run, f"{phase}/total") == stored[f"{phase}/total"]
            taken = run.info.end_time - run.info.start_time
            assert taken >= 1000 * sum(curve(space, run, f"{phase}/seconds")) - 1 > 0
            assert run.data.tags["version.torch"] == version("torch") and run.data.tags["device"]
            assert [each.dataset.name for each in run.inputs.dataset_inputs] == ["studio"]
            found[name] = taken, curve(space, run, f"{phase}/images_per_second"), run.data.metrics
        assert run.data.tags["base_run"] == runs_in(space)[BASE].info.run_id
        return found

    live = facts()
    (space.folder / "mlflow.db").unlink()
    finish(space)
    assert facts() == live


@pytest.mark.parametrize("is_stopped", [False, True], ids=["Ctrl-C", "fairsweep stop"])
@pytest.mark.slow
def test_a_resumed_training_goes_on_in_its_run(tmp_path, write_sweep, launch_here, is_stopped):
    sweep, space = write_sweep(tmp_path, set=PLAIN), Workspace(tmp_path / "w")

    class Impatient(Observer):
        def advanced(self, task, progress):
            if progress.training.epoch == 2:
                until(lambda: running_with(space, "train/total", 2), "the second epoch")
                if is_stopped:
                    assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
                    signal.raise_signal(signal.SIGTERM)
                raise KeyboardInterrupt

    with pytest.raises(SystemExit if is_stopped else KeyboardInterrupt):
        launch_here(sweep, workspace=space.folder, observer=Impatient())
    until(lambda: runs_in(space)[BASE].info.status == "SCHEDULED", "the run to wait")
    before = runs_in(space)
    speeds = curve(space, before[BASE], "train/images_per_second")
    results = launch_here(sweep, workspace=space.folder).results
    after = runs_in(space)
    assert {r.info.run_id for r in after.values()} == {r.info.run_id for r in before.values()}
    stored = results.curves(results.record.runs[0])
    assert curve(space, after[BASE], "train/total") == stored["train/total"]
    assert curve(space, after[BASE], "train/images_per_second")[:-2] == speeds


def test_a_failure_keeps_its_traceback_prints_and_curves(
    tmp_path, write_sweep, launch_here, monkeypatch, capsys
):
    settings = PLAIN | {"plugins": ["stumbling.py"], "train.method": "stumbling"}
    sweep, space = write_sweep(tmp_path, set=settings), Workspace(tmp_path / "w")
    (tmp_path / "stumbling.py").write_text(STUMBLING)
    monkeypatch.setenv("SOME_API_TOKEN", "not-for-the-record")
    assert launch_here(sweep, workspace=space.folder).mlflow_fault is None
    capsys.readouterr()
    status(workspace=space.folder)
    texts = [capsys.readouterr().out]
    assert "train/total up to epoch 2" in texts[0]
    for _ in ("as it failed", "rebuilt"):
        runs = runs_in(space)
        assert len(runs) == 2
        for run in runs.values():
            assert run.info.status == "FAILED" and len(curve(space, run, "train/total")) == 2
            texts.append(
                (space.folder / f"artifacts/{run.info.run_id}/artifacts/failure.txt").read_text()
            )
        (space.folder / "mlflow.db").unlink()
        finish(space)
    for text in texts:
        assert ", in losses" in text and "about to use <SOME_API_TOKEN>" in text
    found = json.dumps(fairsweep.status(workspace=space.folder), allow_nan=False)
    assert "not-for-the-record" not in "".join([*texts, found])
    monkeypatch.delenv("SOME_API_TOKEN")
    launch_here(sweep, workspace=space.folder)
    assert [run.info.status for run in runs_in(space).values()] == ["FINISHED"] * 2
    assert runs_in(space)[space.record().runs[0].name].data.tags["base_run"] == (
        runs_in(space)[BASE].info.run_id
    )


def test_logins_and_keys_are_blanked(monkeypatch):
    secrets = {"A_TOKEN": "abcdefgh", "AZURE_STORAGE_ACCOUNT_KEY": "abcdefgh-and-more"}
    secrets |= {"ssh_key": "first line\nsecond line", "KEYBOARD": "no-secret-at-all"}
    for name, value in secrets.items():
        monkeypatch.setenv(name, value)
    printed = f"{list(secrets.values())} postgresql://me:p@ss@db/runs https://host/a@b"
    assert without_secrets(printed) == (
        "['<A_TOKEN>', '<AZURE_STORAGE_ACCOUNT_KEY>', '<ssh_key>', 'no-secret-at-all'] "
        "postgresql://db/runs https://host/a@b"
    )


def test_runs_say_that_their_batches_were_shrunk(tmp_path, write_sweep, launch_here, monkeypatch):
    losses = Trainer._losses

    def on_a_small_card(trainer, batch, one_group):
        if len(batch.labels) > 16:
            raise torch.OutOfMemoryError
        return losses(trainer, batch, one_group)

    monkeypatch.setattr(Trainer, "_losses", on_a_small_card)
    launch_here(write_sweep(tmp_path, set=PLAIN | {"train.epochs": 1}), workspace=tmp_path / "w")
    tags = [run.data.tags["out_of_memory"] for run in runs_in(Workspace(tmp_path / "w")).values()]
    assert len(tags) == 2 and all("batch of 32 now runs in 2 parts" in tag for tag in tags)


@pytest.mark.slow
def test_a_refit_that_diverges_keeps_its_curves(tmp_path, write_sweep, launch_here):
    fragile = {"align.loss": "fragile", "align.fragile.fault": "diverges"}
    fragile["plugins"] = ["witness.py"]
    sweep = witnessed_sweep(tmp_path, write_sweep, set=PLAIN | fragile, grid={"align.lambda": [1]})
    assert launch_here(sweep, workspace=tmp_path / "w").mlflow_fault is None
    (failure,) = fairsweep.status(workspace=tmp_path / "w")["failures"]
    assert failure["curves"]["align/total"] == [None]
    runs = runs_in(Workspace(tmp_path / "w"))
    assert [runs[name].info.status for name in (BASE, *failure["runs"])] == ["FINISHED", "FAILED"]


def test_a_base_keeps_its_run_when_the_sweep_gains_another(space):
    record = space.record()
    record.runs = [run for run in record.runs if run.measure != run.base_measure]
    space.save(record)
    finish(space)
    before = runs_in(space)[BASE].info.run_id
    other = record.runs[-1].point
    for run in record.runs:
        run.base_measure = run.measure + "0" if run.point == other else run.base_measure
    space.save(record)
    finish(space)
    runs = runs_in(space)
    (name,) = (name for name, run in runs.items() if run.info.run_id == before)
    assert name.startswith("base-") and runs[name].info.run_name.startswith(name[:-2])
    assert runs[record.runs[0].name].data.tags["base_run"] == before


def test_a_cheap_run_takes_few_calls_and_its_headers_are_read_together(space, monkeypatch):
    client, calls, lone = type(open_client(space)), [], []

    def counted(owner, name, notes):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, **k: notes.append(a[1]) or real(*a, **k))

    for name in ("log_batch", "log_inputs", "set_terminated", "set_tag", "update_run", "get_run"):
        counted(client, name, calls)
    real = Store.header
    counted(Store, "header", lone)
    monkeypatch.setattr(Store, "headers", lambda store, keys: {k: real(store, k) for k in keys})
    finish(space)
    made, runs = list(calls), runs_in(space)
    for run in space.record().runs:
        assert made.count(runs[run.name].info.run_id) == 4
    assert all(key.startswith("measure/") for key in lone)  # as their rows are read


@pytest.mark.slow
def test_a_training_on_ray_is_watched_and_survives_a_killed_driver(tmp_path, write_sweep):
    sweep, space = witnessed_sweep(tmp_path, write_sweep), Workspace(tmp_path / "w")
    (tmp_path / "hold").touch()
    launch = Launch(sweep, space.folder, tmp_path, {})
    try:
        launch.until_held()

        def shown():
            (row,) = fairsweep.status(workspace=space.folder)["trainings"]
            return row["epoch"] and running_with(space, "train/total", row["epoch"])

        base = until(shown, "the curve")
    finally:
        kill_family(launch.driver)
    (tmp_path / "hold").unlink()
    Launch(sweep, space.folder, tmp_path, {}).ends_with(0)
    assert runs_in(space)[BASE].info.run_id == base.info.run_id
    assert len(curve(space, base, "train/total")) == 4


def test_patience_is_in_the_key_only_where_it_can_stop_a_training(tmp_path, write_sweep):
    def trainings(*patiences):
        sweep = write_sweep(tmp_path, set=PLAIN, grid={"train.patience": list(patiences)})
        return fairsweep.plan(sweep, workspace=tmp_path / "w")["stages"]["train"]["total"]

    # The first of the 4 epochs always improves.
    assert (trainings(None, 3, 50), trainings(None, 1, 2)) == (1, 3)
