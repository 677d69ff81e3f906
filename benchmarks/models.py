"""Every method's and every detector's stages, from PNG files to the store, in this process.

Usage: python -m benchmarks.models [--sizes small,large] [--only NAMES]

The methods stand on MobileNetV3-Small, and each detector on its default backbone.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.inputs import write_images
from benchmarks.throughput import stage_seconds
from benchmarks.timing import hardware

# The crops' side; the crops for a method, and for a detector. Half of them are for training.
SIZES = {"small": (64, 256, 128), "large": (256, 2048, 128)}
ONE_ITERATION = {"decouple.iterations": 1, "align.epochs": 1}
METHODS = {
    "erm": {},
    "balanced": {"train.sampler": "balanced"},
    "augmented": {"train.augment": True},
    "sam": {"train.sam": True},
    **{name: {"train.method": name} for name in ("group_dro", "dag_fdd", "daw_fdd")},
    "pg_fdd": {"train.method": "pg_fdd", "model.neck": 64},
    "fair_adapter": {"train.method": "fair_adapter"},
    "bpfa": {"prune.rate": 0.01},
    "head scope": ONE_ITERATION,
    "full scope": ONE_ITERATION | {"align.scope": "full"},
}
DETECTORS = {
    "plain": {"model.backbone": "legacy_xception"},
    **{
        name: {"model.detector": name}
        for name in ("recce", "ucf", "capsule", "ffd", "core", "f3net", "spsl", "srm")
    },
}
FOR_METHODS = {"model.backbone": "mobilenetv3_small_100.lamb_in1k"}
FOR_DETECTORS = {"model.pretrained": False, "train.batch_size": 16}


def measure(name, size, scratch):
    """Return the seconds of training, of computing features and scores, and of all other stages."""
    side, for_methods, for_detectors = SIZES[size]
    crops = for_methods if name in METHODS else for_detectors
    sizes = {"train": crops // 2, "val": crops // 4, "test": crops // 4}
    table = write_images(scratch, f"{size}{crops}", sizes, side, frames=1, fakes=0.5)
    config = {"datasets": {"data": {"manifest": str(table)}}, "evaluate": {"perturbations": []}}
    settings = FOR_METHODS | METHODS[name] if name in METHODS else FOR_DETECTORS | DETECTORS[name]
    settings |= {"model.image_size": side, "train.epochs": 1}
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = stage_seconds(config, settings, Path(folder))
    training, scoring = seconds.pop("train"), seconds.pop("scores", 0) + seconds.pop("embed", 0)
    return training, scoring, seconds.total()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=lambda text: text.split(","), default=list(SIZES))
    parser.add_argument("--only", type=lambda text: text.split(","), default=[*METHODS, *DETECTORS])
    options = parser.parse_args()
    titles = [f"{size}: {what}" for size in options.sizes for what in ("train", "score", "other")]
    print(f"{hardware()}\n\n| Seconds | {' | '.join(titles)} |\n{'|---' * (len(titles) + 1)}|")
    with tempfile.TemporaryDirectory() as scratch:
        measure("augmented", "small", Path(scratch))  # so that no row pays for the imports
        for name in options.only:
            times = (t for size in options.sizes for t in measure(name, size, Path(scratch)))
            print(f"| {name} | {' | '.join(f'{t:.1f}' for t in times)} |", flush=True)


if __name__ == "__main__":
    main()
