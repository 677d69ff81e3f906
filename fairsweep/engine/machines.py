"""The cluster's machines: which there are, and whether each has what the sweep needs."""

import errno
import pickle
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import ray
from filelock import FileLock
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fairsweep.config.yaml_file import read_yaml
from fairsweep.engine.capacity import Capacity, Shape
from fairsweep.engine.connect import BOOTSTRAP_FILE, Cluster
from fairsweep.engine.worker import node_cache
from fairsweep.errors import InputError
from fairsweep.privacy import without_secrets
from fairsweep.stages.stage import Stage
from fairsweep.store.entries import Store
from fairsweep.store.keys import Key
from fairsweep.store.record import SweepRecord

SECONDS_BETWEEN_LOOKS = 5
SECONDS_FOR_WORKERS_TO_JOIN = 180
IMAGES_CHECKED_PER_SPLIT = 16


@dataclass(frozen=True)
class Requirements:
    """What every node must have. `probe` is an entry that only this launch's store holds."""

    store: str
    probe: Key
    tables: dict[Key, str]
    demos: set[tuple[str, float]]
    demo_cache: Path

    def lacking(self) -> str | None:
        """Return what this node lacks, and what to do about it."""
        from fairsweep.data.demo import ensure_demo
        from fairsweep.data.images import UnreadableImage
        from fairsweep.data.pixels import read_unchanged

        store = Store(self.store, node_cache())
        fix = "Set `store:` to a folder that all nodes share, or to a URL such as s3://bucket/path."
        try:
            if store.header(self.probe) is None:
                return f"does not see the store {self.store}. {fix}"
            store.write(self.probe, {})
        except Exception as error:
            return f"cannot use the store {self.store} ({type(error).__name__}: {error}). {fix}"
        for kind, scale in self.demos:
            # The demo's images are drawn, so a node can make its own.
            with suppress(OSError), FileLock(self.demo_cache / "demo" / "drawing.lock"):
                ensure_demo(kind, scale, self.demo_cache)
        for key, name in self.tables.items():
            table = store.read_table(key)
            rows = table.iloc[:: max(1, len(table) // IMAGES_CHECKED_PER_SPLIT)]
            try:
                for path, digest in zip(rows["path"], rows["digest"], strict=True):
                    read_unchanged(path, digest)
            except (OSError, UnreadableImage) as error:
                return f"lacks the data of {name} ({error}). Put it at that path on every node."
        return None


class Machines:
    """Follows nodes as they join and leave. On a cluster, each is checked when first seen."""

    def __init__(
        self, store: Store, record: SweepRecord, cluster: Cluster | None, say: Callable[[str], None]
    ) -> None:
        self.cluster, self.capacity = cluster, Capacity(is_private=cluster is None)
        driver = ray.get_runtime_context().get_node_id()
        self.places = {"store": store.location, "cache": str(store.cache), "driver": driver}
        self._store, self._record, self._say = store, record, say
        self._probe = f"probe/{uuid.uuid4().hex}"
        self._required: Requirements | None = None
        self._alive: dict[str, Any] = {}
        self.checked: dict[str, float] = {}  # when each node was
        self._last_look = self.last_loss = 0.0
        self._possible = _autoscaled() if cluster else []
        self.refresh(now=True)
        if cluster:
            self._await_workers(cluster.machines)
            cpus, gpus = map(sum, zip(*map(_shape, self._alive.values()), strict=True))
            say(f"Nodes: {len(self._alive)}, with {cpus:g} CPUs and {gpus:g} GPUs.")
            if self._can_grow():
                say(f"The autoscaler starts nodes as they are needed, up to {len(self._possible)}.")

    def close(self) -> None:
        if self._required:
            self._store.remove([self._probe])

    def refresh(self, *, now: bool = False) -> None:
        if not now and time.monotonic() - self._last_look < SECONDS_BETWEEN_LOOKS:
            return
        alive = {node["NodeID"]: node for node in ray.nodes() if node["Alive"]}
        if self.places["driver"] not in alive:
            self._say("Ray has died on this machine. What was computed is in the store.")
            raise ConnectionResetError(errno.ECONNRESET, "", "Ray")
        for lost in self._alive.keys() - alive.keys():
            self.last_loss = time.monotonic()
            self._say(f"Node {_name(self._alive[lost])} has left.")
        self._alive, self._last_look = alive, time.monotonic()
        # Workers that wait for a node are what makes an autoscaler start it.
        self.capacity.update(self._possible if self._can_grow() else self._working())
        if self._required:
            self._check(self._required, alive.keys() - self.checked.keys())

    def require(self, stages: Iterable[Stage]) -> None:
        """Check that every node of a cluster can compute these."""
        if not self.cluster:
            return
        wanted = {rows.table for stage in stages for rows in stage.reads()}
        tables = {
            key: f"{name}/{split}"
            for suite in self._record.suites.values()
            for name, dataset in suite.datasets.items()
            for split, key in dataset.tables.items()
            if key in wanted
        }
        if self._required and tables.keys() <= self._required.tables.keys():
            return
        demos = {
            (dataset["synthetic"], dataset["scale"])
            for point in self._record.points.values()
            for dataset in point.config["datasets"].values()
            if dataset["synthetic"]
        }
        store = self._store
        self._required = Requirements(store.location, self._probe, tables, demos, store.cache)
        store.write(self._probe, {})
        self._check(self._required, self._alive)

    def _working(self) -> list[Shape]:
        return [shape for shape in map(_shape, self._alive.values()) if shape.cpus]

    def _can_grow(self) -> bool:
        return len(self._possible) > len(self._working())

    def _await_workers(self, machines: int) -> None:
        """`ray up` returns before the workers have joined, and they may hold the only GPUs."""
        deadline = time.monotonic() + SECONDS_FOR_WORKERS_TO_JOIN
        if len(self._alive) < machines:
            self._say(f"Waiting for {machines - len(self._alive)} of {machines} machines to join.")
        while len(self._alive) < machines:
            if time.monotonic() > deadline:
                hint = f"They need Ray {ray.__version__}; `ray monitor cluster.yaml` says more."
                self._say(f"Going on without them. {hint}")
                return
            time.sleep(1)
            self.refresh(now=True)

    def _check(self, required: Requirements, nodes: Iterable[str]) -> None:
        version, content = metadata.version("fairsweep"), pickle.dumps(required)

        # Ray sends an inner function as code, so that it runs where fairsweep is missing.
        def lacking() -> str | None:
            found = next((each.version for each in metadata.distributions(name="fairsweep")), None)
            if found != version:
                has = f"fairsweep {found}" if found else "no fairsweep"
                return f"has {has}. Install {version} beside its Ray, as on the driver."
            return pickle.loads(content).lacking()

        ask = ray.remote(num_cpus=0)(lacking).options
        asked = {
            node: ask(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote()
            for node in nodes
            if _shape(self._alive[node]).cpus
        }
        faults = []
        for node, answer in asked.items():
            try:
                fault = ray.get(answer)
            except ray.exceptions.RayTaskError as error:
                fault = f"could not be checked ({error.cause!r})."
            except ray.exceptions.RayError:  # it has left, or will be asked again
                continue
            self.checked[node] = time.monotonic()
            faults += [f"Node {_name(self._alive[node])} {fault}"] if fault else []
        if faults:
            raise InputError("a node cannot run this sweep.", without_secrets("\n  ".join(faults)))


def _autoscaled() -> list[Shape]:
    """Return the nodes that the autoscaler has at its largest, by the file that `ray up` left."""
    file = Path.home() / BOOTSTRAP_FILE
    config = read_yaml(file) if file.is_file() else {}
    most, head = config.get("max_workers", 0), config.get("head_node_type")
    shapes = [
        _shape(kind, "resources")
        for name, kind in config.get("available_node_types", {}).items()
        for _ in range(min(kind.get("max_workers", most), most) + (name == head))
    ]
    return [shape for shape in shapes if shape.cpus]


def _shape(node: dict[str, Any], key: str = "Resources") -> Shape:
    return Shape(*(node.get(key, {}).get(kind, 0) for kind in ("CPU", "GPU")))


def _name(node: dict[str, Any]) -> str:
    return f"{node['NodeManagerAddress']} ({node['NodeManagerHostname']})"
