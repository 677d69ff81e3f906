"""Measuring a run again in float32, in which its export runs, if it was scored otherwise."""

from collections.abc import Sequence

from fairsweep.config.experiment import ResourcesConfig
from fairsweep.results.sweep import SweepResults
from fairsweep.stages.embed import Embed, Margins
from fairsweep.stages.measure import Measure
from fairsweep.stages.stage import Rows, Site, Stage
from fairsweep.store.keys import output_key
from fairsweep.store.record import RunRecord

FLOAT32 = "float32"


def scored_in(results: SweepResults, run: RunRecord) -> str | None:
    """Return the precision of a run's scores. Format 1 did not note what `auto` chose."""
    splits = results.suite(run).splits
    keys = (output_key(run.outputs, c.view) for split in splits for c in split.conditions)
    noted = {h and h.info.get("precision") for h in results.store.headers(keys).values()}
    asked = results.points[run.point].config["model"]["precision"]
    return FLOAT32 if noted == {FLOAT32} else None if asked == "auto" else asked


def in_float32(results: SweepResults, run: RunRecord) -> tuple[RunRecord, Sequence[Stage]]:
    """Return a stand-in for the run, and the stages that give it its scores and rows."""
    store, suite, kind = results.store, results.suite(run), Embed if run.head else Margins
    site = Site(tuple(results.points[run.point].plugins), ResourcesConfig())
    passes = []
    for split in suite.splits:
        for _, _, view in split.conditions:
            stored = store.required_header(output_key(run.outputs, view)).inputs
            inputs = kind.Inputs(**stored, precision="float32")
            passes.append(kind(inputs=inputs, site=site, rows=Rows(split.table), view=view))
    outputs = {"outputs": passes[0].outputs}
    measure = Measure(
        inputs=Measure.Inputs.model_validate(store.required_header(run.measure).inputs | outputs),
        site=site,
        suite=suite,
        weights=run.weights,
        awaited=[each.key for each in passes],
    )
    return run.model_copy(update={**outputs, "measure": measure.key}), [*passes, measure]
