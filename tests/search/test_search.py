"""Whole searches on the tiny config, which share one workspace and so one base model."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter

import pytest

import fairsweep
from fairsweep.display.front import FrontTable
from fairsweep.launching.driver import Observer
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.client import open_client

SPACE = {
    "align.lambda": {"log": [0.01, 100]},
    "decouple.ratio": {"uniform": [0, 0.1]},
    "decouple.iterations": {"int": [1, 2]},
}
GENTLE = SPACE | {"align.lambda": {"uniform": [0, 0.1]}}
ONE_ITERATION = {"decouple.iterations": 1}


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("searches")


@pytest.fixture
def sweep_file(tmp_path, write_sweep):
    def write(trials, space=SPACE, *, search=None, **sweep):
        search = {"trials": trials, "generation": 4, "space": space, **(search or {})}
        return write_sweep(tmp_path, search=search, **sweep)

    return write


@pytest.fixture
def launch(launch_here, workspace, request):
    def run(sweep, suffix="", **options):
        return launch_here(sweep, name=request.node.name + suffix, workspace=workspace, **options)

    return run


def params_of(launched):
    return [point.params for point in launched.results.record.points.values()]


class Killer(Observer):
    """Stops a launch as its nth `measure` task ends."""

    def __init__(self, measures):
        self.measures = measures

    def finished(self, task):
        self.measures -= task.first.name == "measure"
        if not self.measures:
            raise KeyboardInterrupt


@pytest.mark.parametrize("sampler", ["tpe", "nsga2"])
@pytest.mark.slow
def test_killed_and_extended_it_ends_with_the_points_of_an_undisturbed_search(
    sweep_file, launch, sampler
):
    search = {"sampler": sampler, "seed": len(sampler)}
    for measures in (1, 2):
        with pytest.raises(KeyboardInterrupt):
            launch(sweep_file(14, search=search), observer=Killer(measures))
    shorter = params_of(launch(sweep_file(14, search=search)))
    resumed = params_of(launch(sweep_file(17, search=search)))
    undisturbed = params_of(launch(sweep_file(17, search=search), "-undisturbed"))
    assert (len(shorter), len(resumed)) == (14, 17)
    assert resumed == undisturbed
    assert shorter == undisturbed[:14]


def test_a_finished_search_starts_neither_ray_nor_optuna(sweep_file, launch, workspace):
    sweep = sweep_file(6)
    name = launch(sweep).name
    code = (
        "import sys, fairsweep\n"
        "done = fairsweep.launch(sys.argv[1], name=sys.argv[2], workspace=sys.argv[3])\n"
        "print(done.runs, done.computed, {'ray', 'optuna'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", code, sweep, name, workspace]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "6 {} set()\n"


def test_a_damaged_study_is_drawn_again_alike(sweep_file, launch):
    first = launch(sweep_file(6))
    for file in (first.results.workspace.sweep_folder(first.name) / "study").iterdir():
        file.write_text("{")
    assert params_of(launch(sweep_file(6))) == params_of(first)


def test_a_changed_space_leaves_no_point_of_the_old_one(sweep_file, launch):
    before = params_of(launch(sweep_file(3)))
    after = params_of(launch(sweep_file(3, SPACE | {"align.lambda": {"log": [200, 300]}})))
    assert all(200 <= params["align.lambda"] <= 300 for params in after)
    assert params_of(launch(sweep_file(3))) == before


def test_plan_counts_the_first_generation_and_keeps_no_study(sweep_file, workspace):
    summary = fairsweep.plan(sweep_file(10, search={"seed": 99}), workspace=workspace)
    assert summary["points"] == 4
    assert "the first 4 of 10 points" in summary["notes"][-1]
    assert not Workspace(workspace).sweep_folder("sweep-tiny").exists()


def test_a_small_space_is_tried_once_and_a_fixed_key_stays_fixed(sweep_file, launch):
    space = {"decouple": {"iterations": {"int": [1, 3]}, "ratio": {"uniform": [0, 0.1]}}}
    sweep = sweep_file(50, space, variants={"low": {}, "high": {"align.lambda": 10}})
    launched = launch(sweep, overrides={"decouple.ratio": 0.05})
    tried = [(p["variant"], p["decouple.iterations"]) for p in params_of(launched)]
    assert sorted(tried) == [(name, count) for name in ("high", "low") for count in (1, 2, 3)]
    assert {params["decouple.ratio"] for params in params_of(launched)} == {0.05}
    assert "The search has only 6 different points, not 50." in launched.results.notes()


def test_combinations_that_are_not_valid_are_skipped(sweep_file, launch):
    # Each choice is fine beside the other key's last, but two iterations of 0.6 mask everything.
    grid = {"decouple.ratio": [0.6, 0.1], "decouple.iterations": [2, 1]}
    launched = launch(sweep_file(3, {}, grid=grid))
    tried = {(p["decouple.ratio"], p["decouple.iterations"]) for p in params_of(launched)}
    assert tried == {(0.6, 1), (0.1, 2), (0.1, 1)}
    assert any("would mask all" in note for note in launched.results.notes())


def test_diverged_runs_are_recorded_and_only_a_new_base_is_trained(sweep_file, launch):
    grid = {"train.lr": [0.004, 1e30], "align.lambda": [0, 0.1, 0.2, 0.3, 0.4]}
    launched = launch(sweep_file(9, {}, set=ONE_ITERATION, grid=grid))
    points = launched.results.record.points
    outcomes = {
        (points[run.point].params["train.lr"], launched.results.status(run)[0] == "done")
        for run in launched.results.record.runs
    }
    assert launched.runs == 9
    assert outcomes == {(0.004, True), (1e30, False)}
    assert {point.params["train.lr"] for point in launched.front} == {0.004}
    assert len({run.base for run in launched.results.record.runs}) == 2


@pytest.mark.slow
def test_each_training_set_gets_its_share_and_its_own_front(sweep_file, launch, capsys):
    street = {"datasets.street": {"synthetic": "street", "scale": 0.15}}
    sweep = sweep_file(8, set=street, grid={"train_on": ["studio", "street"]})
    launched = launch(sweep)
    assert Counter(p["train_on"] for p in params_of(launched)) == {"studio": 4, "street": 4}
    FrontTable(launched.results).print()
    text = capsys.readouterr().out
    assert all(f"The front of {name}" in text for name in ("studio", "street"))


def test_an_unmet_constraint_empties_the_front_and_says_why(sweep_file, launch, capsys):
    objectives = [
        {"metric": "auc", "perturbation": "worst"},
        {"metric": "f_fpr"},
        {"metric": "auc"},
    ]
    constraints = [{"metric": "auc", "min": 0.9999}]
    launched = launch(sweep_file(6, GENTLE, objectives=objectives, constraints=constraints))
    assert (launched.runs, launched.front) == (6, [])
    FrontTable(launched.results).print()
    assert "6 kept off because a constraint is broken" in capsys.readouterr().out


@pytest.mark.parametrize("kind", ["objectives", "constraints"])
def test_choosing_on_the_test_split_is_refused(sweep_file, workspace, kind):
    criterion = {"metric": "auc", "split": "test"} | ({"min": 0.5} if kind == "constraints" else {})
    with pytest.raises(fairsweep.InputError, match="no honest test result"):
        fairsweep.plan(sweep_file(4, **{kind: [criterion]}), workspace=workspace)


@pytest.mark.parametrize(
    ("space", "sweep", "message"),
    [
        ({"align.lambda": [0, 1]}, {}, "is no range"),
        ({"align.lambda": {"log": [0, 1]}}, {}, "greater than 0"),
        ({"align.lamda": {"log": [1, 2]}}, {}, "Did you mean 'lambda'"),
        ({"align.epochs": {"uniform": [1, 3]}}, {}, "integer"),
        (SPACE, {"grid": {"align.lambda": [1]}}, "also in the grid"),
    ],
)
def test_a_wrong_space_is_refused_before_training(sweep_file, workspace, space, sweep, message):
    with pytest.raises(fairsweep.InputError, match=message):
        fairsweep.plan(sweep_file(4, space, set=ONE_ITERATION, **sweep), workspace=workspace)


def test_mlflow_tags_follow_the_front(tmp_path, write_sweep, launch, workspace):
    def tagged_after(objective):
        sweep = write_sweep(tmp_path, grid={"decouple.iterations": [0, 1]}, **objective)
        launched, client = launch(sweep), open_client(Workspace(workspace))
        experiment = client.get_experiment_by_name(launched.name).experiment_id
        runs = client.search_runs([experiment], "tags.pareto_front = 'true'")
        assert {run.data.tags["point"] for run in runs} == {p.point for p in launched.front}
        return launched.front

    (best,) = tagged_after({"objectives": [{"metric": "auc"}]})
    ceiling = {"metric": "auc", "max": best.val.mean() - 1e-9}
    (other,) = tagged_after({"objectives": [{"metric": "auc"}], "constraints": [ceiling]})
    assert other.point != best.point


@pytest.mark.slow
def test_a_search_on_ray_survives_sigkill(sweep_file, launch, cli, tmp_path):
    sweep, workspace = sweep_file(18), tmp_path / "workspace"
    command = [sys.executable, "-m", "fairsweep", "launch", sweep, "--workspace", workspace]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not list(workspace.glob("sweeps/*/study/2-*")):
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    assert len(Workspace(workspace).record().points) < 18
    assert cli(*command[3:]).returncode == 0
    resumed = [point.params for point in Workspace(workspace).record().points.values()]
    assert resumed == params_of(launch(sweep))
