"""Where no face was found. A face detector has a bias of its own, which this shows."""

import pandas as pd

from fairsweep.data.attributes import default_attributes, partition

Tally = dict[str, dict[str, dict[str, int]]]
MOST_NAMED = 5


def missed(sources: pd.DataFrame) -> Tally:
    """Count `frames` and `frames_without_face` by label, forgery method and group."""
    counts = sources[["frames", "frames_without_face"]]
    groups = {"forgery": sources["forgery"]} if "forgery" in sources else {}
    if "label" in sources:
        groups = {"label": sources["label"].map({0: "real", 1: "fake"})} | groups
    for attribute in default_attributes(sources):
        parts = partition(sources, attribute)
        groups[attribute] = pd.Series(parts.codes, sources.index).map(dict(enumerate(parts.names)))
    return {
        name: counts.groupby(values).sum().astype(int).to_dict("index")
        for name, values in groups.items()
    }


def remarks(sources: pd.DataFrame) -> list[str]:
    """Say how many frames show no face, and name files with none, with several, or with a fault."""
    sources = sources[sources["frames"].fillna(0) > 0]
    frames, without = sources["frames"].sum(), sources["frames_without_face"].sum()
    notes = [f"No face was found in {without:,} of {frames:,} frames."] if without else []
    named = {
        "Files in which no face was found": sources["path"][sources["faces"] == 0],
        "Files with several faces, of which the largest is followed": (
            sources["path"][sources["faces"] > 1]
        ),
        "Files of which only a part could be read": (
            (sources["path"] + " (" + sources["fault"] + ")").dropna()
        ),
    }
    for what, paths in named.items():
        if len(paths):
            more = f" and {len(paths) - MOST_NAMED:,} more" if len(paths) > MOST_NAMED else ""
            notes.append(f"{what}: {', '.join(paths[:MOST_NAMED])}{more}.")
    return notes


def unreadable(sources: pd.DataFrame) -> list[tuple[str, str]]:
    """Return each file of which no frame could be decoded, with the reason."""
    rows = sources[sources["frames"] == 0]
    return list(zip(rows["path"], rows["fault"], strict=True))
