"""Training-time augmentation: the one place that uses albumentations."""

import random
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairsweep.data.images import Pixels


class Augmenter:
    """Applies the named augmentations; the same seed gives the same pixels on any thread."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._per_thread = threading.local()

    def __call__(self, image: Pixels, seed: int) -> Pixels:
        if not hasattr(self._per_thread, "compose"):
            self._per_thread.compose = _compose(self._names)
        # One stream for all steps. Given the same seed each, they would all fire together.
        self._per_thread.compose.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return self._per_thread.compose(image=image)["image"]


def _compose(names: Sequence[str]) -> Any:
    import albumentations as A

    colour = [A.RandomBrightnessContrast(0.1, 0.1), A.FancyPCA(), A.HueSaturationValue()]
    transforms = {
        "flip": A.HorizontalFlip(),
        "rotate": A.Rotate(limit=(-10, 10)),
        "blur": A.GaussianBlur(blur_limit=(3, 7), sigma_limit=(0.8, 1.4)),
        "colour": A.OneOf(colour, p=0.5),
        "jpeg": A.ImageCompression(quality_range=(40, 100)),
        "erase": A.Erasing(scale=(0.02, 0.2), ratio=(0.5, 2), p=0.8),
    }
    # Strict, because an argument that the library does not know is otherwise only a warning.
    return A.Compose([step for name, step in transforms.items() if name in names], strict=True)
