import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fairsweep.cli import app
from fairsweep.data.attributes import samples_of
from fairsweep.results.block import Scored, measure_block
from fairsweep.store.record import Rules


@pytest.fixture
def make_table():
    """A random score table with videos, two forgery methods, genders and races."""

    def make(seed=0, videos=120, frames=5, shared_noise=0.5, male_shift=0.0):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(
            {
                "video": [f"v{number:04}" for number in range(videos)],
                "label": np.arange(videos) % 2,
                "gender": rng.choice(["female", "male"], videos),
                "race": rng.choice(["asian", "black", "white"], videos),
                "forgery": rng.choice(["p", "q"], videos),
                "score": np.sqrt(shared_noise) * rng.normal(size=videos),
            }
        )
        table = table.loc[table.index.repeat(frames)].reset_index(drop=True)
        table["score"] += np.sqrt(1 - shared_noise) * rng.normal(size=len(table))
        table["score"] += 2 * table["label"] - 1 + male_shift * (table["gender"] == "male")
        return table.assign(path=[f"{number}.png" for number in range(len(table))])

    return make


@pytest.fixture
def measure():
    """One run's values by (attribute, group, threshold, metric)."""

    def run(table, attributes=("gender", "race"), matched=None, min_group_size=1, **more):
        at = None if matched is None else np.array([matched])
        block = Scored(table["score"].to_numpy()[None], samples_of(table, attributes), at)
        keys, values = measure_block(block, Rules(0.1, min_group_size), **more)
        return dict(zip(keys, values[0], strict=True))

    return run


@pytest.fixture
def save(tmp_path):
    def write(table, name="scores.csv"):
        table.to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def run():
    """Call the command `score` or `compare`."""
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
