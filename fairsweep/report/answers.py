"""The first screen: which point, at what cost, with what certainty, and how far it holds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from fairsweep.display.table import Cell, Column, Row, Table
from fairsweep.display.text import counted, percent
from fairsweep.report import verdicts
from fairsweep.report.aim import Aim
from fairsweep.report.choices import Choice, Swept
from fairsweep.report.contenders import Trained
from fairsweep.report.names import places_text, row_text
from fairsweep.report.study import Study
from fairsweep.report.verdicts import Fault, Ruling, judge, threshold_breaks
from fairsweep.results.block import REMATCHED
from fairsweep.results.comparison import Difference
from fairsweep.results.places import Place

QUESTIONS = (
    "Which point should I take?",
    "What does it cost in AUC?",
    "Is the gain larger than the noise?",
    "Does it hold on other data and under damage?",
)
FEW_SEEDS = {
    1: "With one seed, training noise is not counted.",
    2: "With two seeds the interval is very wide; add more.",
}
# Each verdict as the answer about the gain, in the order in which places are listed.
GAINS = {
    verdicts.FAIRER: ("Yes", "good"),
    verdicts.DETECTS: ("There is no gain", ""),
    verdicts.NEW_THRESHOLD: ("Only at a new threshold", "bad"),
    verdicts.UNCLEAR: ("No: the interval includes 0", ""),
    verdicts.WORSE: ("No: it is less fair", "bad"),
    verdicts.LEVELLED: ("No: the gap shrank, but no group clearly gains", "bad"),
    verdicts.COLLAPSED: ("No: the detector has collapsed", "bad"),
    verdicts.NO_RIVAL: ("Unknown: the baseline has collapsed", ""),
    verdicts.UNTESTED: ("Unknown: there is no interval", ""),
    verdicts.UNKNOWN: ("Unknown", ""),
}
MOST_BREAKS = 8


class Answer(NamedTuple):
    """`tone` is good, bad or empty."""

    headline: str
    detail: str
    tone: str = ""


@dataclass(frozen=True)
class Answers:
    title: str
    cards: list[tuple[str, Answer]]
    evidence: Table | str


def answers_of(study: Study) -> list[Answers]:
    return [_answers(sweep, each, study.rule) for sweep in study.sweeps for each in sweep.choices]


def _answers(sweep: Swept, choice: Choice, rule: str) -> Answers:
    title, point, aim = sweep.title(choice), choice.point, sweep.aim(choice.point)
    aimed = tuple(aim.places if aim else [point.home])
    rulings = {}
    for places in dict.fromkeys([aimed, *((place,) for place in _places(point))]):
        # Elsewhere the matched threshold may flag nothing, which would read as perfect fairness.
        is_away = places not in (aimed, (point.home,))
        judged = aim
        if aim and aim.key.threshold and is_away:
            judged = replace(aim, key=aim.key._replace(threshold=REMATCHED))
        rulings[places] = judge(choice.baseline, point, places, judged)
    replies = [
        _which(sweep, choice, rule),
        _cost(rulings[point.home,], choice),
        _gain(rulings[aimed], choice, aim),
        _holds([ruling for places, ruling in rulings.items() if places != aimed], choice),
    ]
    evidence = _evidence(title, rulings, choice, aim) if aim else ""
    return Answers(title, list(zip(QUESTIONS, replies, strict=True)), evidence)


def _places(point: Trained) -> list[Place]:
    """Return home, the other clean test sets, and one test set under each worst damage."""
    home = point.home
    tests = [place for place in point.places() if place.split == "test"]
    damaged = sorted((p for p in tests if p.level), key=lambda p: p.dataset != home.dataset)
    worst = {p.perturbation: p for p in damaged if p.dataset == damaged[0].dataset}
    return list(dict.fromkeys([home, *(p for p in tests if not p.level), *worst.values()]))


def _which(sweep: Swept, choice: Choice, rule: str) -> Answer:
    point, among = choice.point, counted(len(choice.rivals), "point")
    if not choice.front:
        detail = f"Shown instead: {point.label}, with the best validation AUC of {among}. "
        return Answer(
            "None is sound", f"{detail}It is off the front: {point.standing.flaw}.", "bad"
        )
    swept = len(set(choice.front).intersection(choice.rivals))
    bases = len(choice.front) - swept
    size = f"{swept:,} of {among}" + (f" and {counted(bases, 'base model')}" if bases else "")
    how = f"On validation, the front has {size}, and {rule} picks this."
    how = how if len({*choice.rivals, *choice.front}) > 1 else "It is the only one."
    detail = f"Point {point.point.id}, {counted(point.seeds, 'seed')}, {point.provenance}. {how}"
    is_start = any(sweep.base_of(other) is point is not other for other in choice.rivals)
    if is_start and point is choice.baseline:
        return Answer("No point beats the base model", f"Keep {point.label}. {detail}")
    return Answer(point.label, detail)


def _cost(home: Ruling, choice: Choice) -> Answer:
    if home.auc is None:
        return Answer("Unknown", f"AUC is undefined on {places_text([home.place])}.")
    auc = home.auc
    if choice.point is choice.baseline:
        return Answer("Nothing", f"AUC on {places_text([home.place])}: {percent(auc.after)} %.")
    headline = f"{percent(abs(auc.change))} points {'lower' if auc.change < 0 else 'higher'}"
    detail = f"AUC on {places_text([home.place])}, against {choice.baseline.label}: {_change(auc)}."
    tone = "" if not auc.is_clear else "bad" if auc.change < 0 else "good"
    return Answer(headline if auc.is_clear else f"{headline}, within noise", detail, tone)


def _gain(ruling: Ruling, choice: Choice, aim: Aim | None) -> Answer:
    point, (headline, tone) = choice.point, GAINS[ruling.verdict]
    where = places_text(aim.places if aim else [ruling.place])
    said = [f"It {_fault_text(ruling.fault)}." if ruling.fault else ""]
    if aim is None or ruling.gap is None:
        subject = f"{row_text(aim.key)} is not" if aim else "No gap between groups is"
        said.append(f"{subject} defined on {where}.")
        return Answer(headline, " ".join(filter(None, said)), tone)
    subject = f"{row_text(aim.key)} on {where}{', higher is better' * aim.higher_is_better}"
    if point is choice.baseline:
        said.append(f"The point is itself the baseline. {subject}: {percent(ruling.gap.after)} %.")
    else:
        said += [f"{subject}: {_change(ruling.gap)}.", FEW_SEEDS.get(point.seeds, "")]
    floor = point.floors(ruling.place, [aim.key])[aim.key]
    if floor >= 0:
        said.append(f"By noise alone, a fair detector shows up to {percent(floor)} %.")
    if ruling.error:
        said.append(f"The plugin could not be run here: {ruling.error:.200}")
    if ruling.place.split == "val":
        said.append("Test was not measured so, and these images also chose the point.")
    if not aim.is_objective:
        said.append("No objective compares groups.")
    return Answer(headline, " ".join(filter(None, said)), tone)


def _holds(rulings: Sequence[Ruling], choice: Choice) -> Answer:
    point, names = choice.point, defaultdict(list)
    for ruling in rulings:
        why = f" ({_fault_text(ruling.fault)})" if ruling.fault else ""
        names[ruling.verdict].append(_name(ruling.place, point) + why)
    said = [f"{v.capitalize()}: {', '.join(names[v])}." for v in GAINS if v in names]
    is_alone = point is choice.baseline
    aucs = [(t.auc.after if is_alone else t.auc.change, t.place) for t in rulings if t.auc]
    if aucs:
        least, place = min(aucs)
        worst = f"Lowest AUC: {percent(least)} %"
        worst = worst if is_alone else f"Worst change in AUC: {percent(least, '+.2f')}"
        said.append(f"{worst} ({_name(place, point)}).")
    held = len(names.get(verdicts.DETECTS if is_alone else verdicts.FAIRER, ()))
    headline = f"{'Still detects' if is_alone else 'Clearly fairer'} in {held} of {len(rulings)}"
    for verdict in (verdicts.COLLAPSED, verdicts.LEVELLED):
        headline += f"; {verdict} in {len(names[verdict])}" if verdict in names else ""
    if not rulings:
        headline = "Not measured"
        said = ["Add a data set with a test split, or `evaluate.perturbations`."]
    lines, breaks = [" ".join(said)], threshold_breaks(point)
    if breaks:
        headline += "; the threshold in use breaks"
        target = percent(point.rules.target_fpr, "g")
        lines.append(f"The threshold in use, which is set to flag {target} % of reals, breaks:")
        lines += [_break_text(ladder, point) for ladder in breaks[:MOST_BREAKS]]
        lines += [f"And {len(breaks) - MOST_BREAKS} more."] if len(breaks) > MOST_BREAKS else []
    elif rulings:
        lines.append("The threshold in use holds on each test set and at each level.")
    is_bad = breaks or any(GAINS[verdict][1] == "bad" for verdict in names)
    tone = "bad" if is_bad else "good" if held == len(rulings) > 0 else ""
    return Answer(headline, "\n".join(lines), tone)


def _break_text(ladder: Sequence[Fault], point: Trained) -> str:
    """Name the lowest level that breaks the threshold, and the highest."""
    first, last = ladder[0], ladder[-1]
    text = f"{_name(first.place, point)} {_fault_text(first)}"
    text += "" if first is last else f"; level {last.place.level} {_fault_text(last)}"
    return f"• {text}."


def _fault_text(fault: Fault) -> str:
    when = "" if fault.seeds.all() else f" in {fault.seeds.sum()} of {len(fault.seeds)} seeds"
    if fault.is_chance:
        return f"is not clearly above chance{when}, with AUC {percent(fault.auc, '.1f')} %"
    when += ", even at a new threshold" if fault.threshold == REMATCHED else ""
    if fault.tpr == 0:
        return f"catches no fake{when}"
    rates = ((fault.fpr, "reals"), (fault.tpr, "fakes"))
    shares = (f"{percent(rate, '.1f')} % of {noun}" for rate, noun in rates if rate >= 0)
    return f"flags {' and '.join(shares)}{when}"


def _name(place: Place, point: Trained) -> str:
    damage = f"{place.perturbation} {place.level}"
    if place.level and place.dataset == point.home.dataset:
        return damage
    return f"{damage} of {place.dataset}" if place.level else place.dataset


def _evidence(
    title: str, rulings: dict[tuple[Place, ...], Ruling], choice: Choice, aim: Aim
) -> Table:
    is_alone = choice.point is choice.baseline
    labels = ("Before", "After", "Change")
    groups = {"AUC": labels, row_text(aim.key): labels, "Pooled FPR, matched": labels[:2]}
    columns = [Column(group, label) for group, own in groups.items() for label in own]
    columns = [Column("", group) for group in groups] if is_alone else columns
    rows = []
    for places, ruling in rulings.items():
        parts = _cells(ruling.auc), _cells(ruling.gap), _cells(ruling.fpr)[:2]
        cells = [cell for part in parts for cell in (part[:1] if is_alone else part)]
        rows.append(Row("", places_text(places), [*cells, Cell(ruling.verdict, ruling.verdict)]))
    caption = "In percent, mean over seeds. "
    caption += "" if is_alone else "Changes have paired 95 % intervals, over videos and seeds. "
    caption += "Below the first row, a gap's threshold is set again on other or damaged reals."
    heading = " → ".join(each.label for each in dict.fromkeys([choice.baseline, choice.point]))
    columns.append(Column("", "Verdict"))
    return Table(f"choice {title}", heading, caption, ("", "Images"), columns, rows)


def _cells(found: Difference | None) -> list[Cell]:
    if found is None:
        return [Cell.count(None)] * 3
    text = f"{percent(found.change, '+.2f')} [{_interval(found)}]"
    change = Cell(text, found.change, {"low": found.low, "high": found.high})
    return [*(Cell(percent(value), value) for value in found[:2]), change]


def _interval(found: Difference, between: str = ", ") -> str:
    return f"{percent(found.low, '+.2f')}{between}{percent(found.high, '+.2f')}"


def _change(found: Difference) -> str:
    both = f"{percent(found.before)} → {percent(found.after)} %"
    if math.isnan(found.low):
        return both
    return f"{both}; the change's 95 % interval is {_interval(found, ' to ')}"
