"""The tables that set methods side by side: the comparison, stability, and FairFD's."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fairsweep.display.table import (
    COLLAPSE,
    DEGENERATE,
    LEVELLING,
    TIED,
    WITHIN_FLOOR,
    Cell,
    Column,
    Row,
    Table,
)
from fairsweep.display.text import metric_text
from fairsweep.metrics.catalog import BUILT_IN, FAIRFD
from fairsweep.report.study import Lineup, Study
from fairsweep.report.verdicts import COLLAPSED, LEVELLED, collapse, levelled_down
from fairsweep.results.block import AUC, HALF, MATCHED, RowKey
from fairsweep.results.comparison import paired
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores

THRESHOLDS = {MATCHED: "at the matched threshold", HALF: "at 0.5"}
STUBS = ("Data set", "Method")
FAIRFD_GROUPS = ("Naive", "Approach-averaged", "Utility-regularised")
FLOOR_ROW = "Noise floor"
BLANK = Cell("", math.nan)
RANKING = (
    f"Best in bold and second underlined; {TIED} marks the two where their paired 95 % interval "
    "includes 0."
)
FLOORS = (
    f"{WITHIN_FLOOR} marks a gap that a fair detector could show by noise alone; the last row "
    "is the methods' median floor."
)
UNRANKED = {
    COLLAPSED: (COLLAPSE, "the value of a model that has collapsed there"),
    LEVELLED: (LEVELLING, "a lead that leaves no group clearly better off than the first row"),
}
DEGENERACY = f" {DEGENERATE} marks a degenerate model, which is not ranked."


def comparison(study: Study) -> Iterator[Table]:
    for lineup in study.lineups:
        yield from headline_tables(lineup, "methods", "Methods")


def stability(study: Study) -> Iterator[Table]:
    for whole in study.lineups:
        lineup = replace(whole, methods=[m for m in whole.methods if m.seeds > 1])
        seeds = " or ".join(map(str, sorted({method.seeds for method in lineup.methods})))
        caption = f"In percent: mean (standard deviation) over {seeds} seeds. {FLOORS}"
        gaps = ("f_fpr", "f_meo", "f_dp", "f_oae")
        for threshold, name, title in _thresholds(lineup, "stability", "Stability"):
            keys = [RowKey.at(threshold, g, a) for a in lineup.attributes() for g in gaps] + [AUC]
            yield _table(lineup, name, title, caption, keys, with_spread=True)


def fairfd(study: Study) -> Iterator[Table]:
    caption = f"As fractions, mean over seeds. {RANKING} {FLOORS}"
    for lineup in filter(Lineup.attributes, study.lineups):
        attribute = "race" if "race" in lineup.attributes() else lineup.attributes()[0]
        heading = f"FairFD's metrics by {attribute}"
        for threshold, name, title in _thresholds(lineup, "fairfd", heading):
            keys = [*(RowKey.at(threshold, metric, attribute) for metric in FAIRFD), AUC]
            table = _table(lineup, name, title, caption, keys, ranked=True, fraction=True)
            table.columns = [
                column._replace(group=FAIRFD_GROUPS[number // 4]) if column.group else column
                for number, column in enumerate(table.columns)
            ]
            yield table


def headline_tables(lineup: Lineup, kind: str, heading: str) -> Iterator[Table]:
    metrics = ("f_fpr", "f_dp", "es_auc")
    for threshold, name, title in _thresholds(lineup, kind, heading):
        keys = [RowKey.at(threshold, metric, a) for a in lineup.attributes() for metric in metrics]
        yield compared(lineup, name, title, [*keys, AUC, RowKey.at(threshold, "fpr")])


def compared(lineup: Lineup, name: str, title: str, keys: Sequence[RowKey]) -> Table:
    caption = f"In percent, mean over seeds. {RANKING} {FLOORS}"
    return _table(lineup, name, title, caption, keys, ranked=True)


def _thresholds(lineup: Lineup, kind: str, heading: str) -> Iterator[tuple[str, str, str]]:
    """Yield each threshold with its table's name and title, unless there is no method to show."""
    for threshold, at in THRESHOLDS.items() if lineup.methods else ():
        yield threshold, f"{kind} {threshold} {lineup.name}", f"{heading} {at}, {lineup.title}"


def _table(
    lineup: Lineup,
    name: str,
    title: str,
    caption: str,
    keys: Sequence[RowKey],
    *,
    ranked: bool = False,
    **style: bool,
) -> Table:
    rows = []
    for place in lineup.tests():
        block, methods = lineup.describe(place), [m for m in lineup.methods if m.keys(place)]
        cells = {m: [Cell.of(m.values(place, key), **style) for key in keys] for m in methods}
        floors = np.array([list(method.floors(place, keys).values()) for method in methods])
        for method, own in zip(methods, floors.tolist(), strict=True):
            for cell, key, floor in zip(cells[method], keys, own, strict=True):
                cell.extras["floor"] = floor
                cell.marks += WITHIN_FLOOR if float(cell.value) <= floor else ""
                is_gap = key.attribute and not math.isnan(float(cell.value))
                if is_gap and collapse(method, place, key.threshold):
                    _unrank(cell, COLLAPSED)
            label = method.label + (DEGENERATE if method.is_degenerate else "")
            rows.append(Row(block, label, cells[method]))
        if ranked:
            sound = {m: row for m, row in cells.items() if not m.is_degenerate}
            _rank(sound, lineup.methods[0], place, keys)
        known = [column[column >= 0] for column in floors.T]
        if any(map(len, known)):
            medians = [np.median(each, keepdims=True) if len(each) else None for each in known]
            shown = [BLANK if each is None else Cell.of(each, **style) for each in medians]
            rows.append(Row(block, FLOOR_ROW, shown))
    reasons = {extra for row in rows for cell in row.cells for extra in cell.extras}
    for reason, (mark, meaning) in UNRANKED.items():
        caption += f" {mark} marks {meaning}; it is not ranked." if reason in reasons else ""
    caption += DEGENERACY if any(method.is_degenerate for method in lineup.methods) else ""
    columns = [Column(k.attribute or "", metric_text(k.metric), _sign(k)) for k in keys]
    return Table(name, title, caption, STUBS, columns, rows)


def _sign(key: RowKey) -> str:
    """The pooled FPR is there to read the gaps by, and is not ranked."""
    return "" if key.metric == "fpr" else "↑" if BUILT_IN[key.metric].higher_is_better else "↓"


def _unrank(cell: Cell, reason: str) -> None:
    cell.extras[reason] = True
    cell.marks += UNRANKED[reason][0]


def _is_unranked(cell: Cell) -> bool:
    return not UNRANKED.keys().isdisjoint(cell.extras)


def _rank(
    cells: dict[Scores, list[Cell]], baseline: Scores, place: Place, keys: Sequence[RowKey]
) -> None:
    contests: dict[tuple[Scores, ...], list[int]] = defaultdict(list)
    for column, key in enumerate(keys):
        own = {method: row[column] for method, row in cells.items()}
        order = _leaders(own, baseline, place, key) if _sign(key) else []
        if len(order) > 1 or (order and any(map(_is_unranked, own.values()))):
            values = [own[method].value for method in order]
            for method in order:
                own[method].rank = own[method].extras["rank"] = 1 + values.index(own[method].value)
        if len(order) > 1:
            contests[tuple(method for method in cells if method in order[:2])].append(column)
    for (first, second), columns in contests.items():
        found = paired(first, second, place, [keys[column] for column in columns])
        for column in columns:
            if difference := found.get(keys[column]):
                for cell in (cells[first][column], cells[second][column]):
                    cell.extras["tied"] = not difference.is_clear
                    cell.marks += "" if difference.is_clear else TIED


def _leaders(
    cells: dict[Scores, Cell], baseline: Scores, place: Place, key: RowKey
) -> list[Scores]:
    """Return the best two and their equals, and mark those passed over for levelling down."""
    direction = -1 if BUILT_IN[key.metric].higher_is_better else 1
    costs = {m: direction * float(c.value) for m, c in cells.items() if not _is_unranked(c)}
    leaders: list[Scores] = []
    for method in sorted((m for m in costs if not math.isnan(costs[m])), key=costs.__getitem__):
        if len(leaders) > 1 and costs[method] > costs[leaders[1]]:
            break
        has_gained = key.attribute and costs[method] < costs.get(baseline, -math.inf)
        if has_gained and levelled_down(baseline, method, place, key):
            _unrank(cells[method], LEVELLED)
        else:
            leaders.append(method)
    return leaders
