"""Images a second through the pipeline, and through the bare model on ready tensors."""

import hashlib
import math
import tempfile
import time
from collections.abc import Iterator
from itertools import product, repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from fairsweep.config.experiment import (
    STANDARD_AUGMENTATIONS,
    EvaluateConfig,
    ModelConfig,
    ResourcesConfig,
    TrainConfig,
)
from fairsweep.data.images import Pixels, resize
from fairsweep.methods.feed import Examples
from fairsweep.methods.loop import Trainer
from fairsweep.methods.method import Census, EmpiricalRisk
from fairsweep.methods.recipe import Recipe
from fairsweep.models.build import initial_model
from fairsweep.models.device import Runner, using_threads
from fairsweep.models.resolve import resolve_model
from fairsweep.stages.embed import Margins
from fairsweep.stages.inputs import DamageInputs
from fairsweep.stages.passes import batch_outputs
from fairsweep.stages.stage import Rows, Site


class Workload(NamedTuple):
    backbones: tuple[str, ...]
    crop: int
    side: int
    seconds: float  # for each figure


ON_GPU = Workload(("resnet50", "legacy_xception"), 256, 224, 4)
ON_CPU = Workload(("test_resnet",), 36, 32, 0.5)
WARM_UP_STEPS = 2


def throughputs(device: torch.device, threads: int) -> Iterator[dict[str, Any]]:
    """Yield each model's images a second, in training and in scoring, fed and bare."""
    workload = ON_CPU if device.type == "cpu" else ON_GPU
    crop, seconds = drawn_crop(workload.crop), workload.seconds
    for name in workload.backbones:
        config = ModelConfig(backbone=name, pretrained=False, image_size=workload.side)
        runner = Runner(initial_model(resolve_model(config).spec, None).eval())
        about = {"model": name, "side": workload.side, "threads": threads}
        scorer = runner.for_inference("float32")
        bare = bare_scoring(scorer, scorer.batch_size, seconds / 2)
        fed = _fed_scoring(scorer, crop, bare * seconds, threads)
        yield about | {"work": "scoring under perturbations", "fed": fed, "bare": bare}
        bare = bare_training(runner, seconds / 2)
        fed = _fed_training(runner, crop, bare * seconds)
        yield about | {"work": "augmented training", "fed": fed, "bare": bare}


def drawn_crop(side: int, seed: int = 0) -> Pixels:
    """Return smooth shapes under a little noise, which compress about as a photograph does."""
    rng = np.random.default_rng(seed)
    smooth = resize(rng.integers(256, size=(12, 12, 3), dtype=np.uint8), side, "bicubic")
    return (smooth + rng.normal(0, 3, smooth.shape)).clip(0, 255).astype(np.uint8)


def bare_scoring(runner: Runner, size: int, seconds: float) -> float:
    images = _ready(runner, size)

    def step(_: None) -> Tensor:
        with torch.inference_mode(), runner.autocast(training=False):
            return runner.model(images).logits

    return len(images) * _per_second(map(step, repeat(None)), seconds)


def bare_training(runner: Runner, seconds: float) -> float:
    model, images = runner.model.train(), _ready(runner, TrainConfig().batch_size)
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    labels = (images[:, 0, 0, 0] > 0).long()

    def step(_: None) -> Tensor:
        optimizer.zero_grad()
        with runner.autocast(training=True):
            loss = F.cross_entropy(model(images).logits, labels)
        loss.backward()
        optimizer.step()
        return loss.detach()

    return len(images) * _per_second(map(step, repeat(None)), seconds)


def _ready(runner: Runner, size: int) -> Tensor:
    side = runner.model.spec.preprocessing.image_size
    return runner.inputs(np.random.default_rng(0).integers(256, size=(size, side, side, 3)))


def _per_second(results: Iterator[Tensor], seconds: float, warm_up: int = WARM_UP_STEPS) -> float:
    """Count results after the first few. Fetching one waits until the device has computed it."""
    for _ in range(warm_up):
        next(results).cpu()
    began, count = time.perf_counter(), 0
    for last in results:  # noqa: B007
        count += 1
        if time.perf_counter() - began > seconds:
            break
    last.cpu()
    return count / (time.perf_counter() - began)


def _fed_scoring(runner: Runner, crop: Pixels, images: float, threads: int) -> float:
    settings, site, size = EvaluateConfig(), Site((), ResourcesConfig()), runner.batch_size
    stages = [
        Margins(
            inputs=Margins.Inputs(
                weights="model",
                images="drawn",
                damage=DamageInputs(name=name, settings={}, plugin=None, level=level, seed=0),
            ),
            site=site,
            rows=Rows("drawn"),
            view=f"{name}{level}",
        )
        for name, level in product(settings.perturbations, settings.levels)
    ]
    is_cpu = runner.device.type == "cpu"
    batches = max(threads if is_cpu else 1, math.ceil(images / size / len(stages)))
    with tempfile.TemporaryDirectory() as folder, using_threads(1):
        Image.fromarray(crop).save(file := Path(folder, "crop.png"))
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        table = pd.DataFrame({"path": [str(file)] * (batches * size), "digest": digest})
        outputs = batch_outputs(stages, {"model": runner}, table, threads)
        scores = (values for each in outputs for values in each.values())
        # On a CPU all of a batch's views come at once, so the first few are no warm-up.
        return size * _per_second(scores, math.inf, 0 if is_cpu else WARM_UP_STEPS)


def _fed_training(runner: Runner, crop: Pixels, images: float) -> float:
    steps, settings = runner.model.spec.preprocessing, TrainConfig()
    recipe = Recipe(
        **settings.model_dump(include={"batch_size", "optimizer", "lr", "weight_decay"}),
        epochs=1,
        schedule="constant",
        sampler="shuffle",
        augment=STANDARD_AUGMENTATIONS,
    )
    pixels = steps.resized([crop])
    for batches in (WARM_UP_STEPS, math.ceil(images / recipe.batch_size)):
        labels = np.arange(batches * recipe.batch_size) % 2
        inputs = np.broadcast_to(pixels, (len(labels), *pixels.shape[1:]))
        examples, began = Examples(inputs, labels, labels, labels), time.perf_counter()
        Trainer(runner, EmpiricalRisk(None, Census()), examples, recipe, (0,)).fit()
    return len(labels) / (time.perf_counter() - began)
