"""What the checks keep of each image: how it is stored, and a signature of how it looks."""

from collections.abc import Iterable, Sequence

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
_ANGLES = np.outer(np.arange(1, FREQUENCIES + 1), np.arange(SIDE) + 0.5) * np.pi / SIDE
_COSINES = np.cos(_ANGLES) * np.sqrt(2 / SIDE)  # rows of the orthonormal DCT


def examine(paths: Sequence[str]) -> list[bytes | str]:
    """Decode images, and return each one's record of TRAITS, or else its fault.

    The signature is the signs of 16 × 16 low frequencies, much as in Meta's PDQ hash, and the
    mean colours of 4 × 4 patches. It is made for all at once, or threads would wait on each other.
    """
    # Imported here because unchanged images are never decoded again.
    import cv2

    from fairsweep.data.images import UnreadableImage, opened, pixels_of

    traits, faults = np.zeros(len(paths), TRAITS), {}
    small = np.zeros((len(paths), SIDE, SIDE, 3), np.uint8)
    for row, path in enumerate(paths):
        try:
            with opened(path) as image:
                pixels, tables = pixels_of(image), getattr(image, "quantization", None)
        except UnreadableImage as error:
            faults[row] = error.reason
            continue
        cv2.resize(pixels, (SIDE, SIDE), small[row], interpolation=cv2.INTER_AREA)
        kind, quality = (
            ("JPEG", _quality(sum(tables[min(tables)]))) if tables else (image.format, 0)
        )
        traits[row] = (kind, pixels.shape[1], pixels.shape[0], quality, False, 0, 0)
    strip = small.reshape(-1, SIDE, 3)
    grey = cv2.cvtColor(strip, cv2.COLOR_RGB2GRAY).reshape(-1, SIDE, SIDE)
    spectra = (_COSINES @ grey @ _COSINES.T).reshape(len(paths), -1)
    traits["signs"] = np.packbits(spectra > 0, axis=1)
    traits["has_detail"] = (np.abs(spectra) > LEAST_DETAIL).mean(axis=1) > 0.5
    patches = cv2.resize(strip, (PATCHES, PATCHES * len(paths)), interpolation=cv2.INTER_AREA)
    traits["colours"] = patches.reshape(len(paths), -1)
    return [faults.get(row) or record.tobytes() for row, record in enumerate(traits)]


def as_traits(records: Iterable[bytes | None]) -> Traits:
    """Return records as one array. None stands for an image that could not be read."""
    blank = bytes(TRAITS.itemsize)
    return np.frombuffer(b"".join(record or blank for record in records), TRAITS)


def _quality(table_sum: int) -> int:
    """Return the libjpeg quality whose luminance table is as coarse."""
    percent = 100 * table_sum / STANDARD_TABLE_SUM
    return max(1, round(100 - percent / 2 if percent <= 100 else 5000 / percent))
