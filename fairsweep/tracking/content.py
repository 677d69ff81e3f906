"""What MLflow is told about one run."""

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fairsweep.config.layers import flatten
from fairsweep.metrics.catalog import BUILT_IN
from fairsweep.results.bases import BASE
from fairsweep.results.block import RowKey
from fairsweep.results.measurement import Measurement
from fairsweep.store.record import PointRecord, RunRecord, Suite, SweepRecord

LONGEST_KEY, LONGEST_VALUE = 250, 6000
HEADLINE_GAPS = ("f_fpr", "f_meo", "f_oae", "f_dp")


def run_name(point: PointRecord, run: RunRecord) -> str:
    """Name a run by what the sweep varies, so that lists and legends need no lookup."""
    parts = [
        _text(value) if key == "variant" else f"{key.rpartition('.')[2]}={_text(value, '.4g')}"
        for key, value in point.params.items()
        if key == "variant" or value is not None
    ]
    base = [point.id] if point.id.partition("-")[0] == BASE else []
    return " ".join([*base, *parts, f"seed={run.seed}"])[:LONGEST_KEY]


def run_params(point: PointRecord, run: RunRecord, suite: Suite) -> dict[str, str]:
    values = {".".join(path): value for path, value in flatten(point.config)}
    values = {k: v for k, v in values.items() if not (k.startswith("datasets.") and not v)}
    values |= {**point.params, "train_on": suite.train_on, "seed": run.seed}
    return {safe_key(key): _text(value)[:LONGEST_VALUE] for key, value in values.items()}


def run_metrics(
    record: SweepRecord, suite: Suite, measurement: Measurement
) -> Iterator[tuple[str, float, int]]:
    """Yield name, value and step. Gaps are at the matched threshold; undefined ones are left out.

    Clean results are `<split>/<metric>` on the training set, and `<split>/<data set>/<metric>`
    on others. Test ladders are `<perturbation>/<data set>/<metric>`, with the level as the step.
    """
    watched = [o for o in record.objectives if o.threshold and o.attribute and not o.group]
    laddered = [RowKey(None, None, None, "auc"), RowKey(None, None, "matched", "fpr")]
    laddered += [RowKey(o.attribute, None, "matched", o.metric) for o in watched[:1]]
    for number, split in enumerate(suite.splits):
        is_own = split.dataset == suite.train_on
        prefix = split.split if is_own else f"{split.split}/{split.dataset}"
        for key in measurement.layout[number]:
            value = measurement.values[number][0, measurement.layout[number][key]]
            if _is_headline(key) and not math.isnan(value):
                yield safe_key(f"{prefix}/{_metric_name(key)}"), float(value), 0
        if split.split != "test":
            continue
        for key in laddered:
            ladder = measurement.ladder(number, key).tolist()
            steps = {(c.perturbation, 0): ladder[0] for c in split.conditions[1:]}
            steps |= {c[:2]: v for c, v in zip(split.conditions[1:], ladder[1:], strict=True)}
            for (perturbation, level), value in steps.items():
                if not math.isnan(value):
                    name = f"{perturbation}/{split.dataset}/{_metric_name(key)}"
                    yield safe_key(name), value, level


@lru_cache(maxsize=4096)
def safe_key(text: str) -> str:
    """Spell out the characters that MLflow refuses in a name, keeping different names apart."""
    spelt = re.sub(r"[^\w\-. /]|(?<![^/])[./]|/$", lambda m: f"_{ord(m[0]):x}_", text)
    return spelt[:LONGEST_KEY]


def _is_headline(key: RowKey) -> bool:
    if key.group is not None or key.threshold not in (None, "matched"):
        return False
    named = ("auc", "video_auc", "fpr", "tpr", "es_auc", *HEADLINE_GAPS)
    return key.metric in named or key.metric not in BUILT_IN


def _metric_name(key: RowKey) -> str:
    return key.metric if key.attribute is None else f"{key.metric}/{key.attribute}"


def _text(value: Any, number_format: str = "") -> str:
    if isinstance(value, float):
        return format(value, number_format).removesuffix(".0")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
