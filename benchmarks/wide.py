"""Every command and Python verb, on a small workspace and on one of FF++'s size.

Usage: python -m benchmarks.wide FOLDER [--sizes small,large] [--only WORDS]

FOLDER keeps the inputs and the workspaces, about 12 GB. A second run times the readers again.
The model is a tiny network on tiny images with ResNet-50's 2,048 features, so that all the time
goes to what fairsweep adds. `benchmarks.models` times real networks.
"""

import argparse
import json
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import fairsweep
from benchmarks.inputs import write_images
from benchmarks.timing import FAIRSWEEP, Timing, hardware, timed
from fairsweep.store.workspace import Workspace

ROWS = {
    "ffpp": {"train": 76_139, "val": 25_386, "test": 25_401},
    "celebdf": {"test": 28_000},
    "dfdc": {"test": 23_000},
    "dfd": {"test": 9_000},
}
CROPS, CROP_SIDE = 3_000, 256
# The share of those rows and crops, and the numbers of λ, ε and ratios.
SIZES = {"small": (0.02, (5, 2, 2)), "large": (1, (50, 8, 5))}

# The command, and the same through Python. {a} to {d} are points.
WORK = [
    ("--help", None),
    ("data check ffpp.csv", None),
    ("data check crops.csv", None),
    ("plan sweep.yaml", "plan('sweep.yaml')"),
    ("launch sweep.yaml", None),
    ("launch ./sweep.yaml", "launch('sweep.yaml')"),
    ("status", "status()"),
    ("results", "results(where=dict(level=0, metric='auc', attribute=None))"),
    ("results --where point={a} --csv rows.csv", "results(where=dict(point='{a}'))"),
    ("results --where level=0 --where metric=f_fpr --json", None),
    (
        "results --where point={c} --intervals",
        "results(where=dict(point='{d}', level=0), intervals=True)",
    ),
    ("results --where point={a} --scores scores.csv", "scores(where=dict(point='{a}'))"),
    ("score scores.csv", "score('scores.csv')"),
    ("score scores.csv --intervals", "score('scores.csv', intervals=True)"),
    ("front", "front()"),
    ("compare {a} {b}", "compare('{a}', '{b}')"),
    ("export --pick knee --out knee", "export(pick='knee', out='knee')"),
    ("export --out front", "export(out='front')"),
    ("predict {model} crops --out crops-scores.csv", "predict('{model}', 'crops')"),
    ("report --out report", "report(out='report')"),
    ("ui", None),
    ("clean", "clean()"),
]
VERB = """
import time, fairsweep
verb = fairsweep.{name}
began = time.perf_counter()
verb({arguments}
print("\\n", time.perf_counter() - began)
"""


def prepare(folder, share, counts):
    folder.mkdir(parents=True, exist_ok=True)
    frames, datasets = max(2, round(30 * share)), {}
    for name, sizes in ROWS.items():
        scaled = {split: round(share * rows) for split, rows in sizes.items()}
        datasets[name] = {"manifest": write_images(folder, name, scaled, 16, frames).name}
    write_images(folder, "crops", {"test": round(share * CROPS)}, CROP_SIDE, frames)
    config = {
        "datasets": datasets,
        "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 16, "neck": 2048},
        "train": {"epochs": 1, "batch_size": 128, "lr": 0.004},
        "decouple": {"iterations": 1},
        "align": {"epochs": 1},
    }
    ends = {
        "align.lambda": (0.01, 100),
        "align.epsilon": (5e-4, 5e-2),
        "decouple.ratio": (0.01, 0.2),
    }
    grid = {k: np.geomspace(*ends[k], n).tolist() for k, n in zip(ends, counts, strict=True)}
    (folder / "config.yaml").write_text(json.dumps(config))
    (folder / "sweep.yaml").write_text(json.dumps({"config": "config.yaml", "grid": grid}))


def names_in(folder):
    space = Workspace(folder / "workspace")
    points = list(space.record().points) if space.names() else [""] * 4
    model = next(folder.glob("knee/*-seed0"), "")
    return dict(zip("abcd", [*points[:3], points[-1]], strict=True), model=model)


def first_page(folder):
    """Time `fairsweep ui` until it has served the page's first hundred runs."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    query = {"experiment_ids": ["1"], "max_results": 100, "order_by": ["metrics.`val/auc` DESC"]}
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/runs/search",
        json.dumps(query).encode(),
        {"Content-Type": "application/json"},
    )
    began, command = time.perf_counter(), [*FAIRSWEEP, "ui", "--port", str(port)]
    server = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.STDOUT)
    try:
        while server.poll() is None:
            with suppress(urllib.error.URLError), urllib.request.urlopen(request) as reply:
                assert json.load(reply)["runs"]
                return Timing(time.perf_counter() - began, np.nan)
            time.sleep(0.1)
        sys.exit("The page's server ended.")
    finally:
        for process in (*server.children(True), server):
            process.kill()


def measure(folder, command, call):
    """Return the command's timing, and the seconds of the call once its module is imported."""
    names = names_in(folder)
    if "--intervals" in command:
        shutil.rmtree(folder / "workspace/store/intervals", ignore_errors=True)
    arguments = [argument.format(**names) for argument in shlex.split(command)]
    timing = first_page(folder) if command == "ui" else timed([*FAIRSWEEP, *arguments], folder)
    if call is None:
        return timing, np.nan
    name, _, arguments = call.format(**names).partition("(")
    timed([sys.executable, "-c", VERB.format(name=name, arguments=arguments)], folder)
    return timing, float((folder / "log.txt").read_text().split()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=list(SIZES))
    parser.add_argument("--only", default="", help="Time the commands that hold these words.")
    options = parser.parse_args()
    folders = [options.folder.absolute() / size for size in options.sizes]
    for folder in folders:
        prepare(folder, *SIZES[folder.name])
    titles = [f"{size}: {what}" for size in options.sizes for what in ("command", "Python", "MiB")]
    print(f"{hardware()}; fairsweep {fairsweep.__version__}\n")
    print(f"| Seconds | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    for command, call in WORK:
        if options.only in command:
            cells = []
            for folder in folders:
                (seconds, memory), in_python = measure(folder, command, call)
                cells += [f"{seconds:.1f}", f"{in_python:.1f}", f"{memory:,.0f}"]
            print(f"| `{command}` | {' | '.join(cells).replace('nan', '')} |", flush=True)


if __name__ == "__main__":
    main()
