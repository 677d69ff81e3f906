"""Result rows as tables for the terminal, in percent."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any

import pandas as pd

from fairsweep.display.table import Table
from fairsweep.display.terminal import MOST_COLUMNS, SEE_ALL, console, print_table
from fairsweep.display.text import UNDEFINED, mean_text, metric_text, percent, value_text
from fairsweep.metrics.catalog import BUILT_IN, COUNTS, FAIRFD, RATE_GAPS
from fairsweep.results.places import Place

HEADLINE = ("auc", "tpr", "fpr", "f_fpr", "f_meo", "f_oae", "f_dp", "es_auc")
THRESHOLDS = ("deployed", "matched", "0.5", "rematched")
MOST_SPLITS = 12
# Rows narrowed to this few metrics show every attribute and group.
MOST_METRICS_IN_FULL = 4
UNDER_FLOOR = "†"

# A named tuple of the rows' columns, with "" for a missing name.
Row = Any
Line = tuple[str, ...]


def print_rows(rows: pd.DataFrame, *, unfiltered: pd.DataFrame | None = None) -> None:
    """Show several points as a line each, and one point, or a score file, in detail.

    Where the rows hold them, only clean images and the threshold in use are shown. If `rows` are
    a selection, `unfiltered` supplies the pooled FPR that belongs beside their gaps.
    """
    out = console()
    if rows.empty:
        out.print("No rows.")
        return
    several = "point" in rows and rows["point"].nunique() > 1
    shown = _clean_at(rows, thresholds=1 if several else 2)
    if unfiltered is not None:
        shown = _with_pooled_fpr(shown, unfiltered)
    # An interval belongs to one run, so seeds that have them are not averaged.
    by_seed = "seed" in shown and shown["seed"].nunique() > 1 and bool(shown["low"].count())
    places = ["dataset", "split"] + ([] if several else ["perturbation", "level"])
    if by_seed and not several:
        places.append("seed")
    parts = _named(shown).groupby(places, sort=False)
    for _, part in islice(parts, MOST_SPLITS):
        if several:
            _print_points(part, by_seed)
        else:
            _print_detail(list(part.itertuples()), by_seed)

    legend = ["Percent; – is undefined."]
    if parts.ngroups > MOST_SPLITS:
        legend.append(f"{parts.ngroups - MOST_SPLITS} more tables are not shown.")
    if by_seed or shown["low"].notna().any():
        legend.append("[Low, high] is a 95 % interval.")
    elif "seed" in shown and shown["seed"].nunique() > 1:
        legend.append("Mean ±sd over seeds.")
    if (shown["value"] <= shown["floor"]).any():
        legend.append(f"{UNDER_FLOOR} is under its floor: a fair detector can show such a gap.")
    narrowing = ["`--where KEY=VALUE` selects others."] * ("params" in rows)
    out.print(" ".join([*legend, SEE_ALL, *narrowing]), style="dim")


def print_comparison(rows: pd.DataFrame, a: str, b: str) -> None:
    """Show the headline differences, and say which of them lie beyond the noise."""
    out = console()
    out.print(f"A: {a}\nB: {b}\n")
    shown = _named(_clean_at(rows, thresholds=len(THRESHOLDS)))
    shown = shown[(shown["group"] == "") & ~shown["metric"].isin(FAIRFD)]
    parts = shown.groupby(["dataset", "split", "perturbation", "level"], sort=False)
    for _, part in islice(parts, MOST_SPLITS):
        first = min(set(part["threshold"]) - {""}, key=THRESHOLDS.index)
        found = list(part[part["threshold"].isin(["", first])].itertuples())
        heads = ("", "", "A", "B", "B − A", "95 % interval", "Better")
        title = f"{_title(found[0])}{_at(found)}"
        print_table(Table.of(heads, map(_difference, found), names=2, title=title))
    out.print(f"Percent; – is undefined. {SEE_ALL}", style="dim")


def _clean_at(rows: pd.DataFrame, thresholds: int) -> pd.DataFrame:
    """Keep the clean rows, if there are any, at the first few thresholds that occur."""
    if (is_clean := rows["perturbation"] == "clean").any():
        rows = rows[is_clean]
    occurring = set(rows["threshold"].dropna().unique())
    # In detail, the deployed threshold comes before the usual two and displaces neither.
    thresholds += thresholds > 1 and "deployed" in occurring
    kept = [name for name in THRESHOLDS if name in occurring][:thresholds]
    return rows[rows["threshold"].isna() | rows["threshold"].isin(kept)]


def _with_pooled_fpr(shown: pd.DataFrame, unfiltered: pd.DataFrame) -> pd.DataFrame:
    names = ("point", "seed", "dataset", "split", "perturbation", "level", "threshold")
    where = [name for name in names if name in shown]
    gaps = shown.loc[shown["metric"].isin(RATE_GAPS + FAIRFD), where].drop_duplicates()
    pooled = unfiltered[(unfiltered["metric"] == "fpr") & unfiltered["attribute"].isna()]
    both = pd.concat([shown, pooled.merge(gaps)])
    return both.drop_duplicates([*where, "attribute", "group", "metric"])


def _named(rows: pd.DataFrame) -> pd.DataFrame:
    names = ("dataset", "attribute", "group", "threshold")
    return rows.assign(**{name: rows[name].astype(object).fillna("") for name in names})


def _print_points(rows: pd.DataFrame, by_seed: bool) -> None:
    attributes = [name for name in rows["attribute"].unique() if name]
    about = sizes = ""
    if attributes and rows["metric"].nunique() > MOST_METRICS_IN_FULL:
        attribute = "intersection" if "intersection" in attributes else attributes[-1]
        is_headline = rows["metric"].isin(HEADLINE) & rows["attribute"].isin(["", attribute])
        if (is_headline := is_headline & (rows["group"] == "")).any():
            counts = rows[rows["metric"].isin(COUNTS) & (rows["attribute"] == attribute)]
            rows, about, sizes = rows[is_headline], f", gaps by {attribute}", _group_sizes(counts)
    order = {name: place for place, name in enumerate(HEADLINE)}
    found = sorted(rows.itertuples(), key=lambda row: order.get(row.metric, len(order)))
    params = {row.point: getattr(row, "params", {}) for row in found}
    keys = list(dict.fromkeys(key for values in params.values() for key in values))
    varying = [key for key in keys if len({str(p.get(key)) for p in params.values()}) > 1]
    ladder = len({(row.perturbation, row.level) for row in found}) > 1

    def place(row: Row) -> tuple[Line, str]:
        values = [value_text(params[row.point].get(key, "")) for key in varying]
        line = (row.point, *values, *[str(row.seed)] * by_seed, *[_condition(row)] * ladder)
        of = () if about else (row.attribute, row.group)
        return line, "\n".join([metric_text(row.metric), *of]).strip()

    heads = ("point", *varying, *["seed"] * by_seed, *["images"] * ladder)
    title = Place(found[0].dataset, found[0].split).name if ladder else _title(found[0])
    _print_grid(f"{title}{_at(found)}{about}", heads, found, place, sizes)


def _group_sizes(counts: pd.DataFrame) -> str:
    sizes = {(row.group, row.metric): row.value for row in counts.itertuples()}
    groups = islice(dict.fromkeys(group for group, _ in sizes), MOST_COLUMNS)
    listed = [f"{g} {'/'.join(f'{sizes.get((g, n), 0):,.0f}' for n in COUNTS)}" for g in groups]
    return f"reals/fakes: {', '.join(listed)}" if listed else ""


def _print_detail(rows: list[Row], by_seed: bool) -> None:
    title = _title(rows[0]) + (f", seed {rows[0].seed}" if by_seed else "")
    first = min({row.threshold for row in rows} - {""}, key=THRESHOLDS.index, default="")
    rates = [r for r in rows if (r.group or not r.attribute) and r.threshold in ("", first)]
    _print_grid(f"{title}{_at(rates)}", ("", "group"), rates, _by_group)

    gaps = [row for row in rows if row.attribute and not row.group]
    columns = dict.fromkeys((r.attribute, r.threshold) for r in gaps if r.threshold)
    pooled = {r.threshold: r for r in rows if r.metric == "fpr" and not r.attribute}
    beside = [pooled[at]._replace(attribute=name) for name, at in columns if at in pooled]
    rank = {name: place for place, name in enumerate(THRESHOLDS)}
    ordered = sorted(
        [row._replace(threshold=row.threshold or first) for row in [*gaps, *beside]],
        key=lambda row: (rank.get(row.threshold, 0), row.metric in FAIRFD, row.metric != "fpr"),
    )
    _print_grid(f"{title}, across groups", ("",), ordered, _by_metric)


def _by_group(row: Row) -> tuple[Line, str]:
    return (row.attribute, row.group or "all"), metric_text(row.metric)


def _by_metric(row: Row) -> tuple[Line, str]:
    name = "Pooled FPR" if row.metric == "fpr" else metric_text(row.metric)
    return (name,), f"{row.attribute}\n{row.threshold}".strip()


def _print_grid(
    title: str,
    heads: Line,
    rows: Iterable[Row],
    place: Callable[[Row], tuple[Line, str]],
    caption: str = "",
) -> None:
    """`place` gives a row's line and column. Rows in one place are of several seeds."""
    runs = defaultdict(list)
    for row in rows:
        runs[place(row)].append(row)
    cells = {at: _cell(found) for at, found in runs.items()}
    columns = list(dict.fromkeys(column for _, column in cells))
    lines = [
        (*line, *(cells.get((line, column), "") for column in columns))
        for line in dict.fromkeys(line for line, _ in cells)
    ]
    print_table(Table.of([*heads, *columns], lines, names=len(heads), title=title, caption=caption))


def _cell(runs: list[Row]) -> str:
    first, text = runs[0], mean_text(*(row.value for row in runs))
    if first.metric in COUNTS and text != UNDEFINED:
        return f"{first.value:,.0f}"
    if runs[1:] or text == UNDEFINED:
        return text
    return f"{UNDER_FLOOR if first.value <= first.floor else ''}{text} {_interval(first)}".strip()


def _difference(row: Row) -> Line:
    values = mean_text(row.a), mean_text(row.b), percent(row.difference, "+.1f")
    return metric_text(row.metric), row.attribute, *values, _interval(row, "+.1f"), _better(row)


def _interval(row: Row, style: str = ".1f") -> str:
    return "" if math.isnan(row.low) else f"[{percent(row.low, style)}, {percent(row.high, style)}]"


def _better(row: Row) -> str:
    if not (row.low > 0 or row.high < 0):
        return "" if math.isnan(row.low) else "unclear"
    return "B" if (row.low > 0) == BUILT_IN[row.metric].higher_is_better else "A"


def _condition(row: Row) -> str:
    return f"{row.perturbation} {row.level}" if row.level else row.perturbation


def _title(row: Row) -> str:
    return f"{Place(row.dataset, row.split).name}, {_condition(row)}"


def _at(rows: Iterable[Row]) -> str:
    return next((f", threshold {row.threshold}" for row in rows if row.threshold), "")
