"""Measuring a run again in float32, in which its export runs, if it was scored otherwise."""

from collections.abc import Sequence

from fairsweep.results.sweep import SweepResults
from fairsweep.stages.node import Node
from fairsweep.store.entries import Header, MissingEntry, Store
from fairsweep.store.keys import Key, digest_of, key_of, output_key, stage_of
from fairsweep.store.record import RunRecord

FLOAT32 = "float32"


def scored_in(results: SweepResults, run: RunRecord) -> str | None:
    """Return the precision of a run's scores. Format 1 did not note what `auto` chose."""
    splits = results.suite(run).splits
    keys = (output_key(run.outputs, c.view) for split in splits for c in split.conditions)
    noted = {h and h.info.get("precision") for h in results.store.headers(keys).values()}
    asked = results.points[run.point].config["model"]["precision"]
    return FLOAT32 if noted == {FLOAT32} else None if asked == "auto" else asked


def in_float32(results: SweepResults, run: RunRecord) -> tuple[RunRecord, Sequence[Node]]:
    """Return a stand-in for the run, and the nodes that give it its scores and rows."""
    store, suite, point = results.store, results.suite(run), results.points[run.point]
    stage, outputs = stage_of(run.outputs), key_of(stage_of(run.outputs), [run.outputs, FLOAT32])
    job = {"plugins": point.plugins, "resources": {"gpus": "auto", "cpus": "auto"}}
    nodes = {}
    for split in suite.splits:
        for condition in split.conditions:
            inputs = _header(store, output_key(run.outputs, condition.view)).inputs
            key = output_key(outputs, condition.view)
            nodes[key] = Node(
                stage,
                key,
                inputs | {"precision": FLOAT32},
                job | {"table": split.table, "encoded": None},
                origin=inputs["weights"],
                pack=split.table,
                bundle=inputs["weights"],
            )
    inputs = _header(store, run.measure).inputs | {"outputs": outputs}
    key = key_of("measure", [outputs, run.head, digest_of(inputs["evaluation"])])
    job |= {"suite": suite.model_dump(mode="json")}
    nodes[key] = Node("measure", key, inputs, job, needs=tuple(nodes), origin=run.weights)
    return run.model_copy(update={"outputs": outputs, "measure": key}), list(nodes.values())


def _header(store: Store, key: Key) -> Header:
    if header := store.header(key):
        return header
    raise MissingEntry(key)
