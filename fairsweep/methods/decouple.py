"""Structural Fairness Decoupling: find the channels that cluster samples by group, and mask them.

From "Decoupling Bias, Aligning Distributions". `cosine` is the form that the authors released;
`euclidean` is the one that they printed.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairsweep.methods.feed import Examples
from fairsweep.models.device import Runner
from fairsweep.models.transfer import upload

INDEX_BATCH = 64
CHANNELS_IN_CACHE = 128


def batch_index(maps: Tensor, groups: Tensor, distance: str, temperature: float) -> Tensor | None:
    """Return each channel's soft nearest-neighbour loss on maps (batch, channels, positions).

    A small value means that the channel clusters samples by group. None if no sample counts.
    `groups` is on the host.
    """
    groups, order = groups.sort(stable=True)
    ends = groups.unique_consecutive(return_counts=True)[1].cumsum(0).tolist()
    # Only the released form takes a sample for its own neighbour.
    least = 1 if distance == "cosine" else 2
    members = [slice(*span) for span in pairwise([0, *ends]) if span[1] - span[0] >= least]
    if len(groups) < 2 or not members:
        return None
    by_channel = maps[upload(order.numpy(), maps.device)].float().transpose(0, 1)
    parts = by_channel.split(CHANNELS_IN_CACHE) if maps.is_cpu else [by_channel]
    return torch.cat([_loss(part.contiguous(), members, distance, temperature) for part in parts])


def _loss(maps: Tensor, members: Sequence[slice], distance: str, temperature: float) -> Tensor:
    """Take maps (channels, batch, positions). Terms that are constant along a row cancel."""
    if distance == "cosine":
        unit = F.normalize(maps, dim=2)
        closeness = (unit @ unit.mT).div_(temperature)
    else:
        centred = maps - maps.mean(1, keepdim=True)
        squares = centred.square().sum(2)[:, None]
        closeness = (centred @ centred.mT).mul_(2).sub_(squares).div_(temperature)
        closeness.diagonal(dim1=1, dim2=2).fill_(-math.inf)
    within = torch.cat([_log_sum_exp(closeness[:, rows, rows]) for rows in members], 1)
    closeness.diagonal(dim1=1, dim2=2).fill_(-math.inf)
    overall = _log_sum_exp(closeness)
    return (torch.cat([overall[:, rows] for rows in members], 1) - within).mean(1)


def _log_sum_exp(values: Tensor) -> Tensor:
    """Torch's own is several times slower where terms underflow."""
    largest = values.amax(2)
    return (values - largest[:, :, None]).clamp_(min=-80).exp_().sum(2).log_() + largest


def fairness_index(
    runner: Runner, examples: Examples, distance: str, temperature: float, seed: tuple[int, ...]
) -> Tensor:
    """Return each channel's index over the shuffled training samples whose group is known.

    Where the model has no map of at least 2×2, squared distances of standardised features serve.
    """
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(examples.groups >= 0))
    by_map, features, groups = [], [], []
    batches = np.array_split(rows, math.ceil(len(rows) / INDEX_BATCH))
    for batch, inputs in zip(batches, runner.fed(examples.inputs, batches), strict=True):
        output, batch_groups = runner.infer(inputs), torch.from_numpy(examples.groups[batch])
        if output.map is not None and output.map[0, 0].numel() >= 4:
            by_map.append(batch_index(output.map.flatten(2), batch_groups, distance, temperature))
        else:
            features.append(output.features)
            groups.append(batch_groups)
    if by_map:
        return _mean(by_map, runner.model.mask)
    std, mean = torch.std_mean(torch.cat(features), dim=0)
    standardised = (((f - mean) / std.clamp(min=1e-12))[:, :, None] for f in features)
    by_value = (
        batch_index(values, of_batch, "euclidean", temperature)
        for values, of_batch in zip(standardised, groups, strict=True)
    )
    return _mean(by_value, runner.model.mask)


def decoupled(mask: Tensor, index: Tensor, count: int) -> Tensor:
    """Return `mask` without the `count` open channels of lowest index; ties go by position."""
    ranking = index.to(mask.device).masked_fill(mask == 0, math.inf).argsort(stable=True)
    return mask.index_fill(0, ranking[:count], 0)


def _mean(indices: Iterable[Tensor | None], like: Tensor) -> Tensor:
    counted = [index for index in indices if index is not None]
    return torch.stack(counted).mean(0).cpu() if counted else torch.zeros(len(like))
