"""What a launch computes again, and what it must not."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fairsweep
from fairsweep.data.demo import ensure_demo

LAMBDAS = {"set": {"decouple.iterations": 2}, "grid": {"align.lambda": [0, 1, 10]}, "seeds": [0]}


@pytest.fixture
def workspace(tiny, tmp_path):
    return shutil.copytree(tiny.results.workspace.folder, tmp_path / "workspace")


@pytest.fixture
def own_data(workspace, tmp_path):
    """The tiny data set, moved, and the overrides that point at it."""
    manifest = ensure_demo("studio", 0.15, workspace / "cache")
    moved = Path(shutil.move(manifest.parent, tmp_path / "moved")) / manifest.name
    return moved, {"datasets.studio.synthetic": None, "datasets.studio.manifest": moved}


@pytest.fixture
def to_compute(write_sweep, workspace, tmp_path):
    def count(overrides=(), **changes):
        sweep = write_sweep(tmp_path, **LAMBDAS | changes)
        stages = fairsweep.plan(sweep, overrides=overrides, workspace=workspace)["stages"]
        return {
            name: n["total"] - n["cached"] for name, n in stages.items() if n["total"] > n["cached"]
        }

    return count


def test_the_base_is_trained_once_for_each_seed(tiny):
    assert tiny.computed["train"] == 2
    assert tiny.runs == 6


def test_one_more_lambda_computes_that_point_only(to_compute):
    assert to_compute() == {}
    assert to_compute(grid={"align.lambda": [0, 1, 3, 10]}) == {"refit": 2, "measure": 1}


@pytest.mark.parametrize(
    "overrides",
    [
        {"align.lambda": 0, "align.epsilon": 0.01},
        {"align.lambda": 1, "decouple.iterations": 0, "align.epochs": 9, "decouple.ratio": 0.5},
        {"train.momentum": 0.5, "train.sam_rho": 1, "resources.cpus": 2},
        {"train.dag_fdd.alpha": 0.1},
    ],
)
def test_a_setting_without_effect_computes_nothing(to_compute, overrides):
    assert to_compute(overrides) == {}


def test_a_changed_evaluation_trains_nothing(to_compute):
    assert to_compute({"evaluate.target_fpr": 0.05}) == {"measure": 4}
    assert to_compute({"evaluate.levels": [1, 5]}) == {"embed": 2, "scores": 2, "measure": 4}


def test_moving_the_data_computes_nothing_and_changing_an_image_retrains(to_compute, own_data):
    manifest, overrides = own_data
    assert to_compute(overrides) == {}
    file = manifest.parent / pd.read_csv(manifest).query("split == 'train'")["path"].iloc[0]
    pixels = np.array(Image.open(file))
    pixels[0, 0, 0] ^= 1
    Image.fromarray(pixels).save(file)
    assert to_compute(overrides)["train"] == 1


def test_why_names_the_setting_that_differs(write_sweep, workspace, tmp_path):
    sweep = write_sweep(tmp_path, **LAMBDAS)
    (why,) = fairsweep.plan(sweep, overrides=["train.lr=0.1"], why=True, workspace=workspace)["why"]
    assert why["differs"] == {"recipe.lr": {"stored": 0.004, "wanted": 0.1}}


def test_results_of_replaced_weights_are_not_reused(tiny, to_compute, workspace):
    store = type(tiny.results.store)(workspace / "store", workspace / "cache")
    key = tiny.results.record.runs[0].base
    entry = store.read(key)
    store.write(key, {name: a + 1 for name, a in entry.arrays.items()}, info=entry.info)
    assert to_compute() == {"embed": 5, "index": 1, "refit": 6, "scores": 4, "measure": 4}


@pytest.mark.slow
def test_shuffled_test_labels_change_no_weight_threshold_or_front(
    tiny, own_data, write_sweep, launch_here, tmp_path
):
    manifest, overrides = own_data
    table = pd.read_csv(manifest)
    is_test, truth = table["split"] == "test", ["label", "forgery"]
    by_video = table[is_test].groupby("video")[truth].first()
    by_video.index = np.random.default_rng(0).permutation(by_video.index)
    table.loc[is_test, truth] = by_video.loc[table.loc[is_test, "video"]].to_numpy()
    table.to_csv(manifest, index=False)
    sweep = write_sweep(tmp_path, **LAMBDAS | {"seeds": [0, 1]})
    # A fresh workspace, so that everything is really computed with the shuffled labels at hand.
    shuffled = launch_here(sweep, overrides=overrides, workspace=tmp_path / "fresh")

    def choices(launched):
        results = launched.results
        weights = [
            results.store.header(key).stamp for r in results.record.runs for key in (r.base, r.head)
        ]
        thresholds = [results.measurement(run).threshold for run in results.record.runs]
        return weights, thresholds, [point.params for point in launched.front]

    assert choices(shuffled) == choices(tiny)
    assert shuffled.front[0].test[:, 0].mean() < tiny.front[0].test[:, 0].mean() - 0.1


@pytest.mark.parametrize(("scope", "stage"), [("head", "refit"), ("full", "round")])
@pytest.mark.slow
def test_iteration_three_continues_a_stored_iteration_two(
    scope, stage, workspace, write_sweep, launch_here, tmp_path
):
    other = shutil.copytree(workspace, tmp_path / "other")
    sweep = write_sweep(tmp_path, set={"align.scope": scope, "align.lambda": 2})

    def launch(iterations, folder):
        return launch_here(sweep, overrides={"decouple.iterations": iterations}, workspace=folder)

    launch(2, workspace)
    continued, in_one_go = launch(3, workspace), launch(3, other)
    assert (continued.computed[stage], in_one_go.computed[stage]) == (1, 3)
    first, second = (
        each.results.scores(each.results.record.runs[0], 1) for each in (continued, in_one_go)
    )
    np.testing.assert_allclose(first, second, atol=1e-5)
    (run,) = continued.results.record.runs
    assert (continued.results.store.read(run.head or run.weights).arrays["mask"] == 0).sum() == 6


@pytest.mark.slow
def test_full_scope_weights_depend_on_lambda(workspace, write_sweep, launch_here, tmp_path):
    settings = {"align.scope": "full", "decouple.iterations": 1}
    sweep = write_sweep(tmp_path, set=settings, grid={"align.lambda": [0, 10]})
    results = launch_here(sweep, workspace=workspace).results
    plain, aligned = (results.store.read(run.weights).arrays for run in results.record.runs)
    assert np.abs(plain["trunk.conv1.0.weight"] - aligned["trunk.conv1.0.weight"]).max() > 1e-5
    # The one-group batches left no trace in BatchNorm.
    assert plain["trunk.bn1.num_batches_tracked"] == aligned["trunk.bn1.num_batches_tracked"]


@pytest.mark.slow
def test_damage_is_the_same_at_any_worker_count(workspace, write_sweep, launch_here, tmp_path):
    other = shutil.copytree(workspace, tmp_path / "other")
    sweep = write_sweep(tmp_path, set={"evaluate.perturbations": ["IC", "GN", "GB", "BWN"]})
    by_workers = []
    for cpus, folder in ((1, workspace), (3, other)):
        overrides = {"resources.cpus": cpus, "evaluate.levels": [4]}
        results = launch_here(sweep, overrides=overrides, workspace=folder).results
        (run,) = results.record.runs
        by_workers.append(
            [results.scores(run, 1, *c[:2]) for c in results.suite(run).splits[1].conditions]
        )
    np.testing.assert_array_equal(*by_workers)
    clean, *damaged = by_workers[0]
    assert all(np.abs(scores - clean).max() > 0.01 for scores in damaged)


@pytest.mark.slow
def test_a_frozen_backbone_is_embedded_once_for_all_seeds(
    workspace, write_sweep, launch_here, tmp_path
):
    import timm
    from safetensors.torch import save_file

    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "backbone.safetensors")
    settings = {"model.freeze": "all", "model.pretrained": "backbone.safetensors"}
    sweep = write_sweep(tmp_path, set=settings | {"decouple.iterations": 1}, seeds=[0, 1, 2])
    launched = launch_here(sweep, workspace=workspace)
    assert not launched.failed
    # Once for train, and twice each for val and test.
    assert (launched.computed["train"], launched.computed["embed"]) == (3, 5)


def test_a_frozen_detector_with_its_own_encoding_is_scored_by_it(
    workspace, write_sweep, launch_here, tmp_path
):
    import timm
    from safetensors.torch import save_file

    from fairsweep.data.images import read_image
    from fairsweep.stages.weights import load_runner

    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "backbone.safetensors")
    (tmp_path / "doubled.py").write_text(
        "from fairsweep.models.plain import Plain\n"
        "from fairsweep.plugin import DETECTORS\n"
        "@DETECTORS.register('doubled')\n"
        "class Doubled(Plain):\n"
        "    def encode(self, images):\n"
        "        return 2 * super().encode(images)\n"
    )
    model = {"freeze": "all", "pretrained": "backbone.safetensors", "detector": "doubled"}
    sweep = write_sweep(
        tmp_path, set={"model": model, "plugins": ["doubled.py"], "train.epochs": 1}
    )
    results = launch_here(sweep, workspace=workspace).results
    (run,) = results.record.runs
    paths = results.table(results.suite(run).splits[0].table)["path"]
    from_pixels = load_runner(results.store, run.weights).margins(
        np.stack([*map(read_image, paths)])
    )
    np.testing.assert_allclose(results.scores(run, 0), from_pixels, rtol=0.05, atol=0.01)
