"""A sweep's point, or its base model, as a report shows it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from fairsweep.results.front import Standing, standing
from fairsweep.results.measurement import Measurement
from fairsweep.results.stored import StoredScores
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.plugins import load_plugins
from fairsweep.store.record import RunRecord


class Trained(StoredScores):
    """The finished runs of one point, or of a base model that no point equals."""

    def __init__(self, results: SweepResults, runs: Sequence[RunRecord]) -> None:
        super().__init__(results, runs)
        self.backbone: str | None = self.point.config["model"]["backbone"]
        # Equal for the same models, whatever they are evaluated on.
        self.models = tuple((run.weights, run.head) for run in runs)
        self.is_training_known = not self.point.is_from_checkpoint
        self.provenance = self.point.provenance(self.train_on)
        # A report holds every point at once, and shows most on clean images only.
        self._clean = [
            replace(whole, values=[block[:1].copy() for block in whole.values])
            for whole in map(results.read_measurement, runs)
        ]
        self.is_degenerate = any(measurement.degenerate for measurement in self._clean)

    @cached_property
    def standing(self) -> Standing:
        found = standing(self.results, self.runs)
        is_whole = self.seeds == len(self.results.runs_of(self.point.id))
        return found if is_whole else replace(found, flaw="a seed failed or has not finished")

    def load_plugins(self) -> None:
        load_plugins(self.point.plugins, self.results.store.read_bytes, self.results.store.cache)

    def _measured(self, condition: int) -> Sequence[Measurement | None]:
        return self.measurements if condition else self._clean


def provenance_of(models: Sequence[Trained]) -> str:
    """Say what is true of all these models and the data set on which their thresholds are set."""
    said = {model.provenance for model in models}
    return said.pop() if len(said) == 1 else f"thresholds set on {models[0].train_on}"
