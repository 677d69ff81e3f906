import numpy as np
import pytest
import torch

from fairsweep.methods.decouple import batch_index, decoupled, fairness_index
from fairsweep.methods.feed import Examples
from fairsweep.models.detector import Detector, Extracted
from fairsweep.models.device import Runner
from fairsweep.models.spec import ModelSpec

A, B = (1.0, 0.0), (0.0, 1.0)


@pytest.mark.parametrize(
    ("maps", "printed", "released"),
    [
        ((A, A, B, B), 0.239545, -0.141702),
        ((A, B, A, B), 2.239545, 0.238183),
        ((A, A, A, A), 1.098612, 0.405465),
    ],
)
def test_worked_vectors(maps, printed, released):
    maps, groups = torch.tensor(maps)[:, None], torch.tensor([0, 0, 1, 1])
    assert batch_index(maps, groups, "euclidean", 1).item() == pytest.approx(printed, abs=1e-5)
    assert batch_index(maps, groups, "cosine", 1).item() == pytest.approx(released, abs=1e-5)


class ColourChannels(Detector):
    """Its three channels are the image's own."""

    def __init__(self, with_map):
        preprocessing = {"image_size": 4, "interpolation": "bilinear", "mean": [0.5] * 3}
        preprocessing["std"] = [0.5] * 3
        super().__init__(ModelSpec(architecture="x", backbone="x", preprocessing=preprocessing))
        self.with_map = with_map
        self.add_head(3)

    def extract(self, images):
        return Extracted(images[:, :, 0, 0], images if self.with_map else None)


@pytest.mark.parametrize("planted", range(3))
@pytest.mark.parametrize(
    ("distance", "with_map"), [("cosine", True), ("euclidean", True), ("cosine", False)]
)
def test_the_index_finds_a_planted_group_channel(planted, distance, with_map):
    rng = np.random.default_rng(planted)
    groups = rng.integers(-1, 4, 300)
    pixels = rng.integers(0, 256, (300, 4, 4, 3))
    patterns = rng.integers(0, 200, (5, 4, 4))
    patterns[:, 0, 0] = np.arange(5) * 50
    pixels[..., planted] = patterns[groups] + rng.integers(0, 30, (300, 4, 4))
    examples = Examples(pixels.astype(np.uint8), groups * 0, groups, groups * 0)
    index = fairness_index(Runner(ColourChannels(with_map).eval()), examples, distance, 1, (0,))
    assert index.argmin() == planted


def test_masking_adds_up_and_breaks_ties_by_position():
    index = torch.tensor([0.5, 0.1, 0.5, 0.0, 0.5])
    first = decoupled(torch.ones(5), index, 2)
    assert first.tolist() == [1, 0, 1, 0, 1]
    assert decoupled(first, index, 2).tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("distance", ["cosine", "euclidean"])
@pytest.mark.parametrize("seed", range(4))
def test_the_index_follows_its_definition(distance, seed):
    rng = np.random.default_rng(seed)
    maps, groups = 10 ** rng.uniform(-1, 1) * rng.normal(size=(9, 130, 4)), rng.integers(5, size=9)
    unit = maps / np.linalg.norm(maps, axis=2, keepdims=True)
    closeness = {
        "cosine": np.einsum("icp,jcp->ijc", unit, unit) - 1,
        "euclidean": -np.square(maps[:, None] - maps).sum(3),
    }[distance] / 0.5
    losses = []
    for row in range(9):
        others = np.arange(9) != row
        if (same := (groups == groups[row]) & (others | (distance == "cosine"))).any():
            overall, within = (np.logaddexp.reduce(closeness[row, part]) for part in (others, same))
            losses.append(overall - within)
    found = batch_index(torch.tensor(maps), torch.tensor(groups), distance, 0.5)
    np.testing.assert_allclose(found, np.mean(losses, axis=0), rtol=1e-4, atol=1e-4)
