"""What a GPU needs, as far as it can be seen without one."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from fairsweep.config.experiment import ResourcesConfig
from fairsweep.models import device
from fairsweep.models.resizing import resized
from fairsweep.stages.context import Context
from fairsweep.stages.inputs import StageInputs
from fairsweep.stages.stage import Site, Stage
from fairsweep.stages.task import Task
from fairsweep.store.workspace import Workspace
from tests.methods.toys import make_model


def attempt(folder, work):
    """Attempt a pack of four stages. Return the sizes of the packs that ran, and the failures."""
    sizes = []

    class Probe(Stage):
        name, version, urgency, uses_torch = "probe", 1, 1, False

        class Inputs(StageInputs):
            number: int

        @classmethod
        def run(cls, pack, context):
            sizes.append(len(pack))
            work(len(pack))

    site = Site((), ResourcesConfig())
    task = Task([Probe(inputs=Probe.Inputs(number=number), site=site) for number in range(4)])
    return sizes, list(task.attempt(Context(Workspace(folder).store())).values())


def test_a_granted_gpu_that_torch_cannot_use_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert device.best_device().type == "cpu"
    monkeypatch.setenv("FAIRSWEEP_GPU", "1")
    sizes, failures = attempt(tmp_path, lambda size: device.Runner(make_model()))
    assert sizes == [4] and [failure.cause for failure in failures] == 4 * ["machine"]
    assert "cannot use the GPU" in failures[0].reason and "resources.gpus: 0" in failures[0].reason


@pytest.mark.parametrize(
    ("errors", "expected", "failed"),
    [
        ({4: "CUDA error: an illegal memory access was encountered"}, [4], 4),
        ({4: "CUDA out of memory."}, [4, 2, 2], 0),
        ({4: "CUDA error: out of memory", 2: "CUDA error: unspecified launch failure"}, [4, 2], 4),
    ],
)
def test_a_pack_is_halved_for_memory_and_never_after_a_fault(tmp_path, errors, expected, failed):
    def work(size):
        if size in errors:
            raise RuntimeError(errors[size])

    sizes, failures = attempt(tmp_path, work)
    assert sizes == expected and [failure.cause for failure in failures] == failed * ["machine"]


def test_a_trial_that_was_granted_no_gpu_takes_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setenv("FAIRSWEEP_GPU", "0")
    assert device.best_device().type == "cpu"


def test_float32_is_not_tf32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    switches = torch.backends.cudnn, torch.backends.cuda.matmul
    for switch in switches:
        switch.allow_tf32 = True
    assert device.best_device().type == "cuda"
    assert not any(switch.allow_tf32 for switch in switches)


@pytest.mark.parametrize(("free", "sizes"), [(80, [4, 4, 2]), (1, [1] * 10), (np.inf, [10])])
def test_a_pack_takes_at_most_half_of_a_card(monkeypatch, free, sizes):
    monkeypatch.setattr(device, "card_memory", lambda _: (free, 100))
    parts = device.sized_to_card(range(10), 10, device.CPU)
    assert list(map(len, parts)) == sizes and [n for part in parts for n in part] == [*range(10)]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("shape", "side"), [((256, 256), 224), ((256, 256), 299), ((45, 32), 32), ((7, 90), 31)]
)
def test_resizing_on_a_device_gives_pillows_pixels(shape, side, interpolation):
    noise = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    images = np.stack([noise, noise // 128 * 255])  # hard edges overshoot
    kind = Image.Resampling[interpolation.upper()]
    expected = np.stack([Image.fromarray(image).resize((side, side), kind) for image in images])
    assert np.array_equal(resized(torch.from_numpy(images), side, interpolation), expected)


LARGER_THAN_MEMORY = """
import pathlib, resource, sys
import pandas as pd
from fairsweep.data.pixels import decoded

cache, rows = pathlib.Path(sys.argv[1]), 2000
table = pd.DataFrame({"path": [""] * rows, "digest": ""})
name = "e3b0c44298fc1c149afbf4c8996fb924"  # SHA-256 of nothing
(cache / "pixels").mkdir()
with open(cache / "pixels" / f"{name}-1024-bicubic.rgb", "wb") as sparse:
    sparse.truncate(rows * 1024 * 1024 * 3)
resource.setrlimit(resource.RLIMIT_DATA, (2**32, 2**32))
assert not decoded(table, 1024, "bicubic", cache, 0)[-1].any()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts maps against this limit")
def test_decoded_images_may_be_larger_than_memory(tmp_path):
    subprocess.run([sys.executable, "-c", LARGER_THAN_MEMORY, tmp_path], check=True)
