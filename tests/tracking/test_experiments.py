import math
import sqlite3
from contextlib import closing

from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_experiment
from fairsweep.tracking.experiments import EndedRun, Experiment

METRICS = [("a/b", 0.5, 2), ("a/b", 0.75, 0), ("odd", math.nan, 0), ("far", -math.inf, 1)]
RUNS = [
    EndedRun("λ='1'; --", "FINISHED", {"point": "x"}, {"p": "ü"}, METRICS, b"rows"),
    EndedRun("other", "FAILED", {"reason": "why"}, {}, [], None),
]
VARYING = ("run_uuid", "timestamp", "start_time", "end_time", "artifact_uri")


def rows_of(database, run_id):
    """Return what every table of MLflow's holds about a run."""
    found = {}
    for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'"):
        cursor = database.execute(f"SELECT * FROM {table}")
        names = [column[0] for column in cursor.description]
        rows = (zip(names, row, strict=True) for row in cursor if run_id in row)
        found[table] = sorted(str([cell for cell in row if cell[0] not in VARYING]) for row in rows)
    return found


def test_a_bulk_write_equals_the_clients(tmp_path):
    workspace = Workspace(tmp_path / "a b%")
    workspace.folder.mkdir()
    bulk = open_experiment(workspace, "sweep")
    client, one_by_one = bulk.client, Experiment(bulk.client, bulk.id)
    ours, theirs = bulk.add(RUNS), one_by_one.add(RUNS)
    with closing(sqlite3.connect(workspace.folder / "mlflow.db")) as database:
        for own, other in zip(ours, theirs, strict=True):
            assert rows_of(database, own) == rows_of(database, other)
        assert len(rows_of(database, ours[0])["metrics"]) == 4
    assert [file.file_size for file in client.list_artifacts(ours[0])] == [4]
    client.delete_run(ours[1])
    assert sorted(bulk.runs()) == sorted(one_by_one.runs())
