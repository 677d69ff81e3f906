"""Intervals against fairlearn's bootstrap, and how `score` grows with the rows.

    python benchmarks/metrics.py

Times are CPU seconds. fairlearn runs a few resamples, and its time is extrapolated to 1,000.
"""

import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from fairsweep.api.scoring import score
from fairsweep.data.attributes import samples_of
from fairsweep.results.block import Scored, measure_block
from fairsweep.results.intervals import RESAMPLES, block_intervals
from fairsweep.store.record import Rules

ATTRIBUTES = ("gender", "race", "intersection")
RULES = Rules(target_fpr=0.1, min_group_size=10)
FFPP_TEST_ROWS, FRAMES_PER_VIDEO = 25_401, 26
FAIRLEARN_RESAMPLES = 4
MATCHED = 0.3


def score_table(rows: int) -> pd.DataFrame:
    """Return random scores with the proportions of FF++'s test set."""
    rng = np.random.default_rng(0)
    count = rows // FRAMES_PER_VIDEO
    videos = pd.DataFrame(
        {
            "video": [f"v{number}" for number in range(count)],
            "label": (rng.random(count) < 0.82).astype(int),
            "gender": rng.choice(["female", "male"], count),
            "race": rng.choice(
                ["asian", "black", "white", "others"], count, p=[0.2, 0.1, 0.6, 0.1]
            ),
            "forgery": rng.choice(list("abcde"), count),
            "score": rng.normal(size=count),
        }
    )
    table = videos.iloc[rng.integers(count, size=rows)].reset_index(drop=True)
    table["score"] += 3 * table["label"] - 1.5 + rng.normal(size=rows)
    return table


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def ours(table: pd.DataFrame) -> None:
    samples, scores = samples_of(table, ATTRIBUTES), table["score"].to_numpy()
    block = Scored(scores[None], samples, np.array([MATCHED]))
    block_intervals(block, measure_block(block, RULES)[0], RULES)


def fairlearn(table: pd.DataFrame, resamples: int) -> None:
    """Build the by-group tables from which the same metrics follow."""
    from fairlearn import metrics
    from sklearn.metrics import accuracy_score, roc_auc_score

    samples, scores = samples_of(table, ATTRIBUTES), table["score"].to_numpy()
    thresholds = Scored(scores[None], samples, np.array([MATCHED])).flags(RULES.target_fpr)
    rates = {
        "fpr": metrics.false_positive_rate,
        "tpr": metrics.true_positive_rate,
        "positive_rate": metrics.selection_rate,
        "accuracy": accuracy_score,
    }
    approach = table["forgery"].where(table["label"] == 1, "real")
    bootstrap = {"n_boot": resamples, "ci_quantiles": [0.025, 0.975]} if resamples else {}
    for division in samples.attributes.values():
        common = {"y_true": table["label"], "sensitive_features": division.codes, **bootstrap}
        metrics.MetricFrame(metrics=roc_auc_score, y_pred=scores, **common)
        for flags in thresholds.values():
            flagged = flags.flagged[0].astype(int)
            metrics.MetricFrame(metrics=rates, y_pred=flagged, **common)
            metrics.MetricFrame(
                metrics=accuracy_score, y_pred=flagged, control_features=approach, **common
            )


def write(rows: int, file: Path) -> None:
    score_table(rows).to_csv(file, index=False)


def cost_of_score(file: Path, intervals: bool) -> tuple[float, float]:
    """Return CPU seconds, and the megabytes by which the peak memory grew (on Linux)."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    seconds = cpu_seconds(lambda: score(file, intervals=intervals))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def main() -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as fresh:
        for rows in (150_000, 1_500_000):
            file = Path(folder) / "scores.csv"
            fresh.apply(write, (rows, file))
            for intervals in (False, True):
                seconds, megabytes = fresh.apply(cost_of_score, (file, intervals))
                command = "score --intervals" if intervals else "score"
                print(f"{command}, {rows:,} rows: {seconds:.2f} s, {megabytes:.0f} MB")

    table = score_table(FFPP_TEST_ROWS)
    own = cpu_seconds(lambda: ours(table))
    fairlearn(table[:2000], 0)  # pays for the imports
    once = cpu_seconds(lambda: fairlearn(table, 0))
    few = cpu_seconds(lambda: fairlearn(table, FAIRLEARN_RESAMPLES))
    theirs = once + (few - once) * RESAMPLES / FAIRLEARN_RESAMPLES
    print(
        f"All metrics with {RESAMPLES:,} resamples on {len(table):,} rows: {own:.2f} s. "
        f"fairlearn, extrapolated from {FAIRLEARN_RESAMPLES} resamples: {theirs:.0f} s "
        f"({theirs / own:.0f}×)."
    )

    samples = samples_of(score_table(1400), ATTRIBUTES)
    pack = np.random.default_rng(0).normal(size=(256, 1400)).astype(np.float32)
    one, many = (
        min(
            cpu_seconds(lambda runs=runs: measure_block(Scored(runs, samples, runs[:, 0]), RULES))
            for _ in range(5)
        )
        for runs in (pack[:1], pack)
    )
    print(f"All metrics on 1,400 rows: {1000 * one:.0f} ms for one run, {1000 * many:.0f} for 256.")


if __name__ == "__main__":
    main()
