"""Sample counts by data set, split and group, and the leaks that were allowed."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from fairsweep.data.attributes import default_attributes, has_attribute, partition
from fairsweep.display.table import Cell, Column, Row, Table
from fairsweep.metrics.samples import UNKNOWN
from fairsweep.report.study import Study
from fairsweep.results.sweep import SweepResults
from fairsweep.store.record import Suite

MOST_GROUPS = 60


def build(study: Study) -> Iterator[Table]:
    seen = set()
    for sweep in study.sweeps:
        for suite in sweep.results.record.suites.values():
            for name, dataset in suite.datasets.items():
                if (identity := (name, *dataset.tables.values())) not in seen:
                    seen.add(identity)
                    yield _counts(study, sweep.results, suite, name)
    leaks = dict.fromkeys(
        (name, " and ".join(leak["splits"]), leak["kind"], leak["count"])
        for name, dataset in study.datasets
        for leak in dataset.leaks
    )
    if leaks:
        yield Table(
            "leaks",
            "Leaks that were allowed",
            "What two splits share. Results on them overrate a detector.",
            ("Data set", "Splits"),
            [Column("", "Shared"), Column("", "Count")],
            [Row(name, s, [Cell(kind, kind), Cell.count(n)]) for name, s, kind, n in leaks],
        )


def _counts(study: Study, results: SweepResults, suite: Suite, name: str) -> Table:
    dataset = suite.datasets[name]
    parts = [results.table(key) for key in dataset.tables.values()]
    table = pd.concat(parts, ignore_index=True)
    split = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    column = 2 * split + table["label"].to_numpy()

    def row(block: str, label: str, chosen: np.ndarray) -> Row:
        counts = np.bincount(column[chosen], minlength=2 * len(parts))
        return Row(block, label, list(map(Cell.count, counts.tolist())))

    rows = [row("", "all", np.ones(len(table), bool))]
    judged = [a for each in suite.splits if each.dataset == name for a in each.attributes]
    for attribute in dict.fromkeys(judged or default_attributes(table)):
        if has_attribute(table, attribute):
            groups = partition(table, attribute)
            names = study.limited(groups.names, MOST_GROUPS, f"groups of {attribute} in {name}")
            rows += [row(attribute, group, groups.codes == i) for i, group in enumerate(names)]
            if (is_blank := groups.codes == UNKNOWN).any():
                rows.append(row(attribute, "(blank)", is_blank))
    caption = "The first crop is {} × {} px.".format(*dataset.crop_size)
    caption += f" Groups follow the labelling {dataset.labelling}." if dataset.labelling else ""
    columns = [Column(each, label) for each in dataset.tables for label in ("Real", "Fake")]
    return Table(
        f"counts {name}", f"Images in {name}", caption, ("Attribute", "Group"), columns, rows
    )
