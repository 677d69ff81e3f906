"""The shipped comparison of methods, and each method under decoupling, alignment and pruning."""

import numpy as np
import pytest

import fairsweep
from fairsweep.errors import InputError
from fairsweep.methods.builtin import METHODS
from fairsweep.planning.plan import prepare
from fairsweep.stages.weights import load_runner
from fairsweep.store.workspace import Workspace
from tests.conftest import ROOT

SWEEP = ROOT / "sweeps/methods.yaml"


@pytest.mark.parametrize("method", ["daw_fdd", "group_dro", "pg_fdd", "fair_adapter"])
def test_missing_groups_are_refused_before_training(tmp_path, write_sweep, method):
    settings = {"train.method": method, "train.groups": "age"}
    with pytest.raises(InputError, match=r"train\.groups") as refusal:
        fairsweep.plan(write_sweep(tmp_path, set=settings), workspace=tmp_path.parent / "refusals")
    assert method in str(refusal.value)


@pytest.mark.slow
def test_every_shipped_variant_learns_on_the_demo(tmp_path, launch_here):
    launched = launch_here(
        SWEEP, seeds=[0], overrides={"evaluate.perturbations": []}, workspace=tmp_path
    )
    methods = {point.config["train"]["method"] for point in launched.results.record.points.values()}
    assert methods == set(METHODS) and not launched.failed
    where = {"dataset": "studio", "split": "test", "metric": "auc"}
    rows = fairsweep.results(where=where, workspace=tmp_path)
    aucs = rows[rows.attribute.isna()].value
    assert len(aucs) == launched.runs and aucs.min() > 0.7


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        *({"train.method": name} for name in METHODS if name != "pg_fdd"),
        {"train.method": "pg_fdd", "model.neck": 32},
        {"train.method": "daw_fdd", "model.detector": "ucf", "model.neck": 32, "train.sam": True},
        {"train.sampler": "balanced", "align.sampler": "balanced"},
    ],
    ids=lambda settings: "-".join(map(str, settings.values())),
)
def test_decoupling_alignment_and_pruning_compose(tmp_path, write_sweep, launch_here, settings):
    short = {"train.epochs": 1, "evaluate.perturbations": [], "datasets.studio.scale": 0.05}
    sweep = write_sweep(
        tmp_path,
        set=settings | short | {"decouple": {"iterations": 2, "ratio": 0.125}},
        grid={"align.scope": ["head", "full"], "align.lambda": [0, 100], "prune.rate": [0, 0.1]},
    )
    launched = launch_here(sweep, workspace=tmp_path / "workspace")
    results, store = launched.results, launched.results.workspace.store(None)
    assert not launched.failed
    scores = [results.scores(run, 0, "clean", 0) for run in results.record.runs]
    assert np.isfinite(scores).all() and len(np.unique(scores, axis=0)) == 8
    for run in results.record.runs:
        assert load_runner(store, run.weights, run.head).model.mask.mean() == 0.75


@pytest.mark.parametrize(("sam", "rho"), [(None, 0.05), (False, 0)])
def test_pg_fdds_rounds_follow_the_sam_switch(tmp_path, write_sweep, sam, rho):
    settings = {"train": {"method": "pg_fdd", "sam": sam}, "align.scope": "full"}
    file = write_sweep(tmp_path, set=settings | {"decouple.iterations": 1})
    sweep, plan = prepare(
        file, None, (), None, None, False, Workspace(tmp_path.parent / "refusals")
    )
    (run,) = plan.add(sweep.points(), [0])
    assert plan.stages[run.weights].inputs.recipe.sam_rho == rho


@pytest.mark.slow
def test_an_export_trains_on_with_more_groups(tmp_path, write_sweep, launch_here):
    short = {"train.epochs": 1, "evaluate.perturbations": [], "datasets.studio.scale": 0.05}
    sweep = write_sweep(tmp_path, set=short | {"train.method": "pg_fdd"})
    first = launch_here(
        sweep, overrides={"model.neck": 16, "train.groups": "gender"}, workspace=tmp_path
    )
    (point,) = first.results.record.points
    (entry,) = fairsweep.export(out=tmp_path / "out", points=point, workspace=tmp_path)
    further = {"model.checkpoint": tmp_path / "out" / entry["folder"]}
    assert not launch_here(sweep, overrides=further, workspace=tmp_path).failed
