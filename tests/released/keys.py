"""Sweeps that between them use every stage, method and detector, and the keys that they plan."""

import json
from pathlib import Path

import safetensors.numpy

from fairsweep.planning.plan import prepare
from fairsweep.store.workspace import Workspace

METHODS = ("erm", "group_dro", "dag_fdd", "daw_fdd", "pg_fdd", "fair_adapter")
ITERATED = {"decouple.iterations": 2}
FULL = ITERATED | {"align.scope": "full"}
VARIANTS = {
    **{name: {"train.method": name} for name in METHODS},
    **{name: {"model.detector": name} for name in ("ucf", "core", "f3net", "spsl")},
    "full": FULL,
    "full with SAM": FULL | {"train.method": "pg_fdd"},
    "unaligned": ITERATED | {"align.lambda": 0, "decouple.ratio": 0},
    "pruned head": ITERATED | {"prune.rate": 0.01, "align.sampler": "balanced"},
    "pruned": {"prune": {"rate": 0.1, "calibrate_on": "train", "groups": "gender"}},
    "augmented": {"train": {"augment": True, "optimizer": "sgd", "accumulate": 2, "sam": True}},
    "frozen": ITERATED | {"model": {"pretrained": "trunk.safetensors", "freeze": "all"}},
    "checkpoint": ITERATED | {"model.checkpoint": "weights.safetensors", "train.epochs": 0},
    "bfloat16": {"model.precision": "bfloat16", "evaluate.perturbations": ["IC", "GB", "BWN"]},
}


def planned_keys(folder: Path):
    """Return each variant's point id and the key of its rows, which covers all keys upstream."""
    (export,) = folder.glob("exports/*/model.safetensors")
    (folder / "weights.safetensors").write_bytes(export.read_bytes())
    weights = safetensors.numpy.load_file(export).items()
    trunk = {name.removeprefix("trunk."): v for name, v in weights if name.startswith("trunk.")}
    safetensors.numpy.save_file(trunk, folder / "trunk.safetensors")
    file = folder / "keys.yaml"
    file.write_text(json.dumps({"config": "tiny.yaml", "variants": VARIANTS, "seeds": [1]}))
    sweep, plan = prepare(file, None, (), None, None, False, Workspace(folder / "workspace"))
    runs = plan.add(sweep.points(), sweep.spec.seeds)
    return {
        plan.record.points[run.point].params["variant"]: [run.point, run.measure] for run in runs
    }
