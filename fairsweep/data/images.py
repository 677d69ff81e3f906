"""Decoding and resizing images."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import Any, BinaryIO, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

Pixels = NDArray[np.uint8]
Interpolation = Literal["bilinear", "bicubic", "opencv_bicubic"]

MOST_PIXELS = 64_000_000
# After an interpolation's name and before a side: `bilinear-equalized-64`.
EQUALIZED = "-equalized-"
EQUALIZED_QUALITY, EQUALIZED_COLOUR_BLUR = 40, 4
_TURNS: dict[Any, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Callers spread whole images over threads, which OpenCV's own pool would fight.
cv2.setNumThreads(0)


class UnreadableImage(Exception):
    """A file that is missing, damaged, not an image, or too large."""

    def __init__(self, path: object, reason: str) -> None:
        super().__init__(path, reason)
        self.path, self.reason = path, reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"


def read_image(path: str | PathLike[str] | BinaryIO) -> Pixels:
    """Return a file's pixels as upright RGB, shape (height, width, 3)."""
    with opened(path) as image:
        return pixels_of(image)


@contextmanager
def opened(path: str | PathLike[str] | BinaryIO) -> Iterator[Image.Image]:
    """Decode a file. Any failure, also within the block, becomes UnreadableImage."""
    try:
        with Image.open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise UnreadableImage(path, f"it has more than {MOST_PIXELS:,} pixels")
            image.load()
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise UnreadableImage(path, getattr(error, "strerror", None) or str(error)) from None


def pixels_of(image: Image.Image) -> Pixels:
    # `ImageOps.exif_transpose` writes all tags back, and fails on one of the wrong type.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation))
    upright = image if turn is None else image.transpose(turn)
    if upright.mode.startswith("I;16"):
        # Pillow's conversion would clip 16-bit grey to white.
        return np.dstack([(np.asarray(upright) >> 8).astype(np.uint8)] * 3)
    return np.asarray(upright if upright.mode == "RGB" else upright.convert("RGB"))


def equalized(pixels: Pixels, side: int) -> Pixels:
    """Shrink an image and compress it, which hides how it was stored.

    Compression alone would not: an image that is compressed twice differs from one that is
    compressed once. Shrinking averages the old blocks away, and the new ones bury what is left.
    """
    planes = cv2.cvtColor(resize(pixels, side, "bicubic"), cv2.COLOR_RGB2YCrCb)
    # JPEG keeps colour at half the resolution, which still shows after halving.
    planes[..., 1:] = cv2.GaussianBlur(planes, (0, 0), EQUALIZED_COLOUR_BLUR)[..., 1:]
    image, file = Image.fromarray(cv2.cvtColor(planes, cv2.COLOR_YCrCb2RGB)), io.BytesIO()
    image.save(file, "JPEG", quality=EQUALIZED_QUALITY)
    return read_image(file)


def with_equalizing(interpolation: str, side: int) -> str:
    """Return the name under which `resize` equalizes first. It is kept with a model."""
    return f"{interpolation.partition(EQUALIZED)[0]}{EQUALIZED}{side}"


def resize(pixels: Pixels, side: int, interpolation: str) -> Pixels:
    """Resize to a square. Pillow's filters antialias, as torchvision's do; OpenCV's does not."""
    interpolation, _, equalized_side = interpolation.partition(EQUALIZED)
    if equalized_side:
        pixels = equalized(pixels, int(equalized_side))
    if pixels.shape[:2] == (side, side):
        return pixels
    if interpolation == "opencv_bicubic":
        return cv2.resize(pixels, (side, side), interpolation=cv2.INTER_CUBIC)
    resample = Image.Resampling[interpolation.upper()]
    return np.asarray(Image.fromarray(pixels).resize((side, side), resample))
