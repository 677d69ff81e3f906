"""Shortcuts: how well the way that images are stored tells their class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.config.experiment import SMALLEST_EQUALIZED, SPLITS
from fairsweep.data.traits import Traits
from fairsweep.errors import InputError

# At 0.75, half of one class gives itself away.
NOTABLE, STRONG = 0.6, 0.75
SIGNIFICANCE = 1e-4
MOST_BINS = 16
_NOUNS = {"format": "file format", "size": "image size", "jpeg_quality": "JPEG quality"}
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Shortcut:
    """A property that predicts the label beyond chance, in all rows or in one `split`."""

    property: str
    auc: float
    split: str | None
    usual: tuple[str, str]  # among reals, and among fakes

    def __str__(self) -> str:
        where = f" in {self.split}" if self.split else ""
        real, fake = self.usual
        example = f" (commonest: {real} in reals, {fake} in fakes)" if real != fake else ""
        what = f"{_NOUNS[self.property]} alone tells fakes from reals{where}"
        return f"{what} with an AUC of {self.auc:.2f}{example}"

    def dump(self) -> dict[str, object]:
        return {"property": self.property, "auc": self.auc}


def find_shortcuts(table: pd.DataFrame, traits: Traits) -> list[Shortcut]:
    """Return each property that predicts the label, where it does so best."""
    is_read = traits["format"] != b""
    table, traits = table[is_read], traits[is_read]
    values = {
        "format": np.ascontiguousarray(traits["format"]).view("<u4").astype(np.int64),
        "size": traits["width"].astype(np.int64) << 32 | traits["height"],
        "jpeg_quality": traits["jpeg_quality"].astype(np.int64),
    }
    values = {name: each for name, each in values.items() if (each != each[:1]).any()}
    if not values:
        return []
    labels, units = table["label"].to_numpy(np.int64), _units(table)
    scopes: dict[str | None, NDArray[np.intp]] = {None: np.arange(len(table))}
    if table["split"].nunique() > 1:
        scopes |= {split: np.flatnonzero(table["split"] == split) for split in SPLITS}
    found: dict[str, Shortcut] = {}
    for name, each in values.items():
        # Other formats have no quality, which is no second finding.
        best = found["format"].auc if name == "jpeg_quality" and "format" in found else 0
        for split, rows in scopes.items():
            auc = _auc(each[rows], labels[rows], units[rows], is_ordered=name != "format")
            if auc > best + 0.05 or (auc >= STRONG > best):
                real, fake = (_usual(name, each[rows][labels[rows] == label]) for label in (0, 1))
                found[name], best = Shortcut(name, auc, split, (real, fake)), auc
    return list(found.values())


def judge_shortcuts(
    shortcuts: list[Shortcut], traits: Traits, *, equalize: int | None, allow: bool
) -> tuple[list[Shortcut], list[str], list[InputError]]:
    """Return the strong shortcuts that a detector would still see, notes, and any problem."""
    if not shortcuts:
        return [], [], []
    sides = np.minimum(traits["width"], traits["height"])
    # Halving wipes out JPEG's blocks, and the sharpness that tells a size.
    side = max(int(np.quantile(sides[sides > 0], 0.05, method="lower")) // 2, SMALLEST_EQUALIZED)
    if equalize and equalize <= side:
        return [], [f"Shortcut treated by `equalize`: {each}." for each in shortcuts], []
    strong = [each for each in shortcuts if each.auc >= STRONG]
    notes = [f"Weak shortcut: {each}." for each in shortcuts if each not in strong]
    if allow or not strong:
        return strong, [*(f"Shortcut allowed: {each}." for each in strong), *notes], []
    too_large = f" `equalize: {equalize}` is too large to remove that." if equalize else ""
    cause = f"{'; '.join(map(str, strong))}. A detector would learn that, not forgery.{too_large}"
    fix = (
        f"Set `equalize: {side}` for this data set, which shrinks and compresses every image "
        "alike; or set `allow_shortcuts: true`, and reports will show it."
    )
    return strong, notes, [InputError(cause, fix, key="manifest")]


def _units(table: pd.DataFrame) -> Integers:
    """Frames of a video are stored alike, so together they are one observation."""
    names = table["digest"]
    for column in table.columns.intersection(["identity", "video"]).sort_values():
        names = table[column].fillna(names)
    return pd.factorize(names)[0]


def _auc(values: Integers, labels: Integers, units: Integers, *, is_ordered: bool) -> float:
    """Return how well each value's share of fakes in half the units ranks the other half.

    The result is 0 if it is not notable, or if chance could explain it.
    """
    if not 0 < labels.sum() < len(labels):
        return 0
    cases, case, sizes = np.unique(2 * units + labels, return_inverse=True, return_counts=True)
    bins = _binned(values, int(np.clip(len(cases) ** 0.5, 2, MOST_BINS)), is_ordered)
    half, random = np.zeros(len(cases), np.int64), np.random.default_rng(0)
    for label in (0, 1):
        half[random.permutation(np.flatnonzero(cases % 2 == label))[::2]] = 1
    cells, width = (2 * half[case] + labels) * (bins.max() + 1) + bins, bins.max() + 1
    counts = np.bincount(cells, minlength=4 * width).reshape(2, 2, width)
    if not counts.sum(axis=2).all():
        return 0
    shares, aucs = counts / counts.sum(axis=2, keepdims=True), []
    for (reals, fakes), (held_reals, held_fakes) in (shares, shares[::-1]):
        score = (fakes + 1e-9) / (reals + fakes + 2e-9)
        aucs.append(held_fakes @ (1 + np.sign(score[:, None] - score)) @ held_reals / 2)
    auc = round(float(np.mean(aucs)), 3)
    by_unit = np.bincount(cells, 1 / sizes[case], 4 * width).reshape(2, 2, width).sum(axis=0)
    return auc if auc >= NOTABLE and _p_value(by_unit) < SIGNIFICANCE else 0


def _binned(values: Integers, most: int, is_ordered: bool) -> Integers:
    """Give each common value a bin, and gather the rare ones that lie between."""
    if is_ordered and len(pd.unique(values)) > most:
        edges = np.unique(np.quantile(values, np.arange(1, most) / most, method="lower"))
        values = np.searchsorted(edges, values) + np.searchsorted(edges, values, "right")
    return pd.factorize(values, sort=True)[0]


def _p_value(counts: NDArray[np.floating]) -> float:
    """Return the G-test's p-value for the independence of rows and columns."""
    from scipy.special import chdtrc, xlogy

    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    return float(chdtrc(counts.shape[1] - 1, 2 * xlogy(counts, counts / expected).sum()))


def _usual(name: str, values: Integers) -> str:
    value = int(pd.Series(values).mode()[0])
    if name == "format":
        return value.to_bytes(4, "little").rstrip(b"\0").decode()
    return f"{value >> 32}×{value & 0xFFFFFFFF}" if name == "size" else str(value or "no JPEG")
