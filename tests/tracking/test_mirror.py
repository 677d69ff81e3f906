"""Editions, base models, interrupted launches, and a workspace that is damaged or has moved."""

import shutil
from pathlib import Path

import pytest

import fairsweep
from fairsweep.results.sweep import SweepResults
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.attachments import attach_report
from fairsweep.tracking.client import open_client
from fairsweep.tracking.mirror import Mirror
from tests.tracking.rig import NAME, NOTE, assert_whole, finish, ids_in, mirror_of, runs_in

EDITION = f"{NAME}@3fa1c2"
PAGE = 4096
DAMAGES = {
    "overwritten": lambda content: b"not a database" * 100,
    "cut short": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: content[:PAGE].ljust(len(content), b"\0"),
    "rotten runs": lambda content: b"".join(
        bytes(PAGE) if b"fairsweep.run" in content[at : at + PAGE] else content[at : at + PAGE]
        for at in range(0, len(content), PAGE)
    ),
}


def replace_sweep(space):
    """Keep the sweep as an edition, and go on with two of its runs and one that is new."""
    record = space.record(NAME)
    space.save(record.model_copy(update={"name": EDITION}))
    space.note_launch(EDITION, edition_of=NAME)
    record.runs = [*record.runs[:2], record.runs[2].model_copy(update={"seed": 7})]
    record.runs[0] = record.runs[0].model_copy(update={"measure": record.runs[2].measure})
    space.save(record)
    return record.runs


@pytest.mark.parametrize("logged_first", [False, True])
def test_an_edition_keeps_its_runs_and_their_notes(space, logged_first):
    finish(space)
    before = ids_in(space)
    runs, mirror = replace_sweep(space), mirror_of(space)
    open_client(space).set_tag(before[runs[0].name], NOTE, "mine")
    mirror.log(runs if logged_first else [])
    mirror.set_apart(EDITION)
    assert mirror.finish(()) is None
    assert ids_in(space, EDITION) == before
    assert runs_in(space, EDITION)[runs[0].name].data.tags[NOTE] == "mine"
    assert_whole(space)
    assert not set(ids_in(space).values()) & set(before.values())


@pytest.mark.parametrize("trouble", ["taken", "deleted", "down"])
def test_editions_stand_apart_when_the_rename_fails(space, trouble, monkeypatch):
    finish(space)
    replace_sweep(space)
    mirror = mirror_of(space)
    with monkeypatch.context() as patch:
        if trouble == "taken":
            open_client(space).create_experiment(EDITION, (space.folder / "artifacts").as_uri())
        elif trouble == "deleted":
            (space.folder / "mlflow.db").unlink()
        else:
            patch.setenv("MLFLOW_TRACKING_URI", "unknown://place")
        mirror.set_apart(EDITION)
    assert mirror.finish(()) is None
    assert_whole(space)
    assert_whole(space, EDITION)
    assert Mirror(SweepResults.open(space, EDITION)).is_current()


def test_planned_runs_wait_and_are_completed_by_the_next_launch(space, monkeypatch):
    measures = space.folder / "store" / "measure"
    hidden = measures.rename(space.folder / "hidden")
    mirror = mirror_of(space)
    mirror.expect(space.record().runs)
    mirror.set_apart(NAME)  # changes nothing, and waits for the background
    mirror.abandon()
    waiting = runs_in(space)
    assert [waiting.pop(f"base:{seed}").info.status for seed in (0, 1)] == ["SCHEDULED"] * 2
    assert [run.info.status for run in waiting.values()] == ["SCHEDULED"] * 6
    assert {run.data.params["align.lambda"] for run in waiting.values()} == {"0", "1", "10"}
    first, second, *_ = (waiting[run.name].info.run_id for run in space.record().runs)
    client = open_client(space)
    client.set_tag(first, NOTE, "mine")
    client.log_metric(second, "test/auc", -1)  # as if left of a result that has since changed
    hidden.rename(measures)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(client), "set_terminated", interrupt)
        mirror_of(space).finish(())
    finish(space)
    assert_whole(space)
    assert {run.info.run_id for run in waiting.values()} - set(ids_in(space).values()) == {second}
    assert client.get_run(first).data.tags[NOTE] == "mine"
    assert len(client.get_metric_history(first, "test/auc")) == 1


@pytest.mark.parametrize("transfer", [shutil.copytree, shutil.move])
def test_a_workspace_takes_its_notes_and_files_along(space, tmp_path, transfer):
    def files_in(folder):
        return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}

    assert attach_report(space, [NAME], "page") is None
    client, name = open_client(space), space.record().runs[0].name
    noted, own = (ids_in(space)[key] for key in (name, "report"))
    client.set_tag(noted, NOTE, "mine")
    client.log_text(noted, "my file", "plots/mine.txt")
    for step in range(3):
        client.log_metric(own, "mine", step, step=step)
    new = Workspace(transfer(space.folder, tmp_path / "elsewhere"))
    left = files_in(space.folder)
    finish(new)
    assert_whole(new, others=["report"])
    client, runs, ids = open_client(new), runs_in(new), ids_in(new)
    assert runs[name].data.tags[NOTE] == "mine"
    assert [m.value for m in client.get_metric_history(ids["report"], "mine")] == [0, 1, 2]
    for key, file, text in ((name, "plots/mine.txt", "my file"), ("report", "index.html", "page")):
        assert runs[key].info.artifact_uri.startswith(new.folder.as_uri())
        assert Path(client.download_artifacts(ids[key], file, str(tmp_path))).read_text() == text
    assert files_in(space.folder) == left


def test_an_exported_base_is_logged_to_its_run(space, tmp_path):
    record = space.record()
    record.runs = [run for run in record.runs if run.measure != run.base_measure]
    space.save(record)
    assert mirror_of(space).finish({"base"}) is None
    before = runs_in(space)["base:0"]
    assert before.data.tags["pareto_front"] == "true" and "align.lambda" not in before.data.params
    options = {"out": tmp_path / "out", "formats": "mlflow", "workspace": space.folder}
    (entry,) = fairsweep.export(points="base:0", **options)
    finish(space)
    assert_whole(space)
    base = runs_in(space)["base:0"]
    model = open_client(space).get_logged_model(entry["mlflow_uri"].removeprefix("models:/"))
    assert model.source_run_id == base.info.run_id == before.info.run_id
    assert base.info.run_name == "base seed=0" and "test/auc" in base.data.metrics


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.slow
def test_a_damaged_database_is_set_aside_and_rebuilt(space, damage):
    finish(space)
    file = space.folder / "mlflow.db"
    file.write_bytes(damaged := DAMAGES[damage](file.read_bytes()))
    finish(space)
    assert_whole(space)
    assert [kept.read_bytes() for kept in space.folder.glob("mlflow-*/mlflow.db")] == [damaged]


@pytest.mark.slow
def test_a_report_rebuilds_a_damaged_database(space):
    finish(space)
    (space.folder / "mlflow.db").write_text("not a database" * 100)
    assert attach_report(space, [NAME], "page") is None
    assert_whole(space, others=["report"])
