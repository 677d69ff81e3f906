"""How numbers, values and metrics are written for a reader."""

import json
import math
from typing import Any

import numpy as np

from fairsweep.metrics.catalog import BUILT_IN

UNDEFINED = "–"


def value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def metric_text(metric: str) -> str:
    return BUILT_IN[metric].label if metric in BUILT_IN else metric


def percent(value: float | None, style: str = ".2f") -> str:
    if value is None or math.isnan(value):
        return UNDEFINED
    return format(100 * value, style).replace("-", "−")


def mean_text(*values: float | None) -> str:
    """Write one run's value, or the mean ±sd over seeds, which is undefined if one of them is."""
    seeds = np.array(values, dtype=float)
    text = percent(seeds.mean(), ".1f")
    has_spread = len(seeds) > 1 and text != UNDEFINED
    return f"{text} ±{percent(seeds.std(ddof=1), '.1f')}" if has_spread else text


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
