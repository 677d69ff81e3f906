"""Hypervolume against time: fairsweep's samplers beside Ray's stock OptunaSearch.

python benchmarks/search.py --workspace DIR [--manifest FILE] [--trials 48] [--epochs 1]

Every contender searches sweeps/pareto.yaml with one training seed, on one Ray worker, from the same
stored base model and features. The clock starts once the worker has done its imports. Finished
searches are kept in the workspace, so the script can be stopped and run again.
"""

import argparse
import dataclasses
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from fairsweep.config.points import Point, Sweep, load_sweep
from fairsweep.config.sweep import Range, Search
from fairsweep.engine.connect import embedded_ray
from fairsweep.engine.executors import Inline
from fairsweep.launching.driver import batches
from fairsweep.launching.schedule import Schedule
from fairsweep.planning.plan import Plan
from fairsweep.results.front import signs_of, standing
from fairsweep.results.hypervolume import hypervolume, reference_point
from fairsweep.results.pick import find_fronts
from fairsweep.results.sweep import SweepResults
from fairsweep.search.space import probes
from fairsweep.stages.stage import Stage
from fairsweep.store.record import SweepRecord
from fairsweep.store.workspace import Workspace

ROOT = Path(__file__).resolve().parent.parent
SAMPLERS, STOCK = ("tpe", "nsga2", "random"), "stock"
SPLITS, CLOCKS = ("val", "test"), ("wall", "cpu")
PHOTOGRAPHS = {
    "datasets.studio": None,
    "train_on": "photographs",
    "model": {"backbone": "mobilenetv3_small_100.lamb_in1k", "pretrained": True, "image_size": 128},
    "train": {"epochs": 3, "batch_size": 32, "lr": 1e-3},
}
Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Contest:
    """One data set and one search seed."""

    workspace: Path
    manifest: Path | None
    trials: int
    generation: int
    epochs: int
    seed: int

    def sweep(self, sampler: str = "random") -> Sweep:
        settings = {"datasets.street": None, "evaluate.perturbations": []}
        settings["align.epochs"] = self.epochs
        if self.manifest:
            settings |= {**PHOTOGRAPHS, "datasets.photographs.manifest": self.manifest}
        sweep = load_sweep(ROOT / "sweeps" / "pareto.yaml", overrides=settings, seeds=[0])
        own = {"trials": self.trials, "generation": self.generation, "seed": self.seed}
        search = sweep.spec.search.model_copy(update={**own, "sampler": sampler})
        return dataclasses.replace(sweep, spec=sweep.spec.model_copy(update={"search": search}))

    def plan(self, sweep: Sweep) -> Plan:
        plan = Plan(Workspace(self.workspace), SweepRecord(name="benchmark", launch={}), sweep)
        probes(sweep, plan.check)
        return plan

    def name(self, contender: str) -> Result:
        data = self.manifest.stem if self.manifest else "demo"
        sizes = {"trials": self.trials, "generation": self.generation, "epochs": self.epochs}
        return {"data": data, "contender": contender, "seed": self.seed, **sizes}

    def reset(self) -> None:
        """Leave the base model and its features in the store, and nothing that a search made."""
        workspace = Workspace(self.workspace)
        store = workspace.store()
        store.remove(store.sizes("refit"))
        measured = store.headers(store.sizes("measure")).items()
        store.remove(key for key, header in measured if header.inputs["head"])
        for file in workspace.sweep_folder("benchmark").glob("study/*"):
            file.unlink()


def now() -> np.ndarray:
    """Return the wall time, and the CPU time of this process and all of Ray's."""
    used = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            used += sum(process.cpu_times()[:4])
    return np.array([time.perf_counter(), used])


def curve(plan: Plan, marks: Sequence[tuple[int, np.ndarray]]) -> Result:
    """Return both times, and the hypervolumes of the validation front, at each count of points."""
    results, objectives = SweepResults(plan.workspace, plan.record), plan.record.objectives
    points = [standing(results, runs) for runs in results.runs_by_point.values()]
    found = [find_fronts(points[:count], objectives)[0].members for count, _ in marks]
    return {
        "points": [count for count, _ in marks],
        "wall": [times[0] for _, times in marks],
        "cpu": [times[1] for _, times in marks],
        **{s: [hypervolume(front, objectives, s) for front in found] for s in SPLITS},
    }


def needed(plan: Plan, points: Sequence[Point]) -> list[Stage]:
    missing = plan.missing(plan.add(points, [0]))
    plan.upload()
    return missing


def run_samplers(work: Sequence[tuple[Contest, str]], keep: Callable[[Result], None]) -> None:
    """Run these searches one after another, through fairsweep's scheduler, on one warm worker."""
    from fairsweep.engine.machines import Machines
    from fairsweep.engine.tune import run_on_tune

    def all_batches() -> Iterator[list[Stage]]:
        for contest in dict.fromkeys(contest for contest, _ in work):
            # The first time, this trains the base model. After that it only warms the worker.
            contest.reset()
            plan = contest.plan(contest.sweep())
            yield needed(plan, probes(contest.sweep(), plan.check)[:1])
        for contest, sampler in work:
            contest.reset()
            sweep, marks = contest.sweep(sampler), []
            plan, start = contest.plan(sweep), now()
            for points in batches(sweep, plan):
                yield needed(plan, points)
                marks.append((len(plan.record.points), now() - start))
            keep(contest.name(sampler) | curve(plan, marks))

    queue, store = all_batches(), Workspace(work[0][0].workspace).store()
    schedule = Schedule()

    def refill() -> bool:
        while schedule.is_done() and (stages := next(queue, None)) is not None:
            schedule.add(stages)
        return not schedule.is_done()

    with closing(Machines(store, SweepRecord(name="", launch={}), None, print)) as machines:
        run_on_tune(schedule, refill, machines)


def compute_alone(sweep: Sweep, plan: Plan, values: dict[str, Any]) -> list[float]:
    """Compute one point with the same stages, and return its validation objectives."""
    point = sweep.point(values)
    Inline().run(Schedule(needed(plan, [point])), plan.store)
    results = SweepResults(plan.workspace, plan.record)
    found = standing(results, results.runs_by_point[point.id])
    return reference_point(plan.record.objectives) if found.flaw else found.val[0].tolist()


def run_stock(contest: Contest) -> Result:
    """Search with OptunaSearch's defaults, one trial a point, at its best: on a reused actor."""
    import optuna
    from ray import tune
    from ray.tune.search.optuna import OptunaSearch

    def trial(values: dict[str, Any]) -> dict[str, float]:
        if not in_worker:
            in_worker.append(contest.plan(sweep))
        return dict(zip(metrics, compute_alone(sweep, in_worker[0], values), strict=True))

    class Clock(tune.Callback):
        def on_trial_complete(self, iteration: int, trials: Any, trial: Any, **_: Any) -> None:
            done.append((trial.config, now()))

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    contest.reset()
    sweep, done, in_worker = contest.sweep(), [], []
    plan = contest.plan(sweep)
    metrics = [objective.metric for objective in plan.record.objectives]
    modes = ["min" if sign > 0 else "max" for sign in signs_of(plan.record.objectives)]
    with tempfile.TemporaryDirectory() as folder:
        tune.Tuner(
            trial,
            param_space={key: domain(span) for key, span in sweep.spec.search.space.items()},
            tune_config=tune.TuneConfig(
                search_alg=OptunaSearch(metric=metrics, mode=modes, seed=contest.seed),
                num_samples=contest.trials,
                max_concurrent_trials=1,
                reuse_actors=True,
            ),
            run_config=tune.RunConfig(storage_path=folder, verbose=0, callbacks=[Clock()]),
        ).fit()
    if len(done) < contest.trials:
        raise RuntimeError("a trial of the stock search failed; run the script again")
    marks = []
    # Its first trial starts the worker, and so is given to it for free.
    for values, times in done:
        plan.add([sweep.point(values)], [0])
        marks.append((len(plan.record.points), times - done[0][1]))
    return contest.name(STOCK) | curve(plan, marks)


def domain(span: Range) -> Any:
    from ray import tune

    low, high = span.extremes
    if span.integer:
        return tune.randint(low, high + 1)
    return tune.loguniform(low, high) if span.log else tune.uniform(low, high)


def time_to_reach(result: Result, target: float, clock: str) -> float:
    reached = (t for t, v in zip(result[clock], result["val"], strict=True) if v >= target)
    return next(reached, np.inf)


def print_table(results: Sequence[Result]) -> None:
    """Print means ± sd over search seeds. Times are medians, as wall time / CPU time.

    The last column is the time to the stock search's mean final hypervolume on validation, as a
    share of that search's whole time; inf where most seeds never reach it.
    """
    print("data | contender | seeds | val | test | seconds | seeds that reach stock | its share")
    for data in dict.fromkeys(result["data"] for result in results):
        stock = of(results, data, STOCK)
        for contender in (*SAMPLERS, STOCK):
            if not (own := of(results, data, contender)):
                continue
            cells = [data, contender, len(own), *(spread(finals(own, split)) for split in SPLITS)]
            cells.append(" / ".join(f"{np.median(finals(own, clock)):.0f}" for clock in CLOCKS))
            if stock and contender != STOCK:
                target = np.mean(finals(stock, "val"))
                times = np.array([[time_to_reach(r, target, c) for c in CLOCKS] for r in own])
                shares = np.median(times, axis=0) / [np.median(finals(stock, c)) for c in CLOCKS]
                cells += [np.isfinite(times[:, 0]).sum(), " / ".join(f"{s:.2f}" for s in shares)]
            print(*cells, sep=" | ")


def of(results: Sequence[Result], data: str, contender: str) -> list[Result]:
    return [r for r in results if (r["data"], r["contender"]) == (data, contender)]


def finals(results: Sequence[Result], key: str) -> list[float]:
    return [result[key][-1] for result in results]


def spread(values: Sequence[float]) -> str:
    return f"{np.mean(values):.3f}" + (f" ± {np.std(values, ddof=1):.3f}" if values[1:] else "")


def plot(results: Sequence[Result], file: Path) -> None:
    """Draw each search thinly, and the mean time and hypervolume at each count of points boldly."""
    from matplotlib.figure import Figure

    datasets = list(dict.fromkeys(result["data"] for result in results))
    figure = Figure(figsize=(9, 3.2 * len(datasets)), layout="constrained")
    for data, row in zip(datasets, figure.subplots(len(datasets), 2, squeeze=False), strict=True):
        for split, axes in zip(SPLITS, row, strict=True):
            for number, contender in enumerate((*SAMPLERS, STOCK)):
                if not (own := of(results, data, contender)):
                    continue
                style = {"color": f"C{number}", "drawstyle": "steps-post"}
                lines = np.array([[result["wall"], result[split]] for result in own])
                for line in lines:
                    axes.plot(*line, alpha=0.2, linewidth=0.8, **style)
                marker = None if contender == STOCK else "o"
                label = "Ray's OptunaSearch" if contender == STOCK else contender
                axes.plot(*lines.mean(axis=0), linewidth=2, marker=marker, label=label, **style)
            axes.set(title=f"{data}, {split}", xlabel="wall time (s)", ylabel="hypervolume")
            axes.set_xscale("log", nonpositive="mask")
    figure.axes[0].legend(frameon=False)
    figure.savefig(file, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=Path, required=True, help="a scratch folder")
    parser.add_argument("--manifest", type=Path, help="photographs to search on, beside the demo")
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), help="of the search")
    parser.add_argument(
        "--stock-seeds", type=int, nargs="*", help="fewer for the slow stock search"
    )
    parser.add_argument("--trials", type=int, default=48)
    parser.add_argument("--generation", type=int, default=Search(trials=1).generation)
    parser.add_argument("--epochs", type=int, default=1, help="of each iteration")
    parser.add_argument("--plot", type=Path, default=ROOT / "docs" / "images" / "search.png")
    options = parser.parse_args()
    workspace = options.workspace.absolute()
    sizes = options.trials, options.generation, options.epochs
    if set(Workspace(workspace).names()):
        parser.error("this workspace holds sweeps, whose results the benchmark would delete")
    log = workspace / "benchmark.jsonl"
    results = list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    def keep(result: Result) -> None:
        results.append(result)
        with log.open("a") as file:
            print(json.dumps(result), file=file)

    def kept(contest: Contest, contender: str) -> Result | None:
        return next((r for r in results if contest.name(contender).items() <= r.items()), None)

    manifests = [None, *([options.manifest.absolute()] if options.manifest else [])]
    rounds = [[Contest(workspace, m, *sizes, n) for m in manifests] for n in options.seeds]
    stock_seeds = options.seeds if options.stock_seeds is None else options.stock_seeds
    with embedded_ray(num_cpus=1):
        # Contenders take turns, so that a busy machine slows them alike.
        for contests in rounds:
            if work := [(c, s) for c in contests for s in SAMPLERS if not kept(c, s)]:
                run_samplers(work, keep)
            for contest in contests:
                if contest.seed in stock_seeds and not kept(contest, STOCK):
                    keep(run_stock(contest))
    wanted = [kept(c, name) for contests in rounds for c in contests for name in (*SAMPLERS, STOCK)]
    wanted = list(filter(None, wanted))
    print_table(wanted)
    plot(wanted, options.plot)


if __name__ == "__main__":
    main()
