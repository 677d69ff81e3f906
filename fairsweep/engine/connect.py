"""Starting a private Ray on this machine, or joining a cluster."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from fairsweep.engine.grant import granted_cpus
from fairsweep.engine.locate import Cluster
from fairsweep.engine.reaper import reaped
from fairsweep.engine.signals import stoppable, uninterrupted
from fairsweep.privacy import stay_offline

USER_HOME = "FAIRSWEEP_USER_HOME"
# Results travel through the store, so Ray's own object store holds next to nothing.
OBJECT_STORE_BYTES = 100_000_000
# Ray would run its workers at nice 15, behind every other program on the machine.
SYSTEM_CONFIG = {"enable_metrics_collection": False, "worker_niceness": 0}
# Ray would answer SIGTERM with a native stack trace.
QUIET_ON_SIGTERM = {"RAY_DISABLE_FAILURE_SIGNAL_HANDLER": "1"}
# Ray reads its token once in a process, so every launch from this one must use the same.
_TOKEN = secrets.token_hex(32)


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
    with _until_the_end() as stack:
        if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
            with uninterrupted():
                _start(stack, {"num_cpus": granted_cpus()} | resources)
        yield


@contextmanager
def attached_ray(cluster: Cluster) -> Iterator[None]:
    """Join a cluster that this machine is a node of."""
    with _until_the_end() as stack:
        try:
            with uninterrupted():
                _connect(stack, cluster.address, cluster.is_on_loopback)
        except Exception as error:
            raise cluster.refusing(error) from None
        yield


@contextmanager
def _until_the_end() -> Iterator[ExitStack]:
    stack = ExitStack()
    with stoppable():
        try:
            yield stack
        finally:
            with uninterrupted():
                stack.close()


def _start(stack: ExitStack, resources: dict[str, Any]) -> None:
    stay_offline()
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
    stack.enter_context(environment(token | QUIET_ON_SIGTERM))
    stack.enter_context(on_loopback())
    from ray._private.node import Node

    home = stack.enter_context(private_home())
    # Nobody looks at this Ray's dashboard and it cannot scale; each costs seconds to start.
    with (
        environment(home | stack.enter_context(reaped(home["HOME"]))),
        _replaced(Node, "start_api_server", lambda *_, **__: None),
        _replaced(Node, "start_monitor", lambda *_: None),
    ):
        options = {"object_store_memory": OBJECT_STORE_BYTES, "_system_config": dict(SYSTEM_CONFIG)}
        _connect(stack, "local", True, include_dashboard=False, **options, **resources)


def _connect(stack: ExitStack, address: str, is_on_loopback: bool, **options: Any) -> None:
    stay_offline()
    stack.enter_context(environment(QUIET_ON_SIGTERM))
    stack.enter_context(on_loopback(is_on_loopback))
    import ray

    # Off the main thread, Ray cannot take over SIGTERM. Its daemons live as long as this thread.
    thread = stack.enter_context(ThreadPoolExecutor(1))
    stack.callback(ray.shutdown)
    thread.submit(ray.init, address, logging_level=logging.ERROR, **options).result()


@contextmanager
def on_loopback(wanted: bool = True) -> Iterator[None]:
    """Keep Ray from trading 127.0.0.1 for this machine's address on the network."""
    if not wanted:
        yield
        return
    # Despite its name, this switch means loopback on any system. The constant that Ray makes of
    # it is set too, in case the caller imported Ray first.
    with environment({"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}):
        from ray._private import ray_constants

        with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """Yield the variables under which Ray leaves the user's home alone."""
    with tempfile.TemporaryDirectory(prefix="fairsweep-") as home:
        # Without this file in HOME, Ray asks three clouds' metadata services where it is.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield {"HOME": home, USER_HOME: str(Path.home())}


@contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)
