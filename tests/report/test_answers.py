"""The first screen of launched sweeps: its objective, its choice, and what it claims."""

import numpy as np
import pytest

import fairsweep
from fairsweep.api.reading import described_fronts
from fairsweep.report.answers import answers_of
from fairsweep.report.study import Study
from fairsweep.results.sweep import SweepResults

PLUGIN = '''
import os

import numpy as np

from fairsweep.plugin import METRICS, PERTURBATIONS, Metric, Perturbation


@METRICS.register("parity")
class Parity(Metric):
    """F_FPR with the opposite sign."""

    higher_is_better = needs_threshold = needs_attribute = True

    def compute(self, outcome):
        if "PARITY_FAILS" in os.environ:
            raise ImportError("no such package")
        flagged, group = outcome.flagged[~outcome.is_fake], outcome.group[~outcome.is_fake]
        return -sum(abs(flagged[group == g].mean() - flagged.mean()) for g in set(group) - {-1})


@PERTURBATIONS.register("blank")
class Blank(Perturbation):
    def __call__(self, image, level, seed):
        return np.zeros_like(image) if level > 1 else image.copy()
'''


@pytest.fixture(scope="module")
def plugged(tmp_path_factory, write_sweep, launch_here):
    folder = tmp_path_factory.mktemp("plugged")
    (folder / "parts.py").write_text(PLUGIN)
    settings = {
        "plugins": ["parts.py"],
        "datasets.studio.scale": 0.3,
        "datasets.street": {"synthetic": "street", "scale": 0.2},
        "train_on": "studio",
        "evaluate.metrics": ["parity"],
        "evaluate.perturbations": ["blank", "GN"],
        "evaluate.levels": [1, 3, 5],
        "evaluate.perturb_on": ["studio/val", "studio/test"],
        "align": {"epochs": 4, "lambda": 30},
    }
    sweep = write_sweep(
        folder,
        set=settings,
        grid={"decouple.iterations": [1, 2], "decouple.ratio": [0, 0.02]},
        objectives=[{"metric": "auc"}, {"metric": "parity", "attribute": "race"}],
        seeds=[0, 1],
    )
    return launch_here(sweep, workspace=folder / "workspace").results


def changed(results, **objective):
    """Return the same runs under another second objective."""
    record = results.record.model_copy(deep=True)
    record.objectives[1] = record.objectives[1].model_copy(update=objective)
    return SweepResults(results.workspace, record)


def screen(results, rule="fairest:0.49"):
    (answers,) = answers_of(Study([results], rule=rule))
    return [answer for _, answer in answers.cards], answers.evidence.frame()


F_FPR = {"metric": "f_fpr", "higher_is_better": False}


@pytest.mark.slow
def test_a_plugin_objective_gets_the_verdict_of_its_built_in_twin(plugged, section):
    (*_, gain, _), ours = screen(plugged)
    _, theirs = screen(changed(plugged, **F_FPR))
    assert "parity (race) on studio/test, higher is better" in gain.detail
    a, b, change, low, high = -ours.filter(like="parity").iloc[0].to_numpy()
    expected = theirs.filter(like="F_FPR").iloc[0].tolist()
    assert [a, b, change] == pytest.approx(expected[:3])
    assert [high, low] == pytest.approx(expected[3:], abs=0.1 * (expected[4] - expected[3]))
    assert ours["Verdict"].tolist() == theirs["Verdict"].tolist()
    study = Study([plugged], rule="knee")
    assert set(section(study, "decoupling")[0].data["metric"]) == {"parity (race)", "AUC"}
    assert "parity" in set(section(study, "robustness")[0].data["metric"])


def test_a_plugin_that_fails_here_gets_no_verdict(plugged, monkeypatch):
    monkeypatch.setenv("PARITY_FAILS", "1")
    (*_, gain, holds), _ = screen(plugged)
    assert gain.headline == "Unknown: there is no interval" and "no such package" in gain.detail
    assert "Clearly fairer in 0 of" in holds.headline


@pytest.mark.parametrize(
    ("scope", "where"),
    [
        ({"dataset": "street"}, "street/test"),
        ({"perturbation": "GN", "level": 3, "threshold": "rematched"}, "studio/test, GN 3"),
        ({"perturbation": "GN", "threshold": "rematched"}, "studio/test, worst level of GN"),
    ],
)
def test_the_gain_is_judged_where_the_objective_is(plugged, scope, where):
    results = changed(plugged, **F_FPR, **scope)
    (chosen,) = described_fronts(results, "fairest:0.49")
    (*_, gain, _), table = screen(results)
    assert f"on {where}:" in gain.detail
    shown = table.filter(like="F_FPR").iloc[0, :2].tolist()
    sides = [chosen] if chosen["point"] == "base" else [chosen["base"], chosen]
    assert shown == pytest.approx([side["test"][1] for side in sides])


def test_blank_images_are_a_collapse_from_their_lowest_level(plugged):
    (*_, holds), table = screen(plugged)
    assert table.set_index("Images")["Verdict"]["studio/test, blank 5"] == "collapsed"
    assert "the threshold in use breaks" in holds.headline and holds.tone == "bad"
    assert "• blank 3 " in holds.detail and "blank 1" not in holds.detail


@pytest.mark.parametrize("rule", ["knee", "fairest:0", "fairest:0.02", "fairest:0.49"])
def test_the_choice_is_that_of_the_front(plugged, swept, rule):
    for results in (plugged, swept.results):
        workspace = results.workspace.folder
        (expected,) = fairsweep.front(results.record.name, pick=rule, workspace=workspace)
        (choice,) = Study([results], rule=rule).sweeps[0].choices
        assert choice.point.point.id == expected["point"]


def test_when_the_base_wins_damage_is_still_answered(plugged, section):
    # The refits close the gap, so the base leads if a wide gap is wanted.
    results = changed(plugged, metric="f_fpr")
    assert [each["point"] for each in described_fronts(results, "fairest:0.49")] == ["base"]
    (which, cost, _, holds), table = screen(results)
    assert which.headline == "No point beats the base model" and "Point base" in which.detail
    assert cost.headline == "Nothing"
    assert holds.headline.startswith("Still detects in") and "• blank 3 " in holds.detail
    assert np.isfinite(table["AUC"]).all() and table["Verdict"][0] == "still detects"
    _, listed = section(Study([results], rule="fairest:0.49"), "front")
    assert [row.cells[0].text for row in listed.rows if "chosen" in row.label] == ["base"]


@pytest.mark.parametrize(
    ("iterations", "said"),
    [(0, "a checkpoint with its threshold set on studio"), (1, "thresholds set on studio")],
)
def test_a_checkpoint_is_not_said_to_be_trained_here(
    plugged, write_sweep, launch_here, tmp_path, iterations, said
):
    source = {"workspace": plugged.workspace.folder, "out": tmp_path / "exports"}
    fairsweep.export(plugged.record.name, points=["base:0"], **source)
    (weights,) = tmp_path.glob("exports/**/*.safetensors")
    settings = {"model.checkpoint": str(weights), "train.epochs": 0, "datasets.studio.scale": 0.3}
    settings |= {"decouple.iterations": iterations}
    launch_here(write_sweep(tmp_path, set=settings), workspace=tmp_path / "workspace")
    done = fairsweep.report(out=tmp_path / "out", attach=False, workspace=tmp_path / "workspace")
    page = done.page.read_text().lower()
    assert said in page and "trained on" not in page and "-domain" not in page
