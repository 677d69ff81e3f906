"""Databases that another version of MLflow wrote."""

import sqlite3
from contextlib import closing

import pytest

from fairsweep.tracking.client import open_client, tracking_uri
from tests.tracking.rig import NAME, NOTE, assert_whole, finish


def execute(space, script):
    with closing(sqlite3.connect(space.folder / "mlflow.db")) as database:
        database.executescript(script)
    return (space.folder / "mlflow.db").read_bytes()


def kept(space):
    return [file.read_bytes() for file in space.folder.glob("mlflow-*/mlflow.db")]


@pytest.mark.parametrize("migrations_behind", [1, 25])
@pytest.mark.slow
def test_an_older_database_is_upgraded_with_a_backup(space, migrations_behind):
    import sqlalchemy
    from alembic import command, script
    from mlflow.store.db.utils import InitialBase, _get_alembic_config

    config = _get_alembic_config(tracking_uri(space))
    revisions = list(script.ScriptDirectory.from_config(config).walk_revisions())
    InitialBase.metadata.create_all(sqlalchemy.create_engine(tracking_uri(space)))
    command.upgrade(config, revisions[migrations_behind].revision)
    old = execute(
        space,
        f"""INSERT INTO experiments (experiment_id, name, artifact_location, lifecycle_stage)
            VALUES (1, '{NAME}', '{(space.folder / "artifacts").as_uri()}', 'active');
        INSERT INTO experiment_tags (key, value, experiment_id) VALUES ('{NOTE}', 'mine', 1);
        INSERT INTO registered_models (name) VALUES ('detector');""",
    )
    finish(space)
    assert_whole(space)
    client = open_client(space)
    assert client.get_experiment_by_name(NAME).tags[NOTE] == "mine"
    assert client.get_registered_model("detector")
    assert kept(space) == [old]


@pytest.mark.slow
def test_a_newer_database_is_set_aside_unchanged(space, cli):
    finish(space)
    newer = execute(
        space, "CREATE TABLE novelty (id); UPDATE alembic_version SET version_num = 'f0f0f0f0f0f0';"
    )
    done = cli("report", "--out", space.folder.parent / "report", "--workspace", space.folder)
    assert "Traceback" not in done.stderr and "it is rebuilt" in done.stderr
    assert_whole(space, others=["report"])
    assert kept(space) == [newer]


def test_a_database_of_this_version_needs_no_backup(space):
    finish(space)
    (space.folder / "mlflow.db-version").unlink()
    assert_whole(space)
    assert kept(space) == []
