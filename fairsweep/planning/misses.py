"""Why a stage is not in the store: what differs from the nearest one that is."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fairsweep.config.layers import flatten
from fairsweep.stages.node import GATE, Node
from fairsweep.store.entries import Store

MOST_COMPARED = 2_000
MOST_EXPLAINED = 20


def explain(missing: Sequence[Node], store: Store) -> list[dict[str, Any]]:
    """Explain the topmost missing nodes; the rest are missing because of those."""
    lacking = {node.key for node in missing}
    topmost = defaultdict(list)
    for node in missing:
        if node.stage != GATE and lacking.isdisjoint(node.needs):
            topmost[node.stage].append(node)
    reasons: list[dict[str, Any]] = []
    for stage, nodes in topmost.items():
        headers = store.headers(sorted(store.sizes(stage))[:MOST_COMPARED]).values()
        stored = [dict(flatten(header.inputs)) for header in headers if header]
        for node in nodes[:MOST_EXPLAINED]:
            wanted = dict(flatten(node.inputs))
            nearest = min((_differences(each, wanted) for each in stored), key=len, default=None)
            reasons.append({"stage": stage, "key": node.key, "differs": nearest})
    return reasons


def _differences(stored: dict[Any, Any], wanted: dict[Any, Any]) -> dict[str, Any]:
    return {
        ".".join(path): {"stored": stored.get(path), "wanted": wanted.get(path)}
        for path in wanted | stored
        if stored.get(path) != wanted.get(path)
    }
