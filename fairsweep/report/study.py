"""All that one report covers: the sweeps, and their methods sorted into comparable sets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from fairsweep.display.text import counted
from fairsweep.errors import InputError
from fairsweep.report import figures
from fairsweep.report.choices import Swept
from fairsweep.report.contenders import Trained, provenance_of
from fairsweep.report.names import settings_text
from fairsweep.results.block import RowKey
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.results.sweep import SweepResults

MOST_METHODS = 40
MOST_LINEUPS = 12


@dataclass(frozen=True)
class Lineup:
    """Methods with one training set, backbone and way of measuring. The baseline comes first.

    `name` is for files, and unlike `title` stays the same when score files are added.
    """

    name: str
    title: str
    train_on: str
    methods: list[Scores]
    gap: RowKey | None

    def tests(self) -> list[Place]:
        """Return the clean test splits, the training set's first."""
        found = [p for method in self.methods for p in method.places() if p == Place(p.dataset)]
        ordered = sorted(dict.fromkeys(found), key=lambda place: place.dataset != self.train_on)
        return ordered or [self.methods[0].home]

    def attributes(self) -> list[str]:
        found = (a for place in self.tests() for m in self.methods for a in m.attributes(place))
        return list(dict.fromkeys(found))

    def describe(self, place: Place) -> str:
        if place.split != "test":
            return f"{place.dataset} (validation: there is no test split)"
        if not all(method.is_training_known for method in self.methods):
            return place.dataset
        return f"{place.dataset} ({'intra' if place.dataset == self.train_on else 'cross'}-domain)"


class Study:
    """`images` allows figures with faces. `notes` collects what a reader must know."""

    def __init__(
        self,
        sweeps: Sequence[SweepResults],
        outside: Sequence[Scores] = (),
        *,
        rule: str,
        images: bool = False,
        umap: bool = False,
    ) -> None:
        self.rule, self.images, self.umap = rule, images, umap
        self.sweeps = [Swept(results, rule) for results in sweeps]
        self.notes = list(dict.fromkeys(note for results in sweeps for note in results.notes()))
        self.notes += [
            f"{sweep.name}: {counted(sweep.unfinished, 'run')} failed or did not finish. "
            "Means are over the other seeds, and such a point is not on the front."
            for sweep in self.sweeps
            if sweep.unfinished
        ]
        suites = (suite for results in sweeps for suite in results.record.suites.values())
        self.datasets = [item for suite in suites for item in suite.datasets.items()]
        self.leaking = list(dict.fromkeys(n for n, each in self.datasets if each.leaks))
        self.warnings = []
        if synthetic := ", ".join(dict.fromkeys(n for n, each in self.datasets if each.synthetic)):
            self.warnings.append(f"Synthetic data ({synthetic}): not a result on real faces.")
        if self.leaking:
            self.warnings.append(f"Leaks between splits were allowed ({', '.join(self.leaking)}).")
        if allowed := ", ".join(dict.fromkeys(n for n, each in self.datasets if each.shortcuts)):
            self.warnings.append(f"Shortcuts were allowed ({allowed}): storage tells the class.")
        self._numbers: dict[Any, int] = {}
        self.lineups = self._lineups(outside)
        self.notes += [f"{each.label}: {note}" for each in outside for note in each.notes]

    def look(self, contender: Scores) -> dict[str, Any]:
        """Return the method's colour and marker, which are the same in every figure."""
        return figures.look(self._numbers.setdefault(_identity(contender), len(self._numbers)))

    def limited(self, items: Sequence[Any], most: int, what: str) -> list[Any]:
        if len(items) > most:
            self.notes.append(f"Only the first {most} of {len(items):,} {what} are shown.")
        return list(items[:most])

    def _lineups(self, outside: Sequence[Scores]) -> list[Lineup]:
        settings: dict[Any, dict[Any, dict[Any, Trained]]] = defaultdict(lambda: defaultdict(dict))
        for sweep in self.sweeps:
            for method in _methods_of(sweep):
                known = settings[_setting(sweep, method)][sweep.backbone_of(method)]
                earlier = known.setdefault(_identity(method), method)
                # Of two sweeps with the same models, one may have measured them on more.
                if len(method.places()) > len(earlier.places()):
                    method.label = earlier.label
                    known[_identity(method)] = method
        aims = {sweep.name: sweep.aim for sweep in self.sweeps}
        lineups = []
        for (train_on, *rules), by_backbone in settings.items():
            varied = dict(rule for rule in rules if any(rule not in other for other in settings))
            guests = [each for each in outside if each.train_on == train_on]
            guests = [each for each in guests if each.rules._asdict().items() <= set(rules)]
            for backbone, own in _joined({k: list(v.values()) for k, v in by_backbone.items()}):
                origin, rest = provenance_of(own), [backbone, settings_text(varied)]
                unknown = ", ".join(each.label for each in guests if not each.is_training_known)
                hedged = f"{origin} (not known of {unknown})" if unknown else origin
                name, title = (", ".join(filter(None, [text, *rest])) for text in (origin, hedged))
                methods = [*self.limited(own, MOST_METHODS, f"methods {title}"), *guests]
                _tell_apart(methods)
                aim = aims[own[0].results.record.name](own[0])
                lineups.append(Lineup(name, title, train_on, methods, aim.key if aim else None))
                for each in methods:
                    self.look(each)
        return self.limited(lineups, MOST_LINEUPS, "pairs of training set and backbone")


def check_mergeable(sweeps: Sequence[SweepResults]) -> None:
    """Refuse sweeps in which one name stands for different data."""
    contents = {results.record.name: _contents(results) for results in sweeps}
    for (first, ours), (second, theirs) in combinations(contents.items(), 2):
        for name, part in ours:
            if (name, part) in theirs and ours[name, part].isdisjoint(theirs[name, part]):
                raise InputError(
                    f"{first} and {second} both have a data set {name!r}, but its {part} differ.",
                    "Report the sweeps apart, or launch one again with the same data or under "
                    "another data set name.",
                )


def _contents(results: SweepResults) -> dict[tuple[str, str], set[str]]:
    contents = defaultdict(set)
    for suite in results.record.suites.values():
        for name, dataset in suite.datasets.items():
            contents[name, "images, labels or groups"].add(dataset.digest)
        for split in suite.splits:
            if split.split == "test":
                contents[split.dataset, "test rows"].add(split.conditions[0].view)
    return dict(contents)


def _methods_of(sweep: Swept) -> Iterable[Trained]:
    yield from (choice.baseline for choice in sweep.choices)
    for family in sweep.families:
        yield from (sweep.base_of(family.best), family.best)
    yield from (choice.point for choice in sweep.choices)


def _identity(contender: Scores) -> Any:
    return contender.models if isinstance(contender, Trained) else contender.label


def _setting(sweep: Swept, method: Trained) -> tuple[Any, ...]:
    data = [axis for axis in sweep.axes if axis.startswith("datasets.")]
    rules = method.rules._asdict() | {axis: str(method.point.params.get(axis)) for axis in data}
    return method.train_on, *rules.items()


def _joined(sets: dict[str | None, list[Trained]]) -> list[tuple[str | None, list[Trained]]]:
    """A method that is alone on its backbone has no rival there, so it joins the others."""
    if len(sets) == 1:
        return list(sets.items())
    alone = [methods[0] for methods in sets.values() if len(methods) == 1]
    for method in alone:
        method.label += f" on {method.backbone}" if method.backbone else ""
    joined = [(backbone, methods + alone) for backbone, methods in sets.items() if len(methods) > 1]
    return joined or [(None, alone)]


def _tell_apart(methods: Sequence[Scores]) -> None:
    """Add the sweep's name, and failing that the point's, to labels that repeat."""
    for mark in (lambda method: method.results.record.name, lambda method: method.point.id):
        marks = defaultdict(set)
        for method in methods:
            marks[method.label].add(mark(method) if isinstance(method, Trained) else None)
        for method in methods:
            if len(marks[method.label]) > 1 and isinstance(method, Trained):
                method.label += f" [{mark(method)}]"
