import functools
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import fairsweep

ROOT = Path(__file__).resolve().parent.parent

# A few hundred drawn images and a model that learns them in seconds.
TINY_CONFIG = {
    "datasets": {"studio": {"synthetic": "studio", "scale": 0.15}},
    "model": {"backbone": "test_resnet", "pretrained": False, "image_size": 32},
    "train": {"epochs": 4, "batch_size": 32, "lr": 0.004},
    "align": {"epochs": 1},
    "evaluate": {"perturbations": ["GN"], "levels": [5], "min_group_size": 5},
    "resources": {"cpus": 1},
}


@pytest.fixture(scope="session")
def shared():
    """The folder of outside test inputs beside the checkout."""
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside test inputs are not beside the checkout")
    return folder


@pytest.fixture(scope="session")
def write_sweep():
    """Write `sweep.yaml` from its keys, beside the tiny config, and return its path."""

    def write(folder, **sweep):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "tiny.yaml").write_text(json.dumps(TINY_CONFIG))
        (folder / "sweep.yaml").write_text(json.dumps({"config": "tiny.yaml", **sweep}))
        return folder / "sweep.yaml"

    return write


@pytest.fixture(scope="session")
def launch_here():
    """A launch without Ray's start-up, for tests of what stages compute."""
    return functools.partial(fairsweep.launch, address="inline")


@pytest.fixture(scope="session")
def tiny(tmp_path_factory, write_sweep, launch_here):
    """A finished sweep of three λ and two seeds, for tests that only read."""
    folder = tmp_path_factory.mktemp("tiny")
    sweep = write_sweep(
        folder, set={"decouple.iterations": 2}, grid={"align.lambda": [0, 1, 10]}, seeds=[0, 1]
    )
    return launch_here(sweep, workspace=folder / "workspace")


@pytest.fixture(scope="session")
def cli():
    """Run the command line in a fresh process."""

    def run(*arguments, cwd=None, env=None):
        command = [sys.executable, "-m", "fairsweep", *map(str, arguments)]
        variables = {**os.environ, **(env or {})}
        return subprocess.run(command, cwd=cwd, env=variables, capture_output=True, text=True)

    return run
