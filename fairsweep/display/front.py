"""A sweep's fronts as text that fits the terminal."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import starmap
from typing import Any

import numpy as np

from fairsweep.display.table import Column, Table
from fairsweep.display.terminal import console, print_table
from fairsweep.display.text import mean_text, percent, value_text
from fairsweep.results.bases import shared_params
from fairsweep.results.front import Standing
from fairsweep.results.hypervolume import hypervolume, reference_point
from fairsweep.results.pick import fronts_of
from fairsweep.results.sweep import SweepResults

MOST_POINTS, MOST_BASES = 12, 3
WIDEST_PROSE = 100
SPLITS = ("val", "test")


class FrontTable:
    def __init__(self, results: SweepResults, rule: str | None = None) -> None:
        self._results, self._objectives = results, results.record.objectives
        self._rule, self._fronts = rule, fronts_of(results, rule)
        self._points = [point for front in self._fronts for point in front.rivals]
        self._swept = [point.params for point in results.record.points.values()]
        self._constant = shared_params(self._swept)
        self._shows_fpr = any(o.threshold and o.attribute for o in self._objectives)
        keys = dict.fromkeys(key for point in self._points for key in point.params)
        self._short = _short_names(list(keys))

    def print(self, *, show_all: bool = False) -> None:
        headings = [*self._headings(), *["FPR"] * self._shows_fpr]
        numbers = [Column(split, heading) for split in SPLITS for heading in headings]
        heads: list[str | Column] = ["point", *numbers, Column("", "settings", is_text=True)]
        for each in self._fronts:
            points, front, chosen = each.rivals, each.members, each.chosen
            title = f"The front of {each.train_on}" if self._fronts[1:] else "The front"
            swept = [point for point in points if point.point not in self._results.bases]
            bases = sum(point.point in self._results.bases for point in front)
            size = f"{len(front) - bases:,} of {len(swept):,} points"
            size += {0: "", 1: ", and the base model"}.get(bases, f", and {bases} base models")
            _print_prose(f"{title}, chosen on validation: {size}.")
            shown = front if show_all else _thinned(front, chosen)
            lines = [
                self._line(p, p is chosen) for p in (*shown, *self._bases(front or points, shown))
            ]
            print_table(Table.of(heads, lines), whole=True)
            picked = [f"* {self._rule} picks {chosen.point}."] if chosen else []
            _print_prose(*self._remarks(swept, front, len(shown)), *picked, "")
        _print_prose(self._legend())

    def _line(self, point: Standing, is_chosen: bool) -> list[str]:
        cells = []
        for values, fpr in zip((point.val, point.test), point.fpr.T, strict=True):
            cells += [*starmap(mean_text, values.T), *[mean_text(fpr.mean())] * self._shows_fpr]
        is_base = self._results.base_id(point.point) == point.point not in self._results.bases
        settings = f"{self._params(point.params)} {'(base)' * is_base}".strip()
        return ["*" * is_chosen + point.point, *cells, settings]

    def _bases(self, points: Sequence[Standing], shown: Sequence[Standing]) -> list[Standing]:
        """Return the points' unmodified models, unless they are shown already."""
        wanted = {self._results.base_id(point.point) for point in points}
        wanted -= {point.point for point in shown}
        bases = [p for p in self._points if p.point in wanted and not np.isnan(p.val).all()]
        return bases[:MOST_BASES]

    def _params(self, params: Mapping[str, Any]) -> str:
        return " ".join(
            value_text(value) if key == "variant" else f"{self._short[key]}={value_text(value)}"
            for key, value in params.items()
            if key not in self._constant and ("variant" not in params or self._is_free(key))
        )

    def _is_free(self, key: str) -> bool:
        """Say whether a key tells more than the variant's name does."""
        seen: dict[str, Any] = {}
        return key == "variant" or any(
            seen.setdefault(p["variant"], p.get(key)) != p.get(key) for p in self._swept
        )

    def _headings(self) -> list[str]:
        names = [objective.label.partition(" (")[0] for objective in self._objectives]
        return [f"{n}#{i}" if names.count(n) > 1 else n for i, n in enumerate(names, 1)]

    def _remarks(
        self, points: Sequence[Standing], front: Sequence[Standing], shown: int
    ) -> Iterator[str]:
        if shown < len(front):
            yield f"{shown} points along it are shown; `fairsweep front --all` shows all."
        volumes = [hypervolume(front, self._objectives, split) for split in SPLITS]
        if front and not math.isnan(volumes[0]):
            val, test = ("–" if math.isnan(volume) else f"{volume:.4f}" for volume in volumes)
            corner = zip(self._headings(), reference_point(self._objectives), strict=True)
            origin = ", ".join(f"{name} {percent(value, 'g')}" for name, value in corner)
            yield f"Hypervolume {val} on val and {test} on test, from {origin}."
        flawed = defaultdict(list)
        # The point that misses the constraints by least is the one to know about.
        for point in sorted(points, key=lambda p: np.nansum(p.violations.clip(min=0))):
            if point.flaw:
                kind, _, detail = point.flaw.partition(": ")
                flawed[kind].append(f"{point.point}: {detail}")
        for kind, examples in flawed.items():
            yield f"{len(examples):,} kept off because {kind} ({examples[0]})."

    def _legend(self) -> str:
        seeds = max((len(point.val) for point in self._points), default=1)
        parts = [f"Percent, mean ±sd over {seeds} seeds." if seeds > 1 else "Percent, one seed."]
        for heading, objective in zip(self._headings(), self._objectives, strict=True):
            if heading != objective.label:
                details = objective.label.partition(" (")[2].removesuffix(")")
                parts.append(f"{heading}: {details or 'clean, pooled'}.")
        return " ".join([*parts, *["FPR: pooled."] * self._shows_fpr, "base: unmodified."])


def _print_prose(*paragraphs: str) -> None:
    for text in paragraphs:
        print(textwrap.fill(text, min(console().width, WIDEST_PROSE), break_on_hyphens=False))


def _thinned(front: Sequence[Standing], chosen: Standing | None) -> list[Standing]:
    kept = set(np.linspace(0, len(front) - 1, MOST_POINTS).round().astype(int).tolist())
    return [point for number, point in enumerate(front) if number in kept or point is chosen]


def _short_names(keys: Sequence[str]) -> dict[str, str]:
    ends = [key.rpartition(".")[2] for key in keys]
    return {key: end if ends.count(end) == 1 else key for key, end in zip(keys, ends, strict=True)}
