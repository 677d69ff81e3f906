import io

import cv2
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fairsweep.api.data import describe
from fairsweep.data.datasets import load_dataset
from fairsweep.data.images import read_image, resize, with_equalizing
from fairsweep.data.shortcuts import find_shortcuts
from fairsweep.data.traits import TRAITS
from fairsweep.errors import InputError


@pytest.fixture
def stored(tmp_path, picture):
    """Write class folders. Each class takes turns through its (ending, side, quality)."""

    def write(**classes):
        for name, ways in classes.items():
            (tmp_path / "set" / name).mkdir(parents=True)
            for number in range(24):
                ending, side, quality = ways[number % len(ways)]
                picture(side).save(tmp_path / f"set/{name}/{number}.{ending}", quality=quality)
        return tmp_path / "set"

    return write


def shortcuts(labels, widths, **columns):
    traits = np.zeros(len(labels), TRAITS)
    traits["format"], traits["width"] = b"PNG", widths
    table = pd.DataFrame({"label": labels, "split": "test", **columns})
    return find_shortcuts(table.assign(digest=table.index.astype("str")), traits)


@pytest.mark.parametrize(
    ("real", "fake", "found"),
    [
        ([("jpg", 64, 90)], [("png", 64, 0)], ["format"]),
        ([("jpg", 64, 90)], [("jpg", 64, 75)], ["jpeg_quality"]),
        ([("png", 48, 0), ("png", 80, 0)], [("png", 64, 0)], ["size"]),
        ([("jpg", 64, 90), ("png", 48, 0)], [("jpg", 64, 90), ("png", 48, 0)], []),
    ],
)
def test_the_property_that_tells_the_class_is_named(data, stored, real, fake, found):
    result = data("check", stored(real=real, fake=fake), images=True)
    assert result["shortcuts"] == [{"property": name, "auc": 1.0} for name in found]
    assert result["status"] == (2 if found else 0)


def test_a_strong_shortcut_stops_a_launch_unless_treated_or_allowed(tmp_path, stored):
    folder = stored(real=[("jpg", 64, 90)], fake=[("jpg", 64, 75)])

    def load(**keys):
        return load_dataset("d", describe(folder, **keys), tmp_path / "cache")

    with pytest.raises(InputError, match=r"(?s)90 in reals, 75 in fakes.*`equalize: 32`"):
        load()
    with pytest.raises(InputError, match="too large"):
        load(equalize=64)
    assert not load(equalize=32).shortcuts
    allowed = load(allow_shortcuts=True)
    assert [each.property for each in allowed.shortcuts] == ["jpeg_quality"]
    assert any(note.startswith("Shortcut allowed: JPEG quality") for note in allowed.notes)


def test_the_auc_is_that_of_the_property():
    labels = np.arange(6000) % 2
    widths = np.random.default_rng(0).normal(200 + 30 * labels, 30).astype(int)
    (found,) = shortcuts(labels, widths)
    assert found.auc == pytest.approx(roc_auc_score(labels, widths), abs=0.015)


def test_a_shortcut_in_one_split_is_not_diluted():
    labels, splits = np.arange(1000) % 2, np.where(np.arange(1000) < 900, "train", "test")
    (found,) = shortcuts(labels, 64 + labels * (splits == "test"), split=splits)
    assert (found.auc, found.split) == (1, "test")


def test_chance_raises_no_alarm_on_few_images_or_few_videos():
    random = np.random.default_rng(0)
    for _ in range(300):
        units, frames = random.integers(2, 40), random.choice([1, 30])
        video = np.repeat(np.arange(units), frames)
        labels = (random.random(units) < random.choice([0.1, 0.5]))[video].astype(int)
        widths = random.integers(64, 64 + random.choice([2, 4, 100]), units)[video]
        assert not shortcuts(labels, widths, video=video.astype(str))


def traces(pixels):
    """Return each channel's energy by frequency, and its steps by place in JPEG's blocks."""
    found = []
    for channel in cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb).astype(np.float32)):
        found += [*np.log((cv2.dct(channel) ** 2).reshape(4, 16, 4, 16).mean((1, 3)) + 1e-3).flat]
        found += [*np.abs(np.diff(channel, append=0)).reshape(-1, 8).mean(0)]
    return found


@pytest.mark.parametrize(("side", "quality"), [(64, 95), (64, 75), (128, 75)])
def test_equalizing_hides_the_format_and_size_from_a_classifier(picture, side, quality):
    def saved(kind, side):
        picture(128).resize((side, side)).save(file := io.BytesIO(), kind, quality=quality)
        return read_image(file)

    def auc(interpolation):
        features = [traces(resize(image, 64, interpolation)) for image in images]
        model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1))
        return cross_val_score(model, features, np.arange(400) // 200, scoring="roc_auc").mean()

    images = [saved(*way) for way in [("JPEG", side)] * 200 + [("PNG", 64)] * 200]
    assert auc("bilinear") > 0.99
    assert auc(with_equalizing("bilinear", 32)) < 0.65
