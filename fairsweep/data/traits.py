"""What the checks keep of each image: how it is stored, and a signature of how it looks."""

import struct
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

SIDE, FREQUENCIES, PATCHES = 32, 16, 4
# In a flat image or a plain gradient, rounding decides the signs.
LEAST_DETAIL = 1.0
STANDARD_TABLE_SUM = 3688  # of the JPEG standard's luminance table, which is quality 50

TRAITS = np.dtype(
    [
        ("format", "S4"),  # empty for an image that could not be read
        ("width", "<u4"),
        ("height", "<u4"),
        ("jpeg_quality", "u1"),  # 0 for other formats
        ("has_detail", "?"),
        ("signs", "u1", FREQUENCIES**2 // 8),
        ("colours", "u1", 3 * PATCHES**2),
    ]
)
Traits = NDArray[np.void]


def examine(path: str) -> bytes | str:
    """Decode an image, and return its record of TRAITS, or else its fault.

    The signature is the sign of each of the 16 × 16 lowest frequencies, much as in Meta's PDQ
    hash, and the mean colours of 4 × 4 patches.
    """
    # Imported here because unchanged images are never decoded again.
    import cv2

    from fairsweep.data.images import UnreadableImage, opened, pixels_of

    try:
        with opened(path) as image:
            pixels, tables = pixels_of(image), getattr(image, "quantization", None)
            kind = "JPEG" if tables else str(image.format)
    except UnreadableImage as error:
        return error.reason
    small = cv2.resize(pixels, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    spectrum = cv2.dct(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32))
    spectrum = spectrum[1 : FREQUENCIES + 1, 1 : FREQUENCIES + 1]
    has_detail = 2 * np.count_nonzero(np.abs(spectrum) > LEAST_DETAIL) > spectrum.size
    colours = cv2.resize(small, (PATCHES, PATCHES), interpolation=cv2.INTER_AREA)
    quality = _quality(sum(tables[min(tables)])) if tables else 0
    height, width, _ = pixels.shape
    stored = struct.pack("<4sIIB?", kind.encode(), width, height, quality, has_detail)
    return stored + np.packbits(spectrum > 0).tobytes() + colours.tobytes()


def as_traits(records: Iterable[bytes | None]) -> Traits:
    """Return records as one array. None stands for an image that could not be read."""
    blank = bytes(TRAITS.itemsize)
    return np.frombuffer(b"".join(record or blank for record in records), TRAITS)


def _quality(table_sum: int) -> int:
    """Return the libjpeg quality whose luminance table is as coarse."""
    percent = 100 * table_sum / STANDARD_TABLE_SUM
    return max(1, round(100 - percent / 2 if percent <= 100 else 5000 / percent))
