"""How numbers, values and metrics are written for a reader."""

import json
import math
from typing import Any

from fairsweep.metrics.catalog import BUILT_IN

UNDEFINED = "–"


def value_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}" if abs(value) < 100 else f"{value:.0f}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def metric_text(metric: str) -> str:
    return BUILT_IN[metric].label if metric in BUILT_IN else metric


def percent(value: float, style: str = ".2f") -> str:
    return UNDEFINED if math.isnan(value) else format(100 * value, style).replace("-", "−")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
