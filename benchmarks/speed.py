"""fairsweep beside two hand-written baselines: whole command against whole command.

Usage: python -m benchmarks.speed MANIFEST [--only point,pack,...]

The manifest needs path, label (real/fake), split, gender and race. The baselines' long sweeps
are extrapolated from a few points, by their trials' own time once start-up is paid.
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from functools import cached_property
from pathlib import Path

import numpy as np
import scipy.stats

import fairsweep
from benchmarks.timing import FAIRSWEEP, hardware, timed
from fairsweep.engine.connect import private_home

LAMBDAS = np.geomspace(0.005, 5, 32).tolist()
EPSILONS = np.geomspace(5e-4, 5e-2, 8).tolist()
RATIOS, ITERATIONS = [0.01, 0.02], [1, 2, 3, 4, 5]
POINT = {"lambda": LAMBDAS[0], "epsilon": EPSILONS[0], "ratio": 0.02, "iterations": 3, "seed": 0}
SEEDS = [0, 1, 2, 3]


class Bench:
    def __init__(self, options, scratch):
        self.options, self.scratch = options, scratch
        self.config = {
            "datasets": {"data": {"manifest": str(options.manifest.absolute())}},
            "model": {"backbone": options.backbone, "image_size": options.image_size},
            "train": {"epochs": options.epochs},
        }

    def folder(self, name):
        (self.scratch / name).mkdir(exist_ok=True)
        return self.scratch / name

    def ours(self, name, sweep, config=None):
        folder = self.folder(name)
        (folder / "config.yaml").write_text(json.dumps(config or self.config))
        (folder / "sweep.yaml").write_text(json.dumps({"config": "config.yaml", **sweep}))
        return timed([*FAIRSWEEP, "launch", "sweep.yaml", "--workspace", "workspace"], folder)

    def baseline(self, style, scope, points, *, perturbed):
        """Run a baseline; return its seconds, and what it says of its trials."""
        folder, options = self.folder(f"{style}, {len(points)} {scope}"), self.options
        job = {"style": style, "scope": scope, "points": points, "perturbed": perturbed}
        job |= {"manifest": str(options.manifest.absolute()), "epochs": options.epochs}
        (folder / "job.json").write_text(json.dumps(job | self.config["model"]))
        from huggingface_hub.constants import HF_HOME

        with private_home() as home:
            private = {**home, "HF_HOME": HF_HOME, "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
            command = [sys.executable, "-m", "benchmarks.baselines", "job.json"]
            seconds = timed(command, folder, private).seconds
        return seconds, json.loads((folder / "outcome.json").read_text())

    def theirs(self, style, scope, points, units=None):
        """Time a baseline. With `units`, extrapolate to that many points or full-scope rounds."""
        seconds, outcome = self.baseline(style, scope, points, perturbed=scope == "head")
        sizes = [point["iterations"] if scope == "full" else 1 for point in points]
        paces = (t["seconds"] / size for t, size in zip(outcome["trials"], sizes, strict=True))
        more = units - sum(sizes) if units else 0
        return seconds + more * statistics.median(paces) / outcome["slots"]

    @staticmethod
    def head_sweep(lambdas, epsilons):
        grid = {"align.lambda": lambdas, "align.epsilon": epsilons}
        return {"set": {"decouple.iterations": POINT["iterations"]}, "grid": grid}

    @cached_property
    def one_point(self):
        return self.ours("one point", self.head_sweep(LAMBDAS[:1], EPSILONS[:1])).seconds

    @cached_property
    def many_points(self):
        return self.ours("256 points", self.head_sweep(LAMBDAS, EPSILONS)).seconds

    def point(self):
        ours, plain = self.one_point, self.theirs("plain", "head", [POINT])
        yield faster("One point, cold, against plain", ours, plain, 2)

    def pack(self):
        ours = self.many_points
        yield at_most("256 head-scope points, against one", ours, self.one_point, 1.5)
        few = [POINT | {"lambda": value} for value in LAMBDAS]
        careful = self.theirs("careful", "head", few[:12], 256)
        yield faster("256 points, against careful (from 12)", ours, careful, 5)
        plain = self.theirs("plain", "head", few[:2], 256)
        yield faster("256 points, against plain (from 2)", ours, plain, 100)

    def relaunch(self):
        first, again = (
            self.one_point,
            self.ours("one point", self.head_sweep(LAMBDAS[:1], EPSILONS[:1])),
        )
        yield at_most("One point, launched again", again.seconds, first, 0.05)
        first, again = self.many_points, self.ours("256 points", self.head_sweep(LAMBDAS, EPSILONS))
        yield at_most("256 points, launched again", again.seconds, first, 0.05)

    def full(self):
        settings = {"align.scope": "full", "align.epochs": 1, "evaluate.perturbations": []}
        grid = {"decouple.ratio": RATIOS, "decouple.iterations": ITERATIONS}
        ours = self.ours("full scope", {"set": settings, "grid": grid}).seconds
        few = [POINT | {"ratio": ratio, "iterations": 2} for ratio in RATIOS]
        careful = self.theirs("careful", "full", few, len(RATIOS) * sum(ITERATIONS))
        yield faster("Full scope, 2 × 5, against careful (from 4 of 30 rounds)", ours, careful, 2)

    def auc(self):
        """Times compare only if all reach the same AUC: Welch's 95 % interval must hold 0."""
        sweep = self.head_sweep(LAMBDAS[:1], EPSILONS[:1]) | {"seeds": SEEDS}
        sweep["set"]["evaluate.perturbations"] = []
        self.ours("seeds", sweep)
        where = {"split": "test", "metric": "auc", "attribute": None}
        ours = fairsweep.results(where=where, workspace=self.folder("seeds") / "workspace")["value"]
        for style in ("plain", "careful"):
            points = [POINT | {"seed": seed} for seed in SEEDS]
            _, outcome = self.baseline(style, "head", points, perturbed=False)
            theirs = [trial["auc"] for trial in outcome["trials"]]
            low, high = scipy.stats.ttest_ind(ours, theirs, equal_var=False).confidence_interval()
            means = (f"{np.mean(aucs):.3f} ± {np.std(aucs, ddof=1):.3f}" for aucs in (ours, theirs))
            work = f"Test AUC of {len(SEEDS)} seeds, against {style}"
            yield row([work, *means, f"[{low:+.3f}, {high:+.3f}]", "holds 0"], low <= 0 <= high)

    def throughput(self):
        from benchmarks.throughput import against_bare_model

        for work, ours, bare in against_bare_model(self.config, self.folder("throughput")):
            yield faster(f"{work}, against the bare model", ours, bare, 0.85)

    def scaling(self):
        def demo(name, scale, points):
            config = {
                "datasets": {"studio": {"synthetic": "studio", "scale": scale}},
                "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 32},
                "train": {"epochs": 1},
                "evaluate": {"levels": [5]},
            }
            grid = {"align.lambda": np.geomspace(0.01, 10, points).tolist()}
            sweep = {"set": {"decouple.iterations": 1, "align.epochs": 1}, "grid": grid}
            return self.ours(name, sweep, config)

        small, images, runs = demo("small", 0.4, 40), demo("images", 4, 40), demo("runs", 0.4, 400)
        yield at_most("35,840 images against 3,584", images.seconds, small.seconds, 11)
        yield at_most("The same, peak memory", images.memory, small.memory, 1.25, "MiB")
        yield at_most("400 runs against 40", runs.seconds, small.seconds, 11)


def faster(work, ours, theirs, target):
    ratio = theirs / ours
    cells = [work, f"{ours:,.1f} s", f"{theirs:,.1f} s", f"{ratio:.3g}× as fast", f"≥ {target}×"]
    return row(cells, ratio >= target)


def at_most(work, ours, other, target, unit="s"):
    ratio = ours / other
    cells = [work, f"{ours:,.1f} {unit}", f"{other:,.1f} {unit}", f"{ratio:.3g}×", f"≤ {target}×"]
    return row(cells, ratio <= target)


def row(cells, is_met):
    return f"| {' | '.join(cells)} | {'met' if is_met else '**missed**'} |"


def main():
    parts = ["point", "pack", "relaunch", "throughput", "scaling", "full", "auc"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--backbone", default="mobilenetv3_small_100.lamb_in1k")
    parser.add_argument("--image-size", type=int, default=128)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--only", type=lambda text: text.split(","), default=parts)
    options = parser.parse_args()
    from fairsweep.models.weights import fetch_pretrained

    fetch_pretrained(options.backbone)  # so that nobody is timed on the download
    print(f"{hardware()}\n\n| Work | fairsweep | Other | Ratio | Target | |\n{'|---' * 6}|")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(options, Path(scratch))
        for line in itertools.chain.from_iterable(getattr(bench, part)() for part in options.only):
            print(line, flush=True)


if __name__ == "__main__":
    main()
