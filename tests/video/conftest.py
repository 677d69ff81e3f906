import hashlib
import os
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

from fairsweep.data.images import read_image
from fairsweep.video.detector import HUB_FILE, HUB_REPOSITORY

PUBLISHED_DIGEST = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"
# Photographs that face the camera.
PEOPLE = (0, 2, 4, 6, 8, 9, 10, 11, 14, 15, 17, 19)


@pytest.fixture(scope="session")
def face_model():
    """YuNet: where FACE_MODEL says, in the hub's cache, or where `.ci/run` puts a copy."""
    copy = Path(__file__).resolve().parents[2] / ".venv/yunet/autocrop" / HUB_FILE
    places = (os.environ.get("FACE_MODEL"), try_to_load_from_cache(HUB_REPOSITORY, HUB_FILE), copy)
    for file in (Path(place) for place in places if isinstance(place, str | Path)):
        if file.is_file():
            assert hashlib.sha256(file.read_bytes()).hexdigest() == PUBLISHED_DIGEST
            return file
    pytest.skip("the face detector has not been fetched; see .ci/run")


@pytest.fixture(scope="session")
def people(shared):
    """Each person's `real` and `fake` face."""
    images = shared / "data/fairface-blends/images"
    return [
        {label: read_image(images / f"{n:04d}_{label}.jpg") for label in ("real", "fake")}
        for n in PEOPLE
    ]
