"""Running models over a split. Each image is decoded once, and damaged once for all of them."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor

from fairsweep.data.images import Pixels
from fairsweep.data.pixels import ahead, read_unchanged
from fairsweep.models.device import (
    MOST_SENDING_THREADS,
    Runner,
    best_device,
    sized_to_card,
    using_threads,
)
from fairsweep.models.resizing import resized, sent
from fairsweep.models.spec import Preprocessing
from fairsweep.stages.context import Context
from fairsweep.stages.embed import Embed
from fairsweep.stages.weights import load_runner
from fairsweep.store.keys import Key

PROGRESS_REPORTS = 10
ENCODED_PER_BATCH = 4096
# Fetching an output waits for the GPU, which then stands idle until the next batch is queued.
BATCHES_PER_FETCH = 32

Originals = list[tuple[Pixels, str]]  # each with its digest
Prepared = tuple[str, dict[Preprocessing, Tensor]]  # a view, and its pixels


def run_passes(pack: Sequence[Embed], context: Context) -> None:
    models = list(dict.fromkeys(stage.inputs.weights for stage in pack))
    # A model is on the card twice while it is being folded.
    size = 2 * max(stage.site.weights_bytes for stage in pack)
    for part in sized_to_card(models, size, best_device()):
        _run_together([stage for stage in pack if stage.inputs.weights in part], context)


def _run_together(pack: Sequence[Embed], context: Context) -> None:
    runners = {}
    for key, asked in {stage.inputs.weights: stage.inputs.precision for stage in pack}.items():
        runner = load_runner(context.store, key)
        # Exports run in float32, and their thresholds come from these scores.
        precision = asked or runner.precision
        runners[key] = runner.for_inference("float32" if precision == "auto" else precision)
    # A model's batches are the same in any pack, so its outputs are too.
    by_batch_size = defaultdict(list)
    for stage in pack:
        runner = runners[stage.inputs.weights]
        if stage.rows.encoded:
            entry = context.store.read(stage.rows.encoded)
            encoded = entry.arrays["values"]
            parts = np.split(encoded, range(ENCODED_PER_BATCH, len(encoded), ENCODED_PER_BATCH))
            values = np.concatenate([stage.values(runner.infer(p)).cpu().numpy() for p in parts])
            context.keep(stage, {"values": values}, {"precision": entry.info.get("precision")})
        else:
            by_batch_size[runner.batch_size].append(stage)
    for alike in by_batch_size.values():
        _from_images(alike, runners, context)


def batch_outputs(
    pack: Sequence[Embed], runners: Mapping[Key, Runner], table: pd.DataFrame, threads: int
) -> Iterator[dict[Key, Tensor]]:
    """Yield the stages' values, still on the device, for each batch under each view in turn."""
    paths, digests = table["path"].tolist(), table["digest"].tolist()
    first = runners[pack[0].inputs.weights]
    size, device = first.batch_size, first.device
    # view → preprocessing → model → stages
    work: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for stage in pack:
        model = stage.inputs.weights
        work[stage.view][runners[model].model.spec.preprocessing][model].append(stage)
    damages = {stage.view: stage.inputs.damage.damage() for stage in pack if stage.inputs.damage}

    def read(start: int) -> Originals:
        rows = zip(paths[start : start + size], digests[start : start + size], strict=True)
        return [(read_unchanged(path, digest), digest) for path, digest in rows]

    def prepare(originals: Originals, view: str) -> Prepared:
        damage = damages.get(view)
        images = [damage(image, digest) if damage else image for image, digest in originals]
        return view, {steps: sent(images, steps, device) for steps in work[view]}

    def infer(prepared: Prepared) -> dict[Key, Tensor]:
        view, by_preprocessing = prepared
        outputs: dict[Key, Tensor] = {}
        for steps, pixels in by_preprocessing.items():
            pixels = resized(pixels, steps.image_size, steps.interpolation)
            for model, stages in work[view][steps].items():
                output = runners[model].infer(pixels)
                outputs |= {stage.key: stage.values(output) for stage in stages}
        return outputs

    def whole(start: int) -> list[dict[Key, Tensor]]:
        originals = read(start)
        return [infer(prepare(originals, view)) for view in work]

    # Each core runs whole batches; a GPU is driven by this thread alone.
    starts = range(0, len(paths), size)
    if device.type == "cpu":
        return chain.from_iterable(ahead(whole, starts, threads))
    jobs = ((originals, view) for originals in ahead(read, starts, threads) for view in work)
    return map(infer, ahead(lambda job: prepare(*job), jobs, min(threads, MOST_SENDING_THREADS)))


def _from_images(pack: Sequence[Embed], runners: dict[Key, Runner], context: Context) -> None:
    table, size = context.table(pack[0].rows.table), runners[pack[0].inputs.weights].batch_size
    total, done = math.ceil(len(table) / size) * len({stage.view for stage in pack}), 0
    per_fetch = min(BATCHES_PER_FETCH, math.ceil(total / PROGRESS_REPORTS))
    context.store.cache.mkdir(parents=True, exist_ok=True)
    # Outputs wait on disk, so that memory does not grow with images × conditions × models.
    with tempfile.TemporaryFile(dir=context.store.cache) as spill, using_threads(1):
        extents: dict[Key, list[tuple[int, int]]] = defaultdict(list)
        latest = {}
        batches = batch_outputs(pack, runners, table, context.threads)
        while waiting := list(islice(batches, per_fetch)):
            for key, values in chain.from_iterable(outputs.items() for outputs in waiting):
                latest[key] = values.cpu().numpy()
                extents[key].append((spill.tell(), spill.write(latest[key].data)))
            done += len(waiting)
            context.report(done / total)
        for stage in pack:
            content = bytearray()
            for offset, length in extents[stage.key]:
                spill.seek(offset)
                content += spill.read(length)
            like, runner = latest[stage.key], runners[stage.inputs.weights]
            array = np.frombuffer(content, like.dtype).reshape(-1, *like.shape[1:])
            context.keep(stage, {"values": array}, {"precision": runner.precision})
