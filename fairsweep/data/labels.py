"""What a manifest's labels mean. In some public data sets 1 is real."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.data.cells import code_of, decode, extract, map_distinct
from fairsweep.errors import InputError

CLASSES = {"real": "real", "fake": "fake"}
LABELS = {
    **CLASSES,
    **dict.fromkeys(("0", "false", "no"), "real"),
    **dict.fromkeys(("1", "true", "yes"), "fake"),
}
ROWS_COMPARED = 2000
MOST_MISFILED = 0.1  # more images in the other class's folder are another convention
CLASS_OF_WORD = {
    **dict.fromkeys(("real", "original", "pristine", "authentic", "genuine", "bonafide"), "real"),
    **dict.fromkeys(("fake", "deepfake", "synthesis", "synthetic", "manipulated"), "fake"),
    **dict.fromkeys(("ai", "generated", "forged"), "fake"),
}
_TRUTH_HEADER = re.compile(r"(?!.*pred).*(label|class|type|kind|category|truth|target)")
_REAL_HEADER = re.compile(r"(is_?)?(real|bona_?fide|genuine|authentic|pristine)")
_CLASS_IN_PATH = (
    r"(?:[01]_|(?:train|training|val|test|celeb|youtube)[-_])?(?P<found>real|fake|synthesis)s?/",
    r"(?P<found>original|manipulated)_sequences/",
    r"(?:[0-9]+_)?(?P<found>real|fake)(?:_?[0-9]+)?\.[a-z]+$",
)


def parse_labels(table: pd.DataFrame, labels: Mapping[str, Any] | None) -> pd.Series:
    """Return 1 for each fake. `labels` gives the value, or the values, of `real` and of `fake`."""
    if labels:
        fix = "Name every value in `labels`, as in --labels real=0,fake=1,fake=2."
        classes = decode(table["label"], meanings_of(labels), fix=fix, required=True)
    else:
        fix = (
            "Write real or fake, or 0 for real and 1 for fake; or say what the values mean with "
            "`labels`, as in --labels real=1,fake=-1."
        )
        classes = decode(table["label"], LABELS, fix=fix, required=True)
        _refuse_contradiction(table, classes)
    return (classes == "fake").astype(np.int8)


def meanings_of(labels: Mapping[str, Any]) -> dict[str, str]:
    fix = "Give each class its own values: --labels real=1,fake=0, or `labels: {real: 1, fake: 0}`."
    if labels.keys() != CLASSES.keys():
        raise InputError(f"`labels` names {', '.join(labels)}, and needs real and fake.", fix)
    meanings: dict[str, str] = {}
    for kind, values in labels.items():
        for value in values if isinstance(values, list | tuple) else [values]:
            if meanings.setdefault(code_of(str(value)), kind) != kind:
                raise InputError(f"`labels` makes {value!r} both real and fake.", fix)
    return CLASSES | meanings


def _refuse_contradiction(table: pd.DataFrame, classes: pd.Series) -> None:
    coded = np.flatnonzero(
        map_distinct(table["label"], lambda v: code_of(v) not in CLASSES, "bool")
    )
    chosen = np.random.default_rng(0).permutation(coded)[:ROWS_COMPARED]
    rows = table.iloc[np.sort(chosen)]
    for witness, said, is_sure in _witnesses(rows):
        said = said.dropna()
        differs = said != classes[said.index]
        # A detector's verdict or the audio's label differs at times; a convention, in each class.
        is_other = differs.groupby(said).mean().min() > 0.5
        is_other |= is_sure and differs.mean() > MOST_MISFILED
        # One class alone may be the name of a folder that holds everything.
        if is_other and (said.nunique() == 2 or differs.all()):
            line = differs.idxmax()
            raise InputError(
                f"the label {rows['label'][line]} would mean {classes[line]}, but {witness} says "
                f"{said[line]}. They disagree in {differs.mean():.0%} of the rows compared.",
                "Say what the labels mean: --labels real=1,fake=0 (or real=0,fake=1), "
                "or `labels: {real: 1, fake: 0}` in a config.",
                key=f"line {line}",
            )


def _witnesses(rows: pd.DataFrame) -> Iterator[tuple[str, pd.Series, bool]]:
    """Yield what else in the rows tells their class, and whether it can mean nothing else."""
    for name in filter(_TRUTH_HEADER.match, rows.columns):
        said = map_distinct(rows[name], lambda word: CLASS_OF_WORD.get(word.lower()))
        yield f"`{name}`", said, False
    other = {"real": "fake", "fake": "real"}
    for name in filter(_REAL_HEADER.fullmatch, rows.columns):
        said = map_distinct(rows[name], lambda flag: other.get(LABELS.get(code_of(flag), "")))
        yield f"`{name}`", said, True
    if "path" in rows:
        words = pd.Series(index=rows.index, dtype="str")
        for pattern in _CLASS_IN_PATH:
            words = words.fillna(extract(rows["path"].str.lower(), f"^(?:.*/)?{pattern}"))
        said = map_distinct(words, CLASS_OF_WORD.get)
        yield "the image's path", said, True
        said = said.fillna(map_distinct(rows["path"], _class_named))
        # With one class, or with words for fakes alone, the word may be in the project's name.
        if rows["label"].nunique() > 1 and (said == "real").any():
            yield "the image's path", said, False


def _class_named(path: str) -> str | None:
    """Return the class in the last part of a path that has words for just one."""
    for part in reversed(path.split("/")):
        words = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)
        classes = {CLASS_OF_WORD.get(word.lower().removesuffix("s")) for word in words} - {None}
        if len(classes) == 1:
            return classes.pop()
    return None
