"""A search as a chain of generations, each drawn once and kept in the sweep's folder.

A generation is keyed like a stage: by the search's settings and the keys of all results before it.
So a relaunch finds it again, while changed data, seeds or objectives start another chain.
"""

import json
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fairsweep.config.points import Point, Sweep
from fairsweep.config.sweep import MOST_RUNS
from fairsweep.errors import InputError
from fairsweep.files import replacing
from fairsweep.planning.plan import Plan
from fairsweep.results.front import standing
from fairsweep.results.sweep import SweepResults
from fairsweep.search.space import Draw, Space, probes, training_set_key
from fairsweep.store.entries import FORMAT, check_format
from fairsweep.store.keys import digest_of

if TYPE_CHECKING:
    from fairsweep.search.proposer import Proposer


class Drawn(NamedTuple):
    draw: Draw
    point: Point


class Generation(NamedTuple):
    """`refusal` says why the first draw that was no valid config was left out."""

    trials: list[Drawn]
    refusal: str | None


def generations(sweep: Sweep, plan: Plan, *, dry: bool) -> Iterator[list[Point]]:
    """Yield each generation's points. Add them to the plan, and compute them, before going on.

    With `dry`, nothing is written, and it ends where results that are still missing would decide.
    """
    history, notes = History(sweep, plan), plan.record.notes
    search, count, has_refused = history.search, 0, False
    key = history.first_key()
    for number, start in enumerate(range(0, search.trials, search.generation)):
        file = plan.workspace.sweep_folder(plan.record.name) / "study" / f"{number}-{key}.json"
        generation = history.read(file)
        if generation is None:
            if dry and plan.missing():
                known = f"the first {count:,} of {search.trials:,} points"
                notes.append(f"This counts {known}; the search draws the rest from their results.")
                return
            # Always drawn in full, so that raising `trials` only adds points.
            generation = history.draw(number)
            if not dry:
                _write(file, generation)
        trials = generation.trials[: search.trials - start]
        count += len(trials)
        is_exhausted = count < min(search.trials, start + search.generation)
        if generation.refusal and not has_refused:
            has_refused = True
            notes.append(f"The search skips draws that are not valid: {generation.refusal}")
        if is_exhausted:
            notes.append(f"The search has only {count:,} different points, not {search.trials:,}.")
        earlier_runs = len(plan.record.runs)
        yield [trial.point for trial in trials]
        if is_exhausted:
            return
        runs = plan.record.runs[earlier_runs:]
        # The sampler never hears of these. Should they finish later, the search takes the course
        # that it would have taken without the fault.
        blameless = {run.point for run in runs if run.cause not in (None, "point")}
        history.add(trials, blameless)
        key = digest_of([key, [run.measure for run in runs], *sorted(blameless)])


class History:
    """A search's history. Optuna hears of it only when there is something to draw."""

    def __init__(self, sweep: Sweep, plan: Plan) -> None:
        assert sweep.spec.search is not None
        self._sweep, self._plan, self.search = sweep, plan, sweep.spec.search
        self._space = Space.of(sweep)
        self._untold: list[Drawn] = []
        self._tried: set[str] = set()
        if (runs := self.search.trials * len(sweep.spec.seeds)) > MOST_RUNS:
            cause = f"the search has {runs:,} runs, and the limit is {MOST_RUNS:,}."
            raise InputError(cause, "Use fewer trials or seeds.", sweep.file, "search.trials")

    def first_key(self) -> str:
        # Checking the probes also settles the record's objectives.
        record, probed = self._plan.record, probes(self._sweep, self._plan.check)
        return digest_of(
            [
                self.search.model_dump(exclude={"trials", "space"}),
                {key: span.dump() for key, span in self._space.ranges.items()},
                [criterion.model_dump() for criterion in (*record.objectives, *record.constraints)],
                sorted(point.id for point in probed),
            ]
        )

    def add(self, trials: Sequence[Drawn], unheard: Collection[str]) -> None:
        self._untold += [trial for trial in trials if trial.point.id not in unheard]
        self._tried.update(_text(trial.draw) for trial in trials)

    def read(self, file: Path) -> Generation | None:
        """Return a kept generation. A damaged one is drawn again, with the same outcome."""
        try:
            kept = json.loads(file.read_bytes())
            check_format(kept["format"], file)
            trials = [self._trial(trial["draw"]) for trial in kept["trials"]]
            return Generation(trials, kept["refusal"])
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return None

    def draw(self, number: int) -> Generation:
        """Return a generation of new, valid points; a short one if the space has no more."""
        self._tell()
        trials: dict[str, Drawn] = {}
        refusal: InputError | None = None
        with ExitStack() as stack:
            turns = deque(
                stack.enter_context(closing(proposer.proposals([self.search.seed, number, lane])))
                for lane, proposer in enumerate(self._proposers)
            )
            turns.rotate(-number * self.search.generation)
            while turns and len(trials) < self.search.generation:
                draw = next(turns[0], None)
                if draw is None:
                    turns.popleft()
                    continue
                try:
                    trial = self._new_trial(draw)
                except InputError as error:
                    refusal = refusal or error
                    continue
                if trial and trials.setdefault(trial.point.id, trial) is trial:
                    turns.rotate(-1)
        if refusal and not (trials or number):
            raise refusal
        reason = ": ".join(filter(None, [refusal.key, refusal.cause])) if refusal else None
        return Generation(list(trials.values()), reason)

    def _trial(self, draw: Draw) -> Drawn:
        return Drawn(draw, self._sweep.point(self._space.values(draw)))

    def _new_trial(self, draw: Draw) -> Drawn | None:
        if _text(draw) in self._tried:
            return None
        trial = self._trial(draw)
        if trial.point.id in self._plan.record.points:
            return None
        self._plan.check([trial.point])
        return trial

    def _tell(self) -> None:
        results = SweepResults(self._plan.workspace, self._plan.record)
        for draw, point in self._untold:
            proposer = next(p for p in self._proposers if p.fixed.items() <= draw.items())
            proposer.tell(draw, standing(results, results.runs_by_point[point.id]))
        self._untold = []

    @cached_property
    def _proposers(self) -> "list[Proposer]":
        """One for each front, since a single one would spend all on the easiest training set."""
        from fairsweep.search.proposer import Proposer

        key = training_set_key(self._sweep, self._space)
        lanes: list[Draw] = [{}]
        if key is not None:
            lanes = [{key: place} for place in range(len(self._space.ranges[key].extremes))]
        sampler, population = self.search.sampler, self.search.generation // len(lanes)
        objectives = self._plan.record.objectives
        return [Proposer(self._space, lane, sampler, population, objectives) for lane in lanes]


def _text(draw: Draw) -> str:
    return json.dumps(draw, sort_keys=True)


def _write(file: Path, generation: Generation) -> None:
    trials = [
        {"point": point.id, "params": point.params, "draw": draw}
        for draw, point in generation.trials
    ]
    kept = {"format": FORMAT, "trials": trials, "refusal": generation.refusal}
    with replacing(file) as partial:
        partial.write_text(json.dumps(kept, indent=1), encoding="utf-8")
