import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from fairsweep.data.images import read_image

PIXELS = np.random.default_rng(0).integers(256, size=(16, 24, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff"])
@pytest.mark.parametrize("orientation", range(10))
def test_an_image_is_turned_as_pillow_turns_it(tmp_path, suffix, orientation):
    tags, file = Image.Exif(), tmp_path / f"image.{suffix}"
    tags[0x0112] = orientation
    Image.fromarray(PIXELS).save(file, exif=tags)
    with Image.open(file) as image:
        np.testing.assert_array_equal(read_image(file), ImageOps.exif_transpose(image))


def test_a_tag_of_the_wrong_type_does_not_matter(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    tags = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + orientation + resolution_as_text + bytes(4)
    Image.fromarray(PIXELS).save(tmp_path / "photo.jpg", exif=tags)
    assert read_image(tmp_path / "photo.jpg").shape == (24, 16, 3)
