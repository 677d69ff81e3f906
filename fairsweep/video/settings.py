"""How faces are cut out. The settings lie beside the crops, and travel with an export."""

from pathlib import Path
from typing import Any, Self

import pandas as pd
from pydantic import BaseModel, Field, ValidationError

from fairsweep.data.cells import extract
from fairsweep.errors import InputError

SETTINGS, CROPS = "crop.json", "crops"


class Crop(BaseModel, frozen=True):
    """A square of `margin` times the face's longer side, resized to `size` pixels.

    `frames` are taken from each video. `face_model` is the SHA-256 of the face detector's file.
    """

    frames: int = Field(default=32, ge=1, le=10_000)
    size: int = Field(default=256, ge=16, le=2048)
    margin: float = Field(default=1.3, ge=1, le=4)
    face_model: str | None = None

    def changed(self, **options: Any) -> Self:
        """Return these settings with those of a user's options that are not None."""
        given = {name: value for name, value in options.items() if value is not None}
        try:
            return self.model_validate(self.model_dump() | given)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = f"this cannot be {fault['input']!r}."
            raise InputError(cause, f"{fault['msg']}.", f"--{fault['loc'][0]}") from None


def crop_in(folder: Path) -> Crop | None:
    """Return the settings with which `data extract` filled a folder, if it did."""
    try:
        crop = Crop.model_validate_json((folder / SETTINGS).read_bytes())
    except (OSError, ValidationError):
        return None
    return crop if crop.face_model else None


def crop_of(images: pd.Series) -> Crop | None:
    """Return the settings that all of these images were cut with, whichever manifest names them."""
    nearest = extract(images, rf"^(?P<found>.*)/{CROPS}/")
    if nearest.isna().any():
        return None
    found = {_crop_above(Path(folder)) for folder in nearest.unique()}
    return found.pop() if len(found) == 1 else None


def _crop_above(folder: Path) -> Crop | None:
    return next(filter(None, map(crop_in, (folder, *folder.parents))), None)
