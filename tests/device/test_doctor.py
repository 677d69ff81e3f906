import json

import pytest
import torch
from typer.testing import CliRunner

import fairsweep
from fairsweep.checkup.verdicts import of_worker
from fairsweep.cli import app
from fairsweep.engine.connect import embedded_ray
from fairsweep.versions import library_versions
from tests.conftest import TINY_CONFIG


@pytest.mark.parametrize(
    ("changes", "address", "topic", "words"),
    [
        ({"trian": {"epochs": 1}}, "inline", "config", "trian"),
        ({"store": "config.yaml/store"}, "inline", "store", "config.yaml"),
        ({"store": "s3://me:secret@bucket"}, "inline", "config", "credentials"),
        ({"datasets": {"mine": {"manifest": "gone.csv"}}}, "inline", "data", "gone.csv"),
        ({}, "nonsense", "workers", "not an address"),
    ],
)
def test_each_fault_has_a_fix_and_status_1(tmp_path, changes, address, topic, words):
    (config := tmp_path / "config.yaml").write_text(json.dumps(TINY_CONFIG | changes))
    options = ["-c", config, "--address", address, "--workspace", tmp_path / "space", "--json"]
    done = CliRunner().invoke(app, ["doctor", *map(str, options)], catch_exceptions=False)
    found = json.loads(done.stdout)
    fault = found["checks"][-1]
    assert (done.exit_code, found["ready"]) == (1, False)
    assert (fault["state"], fault["topic"]) == ("fault", topic)
    assert words in fault["text"] and fault["fix"] and "secret" not in done.stdout
    assert not list(tmp_path.glob("space/store/*"))


def test_a_starved_gpu_and_another_version_are_warnings():
    speed = {"model": "resnet50", "side": 224, "work": "", "threads": 2, "bare": 100}
    found = {
        "machine": library_versions() | {"host": "far", "device": "A100", "version.timm": "0.1"},
        "card": "1",
        "errors": {"train": 0.01, "embed": 1e-5},
        "throughputs": [speed | {"fed": 84}, speed | {"fed": 86}],
    }
    states = [check.state for check in of_worker(found, is_this_machine=False)]
    assert states == ["warning", "ok", "ok", "warning", "ok"]


@pytest.mark.slow
def test_a_ray_worker_is_examined_and_the_store_is_left_as_it_was(tmp_path, cli):
    done = cli("doctor", "--address", "local", "--workspace", tmp_path, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    checks = json.loads(done.stdout)["checks"]
    assert {"store", "stages", "versions", "device", "throughput"} <= {c["topic"] for c in checks}
    assert not list((tmp_path / "store").iterdir())


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="this GPU works")
def test_a_gpu_that_only_ray_sees_is_a_fault(tmp_path):
    with embedded_ray(num_cpus=2, num_gpus=1):
        found = fairsweep.doctor(address="local", workspace=tmp_path)
    faults = [check.text for check in found.checks if check.state == "fault"]
    assert faults and all("cannot use the GPU" in text for text in faults), found
