"""What MLflow is told about one run."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from fairsweep.config.layers import flatten
from fairsweep.metrics.catalog import BUILT_IN
from fairsweep.results.bases import AFTER_BASE, BASE
from fairsweep.results.block import AUC, MATCHED, RowKey
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.store.record import Criterion, PointRecord, RunRecord, Suite

LONGEST_KEY, LONGEST_VALUE = 250, 6000
HEADLINE_GAPS = ("f_fpr", "f_meo", "f_oae", "f_dp")
USAGE = ("seconds", "images_per_second", "memory_gb", "gpu_percent", "gpu_memory_gb")

# Values by name and step.
Metrics = dict[tuple[str, int], float]


def is_base(run: RunRecord) -> bool:
    """Say whether a run stands in for a base model that no point of the sweep equals."""
    return run.point.partition("-")[0] == BASE


def run_name(point: PointRecord, run: RunRecord) -> str:
    """Name a run by what the sweep varies, so that lists and legends need no lookup."""
    parts = [
        _text(value) if key == "variant" else f"{key.rpartition('.')[2]}={_text(value, '.4g')}"
        for key, value in point.params.items()
        if key == "variant" or value is not None
    ]
    base = [point.id] if is_base(run) else []
    return " ".join([*base, *parts, f"seed={run.seed}"])[:LONGEST_KEY]


def run_params(point: PointRecord, run: RunRecord, suite: Suite) -> dict[str, str]:
    values = {".".join(path): value for path, value in flatten(point.config)}
    values = {k: v for k, v in values.items() if not (k.startswith("datasets.") and not v)}
    values |= {**point.params, "train_on": suite.train_on, "seed": run.seed}
    if is_base(run):
        values = {key: value for key, value in values.items() if not key.startswith(AFTER_BASE)}
    return {safe_key(key): _text(value)[:LONGEST_VALUE] for key, value in values.items()}


def run_tags(run: RunRecord, suite: Suite) -> dict[str, str]:
    tags = {"point": run.point, "kind": BASE if is_base(run) else "point"}
    tags |= {"data": "synthetic"} if any(d.synthetic for d in suite.datasets.values()) else {}
    return tags | {safe_key(f"dataset.{name}"): d.digest for name, d in suite.datasets.items()}


def curve_metrics(curves: Mapping[str, Sequence[float | None]]) -> Metrics:
    return {
        (safe_key(name), epoch): value
        for name, curve in curves.items()
        for epoch, value in enumerate(curve, 1)
        if value is not None and math.isfinite(value)
    }


def is_usage(name: str) -> bool:
    """Say whether a metric may differ when an epoch is repeated."""
    return name.partition("/")[2] in USAGE


def run_metrics(objectives: Sequence[Criterion], run: Scores) -> Metrics:
    """Return the results. Gaps are at the matched threshold; undefined ones are left out.

    Clean results are `<split>/<metric>` on the training set, and `<split>/<data set>/<metric>`
    on others. Test ladders are `<perturbation>/<data set>/<metric>`, with the level as the step.
    """
    watched = [o for o in objectives if o.threshold and o.attribute and not o.group]
    laddered = [AUC, RowKey(None, None, MATCHED, "fpr")]
    laddered += [RowKey(o.attribute, None, MATCHED, o.metric) for o in watched[:1]]
    found = {}
    for place in run.places():
        dataset, split, perturbation, level = place
        if not level:
            prefix = split if dataset == run.train_on else f"{split}/{dataset}"
            for key in filter(_is_headline, run.keys(place)):
                found[f"{prefix}/{_metric_name(key)}", 0] = place, key
        elif split == "test":
            for key in laddered:
                name = f"{perturbation}/{dataset}/{_metric_name(key)}"
                found |= {(name, 0): (Place(dataset), key), (name, level): (place, key)}
    values = {(safe_key(n), step): run.values(*row).item() for (n, step), row in found.items()}
    return {at: value for at, value in values.items() if not math.isnan(value)}


@lru_cache(maxsize=4096)
def safe_key(text: str) -> str:
    """Spell out the characters that MLflow refuses in a name, keeping different names apart."""
    spelt = re.sub(r"[^\w\-. /]|(?<![^/])[./]|/$", lambda m: f"_{ord(m[0]):x}_", text)
    return spelt[:LONGEST_KEY]


def _is_headline(key: RowKey) -> bool:
    if key.group is not None or key.threshold not in (None, MATCHED):
        return False
    named = ("auc", "video_auc", "fpr", "tpr", "es_auc", *HEADLINE_GAPS)
    return key.metric in named or key.metric not in BUILT_IN


def _metric_name(key: RowKey) -> str:
    return key.metric if key.attribute is None else f"{key.metric}/{key.attribute}"


def _text(value: Any, number_format: str = "") -> str:
    if isinstance(value, float):
        return format(value, number_format).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
