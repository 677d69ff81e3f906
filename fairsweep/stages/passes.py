"""Running models over a split. Each image is decoded once, and damaged once for all of them."""

import tempfile
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairsweep.data.pixels import ahead, read_unchanged
from fairsweep.models.device import Runner, using_threads
from fairsweep.stages.context import Context
from fairsweep.stages.embed import Embed
from fairsweep.stages.weights import load_runner
from fairsweep.store.keys import Key

PROGRESS_REPORTS = 10
ENCODED_PER_BATCH = 4096


def run_passes(pack: Sequence[Embed], context: Context) -> None:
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
            values = np.concatenate([stage.values(runner.infer(part)) for part in parts])
            context.keep(stage, {"values": values}, {"precision": entry.info.get("precision")})
        else:
            by_batch_size[runner.batch_size].append(stage)
    for batch_size, alike in by_batch_size.items():
        _from_images(alike, runners, batch_size, context)


def _from_images(
    pack: Sequence[Embed], runners: dict[Key, Runner], batch_size: int, context: Context
) -> None:
    table = context.table(pack[0].rows.table)
    paths, digests = table["path"].tolist(), table["digest"].tolist()
    # view → preprocessing → model → stages
    work: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for stage in pack:
        model = stage.inputs.weights
        work[stage.view][runners[model].model.spec.preprocessing][model].append(stage)
    damages = {stage.view: stage.inputs.damage.damage() for stage in pack if stage.inputs.damage}

    def outputs_from(start: int) -> dict[Key, NDArray[Any]]:
        own = digests[start : start + batch_size]
        originals = list(map(read_unchanged, paths[start : start + batch_size], own))
        outputs: dict[Key, NDArray[Any]] = {}
        for view, by_preprocessing in work.items():
            damage, pairs = damages.get(view), zip(originals, own, strict=True)
            images = [damage(*pair) for pair in pairs] if damage else originals
            for steps, by_model in by_preprocessing.items():
                pixels = steps.resized(images)
                for model, stages in by_model.items():
                    output = runners[model].infer(pixels)
                    outputs |= {stage.key: stage.values(output) for stage in stages}
        return outputs

    starts = range(0, len(paths), batch_size)
    context.store.cache.mkdir(parents=True, exist_ok=True)
    # Outputs wait on disk, so that memory does not grow with images × conditions × models.
    with tempfile.TemporaryFile(dir=context.store.cache) as spill, using_threads(1):
        extents: dict[Key, list[tuple[int, int]]] = defaultdict(list)
        for done, outputs in enumerate(ahead(outputs_from, starts, context.threads), 1):
            for key, values in outputs.items():
                extents[key].append((spill.tell(), spill.write(values.data)))
            if done % max(1, len(starts) // PROGRESS_REPORTS) == 0:
                context.report(done / len(starts))
        for stage in pack:
            content = bytearray()
            for offset, length in extents[stage.key]:
                spill.seek(offset)
                content += spill.read(length)
            like, runner = outputs[stage.key], runners[stage.inputs.weights]
            values = np.frombuffer(content, like.dtype).reshape(-1, *like.shape[1:])
            context.keep(stage, {"values": values}, {"precision": runner.precision})
