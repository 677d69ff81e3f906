"""The sweeps of the papers, scaled down by the command in docs/papers.md."""

import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import pytest

import fairsweep
from fairsweep.config.points import load_sweep
from fairsweep.report.sections import SECTIONS

ROOT = Path(__file__).resolve().parents[2]
SWEEPS = sorted(ROOT.glob("sweeps/paper/*.yaml"))
MANUAL = (ROOT / "docs/papers.md").read_text()


def scaled_down():
    words = shlex.split(
        re.search(r'launch "\$sweep"(.*?)\ndone', MANUAL, re.S)[1].replace("\\\n", "")
    )
    options = list(zip(words[::2], words[1::2], strict=True))
    return {
        "config": ROOT / dict(options)["-c"],
        "seeds": list(map(int, dict(options)["--seeds"].split(","))),
        "overrides": [value for option, value in options if option == "--set"],
    }


@pytest.mark.parametrize("file", SWEEPS, ids=lambda file: file.stem)
def test_each_has_the_papers_protocol_and_is_documented(file):
    sweep = load_sweep(file)
    assert len(sweep.spec.seeds) == 5
    for config in (point.config for point in sweep.points()):
        assert list(config.datasets) == ["ffpp", "dfdc", "dfd", "celebdf"]
        assert config.evaluate.min_group_size == 1
        if config.decouple.iterations:
            assert (config.align.scope, config.model.neck) == ("full", 512)
    assert f"`{file.stem}`" in MANUAL


def test_the_sweeps_share_the_papers_own_model():
    def configs(name):
        points = load_sweep(ROOT / f"sweeps/paper/{name}.yaml").points()
        return [point.config.model_copy(update={"evaluate": None}) for point in points]

    theirs = configs("comparison")[-1]
    assert (theirs.align.lambda_, theirs.decouple.iterations) == (0.005, 3)
    for file in SWEEPS:
        if file.stem.startswith(("sfd_", "gda_", "robustness")):
            assert theirs in configs(file.stem)


def test_missing_data_says_where_to_get_it(tmp_path):
    config = tmp_path / "configs/ffpp.yaml"
    config.parent.mkdir()
    config.write_text((ROOT / "configs/ffpp.yaml").read_text())
    with pytest.raises(fairsweep.InputError, match=r"github\.com/ondyari/FaceForensics"):
        fairsweep.plan(SWEEPS[0], config=config, workspace=tmp_path)


@pytest.mark.slow
def test_scaled_down_they_give_every_kind_of_section(launch_here, tmp_path, tidy_figures):
    names = []
    for file in SWEEPS:
        planned = fairsweep.plan(file, workspace=tmp_path, **scaled_down())
        launched = launch_here(file, workspace=tmp_path, **scaled_down())
        assert launched.runs == planned["runs"] and not launched.failed
        names.append(launched.name)
    umap = bool(find_spec("umap"))
    done = fairsweep.report(
        *names, out=tmp_path / "out", images=True, umap=umap, workspace=tmp_path
    )
    assert list(done.sections) == [kind for kind, _, _ in SECTIONS]
    stems = [stem for stems in done.sections.values() for stem in stems]
    wanted = ["axis-align-lambda", "axis-align-epsilon", "trade-off", "damage-samples", "t-sne"]
    wanted += ["attributes", "maps", "reconstructions", *(["umap"] if umap else [])]
    assert [start for start in wanted if not any(s.startswith(start) for s in stems)] == []
    assert "+BPFA" in (tmp_path / f"out/tables/{done.sections['fairfd'][0]}.csv").read_text()
    assert "demographic" in (tmp_path / f"out/figures/{done.sections['maps'][0]}.csv").read_text()
