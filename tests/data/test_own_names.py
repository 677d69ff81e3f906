"""Manifests with their own headers and label values."""

import json

import pytest
from typer.testing import CliRunner

from fairsweep.cli.data import app
from fairsweep.config.points import load_sweep
from fairsweep.errors import InputError
from fairsweep.video.inputs import list_inputs

OWN = "Picture,Truth,Sex,gender\na.png,1,female,x\nb.png,1.0,male,x\nc.png,0,male,x\nd.png,2,male,x"
COLUMNS = {"path": "Picture", "label": "truth", "gender": "sex"}
COUNTS = {"female": {"real": 1, "fake": 0}, "male": {"real": 1, "fake": 2}}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "own.csv").write_text(OWN)
    return tmp_path / "own.csv"


def check(file, *options):
    arguments = ["check", str(file), *options, "--no-images", "--json"]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def test_options_configs_and_predict_read_own_names_alike(file):
    columns = [f"--column={ours}={own}" for ours, own in COLUMNS.items()]
    assert check(file, *columns, "--labels", "real=1,fake=0,fake=2")["groups"]["gender"] == COUNTS
    own = {"labels": {"real": 1, "fake": [0, 2]}, "columns": COLUMNS}
    config = file.with_suffix(".yaml")
    config.write_text(json.dumps({"datasets": {"d": {"manifest": file.name, **own}}}))
    assert check(config)["datasets"]["d"]["groups"]["gender"] == COUNTS
    listing = list_inputs([file], root=None, strip_prefix="", groups=None, split=None, **own)
    assert listing.table["label"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--labels=real=1,fake=0", "line 5: `label` cannot be '2'"),
        ("--labels=real=1", "needs real and fake"),
        ("--labels=real=1,fake=1.0", "both real and fake"),
        ("--labels=1", "not NAME=VALUE"),
        ("--column=gender=sexx", "Did you mean 'sex'"),
    ],
)
def test_mistaken_names_are_refused(file, option, message):
    with pytest.raises(InputError, match=message):
        check(file, "--column=path=picture", "--column=label=truth", option)


def test_a_points_id_changes_only_when_the_keys_are_set(tmp_path):
    (tmp_path / "c.yaml").write_text("datasets: {d: {manifest: m.csv}}")
    (tmp_path / "s.yaml").write_text("config: c.yaml")

    def point(*overrides):
        return load_sweep(tmp_path / "s.yaml", overrides=overrides).points()[0]

    assert point().id == "611b6b50"  # as stored in workspaces that predate the keys
    assert not {"labels", "columns"} & point().config.dump()["datasets"]["d"].keys()
    assert point("datasets.d.columns.gender=sex").id != point().id
