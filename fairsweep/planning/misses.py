"""Why a stage is not in the store: what differs from the nearest one that is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fairsweep.config.layers import flatten
from fairsweep.stages.stage import Gate, Stage
from fairsweep.store.entries import Store

MOST_COMPARED = 2_000
MOST_EXPLAINED = 20


def explain(missing: Sequence[Stage], store: Store) -> list[dict[str, Any]]:
    """Explain the topmost missing stages; the rest are missing because of those."""
    lacking = {stage.key for stage in missing}
    topmost = defaultdict(list)
    for stage in missing:
        if not isinstance(stage, Gate) and lacking.isdisjoint(stage.needs):
            topmost[stage.name].append(stage)
    reasons: list[dict[str, Any]] = []
    for name, stages in topmost.items():
        headers = store.headers(sorted(store.sizes(name))[:MOST_COMPARED]).values()
        stored = [dict(flatten(header.inputs)) for header in headers if header]
        for stage in stages[:MOST_EXPLAINED]:
            wanted = dict(flatten(stage.inputs.dump()))
            nearest = min((_differences(each, wanted) for each in stored), key=len, default=None)
            reasons.append({"stage": name, "key": stage.key, "differs": nearest})
    return reasons


def _differences(stored: dict[Any, Any], wanted: dict[Any, Any]) -> dict[str, Any]:
    return {
        ".".join(path): {"stored": stored.get(path), "wanted": wanted.get(path)}
        for path in wanted | stored
        if stored.get(path) != wanted.get(path)
    }
