"""An exported detector behind MLflow's pyfunc interface.

This file is copied into each MLflow model, with `images.py`, and runs there without fairsweep.
"""

import base64
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fairsweep.data.images import Pixels, read_image, resize

BATCH_SIZE = 32


class Scorer:
    def __init__(self, folder: Path) -> None:
        # ONNX Runtime reads this as it starts. The call covers one that has started already.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        self._steps = json.loads((folder / "model.json").read_bytes())["spec"]["preprocessing"]
        providers = ("CUDAExecutionProvider", "CPUExecutionProvider")
        available = [name for name in providers if name in onnxruntime.get_available_providers()]
        self._session = onnxruntime.InferenceSession(folder / "model.onnx", providers=available)

    def predict(self, model_input: Any, params: Any = None) -> pd.DataFrame:
        """Return `score` and `flagged` of each image. An unreadable one raises.

        The input is a table with `image` (a file's bytes, or those in base64) or `path`, or RGB
        pixels from 0 to 255 in the shape (images, height, width, 3).
        """
        images = _listed(model_input)
        parts = [[np.empty(0, np.float32), np.empty(0, bool)]]
        for start in range(0, len(images), BATCH_SIZE):
            pixels = np.stack([self._resized(i) for i in images[start : start + BATCH_SIZE]])
            parts.append(self._session.run(["score", "flagged"], {"images": pixels}))
        scores, flagged = map(np.concatenate, zip(*parts, strict=True))
        return pd.DataFrame({"score": scores, "flagged": flagged})

    def _resized(self, image: Any) -> Pixels:
        pixels = image if isinstance(image, np.ndarray) else read_image(image)
        return resize(pixels, self._steps["image_size"], self._steps["interpolation"])


def _listed(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame) and "image" in given:
        return [
            io.BytesIO(base64.b64decode(v) if isinstance(v, str) else v) for v in given["image"]
        ]
    if isinstance(given, pd.DataFrame) and "path" in given:
        return list(given["path"])
    pixels = np.asarray(given)
    is_rgb = pixels.ndim == 4 and pixels.shape[3] == 3 and pixels.dtype.kind in "iu"
    if not is_rgb or (pixels.astype(np.uint8) != pixels).any():
        raise ValueError(
            "Give a table with a column `image` or `path`, or whole numbers from 0 to 255 "
            "in the shape (images, height, width, 3)."
        )
    return list(pixels.astype(np.uint8))


def _load_pyfunc(folder: str) -> Scorer:
    return Scorer(Path(folder))
