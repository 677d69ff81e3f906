"""How keys, values, metrics and methods are written for a reader."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairsweep.display.text import metric_text, value_text
from fairsweep.results.block import RowKey
from fairsweep.results.places import Place

SHORT_KEYS = {
    "align.lambda": "λ",
    "align.epsilon": "ε",
    "decouple.ratio": "ratio",
    "decouple.iterations": "iterations",
    "prune.rate": "rate",
    "train.groups": "groups",
    "train.pg_fdd.lambda": "PG-FDD's λ",
}
METHOD_NAMES = {
    "dag_fdd": "DAG-FDD",
    "daw_fdd": "DAW-FDD",
    "pg_fdd": "PG-FDD",
    "fair_adapter": "FairAdapter",
    "group_dro": "GroupDRO",
}
BASE = "Base model"


def settings_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{SHORT_KEYS.get(k, k)} = {value_text(v)}" for k, v in values.items())


def row_text(key: RowKey) -> str:
    scope = ", ".join(filter(None, (key.attribute, key.group)))
    return f"{metric_text(key.metric)} ({scope})" if scope else metric_text(key.metric)


def places_text(places: Sequence[Place]) -> str:
    """Name one place, or the worst of several conditions of one split."""
    dataset, split, perturbation, level = places[0]
    if len(places) == 1:
        return f"{dataset}/{split}" + (f", {perturbation} {level}" if level else "")
    return f"{dataset}/{split}, " + (f"worst level of {perturbation}" if level else "worst damage")


def method_text(config: Mapping[str, Any], *, base: bool = False) -> str:
    """Name what a config does to a plain detector; with `base`, only how it is first trained."""
    method, detector = config["train"]["method"], config["model"]["detector"]
    parts = [] if detector in (None, "plain") else [detector]
    parts += [] if method == "erm" else [METHOD_NAMES.get(method, method)]
    if not base and config["decouple"]["iterations"]:
        steps = {"SFD": config["decouple"]["ratio"], "GDA": config["align"]["lambda"]}
        parts += [name for name, strength in steps.items() if strength] or ["Refit"]
    parts += ["BPFA"] if not base and config["prune"]["rate"] else []
    return "+".join(parts) or BASE
