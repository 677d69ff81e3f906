"""Scoring images with an exported folder, which needs no workspace, Ray, MLflow or network."""

import hashlib
import os
import tempfile
from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from fairsweep.data.images import Pixels, UnreadableImage, read_image, resize
from fairsweep.data.pixels import ahead
from fairsweep.errors import InputError, suggest
from fairsweep.export.description import PLUGIN, read_deployable
from fairsweep.export.destination import WEIGHTS
from fairsweep.models.build import restore_model
from fairsweep.models.device import MOST_SENDING_THREADS, Runner, using_threads
from fairsweep.models.resizing import LARGEST_RATIO, REACH, resized, sent
from fairsweep.models.weights import brief
from fairsweep.stages.plugins import load_plugins

Image = str | PathLike[str] | Pixels
Decoded = tuple[list[int], torch.Tensor | None]  # the readable positions, and their pixels
PRECISIONS = ("float32", "bfloat16", "auto")


class ExportedModel:
    """An exported detector with its preprocessing and its threshold.

    Attributes
    ----------
    detector : torch.nn.Module
        Takes normalised images; `detector(images).margins` are the scores.
    threshold : float
        An image is flagged if its score is at least this.
    crop : Crop or None
        How `data extract` cut its training data, if it did.
    warnings : list of str
        What a user must know to trust it.
    """

    def __init__(self, folder: Path, *, precision: str, trust_code: bool) -> None:
        if precision not in PRECISIONS:
            raise InputError(f"unknown precision {precision!r}.", suggest(precision, PRECISIONS))
        about = read_deployable(folder)
        self.spec, self.threshold, self.warnings = about.spec, about.threshold, about.warnings
        self.crop = about.crop
        if precision != "float32":
            self.warnings.append("The threshold was set in float32; in bfloat16 some flags differ.")
        if about.plugin:
            self._load_plugin(folder / PLUGIN, trust_code)
        try:
            self.detector = restore_model(about.spec, safetensors.torch.load_file(folder / WEIGHTS))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            cause = f"{WEIGHTS} is missing, damaged, or of another model. {brief(error)}"
            raise InputError(cause, "Export the model again.", folder) from None
        self._runner = Runner(self.detector, precision).for_inference()

    def score(self, images: Sequence[Image]) -> NDArray[np.float32]:
        """Return the logits of files, or of RGB uint8 arrays (height, width, 3) of any size."""
        scores, unreadable = self.score_readable(images)
        for position, reason in unreadable.items():
            raise InputError(f"the image cannot be read: {reason}.", file=str(images[position]))
        return scores

    def flagged(self, scores: NDArray[np.floating]) -> NDArray[np.bool_]:
        return np.asarray(scores, np.float64) >= self.threshold

    def score_readable(self, images: Sequence[Image]) -> tuple[NDArray[np.float32], dict[int, str]]:
        """Like `score`, but give NaN for unreadable files, and also their reasons by position."""
        if isinstance(images, str | PathLike):
            raise InputError("this is one path.", "Give a list of images.", str(images))
        runner, scores = self._runner, np.full(len(images), np.nan, np.float32)
        unreadable: dict[int, str] = {}
        steps = self.spec.preprocessing
        if steps.interpolation not in REACH:  # `_pixels` does all, and must not equalize twice
            steps = steps.model_copy(update={"interpolation": "bilinear"})

        def decode(start: int) -> Decoded:
            decoded = {}
            for position in range(start, min(start + runner.batch_size, len(images))):
                try:
                    decoded[position] = self._pixels(images[position])
                except UnreadableImage as error:
                    unreadable[position] = error.reason
            pixels = sent(list(decoded.values()), steps, runner.device) if decoded else None
            return list(decoded), pixels

        def infer(decoded: Decoded) -> None:
            positions, pixels = decoded
            if pixels is not None:
                output = runner.infer(resized(pixels, steps.image_size, steps.interpolation))
                scores[positions] = output.margins.cpu().numpy()

        # Each core runs whole batches; a GPU is fed from this thread alone.
        starts, threads = range(0, len(images), runner.batch_size), torch.get_num_threads()
        with using_threads(1):
            if runner.device.type == "cpu":
                list(ahead(lambda start: infer(decode(start)), starts, threads))
            else:
                for decoded in ahead(decode, starts, min(threads, MOST_SENDING_THREADS)):
                    infer(decoded)
        return scores, dict(sorted(unreadable.items()))

    def _pixels(self, image: Image) -> Pixels:
        if isinstance(image, str | PathLike):
            # Opening a pipe would wait for ever.
            if os.path.exists(image) and not os.path.isfile(image):  # noqa: PTH110, PTH113
                raise UnreadableImage(image, "it is not a file")
            image = read_image(image)
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3:
            cause = f"an image is {image.dtype} in the shape {image.shape}."
            raise InputError(cause, "Give paths, or RGB arrays of uint8: (height, width, 3).")
        steps = self.spec.preprocessing
        # Resized now, since a batch of whole photographs would not fit in memory.
        is_left = (
            steps.interpolation in REACH and max(image.shape) <= LARGEST_RATIO * steps.image_size
        )
        return image if is_left else resize(image, steps.image_size, steps.interpolation)

    def _load_plugin(self, file: Path, trust_code: bool) -> None:
        if not trust_code:
            fix = "If you trust its author, pass --trust-code (`trust_code=True`)."
            raise InputError("this model's detector is Python code, which would run.", fix, file)
        content = file.read_bytes()
        self._code = tempfile.TemporaryDirectory(prefix="fairsweep-")
        key = f"plugin/{hashlib.sha256(content).hexdigest()[:32]}"
        load_plugins([key], lambda _: content, Path(self._code.name))
