import json

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from fairsweep.cli.data import app


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Run a `data` command in an empty folder, and return its JSON with the exit `status`."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, images=False):
        arguments = [*map(str, arguments), "--json", *([] if images else ["--no-images"])]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        return json.loads(result.stdout) | {"status": result.exit_code}

    return run


@pytest.fixture
def table(tmp_path):
    """Write lines to `m.csv`, and return its path."""

    def write(*lines, name="m.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n")
        return tmp_path / name

    return write


@pytest.fixture
def cases(shared):
    return shared / "cases" / "inputs"


@pytest.fixture
def picture():
    """Return a new random picture, smooth with some grain, at each call."""
    random = np.random.default_rng(0)

    def draw(side=64):
        coarse = Image.fromarray(random.integers(30, 226, (12, 12, 3), np.uint8))
        pixels = coarse.resize((side, side)) + random.normal(0, 8, (side, side, 3))
        return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))

    return draw
