"""A launch alone on two cores, and then beside two busy processes on the same two.

Usage: python -m benchmarks.sharing [--address inline] [--spinning]

The launch keeps at least half of the CPU, so it should take at most twice as long. Run this on
a quiet machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.timing import FAIRSWEEP, hardware, timed

CORES = 2
CONFIG = {
    "datasets": {"studio": {"synthetic": "studio", "scale": 0.5}},
    "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 64},
    "train": {"epochs": 8},
    "evaluate": {"perturbations": ["GN"], "levels": [5]},
    "resources": {"gpus": 0},
}


def launch(address, variables, neighbours):
    """Return the seconds of a launch in a new workspace."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (folder / "config.yaml").write_text(json.dumps(CONFIG))
        sweep = {"config": "config.yaml", "grid": {"align.lambda": [0, 1]}}
        sweep["set"] = {"decouple.iterations": 1}
        (folder / "sweep.yaml").write_text(json.dumps(sweep))
        for _ in range(neighbours):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while 1: pass"]))
            stack.callback(busy.kill)
        command = [*FAIRSWEEP, "launch", "sweep.yaml", "--address", address]
        return timed(command, folder, variables).seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--address", choices=["local", "inline"], default="local")
    parser.add_argument("--spinning", action="store_true", help="wait as GNU OpenMP does by itself")
    options = parser.parse_args()
    variables = {"GOMP_SPINCOUNT": "300000"} if options.spinning else {}
    print(hardware(), flush=True)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    alone, shared = (launch(options.address, variables, count) for count in (0, CORES))
    print(f"Alone: {alone:.1f} s. Beside {CORES} busy processes: {shared:.1f} s.")
    print(f"Ratio: {shared / alone:.2f}; the target is at most 2.")


if __name__ == "__main__":
    main()
