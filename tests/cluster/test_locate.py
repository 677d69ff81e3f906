"""Which cluster a launch means, the shipped cluster files, and the head's mirror."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from fairsweep import InputError
from fairsweep.config.layers import MIRROR, Layer
from fairsweep.config.yaml_file import read_yaml
from fairsweep.remote.locate import find_cluster

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def ray_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    (tmp_path / "cluster.yaml").write_bytes((ROOT / "cluster.yaml").read_bytes())
    (tmp_path / "ray").mkdir()
    return tmp_path / "ray"


@pytest.fixture
def ports():
    """Three addresses that answer, and one that does not."""
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(3)] + [socket.socket()]
    sockets[-1].bind(("127.0.0.1", 0))
    yield [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    for each in sockets:
        each.close()


def set_state(ray_folder, state):
    (ray_folder / "cluster-fairsweep.state").write_text(json.dumps({"127.0.0.1": {"state": state}}))


def test_order_of_addresses(ray_folder, ports, monkeypatch):
    option, variable, up, _ = ports
    assert find_cluster() is None
    (ray_folder / "ray_current_cluster").write_text(up)
    set_state(ray_folder, "terminated")
    assert find_cluster() is None
    set_state(ray_folder, "running")
    assert find_cluster().address == find_cluster("auto").address == up
    monkeypatch.setenv("RAY_ADDRESS", variable)
    assert find_cluster().address == variable
    assert find_cluster(option).address == option
    assert find_cluster("cluster.yaml").address == find_cluster(f"http://{option}").address == up
    assert find_cluster("local") is None


@pytest.mark.parametrize(
    "address", ["{}", "auto", "cluster.yaml", "no.yaml", "http://{}", "ray://me:pw@{}", "word"]
)
def test_cluster_that_was_asked_for_is_never_replaced(address, ray_folder, ports):
    with pytest.raises(InputError) as caught:
        find_cluster(address.format(ports[-1]))
    assert "pw" not in str(caught.value)


def test_command_line_refuses_before_any_work(ray_folder, ports, write_sweep, cli, tmp_path):
    sweep = write_sweep(tmp_path)
    done = cli("launch", sweep, env={"RAY_ADDRESS": ports[-1]})
    assert done.returncode == 2 and "RAY_ADDRESS: cannot reach the cluster" in done.stderr
    done = cli("launch", sweep, "--detach")
    assert done.returncode == 2 and "no cluster is up" in done.stderr
    assert not (tmp_path / "workspace").exists()


@pytest.mark.parametrize("name", ["cluster.yaml", "configs/clusters/aws.yaml"])
def test_cluster_files_pass_rays_schema(name):
    import jsonschema
    import ray.autoscaler

    schema = json.loads(Path(ray.autoscaler.__file__).with_name("ray-schema.json").read_text())
    config = read_yaml(ROOT / name)
    jsonschema.validate(config, schema)
    for kind in ("head_start_ray_commands", "worker_start_ray_commands"):
        assert "RAY_AUTH_MODE=token" in config[kind][-1]
    for kind in (key for key in config if key.endswith("_commands")):
        subprocess.run(["bash", "-n"], input="\n".join(config[kind]), text=True, check=True)


def test_aws_nodes_have_a_security_group_and_the_versions_of_their_head():
    config = read_yaml(ROOT / "configs/clusters/aws.yaml")
    for kind in config["available_node_types"].values():
        assert kind["node_config"]["SecurityGroupIds"]  # or Ray opens port 22 to all
    (frozen,) = (line.split()[-1] for line in config["head_setup_commands"] if "freeze" in line)
    assert frozen in config["cluster_synced_files"]
    lines = config["setup_commands"] + config["worker_setup_commands"]
    (install,) = (line for line in lines if "pip install" in line)
    assert f"--no-deps -r {frozen}" in install


def test_slurm_script_is_valid_shell_and_has_its_nodes_alone():
    script = ROOT / "configs/clusters/slurm.sh"
    subprocess.run(["bash", "-n", script], check=True)
    # sbatch reads no directive after the first command.
    assert "\n#SBATCH --exclusive\n" in script.read_text().partition("\nset ")[0]


def test_head_reads_copies_of_small_files_and_the_data_in_place(tmp_path, monkeypatch):
    project = tmp_path / "mirror" / "home" / "project"
    project.mkdir(parents=True)
    (project / "mine.py").touch()
    monkeypatch.setenv(MIRROR, str(tmp_path / "mirror"))
    values = {
        "plugins": ["mine.py", "/home/project/mine.py", "only-there.py"],
        "datasets": {"faces": {"root": ".", "manifest": "/data/faces.csv"}},
    }
    assert list(Layer(values, project / "config.yaml").leaves.values()) == [
        [str(project / "mine.py"), str(project / "mine.py"), "/home/project/only-there.py"],
        "/home/project",
        "/data/faces.csv",
    ]
