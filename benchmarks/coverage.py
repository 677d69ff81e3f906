"""How often the intervals cover the truth, and the floors are exceeded, in simulation.

    python benchmarks/coverage.py fpr|others|paired MANIFEST [--draws N]

The manifest gives the layout of videos and groups. The scores are simulated, so the truth is known.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv, ndtr, ndtri

from fairsweep.data.attributes import samples_of
from fairsweep.data.manifest import read_manifest
from fairsweep.metrics.cells import Cells
from fairsweep.metrics.rates import Tally, gaps
from fairsweep.metrics.samples import Samples
from fairsweep.results.block import RowKey, Scored, measure_block
from fairsweep.results.comparison import compare_block
from fairsweep.results.intervals import block_intervals
from fairsweep.store.record import Rules

ATTRIBUTES = ("gender", "intersection")
RULES = Rules(target_fpr=0.1, min_group_size=10)
GENDER_FPRS = {"none": (0.10, 0.10), "mild": (0.08, 0.12), "large": (0.06, 0.15)}
TPR = 0.8
OTHER_GAPS = ("f_oae", "f_dp", "f_meo", "dpd", "aa_dpd", "ur_std")


def fpr_study(samples: Samples, draws: int) -> None:
    """Draw each real video's FPR from a Beta distribution with the correlation ρ."""
    gender = samples.attributes["gender"].codes
    pieces, piece = np.unique(2 * samples.video.codes + gender, return_inverse=True)
    print("ρ     gap    attribute     F_FPR covered  over floor  worst group's FPR covered")
    for rho, (size, fprs) in itertools.product((0.1, 0.4, 0.6), GENDER_FPRS.items()):
        rng = np.random.default_rng(0)
        mean, strength = np.take(fprs, pieces % 2), 1 / rho - 1
        luck = rng.random((draws, len(samples.video.names)))[:, pieces // 2]
        chance = betaincinv(mean * strength, (1 - mean) * strength, luck)
        scores = chance[:, piece] - rng.random((draws, len(piece)))
        truth = _true_rates(samples, np.take(fprs, gender), ["f_fpr"])
        covered, over = _trial(samples, scores, truth)
        for name in ATTRIBUTES:
            key = RowKey(name, None, "0.5", "f_fpr")
            worst = min(share for k, share in covered.items() if k.attribute == name and k.group)
            print(
                f"{rho:<6}{size:<7}{name:<14}{covered[key]:>13.1%}{over[key]:>12.1%}{worst:>27.1%}"
            )


def others_study(samples: Samples, draws: int) -> None:
    """Draw normal scores, of whose variance a video's frames share the part r."""
    for share, size in itertools.product((0.2, 0.8), ("none", "large")):
        means = _means(samples, size)
        scores = means + _noise(samples, share, draws, np.random.default_rng(0))
        truth = _true_rates(samples, ndtr(means), OTHER_GAPS) | _true_aucs(samples, means)
        covered, over = _trial(samples, scores, truth)
        print(f"r = {share}, gap {size}\n  covered: {_worst_by_metric(covered)}")
        if size == "none":
            print(f"  over floor: {_worst_by_metric({k: v for k, v in over.items() if v}, max)}")


def paired_study(samples: Samples, draws: int) -> None:
    """Compare a fair detector with another, which shares half of its noise."""
    for share, size in itertools.product((0.2, 0.8), ("none", "large")):
        rng = np.random.default_rng(1)
        means = [_means(samples, "none"), _means(samples, size)]
        true_a, true_b = (
            _true_rates(samples, ndtr(mean), ["f_fpr", "f_meo"]) | _true_aucs(samples, mean)
            for mean in means
        )
        keys = [key for key in true_a if not key.group]
        hits = []
        for _ in range(draws):
            common, *own = _noise(samples, share, 3, rng) / np.sqrt(2)
            a, b = ((mean + common + noise)[None] for mean, noise in zip(means, own, strict=True))
            found, values = compare_block(
                Scored(a, samples), Scored(b, samples), RULES, keys=keys, resamples=300
            )
            truth = np.array([true_b[key] - true_a[key] for key in found])
            hits.append((values[:, 3] <= truth) & (truth <= values[:, 4]))
        covered = dict(zip(found, np.mean(hits, axis=0), strict=True))
        print(f"r = {share}, gap {size}\n  covered: {_worst_by_metric(covered)}")


def _means(samples: Samples, size: str) -> NDArray:
    fpr = np.take(GENDER_FPRS[size], samples.attributes["gender"].codes)
    return ndtri(np.where(samples.is_fake, TPR, fpr))


def _noise(samples: Samples, share: float, draws: int, rng: np.random.Generator) -> NDArray:
    of_video = rng.normal(size=(draws, len(samples.video.names)))[:, samples.video.codes]
    return np.sqrt(share) * of_video + np.sqrt(1 - share) * rng.normal(size=of_video.shape)


def _true_rates(samples: Samples, chance: NDArray, names: list[str]) -> dict[RowKey, float]:
    truth = {}
    for attribute in ATTRIBUTES:
        cells = Cells(samples, attribute, RULES.min_group_size)
        tally = Tally(cells, cells.add_up(chance[:, None]), cells.sizes[..., None])
        for metric, value in gaps(tally.rate, names).items():
            truth[RowKey(attribute, None, "0.5", metric)] = value[0]
        for group, value in zip(cells.groups, tally.rate("fpr").by_group, strict=True):
            truth[RowKey(attribute, group, "0.5", "fpr")] = value[0]
    return truth


def _true_aucs(samples: Samples, means: NDArray) -> dict[RowKey, float]:
    def auc(among: NDArray) -> float:
        return ndtr((ndtri(TPR) - means[among & ~samples.is_fake]) / np.sqrt(2)).mean()

    pooled = auc(np.ones(len(means), bool))
    truth = {RowKey(None, None, None, "auc"): pooled}
    for attribute, division in samples.attributes.items():
        aucs = {group: auc(division.codes == code) for code, group in enumerate(division.names)}
        truth |= {RowKey(attribute, group, None, "auc"): value for group, value in aucs.items()}
        divisor = 1 + sum(abs(value - pooled) for value in aucs.values())
        truth[RowKey(attribute, None, None, "es_auc")] = pooled / divisor
    return truth


def _trial(samples: Samples, scores: NDArray, truth: dict[RowKey, float]) -> list[dict]:
    """Return, by key, the shares of draws that cover the truth and that exceed the floor."""
    keys, true = list(truth), np.array(list(truth.values()))
    layout, values = measure_block(Scored(scores, samples), RULES)
    values = values[:, [layout.index(key) for key in keys]]
    low, high, floor = np.stack(
        [
            block_intervals(Scored(row[None], samples), keys, RULES, seed=draw)
            for draw, row in enumerate(scores)
        ]
    ).transpose(2, 0, 1)
    covered = (low - 1e-9 <= true) & (true <= high + 1e-9)
    return [dict(zip(keys, hit.mean(axis=0), strict=True)) for hit in (covered, values > floor)]


def _worst_by_metric(shares: dict[RowKey, float], worst=min) -> str:
    named = [(f"group {k.metric}" if k.group else k.metric, share) for k, share in shares.items()]
    names = dict.fromkeys(name for name, _ in named)
    return ", ".join(f"{name} {worst(s for n, s in named if n == name):.1%}" for name in names)


def main() -> None:
    studies = {"fpr": fpr_study, "others": others_study, "paired": paired_study}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("manifest", type=Path, help="such as the annotations of FF++'s test set")
    parser.add_argument("--draws", type=int, default=1000)
    options = parser.parse_args()
    table = read_manifest(options.manifest, need_path=False)
    if options.study == "fpr":
        table = table[table["label"] == 0]
    studies[options.study](samples_of(table, ATTRIBUTES), options.draws)


if __name__ == "__main__":
    main()
