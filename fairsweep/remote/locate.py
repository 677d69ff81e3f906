"""Finding the cluster that a launch means. Only a cloud's cluster needs Ray to be imported."""

import json
import os
import socket
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from fairsweep.config.yaml_file import read_yaml
from fairsweep.engine.connect import Cluster
from fairsweep.errors import InputError
from fairsweep.remote.ssh import Head

INLINE = "inline"
CLUSTER_FILE = Path("cluster.yaml")
# Tells a launch on the head how many machines the laptop's cluster file lists.
MACHINES = "FAIRSWEEP_MACHINES"
SECONDS_TO_CONNECT = 5
ELSEWHERE = "or pass `--address local` to run on this machine alone."


@dataclass(frozen=True)
class Located(Cluster):
    """`head` is set if this machine is not one of its nodes."""

    head: Head | None = None


def find_cluster(address: str | None = None) -> Located | None:
    """Return the cluster of `address`, `RAY_ADDRESS` or `./cluster.yaml`; None for this machine.

    One that is named, or is up, and does not answer is an error.
    """
    origin = "--address" if address else "RAY_ADDRESS"
    address = address or os.environ.get("RAY_ADDRESS")
    if address in ("local", INLINE):
        return None
    if not address:
        return _launched_from(CLUSTER_FILE) if CLUSTER_FILE.is_file() else None
    if address.endswith((".yaml", ".yml")):
        if cluster := _launched_from(Path(address)):
            return cluster
        raise InputError("this cluster is not up.", f"Run `ray up {address}`, {ELSEWHERE}", address)
    if "://" in address:
        address = _behind_dashboard(address, origin)
    if address == "auto" and not (address := _own_cluster()):
        fix = f"Start one, as with `ray up`, {ELSEWHERE}"
        raise InputError("this machine is not a node of any cluster.", fix, origin)
    return _answering(Located(origin, address, machines=int(os.environ.get(MACHINES, 1))))


def _launched_from(file: Path) -> Located | None:
    """Return the cluster that `ray up` made of the file; None if it is down."""
    config = read_yaml(file)
    provider = config.get("provider")
    if not isinstance(provider, dict) or "type" not in provider:
        fix = "`fairsweep init` writes a cluster file to start from."
        raise InputError("this key is missing.", fix, file, "provider.type")
    if provider["type"] != "local":
        host = _cloud_head(file, config)
    else:
        state = _ray_folder() / f"cluster-{config.get('cluster_name', 'default')}.state"
        nodes = json.loads(state.read_bytes()) if state.exists() else {}
        is_up = nodes.get(provider.get("head_ip"), {}).get("state") == "running"
        host = (provider.get("external_head_ip") or provider["head_ip"]) if is_up else None
    if host is None:
        return None
    machines = 1 + len(provider.get("worker_ips") or ())
    if _is_this_machine(host) and (own := _own_cluster()):
        return _answering(Located(str(file), own, machines=machines))
    if config.get("docker"):
        fix = "Open a shell there with `ray attach`, and launch with `--address auto`."
        raise InputError("commands are not forwarded into a container.", fix, file, "docker")
    auth = config["auth"]
    head = Head(host, auth["ssh_user"], auth.get("ssh_private_key"), auth.get("ssh_proxy_command"))
    return Located(str(file), host, machines, head)


def _cloud_head(file: Path, config: dict[str, Any]) -> str | None:
    """Ask the provider for the head, and fill in the key that `ray up` chose."""
    from ray.autoscaler import sdk

    try:
        host = sdk.get_head_node_ip(str(file))
    except RuntimeError:  # no head is running
        return None
    except Exception as error:
        cause = f"cannot ask the provider whether this cluster is up: {error}"
        raise InputError(cause, f"Put that right, {ELSEWHERE}", file) from None
    config["auth"] = sdk.bootstrap_config(config)["auth"]
    return host


def _behind_dashboard(url: str, origin: str) -> str:
    """Stand in for a dashboard's URL the address of its cluster, if that runs here."""
    parts = urlsplit(url)
    shown = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    if not (parts.scheme == "http" and _is_this_machine(parts.hostname or "") and _own_cluster()):
        fix = "Name the file that `ray up` was given, or launch on a node with `--address auto`."
        raise InputError(f"cannot reach a cluster through {shown}.", fix, origin)
    _answering(Located(origin, shown.removeprefix("http://")))
    return "auto"


def _answering(cluster: Located) -> Located:
    """Knock once, since Ray would try for minutes."""
    host, _, port = cluster.address.rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        fix = "Give HOST:PORT, auto, local, inline or a cluster's YAML file."
        raise InputError(f"{cluster.address!r} is not an address.", fix, cluster.origin)
    try:
        socket.create_connection((host.strip("[]"), int(port)), SECONDS_TO_CONNECT).close()
    except OSError as error:
        cause = f"cannot reach the cluster at {cluster.address}: {error.strerror or error}."
        raise InputError(
            cause, f"Start it, as with `ray up`, {ELSEWHERE}", cluster.origin
        ) from None
    return cluster


def _own_cluster() -> str | None:
    """Return the address that `ray start` noted on this machine."""
    note = _ray_folder() / "ray_current_cluster"
    return note.read_text().strip() if note.exists() else None


def _ray_folder() -> Path:
    temporary = os.environ.get("TMPDIR") if sys.platform == "linux" else None
    return Path(os.environ.get("RAY_TMPDIR") or temporary or "/tmp", "ray")


def _is_this_machine(host: str) -> bool:
    own = {each.address for interface in psutil.net_if_addrs().values() for each in interface}
    return host in own | {"localhost", socket.gethostname()}
