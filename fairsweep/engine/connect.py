"""Starting a private Ray on this machine, or joining a cluster."""

import gc
import logging
import os
import re
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fairsweep.engine.cpus import usable_cpus
from fairsweep.engine.ray_internals import NETWORK_SWITCH, keep_on_loopback, reread_auth_mode
from fairsweep.engine.reaper import reaped
from fairsweep.engine.signals import stoppable, uninterrupted
from fairsweep.errors import InputError

USER_HOME = "FAIRSWEEP_USER_HOME"
BOOTSTRAP_FILE = "ray_bootstrap_config.yaml"
# Results travel through the store, so Ray's own object store holds next to nothing.
OBJECT_STORE_BYTES = 100_000_000
# A socket's path holds 103 bytes on macOS and 107 on Linux, of which Ray's own part takes 68.
LONGEST_RAY_TMPDIR = 35
PRIVATE_SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, they come after every other program
}
QUIET_SETTINGS = {
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",  # older versions warn that this will be the default
    "RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1",  # it would answer SIGTERM with a native stack trace
}
# Ray reads its token once in a process, so every launch from this one must use the same.
_TOKEN = secrets.token_hex(32)


@dataclass(frozen=True)
class Cluster:
    """A running cluster. `origin` says who asked for it."""

    origin: str
    address: str
    machines: int = 1

    def refusing(self, error: Exception) -> InputError:
        first_line = str(error).strip().partition("\n")[0]
        if len(versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error))) == 2:
            theirs, ours = (f"Ray {ray} on Python {python}" for ray, python in versions)
            cause = f"the cluster at {self.address} runs {theirs}, and this launch {ours}."
            return InputError(cause, "Install the same versions on every machine.", self.origin)
        fix = "Launch on one of its nodes, with its token (~/.ray/auth_token)."
        cause = f"cannot use the cluster at {self.address}: {type(error).__name__}: {first_line}"
        return InputError(cause, fix, self.origin)


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Set variables inside the block only."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name) if value is None else os.environ.update({name: value})


@contextmanager
def embedded_ray(**resources: Any) -> Iterator[None]:
    """Run a Ray that listens on loopback only and ends with the block.

    A Ray that the caller has already connected to is used as it is.
    """
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
    options = {"num_cpus": usable_cpus(), "object_store_memory": OBJECT_STORE_BYTES} | resources
    with stoppable() as stack:
        with uninterrupted():
            stack.enter_context(environment(PRIVATE_SETTINGS | token | _short_folder()))
            stack.enter_context(reaching("127.0.0.1"))
            home = stack.enter_context(private_home())
            with environment(home | stack.enter_context(reaped(home["HOME"]))):
                _connect(stack, "local", include_dashboard=False, **options)
        yield


@contextmanager
def attached_ray(cluster: Cluster) -> Iterator[None]:
    """Join a cluster that this machine is a node of."""
    with stoppable() as stack:
        with uninterrupted():
            stack.enter_context(reaching(cluster.address))
            try:
                _connect(stack, cluster.address)
            except Exception as error:
                raise cluster.refusing(error) from None
        yield


@contextmanager
def reaching(address: str) -> Iterator[None]:
    """Set what Ray reads as it is imported."""
    settings = QUIET_SETTINGS | _auth_mode(address)
    with ExitStack() as stack:
        if address.startswith(("127.", "localhost:", "[::1]")):
            keep_on_loopback(stack)
            settings[NETWORK_SWITCH] = "0"
        stack.enter_context(environment(settings))
        reread_auth_mode()
        yield


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """Yield the variables under which Ray leaves the user's home alone."""
    with tempfile.TemporaryDirectory(prefix="fairsweep-") as home:
        # Without this file in HOME, Ray asks three clouds' metadata services where it is.
        Path(home, BOOTSTRAP_FILE).write_text("provider: {type: local}\n")
        yield {"HOME": home, USER_HOME: str(Path.home())}


def _short_folder() -> dict[str, str]:
    """Keep Ray's sockets out of a temporary folder whose path is too long for them, as SLURM's."""
    named = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR", "")
    if len(os.fsencode(named)) <= LONGEST_RAY_TMPDIR:
        return {}
    for folder in ("/tmp", "/var/tmp", "/dev/shm"):
        if os.access(folder, os.W_OK):
            return {"RAY_TMPDIR": folder}
    fix = f"Set RAY_TMPDIR to a folder whose path has at most {LONGEST_RAY_TMPDIR} characters."
    raise InputError("this path is too long for Ray's sockets.", fix, named)


def _auth_mode(address: str) -> dict[str, str]:
    """Follow this machine's raylet. A driver in another mode is refused, or refuses its cluster."""
    port = f":{address.rpartition(':')[2]} "
    for process in psutil.process_iter() if "RAY_AUTH_MODE" not in os.environ else ():
        with suppress(psutil.Error, KeyError):
            if process.name() == "raylet" and port in " ".join(process.cmdline()):
                return {"RAY_AUTH_MODE": process.environ()["RAY_AUTH_MODE"]}
    return {}


def _connect(stack: ExitStack, address: str, **options: Any) -> None:
    import ray

    # Off the main thread, Ray cannot take over SIGTERM. Its daemons live as long as this thread.
    thread = stack.enter_context(ThreadPoolExecutor(1))
    # If another thread collected one of Tune's references as Ray ends, Ray would exit the process.
    stack.callback(gc.enable if gc.isenabled() else gc.disable)
    stack.callback(ray.shutdown)
    stack.callback(gc.disable)
    thread.submit(ray.init, address, logging_level=logging.ERROR, **options).result()
