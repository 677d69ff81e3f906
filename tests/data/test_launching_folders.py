"""From class folders of random pictures, whose reals are JPEG files, to an export."""

import json

import numpy as np
import pandas as pd
import pytest

import fairsweep
from fairsweep.errors import InputError
from fairsweep.models.device import Runner
from tests.conftest import TINY_CONFIG


def test_a_shortcut_is_stopped_shown_or_removed(tmp_path, monkeypatch, picture, launch_here):
    monkeypatch.chdir(tmp_path)
    paths = []
    for split in ("train", "val", "test"):
        for name, ending in (("real", "jpg"), ("fake", "png")):
            (tmp_path / "in/set" / split / name).mkdir(parents=True)
            for number in range(100):
                paths.append(f"{split}/{name}/{number}.{ending}")
                picture(32).save(f"in/set/{paths[-1]}")
    groups = pd.DataFrame({"path": paths, "gender": ["female", "male"] * 300, "race": "any"})
    groups.to_excel("in/groups.xlsx", index=False)

    def launch(name, **keys):
        dataset = {"manifest": "set", "group_table": "groups.xlsx", **keys}
        config = TINY_CONFIG | {"datasets": {"d": dataset}}
        (tmp_path / "in/c.yaml").write_text(json.dumps(config))
        (tmp_path / f"in/{name}.yaml").write_text("config: c.yaml")
        return launch_here(f"in/{name}.yaml").name

    def auc(scores):
        real, fake = (scores["score"][scores["label"] == label].to_numpy() for label in (0, 1))
        return (fake[:, None] > real).mean()

    with pytest.raises(InputError, match="equalize: 16"):
        launch("stopped")
    allowed = launch("allowed", allow_shortcuts=True)
    fairsweep.report(allowed, out="report", attach=False)
    assert "Shortcuts were allowed (d)" in next(tmp_path.glob("report/*.html")).read_text()
    treated = launch("treated", equalize=16)
    before, after = (fairsweep.scores(n).query("split == 'test'") for n in (allowed, treated))
    assert auc(before) > 0.75 and auc(after) < 0.62
    fairsweep.export(treated, out="models", points=fairsweep.results(treated)["point"].iloc[0])
    pd.DataFrame({"path": after["path"]}).to_parquet("new.parquet")
    (folder,) = tmp_path.glob("models/*-seed0")
    predicted = fairsweep.predict(folder, "new.parquet")["score"]
    np.testing.assert_allclose(predicted, after["score"], atol=0.02)

    model, large = fairsweep.load_model(folder), np.asarray(picture(96))
    once = Runner(model.detector, "float32").margins(model.spec.preprocessing.resized([large]))
    np.testing.assert_allclose(model.score([large]), once, atol=1e-4)
