"""The `embed` and `scores` stages: models' outputs on one split, under many kinds of damage.

Each image is decoded once, and damaged once for all the pack's models.
"""

import json
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fairsweep.data.images import resize
from fairsweep.data.perturb import PERTURBATIONS, Damage
from fairsweep.data.pixels import ahead, read_unchanged
from fairsweep.models.detector import Output
from fairsweep.models.device import Runner, single_threaded
from fairsweep.stages.context import Context
from fairsweep.stages.node import Node
from fairsweep.stages.weights import load_runner
from fairsweep.store.keys import Key

LARGEST_FLOAT16 = 65504
PROGRESS_REPORTS = 10


def run(nodes: Sequence[Node], context: Context) -> None:
    runners = {}
    for key, asked in {n.inputs["weights"]: n.inputs.get("precision") for n in nodes}.items():
        runner = load_runner(context.store, key)
        # Exports run in float32, and their thresholds come from these scores.
        precision = asked or runner.precision
        runners[key] = runner.for_inference("float32" if precision == "auto" else precision)
    for node in nodes:
        if node.job["encoded"]:
            _from_encoded(node, runners[node.inputs["weights"]], context)
    # A model's batches are the same in any pack, so its outputs are too.
    by_batch_size = defaultdict(list)
    for node in nodes:
        if not node.job["encoded"]:
            by_batch_size[runners[node.inputs["weights"]].batch_size].append(node)
    for batch_size, alike in by_batch_size.items():
        _from_images(alike, runners, batch_size, context)


def _from_encoded(node: Node, runner: Runner, context: Context) -> None:
    entry = context.store.read(node.job["encoded"])
    encoded = entry.arrays["values"]
    parts = np.split(encoded, range(4096, len(encoded), 4096))
    values = np.concatenate([_values(node, runner.infer(part)) for part in parts])
    context.keep(node, {"values": values}, {"precision": entry.info.get("precision")})


def _from_images(
    nodes: Sequence[Node], runners: dict[Key, Runner], batch_size: int, context: Context
) -> None:
    table = context.table(nodes[0].job["table"])
    paths, digests = table["path"].tolist(), table["digest"].tolist()
    # damage → resizing → model → nodes
    work: dict[str, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for node in nodes:
        model = node.inputs["weights"]
        preprocessing = runners[model].model.spec.preprocessing
        resizing = preprocessing.image_size, preprocessing.interpolation
        work[json.dumps(node.inputs["damage"])][resizing][model].append(node)
    damages = {text: _damage(json.loads(text)) for text in work}

    def outputs_from(start: int) -> dict[Key, NDArray[Any]]:
        own = digests[start : start + batch_size]
        originals = list(map(read_unchanged, paths[start : start + batch_size], own))
        outputs: dict[Key, NDArray[Any]] = {}
        for text, by_resizing in work.items():
            damage = damages[text]
            pairs = zip(originals, own, strict=True)
            images = [damage(*pair) for pair in pairs] if damage else originals
            for resizing, by_model in by_resizing.items():
                pixels = np.stack([resize(image, *resizing) for image in images])
                for model, askers in by_model.items():
                    output = runners[model].infer(pixels)
                    outputs |= {node.key: _values(node, output) for node in askers}
        return outputs

    starts = range(0, len(paths), batch_size)
    context.store.cache.mkdir(parents=True, exist_ok=True)
    # Outputs wait on disk, so that memory does not grow with images × conditions × models.
    with tempfile.TemporaryFile(dir=context.store.cache) as spill, single_threaded():
        extents: dict[Key, list[tuple[int, int]]] = defaultdict(list)
        for done, outputs in enumerate(ahead(outputs_from, starts, context.threads), 1):
            for key, values in outputs.items():
                extents[key].append((spill.tell(), spill.write(values.data)))
            if done % max(1, len(starts) // PROGRESS_REPORTS) == 0:
                context.report(done / len(starts))
        for node in nodes:
            content = bytearray()
            for offset, length in extents[node.key]:
                spill.seek(offset)
                content += spill.read(length)
            like = outputs[node.key]
            values = np.frombuffer(content, like.dtype).reshape(-1, *like.shape[1:])
            precision = runners[node.inputs["weights"]].precision
            context.keep(node, {"values": values}, {"precision": precision})


def _damage(part: dict[str, Any] | None) -> Damage | None:
    if part is None:
        return None
    kind = PERTURBATIONS[part["name"]]
    return Damage(
        part["name"], part["level"], kind(kind.Config.parse(part["settings"])), part["seed"]
    )


def _values(node: Node, output: Output) -> NDArray[Any]:
    if node.stage == "scores":
        return output.margins.cpu().numpy()
    features = output.features.clamp(-LARGEST_FLOAT16, LARGEST_FLOAT16)
    return features.to("cpu", torch.float16).contiguous().numpy()
