"""What is chosen, and what a search learns, rests on the models alone."""

import errno
import json
import shutil

import numpy as np
import pytest

import fairsweep
from fairsweep.api.launching import Observer
from fairsweep.store.workspace import Workspace

SPACE = {"align.lambda": {"log": [0.01, 100]}, "decouple.ratio": {"uniform": [0, 0.1]}}
ONCE = {"decouple.iterations": 1}
FLAKY = """
import os
from fairsweep.plugin import ALIGN_LOSSES, AlignLoss

@ALIGN_LOSSES.register("flaky")
class Flaky(AlignLoss):
    def __call__(self, logits, features, labels, groups):
        if os.environ.get("NO_MEMORY"):
            raise RuntimeError("DefaultCPUAllocator: can't allocate memory")
        return logits.square().mean()
"""


@pytest.fixture(scope="module")
def workspace(tiny, tmp_path_factory):
    return shutil.copytree(tiny.results.workspace.folder, tmp_path_factory.mktemp("w") / "copy")


def params_of(launched):
    return [point.params for point in launched.results.record.points.values()]


def test_the_base_is_picked_where_it_beats_every_point(
    write_sweep, launch_here, workspace, tmp_path
):
    ruinous = {"decouple.ratio": 0.9, "align.epochs": 0, **ONCE}
    sweep = write_sweep(tmp_path, set=ruinous, objectives=[{"metric": "auc"}])
    (point,) = launch_here(sweep, name="ruined", workspace=workspace).results.record.points
    where = {
        "point": [point, "base"],
        "metric": "auc",
        "split": "val",
        "attribute": None,
        "level": 0,
    }
    auc = fairsweep.results("ruined", where=where, workspace=workspace).set_index("point")["value"]
    assert auc["base"] > auc[point]
    (picked,) = fairsweep.front("ruined", pick="knee", workspace=workspace)
    assert (picked["point"], picked["val"]) == ("base", [auc["base"]])
    (entry,) = fairsweep.export("ruined", out=tmp_path / "out", pick="knee", workspace=workspace)
    assert (entry["folder"], entry["val"]) == ("base-seed0", [auc["base"]])
    compared = fairsweep.compare("ruined:base", f"ruined:{point}", workspace=workspace)
    row = compared.query("metric == 'auc' and split == 'val'").iloc[0]
    assert (row["a"], row["b"]) == pytest.approx((auc["base"], auc[point]))
    assert fairsweep.debug("ruined", "base:0", workspace=workspace) == {}


def test_base_names_the_point_that_equals_it_and_each_of_several_has_an_id(
    write_sweep, launch_here, workspace, tmp_path
):
    sweep = write_sweep(tmp_path, grid={"decouple.iterations": [0, 1]})
    results = launch_here(sweep, name="twin", workspace=workspace).results
    assert results.find_point("base").params == {"decouple.iterations": 0}
    sweep = write_sweep(tmp_path, set=ONCE, grid={"train.epochs": [4, 1]})
    results = launch_here(sweep, name="several", workspace=workspace).results
    assert [results.points[name].params["train.epochs"] for name in results.bases] == [4, 1]
    with pytest.raises(fairsweep.InputError, match=next(iter(results.bases))):
        results.find_point("base")


def test_a_model_at_chance_is_neither_picked_nor_exported_unwarned(
    write_sweep, launch_here, tmp_path, cli
):
    from PIL import Image

    random, lines = np.random.default_rng(0), ["path,label,split"]
    for number in range(160):
        pixels = random.integers(0, 256, (32, 32, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,{number % 2},{'train' if number < 80 else 'val'}")
    (tmp_path / "noise.csv").write_text("\n".join(lines))
    settings = {"datasets": {"studio": None, "noise": {"manifest": "noise.csv"}}}
    sweep = write_sweep(tmp_path, set=settings, objectives=[{"metric": "auc"}])
    launched = launch_here(sweep, workspace=tmp_path / "workspace")
    auc = fairsweep.results(where={"metric": "auc", "level": 0}, workspace=tmp_path / "workspace")
    # The best epoch is kept, so it lies above 0.5; by Mann and Whitney, noise reaches 0.627.
    assert 0.5 < auc["value"].item() < 0.627
    assert launched.front == []
    assert cli("export", "--pick", "knee", "--out", "out", cwd=tmp_path).returncode == 2
    assert "chance" in cli("export", "--point", "base", "--out", "out", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"constraints": [{"metric": "f_fpr", "max": 20}]}, "write 0.2 or 20%"),
        ({"constraints": [{"metric": "fpr", "max": 1}]}, "write 0.01 or 1%"),
        ({"constraints": [{"metric": "fpr", "max": "200%"}]}, "200% is not one"),
        ({"constraints": [{"metric": "f_fpr", "max": 2.5}]}, "write 250%"),
        ({"constraints": [{"metric": "auc", "min": 90}]}, "write 0.9 or 90%"),
        ({"constraints": [{"metric": "auc", "min": 0.9, "max": 0.8}]}, "above `max`"),
        ({"set": {"evaluate.min_group_size": 500}}, r"objectives\.1: F_FPR .* is undefined"),
        ({"set": {"evaluate.target_fpr": 0.0001}}, "target_fpr: an FPR of 0.01%"),
    ],
)
def test_a_criterion_that_can_choose_nothing_is_refused(
    write_sweep, workspace, tmp_path, sweep, message
):
    with pytest.raises(fairsweep.InputError, match=message):
        fairsweep.plan(write_sweep(tmp_path, **sweep), workspace=workspace)


def test_a_bound_in_percent_binds(write_sweep, launch_here, workspace, tmp_path):
    sweep = write_sweep(tmp_path, constraints=[{"metric": "fpr", "max": "5 %"}])
    launched = launch_here(sweep, name="percent", workspace=workspace)
    assert launched.results.record.constraints[0].max == 0.05
    assert launched.front == []  # the matched threshold flags nearly 10 %


def test_a_launch_speaks_only_of_the_groups_that_its_objectives_leave_out(
    write_sweep, workspace, tmp_path
):
    sweep = write_sweep(tmp_path, set={"evaluate.min_group_size": 20})
    notes = fairsweep.plan(sweep, workspace=workspace)["notes"]
    assert len(notes) <= 3 and not any("FairFD" in note or "F_MEO" in note for note in notes)
    # Three quarters of this group's 24 validation videos are fake, which leaves 12 real frames.
    assert any("F_FPR (intersection)" in note and "male-white (12)" in note for note in notes)


def test_a_search_is_not_refused_for_one_corner(write_sweep, launch_here, workspace, tmp_path):
    space = {"decouple.ratio": {"uniform": [0, 0.4]}, "decouple.iterations": {"int": [1, 3]}}
    sweep = write_sweep(tmp_path, search={"trials": 3, "generation": 3, "space": space})
    tried = params_of(launch_here(sweep, name="corner", workspace=workspace))
    assert len(tried) == 3
    assert all(params["decouple.ratio"] * params["decouple.iterations"] < 1 for params in tried)
    grid = {"train.optimizer": ["adam", "adamm"]}
    with pytest.raises(fairsweep.InputError, match="adamm"):
        fairsweep.plan(write_sweep(tmp_path, search={"trials": 3}, grid=grid), workspace=workspace)


class Disturbing(Observer):
    """Calls `begin` as a search's first generation is planned, and `end` after that one."""

    def __init__(self, begin, end):
        self._steps = [begin, end]

    def added(self, nodes):
        if self._steps:
            self._steps.pop(0)()


@pytest.mark.parametrize("fault", ["images", "memory"])
@pytest.mark.slow
def test_a_passing_fault_leaves_no_trace_in_a_search(
    write_sweep, launch_here, tmp_path, monkeypatch, fault
):
    (tmp_path / "flaky.py").write_text(FLAKY)
    settings = ONCE | {"plugins": ["flaky.py"], "align.loss": "flaky", "train.epochs": 2}
    search = {"trials": 8, "generation": 4, "space": SPACE, "sampler": "nsga2"}
    sweep, space = write_sweep(tmp_path, set=settings, search=search), tmp_path / "workspace"
    here, gone = space / "cache" / "demo", space / "cache" / "gone"
    observer = {
        "images": Disturbing(lambda: here.rename(gone), lambda: gone.rename(here)),
        "memory": Disturbing(
            lambda: monkeypatch.setenv("NO_MEMORY", "1"), lambda: monkeypatch.delenv("NO_MEMORY")
        ),
    }[fault]
    assert len(launch_here(sweep, workspace=space, observer=observer).failed) == 4
    resumed = launch_here(sweep, workspace=space)
    assert not resumed.failed
    assert params_of(resumed) == params_of(launch_here(sweep, name="calm", workspace=space))


def test_only_a_points_own_failure_is_blamed_on_it(tmp_path):
    from fairsweep.data.images import UnreadableImage
    from fairsweep.stages.failure import Failure

    try:
        Workspace(tmp_path).store().write("train/0", {"values": np.zeros(1)}, info={"x": object()})
    except TypeError as error:
        in_store = error
    causes = [
        (ValueError("no such layer"), "point"),
        (json.JSONDecodeError("OSError: ", "", 0), "point"),
        (PermissionError(errno.EACCES, ""), "machine"),
        (UnreadableImage("a.png", "it has changed"), "machine"),
        (RuntimeError("CUDA error: uncorrectable ECC error"), "machine"),
        (in_store, "machine"),
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "memory"),
        (OSError(errno.ENOMEM, ""), "memory"),
        (MemoryError(), "memory"),
    ]
    assert [(e, Failure.of("train", e).cause) for e, _ in causes] == causes
