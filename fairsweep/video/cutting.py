"""Cutting the face out of one video or photograph. This is the work that is spread over cores."""

import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import cv2

from fairsweep.data.images import Pixels, UnreadableImage, read_image, resize
from fairsweep.data.spellings import is_video
from fairsweep.video.decoding import Clip
from fairsweep.video.detector import Face, FaceDetector
from fairsweep.video.following import follow
from fairsweep.video.settings import Crop

FILLS_A_CROP = 1 / 3  # of an image's longer side
_THREAD = threading.local()


class Cut(NamedTuple):
    """`crops` are PNG files by frame number, of the `frames` that were decoded.

    `faces` is the most in one frame. An image that `is_crop` already is to be used as it is.
    """

    crops: dict[int, bytes]
    frames: int = 0
    faces: int = 0
    fault: str | None = None
    is_crop: bool = False


def cut(file: str, *, crop: Crop, weights: bytes, keeps_crops: bool = False) -> Cut:
    """Return the main face of a video or a photograph. A file's fault is returned, not raised."""
    if getattr(_THREAD, "weights", None) != weights:
        _THREAD.weights, _THREAD.detector = weights, FaceDetector(weights)
    try:
        if is_video(file):
            clip = Clip(file)
            found = _main_face(clip.read(clip.evenly_spaced(crop.frames)), crop)
            return found._replace(fault=clip.fault)
        if not Path(file).is_file():
            raise UnreadableImage(file, "there is no such file")
        pixels = read_image(file)
    except UnreadableImage as error:
        return Cut({}, fault=error.reason)
    faces = _THREAD.detector.find(pixels)
    if keeps_crops and _is_crop(pixels, faces):
        return Cut({}, 1, len(faces), is_crop=True)
    crops = {0: _png(square(pixels, faces[0], crop))} if faces else {}
    return Cut(crops, 1, len(faces))


def square(pixels: Pixels, face: Face, crop: Crop) -> Pixels:
    """Return the face with its margin. At an edge the square moves inwards, and is not padded."""
    height, width, _ = pixels.shape
    side = min(round(face.side * crop.margin), height, width)
    left = min(max(round(face.x - side / 2), 0), width - side)
    top = min(max(round(face.y - side / 2), 0), height - side)
    return resize(pixels[top : top + side, left : left + side].copy(), crop.size, "bicubic")


def _main_face(frames: Iterable[tuple[int, Pixels]], crop: Crop) -> Cut:
    # Whole frames would fill the memory, so every face is cut out before one is chosen.
    faces, squares = {}, {}
    for number, pixels in frames:
        faces[number] = _THREAD.detector.find(pixels)
        squares[number] = [square(pixels, face, crop) for face in faces[number]]
    numbers = sorted(faces)
    places = zip(numbers, follow([faces[number] for number in numbers]), strict=True)
    crops = {number: _png(squares[number][place]) for number, place in places if place is not None}
    return Cut(crops, len(numbers), max(map(len, faces.values()), default=0))


def _is_crop(pixels: Pixels, faces: list[Face]) -> bool:
    height, width, _ = pixels.shape
    return faces[0].side >= FILLS_A_CROP * max(height, width) if faces else height == width


def _png(pixels: Pixels) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()
