"""Finding faces with OpenCV's YuNet."""

import threading
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from fairsweep.data.images import Pixels
from fairsweep.errors import InputError

HUB_REPOSITORY, HUB_FILE = "opencv/face_detection_yunet", "face_detection_yunet_2023mar.onnx"
FIX = f"Download {HUB_FILE} from {HUB_REPOSITORY} on Hugging Face, and pass --face-model FILE."
MOST_MODEL_BYTES = 50_000_000
LEAST_CONFIDENCE = 0.6
MOST_FACES = 8
# YuNet sees faces of some 30 to 300 pixels best. These are the longer sides of its views.
COARSE, USUAL, FINE = 192, 640, 1920
CLOSE_UP = 0.3  # of the picture's longer side; the coarse view is for faces beyond this
_LOG_LEVEL = threading.Lock()


class Face(NamedTuple):
    """The centre of a face's box, and its longer side, in pixels."""

    x: float
    y: float
    side: float


def read_face_model(file: Path | None) -> bytes:
    """Return the detector's weights, from a file or else from the hub."""
    file = file.expanduser() if file else _from_hub()
    if not file.is_file():
        raise InputError("there is no such file.", FIX, file)
    try:
        with file.open("rb") as stream:
            weights = stream.read(MOST_MODEL_BYTES)
        FaceDetector(weights).find(np.zeros((64, 64, 3), np.uint8))
    except cv2.error:
        raise InputError("OpenCV cannot run this as a YuNet model.", FIX, file) from None
    return weights


class FaceDetector:
    """Serves one thread."""

    def __init__(self, weights: bytes) -> None:
        self._weights = np.frombuffer(weights, np.uint8)
        self._networks: dict[int, cv2.FaceDetectorYN] = {}

    def find(self, pixels: Pixels) -> list[Face]:
        """Return the faces in an RGB picture, the largest first."""
        longer, usual = max(pixels.shape[:2]), _shrunk(pixels, USUAL)
        faces = [f for f in self._look(usual, COARSE, longer) if f.side >= CLOSE_UP * longer]
        faces += [
            face
            for face in self._look(usual, USUAL, longer)
            if not any(_overlap(face, close_up) for close_up in faces)
        ]
        if not faces and longer > USUAL:
            faces = self._look(pixels, FINE, longer)
        return sorted(faces, key=lambda face: -face.side)[:MOST_FACES]

    def _look(self, pixels: Pixels, view: int, longer: int) -> list[Face]:
        """Search one view, and measure its faces in a picture whose longer side is `longer`."""
        seen = cv2.cvtColor(_shrunk(pixels, view), cv2.COLOR_RGB2BGR)
        # A network is laid out anew whenever its input's size changes.
        if view not in self._networks:
            self._networks[view] = self._network()
        self._networks[view].setInputSize(seen.shape[1::-1])
        _, found = self._networks[view].detect(seen)
        boxes = [] if found is None else found[:, :4] * (longer / max(seen.shape[:2]))
        return [
            Face(float(x + width / 2), float(y + height / 2), float(max(width, height)))
            for x, y, width, height in boxes
            if np.isfinite([x, y, width, height]).all() and min(width, height) >= 1
        ]

    def _network(self) -> cv2.FaceDetectorYN:
        log = getattr(cv2.utils, "logging", cv2)  # where OpenCV 5, or else 4, has the switch
        no_config = np.empty(0, np.uint8)
        with _LOG_LEVEL:  # OpenCV 5 warns of a setting that it makes itself
            level = log.setLogLevel(0)
            try:
                return cv2.FaceDetectorYN.create(
                    "onnx", self._weights, no_config, (USUAL, USUAL), LEAST_CONFIDENCE
                )
            finally:
                log.setLogLevel(level)


def _overlap(one: Face, other: Face) -> bool:
    return max(abs(one.x - other.x), abs(one.y - other.y)) < max(one.side, other.side) / 2


def _shrunk(pixels: Pixels, longer: int) -> Pixels:
    scale = longer / max(pixels.shape[:2])
    if scale >= 1:
        return pixels
    size = [max(1, round(side * scale)) for side in pixels.shape[1::-1]]
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)


def _from_hub() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(HUB_REPOSITORY, HUB_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(HUB_REPOSITORY, HUB_FILE))
    except Exception as error:  # The hub's HTTP client has errors of its own, outside OSError.
        cause = f"cannot fetch the face detector from the hub ({type(error).__name__})."
        raise InputError(cause, FIX) from error
