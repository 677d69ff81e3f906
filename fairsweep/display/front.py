"""A sweep's fronts as text that fits the terminal."""

import json
import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fairsweep.display.terminal import console
from fairsweep.results.bases import shared_params
from fairsweep.results.front import Standing, Values, spread
from fairsweep.results.hypervolume import hypervolume, reference_point
from fairsweep.results.pick import fronts_of
from fairsweep.results.sweep import SweepResults

MOST_POINTS, MOST_BASES = 12, 3
WIDEST_PROSE = 100
SPLITS = ("val", "test")


class Row(NamedTuple):
    """`cells` holds each split's cells."""

    name: str
    cells: Sequence[Sequence[str]]
    remark: str = ""


class FrontTable:
    def __init__(self, results: SweepResults, rule: str | None) -> None:
        self._results, self._objectives = results, results.record.objectives
        self._width = console().width
        self._rule, self._fronts = rule, fronts_of(results, rule)
        self._points = [point for front in self._fronts for point in front.rivals]
        self._swept = [point.params for point in results.record.points.values()]
        self._constant = shared_params(self._swept)
        self._shows_fpr = any(o.threshold and o.attribute for o in self._objectives)
        keys = dict.fromkeys(key for point in self._points for key in point.params)
        self._short = _short_names(list(keys))

    def lines(self, *, show_all: bool) -> Iterator[str]:
        for each in self._fronts:
            points, front, chosen = each.rivals, each.members, each.chosen
            title = f"The front of {each.train_on}" if self._fronts[1:] else "The front"
            swept = [point for point in points if point.point not in self._results.bases]
            bases = sum(point.point in self._results.bases for point in front)
            size = f"{len(front) - bases:,} of {len(swept):,} points"
            size += {0: "", 1: ", and the base model"}.get(bases, f", and {bases} base models")
            yield f"{title}, chosen on validation: {size}."
            shown = front if show_all else _thinned(front, chosen)
            rows = [self._row(point, "*" * (point is chosen) + point.point) for point in shown]
            if rows := rows + self._base_rows(front or points, shown):
                yield from self._table(rows)
            for text in self._remarks(swept, front, len(shown)):
                yield from self._wrapped(text)
            if chosen:
                yield from self._wrapped(f"* {self._rule} picks {chosen.point}.")
            yield ""
        yield from self._wrapped(self._legend())

    def _row(self, point: Standing, name: str) -> Row:
        cells = [
            [*_means(values), *([_percent(fpr.mean())] if self._shows_fpr else [])]
            for values, fpr in zip((point.val, point.test), point.fpr.T, strict=True)
        ]
        is_base = self._results.base_id(point.point) == point.point not in self._results.bases
        return Row(name, cells, f"{self._params(point.params)} {'(base)' * is_base}".strip())

    def _base_rows(self, points: Sequence[Standing], shown: Sequence[Standing]) -> list[Row]:
        """Return the points' unmodified models, unless they are shown already."""
        wanted = {self._results.base_id(point.point) for point in points}
        wanted -= {point.point for point in shown}
        bases = [p for p in self._points if p.point in wanted and not np.isnan(p.val).all()]
        return [self._row(base, base.point) for base in bases[:MOST_BASES]]

    def _params(self, params: Mapping[str, Any]) -> str:
        return " ".join(
            _text(value) if key == "variant" else f"{self._short[key]}={_text(value)}"
            for key, value in params.items()
            if key not in self._constant and ("variant" not in params or self._is_free(key))
        )

    def _is_free(self, key: str) -> bool:
        """Say whether a key tells more than the variant's name does."""
        seen: dict[str, Any] = {}
        return key == "variant" or any(
            seen.setdefault(p["variant"], p.get(key)) != p.get(key) for p in self._swept
        )

    def _table(self, rows: Sequence[Row]) -> Iterator[str]:
        """Put test beside validation and the parameters last; each goes below if it must."""
        header = Row("point", [[*self._headings(), *["FPR"] * self._shows_fpr]] * 2)
        rows = [header, *rows]
        first = max(len(row.name) for row in rows)
        widths = [
            max(len(cells[column]) for row in rows for cells in row.cells)
            for column in range(len(header.cells[0]))
        ]

        def block(cells: Sequence[str]) -> str:
            return "  ".join(map(str.rjust, cells, widths))

        span = len(block(header.cells[0]))
        is_beside = first + 2 * span + 6 <= self._width
        if is_beside:
            titles = (f" {split} ".center(span, "─") for split in SPLITS)
            yield f"{'':{first}}  {'    '.join(titles)}"
        used = first + (2 * span + 6 if is_beside else span + 8)
        fits = used + 2 + max(len(row.remark) for row in rows) <= self._width
        for row in rows:
            val, test = map(block, row.cells)
            remark = f"  {row.remark}" if fits else ""
            if is_beside:
                yield f"{row.name:{first}}  {val}    {test}{remark}".rstrip()
            else:
                yield f"{row.name:{first}}  {'' if row is header else 'val':4}  {val}{remark}"
                yield from [f"{'':{first}}  test  {test}"] * (row is not header)
            if not fits:
                yield from self._wrapped(row.remark, indent=first + 2)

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
            origin = ", ".join(f"{name} {100 * value:g}" for name, value in corner)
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

    def _wrapped(self, text: str, indent: int = 0) -> list[str]:
        width = min(self._width, WIDEST_PROSE)
        margins = {"initial_indent": " " * indent, "subsequent_indent": " " * indent}
        return textwrap.wrap(text, width, break_on_hyphens=False, **margins)  # type: ignore[arg-type]


def _thinned(front: Sequence[Standing], chosen: Standing | None) -> list[Standing]:
    kept = set(np.linspace(0, len(front) - 1, MOST_POINTS).round().astype(int).tolist())
    return [point for number, point in enumerate(front) if number in kept or point is chosen]


def _short_names(keys: Sequence[str]) -> dict[str, str]:
    ends = [key.rpartition(".")[2] for key in keys]
    counts = Counter(ends)
    return {key: end if counts[end] == 1 else key for key, end in zip(keys, ends, strict=True)}


def _means(values: Values) -> list[str]:
    return [
        _percent(mean) + ("" if math.isnan(sd) else f" ±{_percent(sd)}")
        for mean, sd in zip(values.mean(axis=0), spread(values), strict=True)
    ]


def _percent(value: float) -> str:
    return "–" if math.isnan(value) else f"{100 * value:.1f}"


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.3g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
