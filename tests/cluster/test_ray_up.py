"""The real `ray up`, `fairsweep launch` and `ray down`, over ssh on loopback addresses."""

import json
import shutil
import subprocess
import sys
import urllib.error
import urllib.request
from importlib import metadata
from pathlib import Path

import pandas as pd
import psutil
import pytest

import fairsweep
from benchmarks.soak import assert_same_rows, mlflow_runs
from fairsweep.config.yaml_file import read_yaml
from tests.cluster.machines import ROOT, Network, equipped, is_listening
from tests.faults.rig import PATIENCE, isolated, kill_family, steps_in, until, witnessed_sweep

pytestmark = [pytest.mark.slow, isolated, equipped]

HEAD, WORKER = "127.0.0.1", "127.0.0.2"
S3_PORT, UI_PORT = 9123, 5123
SECRET = "a-secret-that-must-not-spread"
LAUNCH = ("fairsweep", "launch", "sweep.yaml")
BARE_HEAD = ("--head", "--include-dashboard=false", "--disable-usage-stats")
# Ray's own stand-in for a cloud: a real autoscaler, whose nodes are local processes.
FAKE_CLOUD = {
    "cluster_name": "fake",
    "max_workers": 2,
    "provider": {
        "type": "fake_multinode",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
    },
    "head_node_type": "ray.head.default",
    "auth": {},
    "file_mounts": {},
    "cluster_synced_files": [],
    "upscaling_speed": 1,
    "idle_timeout_minutes": 0.15,
    "worker_setup_commands": [],
    "worker_start_ray_commands": [],
}
FAKE_CLOUD_SETTINGS = {
    "RAY_FAKE_CLUSTER": "1",
    "RAY_enable_autoscaler_v2": "0",  # as in aws.yaml
    "AUTOSCALER_UPDATE_INTERVAL_S": "1",
    "RAY_enable_worker_prestart": "0",  # or each logical CPU would start a process
}


@pytest.fixture(scope="module")
def alone(tmp_path_factory, write_sweep, launch_here):
    """The workspace of the same sweep without a cluster."""
    folder = tmp_path_factory.mktemp("alone")
    launch_here(witnessed_sweep(folder, write_sweep, seeds=[0, 1]), workspace=folder / "workspace")
    return folder / "workspace"


@pytest.fixture
def network(tmp_path, write_sweep):
    network = Network(tmp_path)
    witnessed_sweep(network.project, write_sweep, seeds=[0, 1])
    (tmp_path / "hold").touch()
    yield network
    network.close()


@pytest.fixture
def bucket(monkeypatch):
    pytest.importorskip("moto")
    s3fs = pytest.importorskip("s3fs")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{S3_PORT}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(S3_PORT)]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            until(lambda: is_listening("127.0.0.1", S3_PORT), "the S3 server")
            s3fs.S3FileSystem(skip_instance_cache=True).mkdir("sweeps")
            yield "s3://sweeps/store"
        finally:
            server.kill()


def nodes_that_trained(network):
    return {step["node"] for step in steps_in(network.folder)}


def workers_up():
    """Count the nodes beside the head by their processes."""
    processes = (each.info for each in psutil.process_iter(["name", "status"]))
    return sum(p["name"] == "raylet" and p["status"] != "zombie" for p in processes) - 1


def serves_page():
    try:
        return urllib.request.urlopen(f"http://127.0.0.1:{UI_PORT}/").status == 200
    except OSError:
        return False


def test_shipped_file_brings_up_this_machine(network, alone):
    network.add(HEAD, is_laptop=True)
    network.write_cluster_file([])
    network.ray("up")
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen("http://127.0.0.1:8265/api/jobs/")
    (network.folder / "hold").unlink()
    done = network.run(*LAUNCH, "--seeds", "0")
    assert "Using the cluster at 127.0.0.1:6379 (from cluster.yaml)" in done.stderr
    assert nodes_that_trained(network) == {HEAD}
    found = fairsweep.results(workspace=network.project / "workspace")
    assert_same_rows(found, fairsweep.results(workspace=alone, where={"seed": 0}))

    network.switch_off(HEAD)
    until(lambda: not is_listening(HEAD, 6379), "the head to go")
    assert "cannot reach the cluster" in network.run(*LAUNCH, status=2).stderr


def test_aws_cluster_grows_from_no_worker_and_shrinks_again(network, alone):
    shipped = read_yaml(ROOT / "configs/clusters/aws.yaml")["available_node_types"]
    kinds = {"ray.head.default": (shipped["head"], 0), "gpu_spot": (shipped["gpu_spot"], 2)}
    kinds = {
        name: {
            "resources": kind["resources"],
            "node_config": {},
            "min_workers": 0,
            "max_workers": n,
        }
        for name, (kind, n) in kinds.items()
    }
    file = Path(network.laptop["HOME"], "ray_bootstrap_config.yaml")
    file.write_text(json.dumps(FAKE_CLOUD | {"available_node_types": kinds}))
    network.laptop |= FAKE_CLOUD_SETTINGS
    with (network.project / "witness.py").open("a") as plugin:
        print("os.environ.pop('FAIRSWEEP_GPU', None)  # the GPUs are only numbers", file=plugin)
    network.run("ray", "get-auth-token", "--generate")
    network.run("ray", "start", *BARE_HEAD, "--num-cpus=0", f"--autoscaling-config={file}")
    try:
        assert workers_up() == 0
        with (network.folder / "log").open("w+") as log:
            launch = network.start(*LAUNCH, "--address", "auto", stderr=log)

            def have_both_trained():
                assert launch.poll() is None, Path(log.name).read_text()
                return len({step["pid"] for step in steps_in(network.folder)}) == 2

            until(have_both_trained, "two nodes to train")
            assert workers_up() == 2
            (network.folder / "hold").unlink()
            assert launch.wait(PATIENCE) == 0, Path(log.name).read_text()
        until(lambda: workers_up() == 0, "the workers to be given back")
    finally:
        network.run("ray", "stop", "--force")
    found = fairsweep.results(workspace=network.project / "workspace")
    assert_same_rows(found, fairsweep.results(workspace=alone))


def test_cluster_of_another_ray_version_is_named(network):
    other = "import ray; ray.__version__ = '2.0.7'; from ray.scripts.scripts import main; main()"
    network.run("ray", "get-auth-token", "--generate")
    network.run(sys.executable, "-c", other, "start", *BARE_HEAD)
    try:
        refusal = network.run(*LAUNCH, "--address", "auto", status=2).stderr
    finally:
        network.run("ray", "stop", "--force")
    assert "runs Ray 2.0.7 on Python" in refusal
    assert f"this launch Ray {metadata.version('ray')} on" in refusal


def test_two_machines_share_a_folder_and_one_dies(network, alone):
    network.add(HEAD, is_laptop=True)
    network.add(WORKER)
    network.write_cluster_file([WORKER])
    network.ray("up")
    workspace, store = network.project / "workspace", ("--set", f"store={network.folder}/shared")

    refusal = network.run(*LAUNCH, status=2).stderr
    assert f"Node {WORKER}" in refusal and "does not see the store" in refusal
    assert f"Node {HEAD}" not in refusal
    (drawn,) = (workspace / "cache" / "demo").glob("studio*")
    shutil.copytree(drawn, network.project / "faces")
    own_data = ("--set", "datasets.studio.synthetic=null", "--set", "datasets.studio.scale=1")
    own_data += ("--set", "datasets.studio.manifest=faces/manifest.csv")
    refusal = network.run(*LAUNCH, *store, *own_data, status=2).stderr
    assert f"Node {WORKER}" in refusal and "lacks the data of studio/" in refusal
    assert not nodes_that_trained(network)

    with (network.folder / "log").open("w+") as log:
        launch = network.start(*LAUNCH, *store, stderr=log)
        until(lambda: len(nodes_that_trained(network)) == 2 or launch.poll(), "both to train")
        network.switch_off(WORKER)
        (network.folder / "hold").unlink()
        assert launch.wait(PATIENCE) == 0, Path(log.name).read_text()
    assert nodes_that_trained(network) == {HEAD, WORKER}
    assert list((network.folder / f"home-{WORKER}").glob(".cache/fairsweep/*/pixels/*.rgb"))
    assert_same_rows(fairsweep.results(workspace=workspace), fairsweep.results(workspace=alone))
    assert mlflow_runs(workspace) == mlflow_runs(alone)

    network.ray("down")
    assert "Using the cluster" not in network.run(*LAUNCH, *store).stderr


def test_laptop_drives_a_remote_head_with_the_store_on_s3(bucket, network, alone):
    network.add(HEAD)
    network.add(WORKER)
    network.write_cluster_file([WORKER])
    network.ray("up")
    launch, project = (*LAUNCH, "--set", f"store={bucket}"), network.project

    def ask(*words):
        return json.loads(network.run("fairsweep", *words, "--json").stdout)

    assert f"whose head is {HEAD}" in network.run(*launch, "--detach").stderr
    until(lambda: len(nodes_that_trained(network)) == 2, "both to train")
    status = ask("status")
    assert (status["state"], status["pending"]) == ("running", 4) and status["job"]
    assert "Stopped sweep-tiny" in network.run("fairsweep", "stop").stdout
    assert ask("status")["state"] == "stopped"

    (network.folder / "hold").unlink()
    assert ask(*launch[1:])["failed"] == []
    assert not (project / "workspace" / "mlflow.db").exists()
    assert ask(*launch[1:])["computed"] == {}
    assert ask("plan", *launch[2:])["stages"]["train"] == {"total": 2, "cached": 2}
    assert "Wrote" in network.run("fairsweep", "results", "--csv", "out/rows.csv").stderr
    expected = fairsweep.results(workspace=alone)
    assert list(pd.read_csv(project / "out/rows.csv")["value"]) == pytest.approx(
        list(expected["value"]), abs=1e-5, nan_ok=True
    )
    assert ask("front")
    network.run("fairsweep", "export", "--out", project / "models")
    assert list((project / "models").glob("*-seed0/*.safetensors"))
    assert "report" in network.run("fairsweep", "report").stdout
    assert (project / "report" / "index.html").exists()
    assert any(part["place"] == bucket for part in ask("clean", "--head")["holdings"])

    ui = network.start("fairsweep", "ui", "--port", UI_PORT)
    until(lambda: ui.poll() is not None or serves_page(), "MLflow's page")
    assert serves_page()
    kill_family(ui)

    network.ray("down")
    token = (network.folder / "home-laptop" / ".ray" / "auth_token").read_text().strip()
    written = [*project.rglob("*"), *(network.folder / f"home-{HEAD}" / ".fairsweep").rglob("*")]
    for content in (file.read_bytes() for file in written if file.is_file()):
        assert SECRET.encode() not in content and token.encode() not in content
