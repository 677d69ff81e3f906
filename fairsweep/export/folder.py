"""Writing a run's folder, and the index of all folders."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy

from fairsweep.data.provenance import UNKNOWN, write_seen
from fairsweep.data.tables import write_csv
from fairsweep.export.card import model_card
from fairsweep.export.description import CARD, PLUGIN, Description
from fairsweep.export.destination import DESCRIPTION, WEIGHTS, Destination
from fairsweep.results.measurement import stored_weights
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import RunRecord

INDEX_JSON, INDEX_CSV = "index.json", "index.csv"
INDEXED = ("sweep", "point", "seed", "params", "train_on", "objectives", "val", "test", "threshold")


def folder_name(run: RunRecord) -> str:
    return f"{run.point}-seed{run.seed}"


def write_model(results: SweepResults, run: RunRecord, about: Description, into: Path) -> None:
    """Write the weights, `model.json` and the card into a new folder."""
    into.mkdir()
    if about.plugin:
        (into / PLUGIN).write_bytes(results.store.read_bytes(f"plugin/{about.plugin}"))
    state = dict(stored_weights(results.store, run.weights, run.head).arrays)
    if "head.weight" in state:
        # So that code which knows nothing of the mask gives the same scores.
        state["head.weight"] = np.where(state["mask"] == 0, 0, state["head.weight"])
    content = safetensors.numpy.save(state, {"spec": json.dumps(about.spec.dump())})
    (into / WEIGHTS).write_bytes(content)
    _write_seen(results, run, into)
    (into / DESCRIPTION).write_text(about.model_dump_json(indent=2), encoding="utf-8")
    (into / CARD).write_text(model_card(about, StoredScores(results, [run])), encoding="utf-8")


def _write_seen(results: SweepResults, run: RunRecord, into: Path) -> None:
    point, suite = results.points[run.point], results.suite(run)
    tables = suite.datasets[suite.train_on].tables
    splits = ("train", "val") if point.reads_training_rows else ("val",)
    rows = [results.table(tables[split]) for split in splits]
    if point.is_from_checkpoint and not point.seen_before:  # format 1 kept no note of it
        rows.append(pd.DataFrame({"split": [UNKNOWN]}))
    write_seen(
        into, rows, results.store.read_bytes(point.seen_before) if point.seen_before else None
    )


def write_index(
    destination: Destination, sweep: str, front: Collection[str]
) -> list[dict[str, Any]]:
    """List every model folder, earlier exports' too. `on_front` is null for another sweep's."""
    entries = []
    for file in filter(destination.is_ours, sorted(destination.folder.glob(f"*/{DESCRIPTION}"))):
        about = json.loads(file.read_bytes())
        on_front = about["point"] in front if about["sweep"] == sweep else None
        listed = {name: about[name] for name in INDEXED}
        entries.append({"folder": file.parent.name, **listed, "on_front": on_front})
    with destination.staging() as staged:
        (staged / INDEX_JSON).write_text(json.dumps(entries, indent=2), encoding="utf-8")
        write_csv(pd.DataFrame(map(_flat, entries)), staged / INDEX_CSV)
    return entries


def _flat(entry: dict[str, Any]) -> dict[str, Any]:
    row = {name: value for name, value in entry.items() if not isinstance(value, list | dict)}
    for split in ("val", "test"):
        labels = (f"{split} {label}" for label in entry["objectives"])
        row |= zip(labels, entry[split], strict=True)
    return row | entry["params"]
