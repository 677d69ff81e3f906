from fairsweep.results.sweep import SweepResults
from fairsweep.tracking.client import open_client
from fairsweep.tracking.mirror import Mirror

NAME = "sweep-tiny"
NOTE = "mlflow.note.content"


def mirror_of(space):
    return Mirror(SweepResults.open(space, NAME))


def finish(space):
    assert mirror_of(space).finish(()) is None


def runs_in(space, name=NAME):
    """Return an experiment's runs by name, each of which must be there once."""
    client = open_client(space)
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    named = {run.data.tags.get("fairsweep.run", run.info.run_name): run for run in runs}
    assert len(named) == len(runs)
    return named


def ids_in(space, name=NAME):
    return {key: run.info.run_id for key, run in runs_in(space, name).items()}


def assert_whole(space, name=NAME, others=()):
    runs, record = runs_in(space, name), space.record(name)
    bases = {run.name for own in SweepResults(space, record).bases.values() for run in own}
    assert {name for name, run in runs.items() if run.data.tags.get("kind") == "base"} == bases
    assert runs.keys() == {run.name for run in record.runs} | bases | set(others)
    for run in (runs[each.name] for each in record.runs):
        assert run.info.status == "FINISHED" and "test/auc" in run.data.metrics
        assert run.data.params["train.epochs"] == "4"
