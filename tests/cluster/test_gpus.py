"""A private Ray whose GPU is only a number."""

import json
import shutil
from pathlib import Path

import pytest

import fairsweep
from fairsweep.engine.connect import embedded_ray
from fairsweep.launching.schedule import MOST_DEATHS
from tests.faults.rig import isolated

pytestmark = [pytest.mark.slow, isolated]


def test_a_cuda_fault_ends_only_its_worker(tmp_path, write_sweep, monkeypatch):
    settings = {"plugins": ["pretend_gpu.py"], "train.method": "faulting", "train.epochs": 1}
    settings["decouple.iterations"] = 1
    sweep = write_sweep(tmp_path, set=settings, grid={"train.faulting.faults": [99, 1]})
    shutil.copy(Path(__file__).with_name("pretend_gpu.py"), tmp_path)
    monkeypatch.setenv("WITNESS", str(tmp_path))
    # As long as SLURM makes it, and so too long for Ray's sockets.
    (long := tmp_path / ("job" * 20)).mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.delenv("RAY_TMPDIR", raising=False)
    with embedded_ray(num_cpus=2, num_gpus=1):
        outcome = fairsweep.launch(sweep, workspace=tmp_path / "workspace", address="local")

    hopeless, unlucky = (list((tmp_path / f"faults-{n}").iterdir()) for n in (99, 1))
    assert (len(hopeless), len(unlucky)) == (MOST_DEATHS, 2)
    assert {json.loads(note.read_text()) for note in hopeless + unlucky} == {"1"}
    assert outcome.computed["train"] == 1 and outcome.computed["refit"]
    assert outcome.failed and all("illegal memory access" in str(run) for run in outcome.failed)
