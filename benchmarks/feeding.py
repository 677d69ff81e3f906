"""The images a second that one CPU core can feed to a GPU, from 256 px crops to 224 px.

The model is nothing, and the device is torch's `meta`, whose operations compute nothing. So the
CPU time is what the host spends. To measure release 0.1.0, put its checkout on PYTHONPATH.
"""

import hashlib
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import torch
from PIL import Image

from fairsweep.config.experiment import STANDARD_AUGMENTATIONS
from fairsweep.data.images import resize
from fairsweep.methods.feed import Examples, Feed
from fairsweep.models import device
from fairsweep.models.spec import Preprocessing

CROP, SIDE, IMAGES, TRIES = 256, 224, 128, 3
STEPS = Preprocessing(image_size=SIDE, interpolation="bicubic", mean=(0.5,) * 3, std=(0.5,) * 3)


class Nothing(torch.nn.Module):
    spec = SimpleNamespace(preprocessing=STEPS)

    def forward(self, images):
        return SimpleNamespace(margins=torch.zeros(len(images)))


def crops(folder):
    """Draw smooth shapes under a little noise, which compress about as a photograph does."""
    rng = np.random.default_rng(0)
    for number in range(IMAGES):
        smooth = resize(rng.integers(256, size=(12, 12, 3), dtype=np.uint8), CROP, "bicubic")
        pixels = (smooth + rng.normal(0, 3, smooth.shape)).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(file := Path(folder, f"{number}.png"))
        yield str(file), hashlib.sha256(file.read_bytes()).hexdigest(), pixels


def per_second(images, work):
    work()
    times = []
    for _ in range(TRIES):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return images / min(times)


def runner_of_nothing():
    runner = device.Runner(Nothing(), "float32")
    runner.device, runner.batch_size = torch.device("meta"), IMAGES
    runner._scale, runner._shift = runner._scale.to("meta"), runner._shift.to("meta")
    runner.autocast = lambda training: torch.no_grad()
    return runner


def main():
    torch.set_num_threads(1)
    runner = runner_of_nothing()
    with tempfile.TemporaryDirectory() as folder:
        table = pd.DataFrame(crops(folder), columns=["path", "digest", "pixels"])
        rows = np.arange(IMAGES)
        examples = Examples(
            np.stack([resize(p, SIDE, "bicubic") for p in table["pixels"]]), rows, rows, rows
        )
        feed = Feed(examples, SimpleNamespace(augment=STANDARD_AUGMENTATIONS), runner)
        batches = np.split(np.tile(rows, 4), 16)
        rate = per_second(4 * IMAGES, lambda: list(map(feed.batch, batches, range(16))))
        print(f"Training, augmented: {rate:,.0f}")
        damages = [
            {"name": name, "level": level, "settings": {}, "seed": 0, "plugin": None}
            for name in ("IC", "GN", "GB", "BWN")
            for level in range(1, 6)
        ]
        for name, views in (("Clean scoring, PNG", [None]), ("Under 20 perturbations", damages)):
            rate = per_second(IMAGES * len(views), scoring(views, runner, table, Path(folder)))
            print(f"{name}: {rate:,.0f}")


def scoring(damages, runner, table, folder):
    """Return a call of the scoring pass, with stand-ins for its stages and its store."""
    context = mock.Mock(threads=1, table=lambda key: table, store=SimpleNamespace(cache=folder))
    if find_spec("fairsweep.stages.passes") is None:
        from fairsweep.stages.embed import _from_images

        shared = {"stage": "scores", "job": {"table": ""}}
        pack = [
            SimpleNamespace(key=str(each), inputs={"weights": "", "damage": each}, **shared)
            for each in damages
        ]
        return lambda: _from_images(pack, {"": runner}, IMAGES, context)
    from fairsweep.stages.embed import Margins
    from fairsweep.stages.passes import _from_images

    pack = [
        Margins(
            inputs=Margins.Inputs(weights="", images="", damage=each),
            site=None,
            rows=SimpleNamespace(table=""),
            view=str(number),
        )
        for number, each in enumerate(damages)
    ]
    return lambda: _from_images(pack, {"": runner}, context)


if __name__ == "__main__":
    main()
