"""One sweep's axes and the points chosen from it. Only validation rows decide."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any

import numpy as np

from fairsweep.config.points import VARIANT
from fairsweep.display.text import value_text
from fairsweep.errors import InputError
from fairsweep.report.aim import Aim, aim_of
from fairsweep.report.contenders import Trained, provenance_of
from fairsweep.report.names import method_text, settings_text
from fairsweep.results.block import AUC
from fairsweep.results.pick import find_fronts
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import RunRecord

PRUNING, BACKBONE = "prune.rate", "model.backbone"
# These change what is measured, so their values are never rivals: each gets tables of its own.
MEASURING = ("train_on", "datasets.", "evaluate.")


@dataclass(frozen=True)
class Choice:
    """The point to take from one front. With no sound point, `front` is empty.

    `rivals` are the sweep's own points. Their base models compete too, so `front` may hold others.
    """

    rivals: list[Trained]
    front: list[Trained]
    point: Trained
    baseline: Trained


@dataclass(frozen=True)
class Family:
    """Points that differ only along numeric axes. `best` stands for them in comparisons."""

    points: list[Trained]
    best: Trained

    def slice(self, free: Collection[str], axes: Iterable[str]) -> list[Trained] | None:
        """Return the points that equal `best` on the other axes; None if they are no grid."""
        held = {axis: self.best.point.params.get(axis) for axis in axes if axis not in free}
        kept = [p for p in self.points if all(p.point.params.get(k) == v for k, v in held.items())]

        def taken(points: list[Trained]) -> set[tuple[str, Any]]:
            return {(axis, p.point.params.get(axis)) for p in points for axis in free}

        return kept if taken(kept) == taken(self.points) else None


class Swept:
    """A sweep's finished points, its axes, and what validation chooses from them."""

    def __init__(self, results: SweepResults, rule: str) -> None:
        self.results, self.name, self._rule = results, results.record.name, rule
        self.objectives = results.record.objectives
        self.points = self._finished(results.runs_by_point.values())
        self.unfinished = len(results.record.runs) - sum(point.seeds for point in self.points)
        if not self.points:
            cause = f"no run of sweep {self.name} has finished."
            raise InputError(cause, "Launch it again; `fairsweep debug` shows why a run fails.")
        self.axes = _varying(self.points)
        self._usual_backbone = mode(point.backbone for point in self.points)
        self.numeric = [axis for axis in self.axes if self._is_tuned(axis)]
        for point in self.points:
            point.label = self._label(point)
        self._bases = self._finished(results.bases.values())
        self._by_id = {point.point.id: point for point in (*self.points, *self._bases)}
        for point in self.points:
            base = self.base_of(point)
            base.label = base.label or self._base_label(point)
        is_shared = all(objective.dataset for objective in self.objectives)
        rivals = _grouped(self.points, lambda point: is_shared or point.train_on)
        self.choices = list(map(self._choice, rivals))
        self.families = [
            Family(kin, next((c.point for c in self.choices if c.point in kin), self._best(kin)))
            for kin in _grouped(self.points, self._kinship)
        ]

    def title(self, choice: Choice) -> str:
        if len(self.choices) == 1:
            return self.name
        return f"{self.name}, {provenance_of(choice.rivals)}"

    def family_text(self, family: Family, free: Collection[str] | None = None) -> str:
        """Name a family by its best, less the `free` axes; by default, less all numeric ones."""
        label = self._label(family.best, without=free or self.numeric)
        return f"{label} on {family.best.backbone}" if BACKBONE in self.axes else label

    def aim(self, contender: Scores) -> Aim | None:
        return aim_of(self.objectives, contender)

    def base_of(self, point: Trained) -> Trained:
        """Return the point's base model: one of the sweep's own points, if one is just that."""
        return self._by_id.get(self.results.base_id(point.point.id), point)

    def backbone_of(self, point: Trained) -> str | None:
        """Return the backbone in whose tables the point stands.

        A variant that brings its own, as FairAdapter brings CLIP, stands with the other variants.
        """
        return point.backbone if BACKBONE in self.axes else self._usual_backbone

    def _finished(self, points: Iterable[Sequence[RunRecord]]) -> list[Trained]:
        header = self.results.store.header
        done = ([run for run in runs if not run.failure and header(run.measure)] for runs in points)
        return [Trained(self.results, runs) for runs in done if runs]

    def _is_tuned(self, axis: str) -> bool:
        values = (point.point.params.get(axis) for point in self.points)
        return not axis.startswith(MEASURING) and all(type(v) in (int, float) for v in values)

    def _kinship(self, point: Trained) -> str:
        params = point.point.params
        fixed = [params.get(axis) for axis in (VARIANT, *self.axes) if axis not in self.numeric]
        return value_text([*fixed, bool(params.get(PRUNING))])

    def _shown(self, point: Trained) -> dict[str, Any]:
        """Return the point's place on the axes, less those that tables name in their titles."""
        params = point.point.params
        idle = (*MEASURING, BACKBONE, *(() if params.get(PRUNING) else (PRUNING,)))
        if not point.point.config["decouple"]["iterations"]:
            idle += ("align.", "decouple.")
        return {axis: params.get(axis) for axis in self.axes if not axis.startswith(idle)}

    def _label(self, point: Trained, without: Collection[str] = ()) -> str:
        shown, variant = self._shown(point), point.point.params.get(VARIANT)
        name = variant and (f"{variant}+BPFA" if PRUNING in shown else variant)
        shown = {axis: value for axis, value in shown.items() if axis not in without}
        label = _with_settings(name or method_text(point.point.config), shown)
        is_guest = point.backbone and point.backbone != self.backbone_of(point)
        return f"{label} on {point.backbone}" if is_guest else label

    def _base_label(self, point: Trained) -> str:
        def of_training(keys: Iterable[str]) -> list[str]:
            return [k for k in keys if k.startswith(("model.", "train.")) and k != "train.groups"]

        params, shown = point.point.params, self._shown(point)
        name = method_text(point.point.config, base=True)
        if set(of_training(params)) - set(self.axes) and VARIANT in params:
            name = f"{params[VARIANT]}'s base"
        return _with_settings(name, {key: shown[key] for key in of_training(shown)})

    def _ranked(self, points: Sequence[Trained]) -> tuple[list[Trained], Trained | None]:
        """Return the front of points that are all rivals, and the one that the rule chooses."""
        (front,) = find_fronts((point.standing for point in points), self.objectives, self._rule)
        members = [self._by_id[each.point] for each in front.members]
        return members, self._by_id[front.chosen.point] if front.chosen else None

    def _best(self, points: Sequence[Trained]) -> Trained:
        return self._ranked(points)[1] or max(points, key=_validation_auc)

    def _choice(self, rivals: list[Trained]) -> Choice:
        own = set(map(self.base_of, rivals))
        field = [*rivals, *(base for base in self._bases if base in own)]
        front, chosen = self._ranked(field)
        point = chosen or max(rivals, key=_validation_auc)
        plain = [p for p in rivals if p.suite is point.suite and _is_plain(p)]
        plain.sort(key=lambda other: other.backbone != point.backbone)
        baseline = self.base_of(point if _is_plain(point) or not plain else plain[0])
        baseline = point if baseline.models == point.models else baseline
        # With no method to set against plain training, the rival is the most accurate other model.
        if baseline is point and len(plain) in (0, len(rivals)):
            others = [other for other in front if self.base_of(other) is not point]
            baseline = max([point, *others], key=_validation_auc)
        return Choice(rivals, front, point, baseline)


def _varying(points: Sequence[Trained]) -> list[str]:
    """Return the keys that vary within a variant, which are the grid's and the search's."""
    seen = defaultdict(set)
    for point in points:
        for key, value in point.point.params.items():
            seen[point.point.params.get(VARIANT), key].add(repr(value))
    return list(dict.fromkeys(key for (_, key), values in seen.items() if len(values) > 1))


def _grouped(points: Iterable[Trained], key: Callable[[Trained], Any]) -> list[list[Trained]]:
    groups = defaultdict(list)
    for point in points:
        groups[key(point)].append(point)
    return list(groups.values())


def _with_settings(name: str, values: dict[str, Any]) -> str:
    return f"{name} ({settings_text(values)})" if values else name


def _is_plain(point: Trained) -> bool:
    train = point.point.config["train"]
    return train["method"] == "erm" and train["sampler"] != "balanced"


def _validation_auc(point: Trained) -> float:
    return float(np.nan_to_num(point.mean(Place(point.train_on, "val"), AUC)))
