"""The numeric codes of the Purdue, PG-FDD and AI-Face annotation files, turned into names."""

import itertools
from collections.abc import Iterable

import pandas as pd

from fairsweep.data.attributes import has_attribute
from fairsweep.data.cells import code_of, decode, map_distinct, refuse
from fairsweep.data.footage import (
    FFPP_METHODS,
    families_from_paths,
    methods_from_paths,
    videos_from_frames,
)
from fairsweep.data.frames import NONE
from fairsweep.errors import InputError

AIFACE = "aiface"
INTERSEC_LABEL = "intersec_label"


def _numbered(names: Iterable[str], start: int = 0) -> dict[str, str]:
    return {str(code): name for code, name in enumerate(names, start)}


def _crossed(genders: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    return _numbered(map(" ".join, itertools.product(genders, others)))


GENDERS = _numbered(("female", "male"))
RACES = _numbered(("asian", "white", "black", "others"))
AGES = _numbered(("young", "middle-aged", "senior", "others"))
EIGHT_CODES = _crossed(("male", "female"), RACES.values())
SIX_CODES = _crossed(("male", "female"), ("white", "black", "others"))
FLAGS = {"1": "set", "-1": "unset", "0": "zero"}
METHODS = _numbered(("real", *FFPP_METHODS))

AIFACE_GROUPS = _crossed(("female", "male"), ("light", "medium", "dark"))
AIFACE_MONK_TONES = _numbered(["light"] * 3 + ["medium"] * 3 + ["dark"] * 4, start=1)
AIFACE_AGES = _numbered(("child", "youth", "adult", "middle-aged", "senior"))
AIFACE_README_AGES = dict(zip("01345", AIFACE_AGES.values(), strict=True))
AIFACE_METHODS = _numbered(("real", "video deepfake", "gan", "diffusion"))


def decode_annotations(table: pd.DataFrame, groups: str | None) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with named groups, and notes. A native table passes unchanged.

    `attrs["labelling"]` says where the groups come from, if the format has a choice.
    """
    table, notes = table.copy(deep=False), []
    labelling, has_six_codes = None, False
    if "ground_truth_gender" in table:
        labelling = AIFACE
        notes += _decode_purdue(table)
    elif "ismale" in table:
        labelling = "flags"
        has_six_codes = "isasian" not in table
        _decode_flags(table)
    elif _is_aiface_v2(table):
        labelling = AIFACE
        notes += _decode_aiface_v2(table)
    if groups not in (None, AIFACE, INTERSEC_LABEL):
        raise InputError(f"there is no labelling {groups!r}.", "Use aiface or intersec_label.")
    if groups == INTERSEC_LABEL:
        if not has_attribute(table, INTERSEC_LABEL):
            cause = "the column `intersec_label` is missing or blank."
            raise InputError(cause, "Leave `groups` out, or fill that column.")
        labelling = INTERSEC_LABEL
        named, forms = _decode_intersec_label(table, has_six_codes)
        table["gender"], table["race"] = _parts(named)
        notes.append(f"Groups follow the labelling `intersec_label`, read as {forms}.")
    elif labelling == "flags" and INTERSEC_LABEL in table:
        notes += _cross_check_flags(table, has_six_codes)
    elif labelling and INTERSEC_LABEL in table:
        notes.append(
            "Groups follow the labelling `aiface`, the named gender and race columns. "
            "`groups: intersec_label` chooses the other, which the papers use."
        )
    elif INTERSEC_LABEL in table and "gender" not in table:
        notes.append("`groups: intersec_label` would read gender and race from that column.")
    table.attrs = {"labelling": labelling}
    return table, notes


def _parts(named: pd.Series) -> tuple[pd.Series, pd.Series]:
    first = map_distinct(named, lambda name: name.split()[0])
    return first, map_distinct(named, lambda name: name.split()[1])


def _decode_purdue(table: pd.DataFrame) -> list[str]:
    """Decode the Purdue files and the first version of AI-Face, which share their codes."""
    for name, codes in (("gender", GENDERS), ("race", RACES), ("age", AGES)):
        if f"ground_truth_{name}" in table:
            table[name] = decode(table.pop(f"ground_truth_{name}"), codes)
    _add_footage(table, is_aiface="uncertainty_score_gender" in table)
    if "race" not in table or "intersection" not in table:
        return []
    crossed = map_distinct(table.pop("intersection"), lambda code: EIGHT_CODES.get(code_of(code)))
    named = table["gender"] + " " + table["race"]
    return _contradiction(crossed, named, "the gender and race columns", "those columns")


def _contradiction(crossed: pd.Series, named: pd.Series, columns: str, winner: str) -> list[str]:
    differs = (crossed != named) & crossed.notna() & named.notna()
    if not differs.any():
        return []
    return [
        f"`Intersection` contradicts {columns} in {differs.sum():,} of {len(differs):,} rows, "
        f"first in line {differs.idxmax()}. Groups follow {winner}."
    ]


def _decode_flags(table: pd.DataFrame) -> None:
    """Beside -1, a flag of 0 is undefined. In a file of ones and zeros, it is unset."""
    races = [race for race in RACES.values() if f"is{race}" in table]
    flags = pd.DataFrame(
        {race: decode(table.pop(f"is{race}"), FLAGS) for race in races}, table.index
    )
    codes = table.pop("ismale")
    male, are_races_signed = decode(codes, FLAGS), (flags == "unset").any(axis=None)
    is_signed = (male == "unset").any()
    if are_races_signed and not is_signed:
        fix = (
            "The race flags use -1, so 0 could be female or undefined. Write -1, or leave it blank."
        )
        refuse((male == "zero") & (flags != "zero").any(axis=1), codes, fix)
    is_undefined = (male == "zero") & (is_signed or are_races_signed)
    genders = {"set": "male", "unset": "female", "zero": "female"}
    table["gender"] = map_distinct(male.mask(is_undefined), genders.get)
    flags = flags.apply(
        lambda flag: flag.mask((flag == "zero") & (is_undefined | are_races_signed))
    )
    if races:
        is_set = flags == "set"
        if (several := is_set.sum(axis=1) > 1).any():
            cause = "more than one race flag is set."
            raise InputError(cause, "Set at most one to 1.", key=f"line {several.idxmax()}")
        race = pd.Series("others", table.index, dtype="str").where(flags.notna().all(axis=1))
        for name in races:
            race = race.mask(is_set[name], name)
        table["race"] = race
    _add_footage(table, is_aiface=False)


def _cross_check_flags(table: pd.DataFrame, has_six_codes: bool) -> list[str]:
    note = "Groups follow the gender and race flags."
    if "race" not in table:
        return [note]
    gender, race = _parts(_decode_intersec_label(table, has_six_codes)[0])
    is_comparable = race.notna() & table["race"].notna()
    swapped = table["race"].replace({"white": "black", "black": "white"})
    if ((swapped == race) & is_comparable).sum() > ((table["race"] == race) & is_comparable).sum():
        cause = "`iswhite` and `isblack` are the other way round from `intersec_label`."
        raise InputError(cause, "Swap those two headers, or choose `groups: intersec_label`.")
    count = int((((table["race"] != race) | (table["gender"] != gender)) & is_comparable).sum())
    return [f"{note} `intersec_label` differs from them in {count:,} rows." if count else note]


def _decode_intersec_label(table: pd.DataFrame, has_six_codes: bool) -> tuple[pd.Series, str]:
    """Return each row's "gender race", and the forms of the code that were met."""
    codes = table[INTERSEC_LABEL]
    as_eight = decode(codes, EIGHT_CODES)
    in_six = {EIGHT_CODES[code]: name for code, name in SIX_CODES.items()}
    as_six = map_distinct(as_eight, in_six.get)
    is_six = pd.Series(has_six_codes, table.index)
    if not has_six_codes:
        family = families_from_paths(table.get("path", codes))
        is_six, is_open = family.isin(["celebdf", "dfd"]), family.isna() & codes.notna()
        if is_open.any() and _looks_like_six(table[is_open], as_six[is_open], as_eight[is_open]):
            is_six |= is_open
    fix = "Celeb-DF and DFD files use six codes, 0 to 5."
    refuse(is_six & as_six.isna() & codes.notna(), codes, fix)
    forms = {
        "eight codes": not is_six.all(),
        "the six codes of Celeb-DF and DFD": is_six.any(),
    }
    return as_eight.mask(is_six, as_six), " and ".join(form for form in forms if forms[form])


def _looks_like_six(table: pd.DataFrame, as_six: pd.Series, as_eight: pd.Series) -> bool:
    """Tell the two forms apart in rows whose paths name no data set."""
    if (as_six.isna() & as_eight.notna()).any():
        return False
    if "gender" in table and "race" in table:
        named = table["gender"].str.lower() + " " + table["race"].str.lower()
        six, eight = (named == as_six).mean(), (named == as_eight).mean()
        if max(six, eight) > 0.5 and max(six, eight) > 2 * min(six, eight):
            return bool(six > eight)
    raise InputError(
        "`intersec_label` could hold six codes (Celeb-DF, DFD) or eight (FF++, DFDC).",
        "Keep the data set's name in the image paths, or give `gender` and `race` columns instead.",
    )


def _is_aiface_v2(table: pd.DataFrame) -> bool:
    if "skin_tone" not in table or not ("predicted_gender" in table or "intersection" in table):
        return False
    coded = table.columns.intersection(["skin_tone", "intersection"])
    return all(table[name].dropna().str.match("[0-9]").all() for name in coded)


def _decode_aiface_v2(table: pd.DataFrame) -> list[str]:
    for name in table.columns.intersection(["predicted_gender", "gender"]):
        table["gender"] = decode(table.pop(name), GENDERS)
    notes = ["AI-Face gives skin tone in place of race, so `intersection` is gender × skin tone."]
    table["monk_tone"] = table["skin_tone"]
    table["skin_tone"] = decode(table["skin_tone"], AIFACE_MONK_TONES)
    if "intersection" in table:
        codes = table.pop("intersection")
        gender, tone = _parts(decode(codes, AIFACE_GROUPS))
        table["gender"] = table.get("gender", gender)
        fix = "In AI-Face, 0 to 2 are female and 3 to 5 male; the gender column says otherwise."
        refuse((gender != table["gender"]) & gender.notna() & table["gender"].notna(), codes, fix)
        notes += _contradiction(tone, table["skin_tone"], "`Skin Tone`", "`Intersection`")
        table["skin_tone"] = tone.fillna(table["skin_tone"])
    if "skin_tone_group" in table:
        del table["skin_tone_group"]
    for name in table.columns.intersection(["predicted_age", "age"]):
        ages = table.pop(name)
        seen = set(ages.dropna().str[0].unique())
        as_in_readme = "5" in seen or (name == "age" and "2" not in seen)
        table["age"] = decode(ages, AIFACE_README_AGES if as_in_readme else AIFACE_AGES)
    _add_footage(table, is_aiface=True)
    return notes


def _add_footage(table: pd.DataFrame, *, is_aiface: bool) -> None:
    found = {}
    if "path" in table:
        videos = videos_from_frames(table["path"])
        if is_aiface:
            # It also holds still images, whose names can end in a number too.
            videos = videos.where(families_from_paths(table["path"]).notna(), NONE)
        found = {"video": videos, "forgery": methods_from_paths(table["path"])}
    for name in table.columns.intersection(["specific", "spe_label"]):
        coded = decode(table.pop(name), AIFACE_METHODS if is_aiface else METHODS)
        found["forgery"] = coded.mask(coded == "real").fillna(found.get("forgery", coded))
    for name, column in found.items():
        table[name] = table.get(name, column)
