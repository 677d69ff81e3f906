"""BPFA, bias pruning with fair activations: a trained model is edited, not retrained.

From "Thinking Racial Bias in Fair Forgery Detection". As in the paper, and unlike its code, a
group's activation is the mean of its images' norms.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from fairsweep.errors import InputError
from fairsweep.models.device import Inputs, Runner

Calibration = Iterable[tuple[Inputs, NDArray[np.integer]]]


def filter_bias(runner: Runner, batches: Calibration) -> dict[str, Tensor]:
    """Return each filter's spread over groups of its mean activation norm, by module name.

    `batches` yields real images and their groups; group -1 is left out. Only the convolutions
    that take part in scoring are measured. The model is left in eval mode.
    """
    sums: dict[str, dict[int, Any]] = defaultdict(lambda: defaultdict(float))
    counts: dict[int, int] = defaultdict(int)
    squares: dict[str, list[Tensor]] = defaultdict(list)

    def record(name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        squares[name].append(output.float().square().sum((2, 3)))

    def measure(pixels: Inputs) -> dict[str, Tensor]:
        squares.clear()
        runner.forward(pixels)
        return dict(_image_norms(squares, len(pixels)))

    with ExitStack() as hooks:
        for name, module in runner.model.eval().named_modules():
            if isinstance(module, nn.Conv2d):
                hooks.enter_context(module.register_forward_hook(partial(record, name)))
        for pixels, groups in batches:
            parts = runner.in_parts(measure, pixels)
            present = np.unique(groups[groups >= 0])
            members = torch.from_numpy(present[:, None] == groups).double()
            for group, size in zip(present.tolist(), members.sum(1).tolist(), strict=True):
                counts[group] += size
            for name in (name for name in parts[0] if all(name in part for part in parts)):
                norms = torch.cat([part[name] for part in parts])
                for group, total in zip(present.tolist(), members @ norms, strict=True):
                    sums[name][group] += total
    if len(counts) < 2:
        raise InputError(
            "pruning needs real images of at least two groups.",
            "Label more of them, or change `prune.groups` or `prune.calibrate_on`.",
            key="prune",
        )
    return {
        name: torch.stack([totals[g] / counts[g] for g in totals]).std(0, correction=0).float()
        for name, totals in sums.items()
    }


def _image_norms(squares: Mapping[str, list[Tensor]], images: int) -> Iterable[tuple[str, Tensor]]:
    """Yield norms (images, filters), over all of a layer's calls and all of an image's windows."""
    for name, calls in squares.items():
        # A convolution of a position embedding has no row for each image.
        if all(len(call) % images == 0 for call in calls):
            parts = torch.cat([call.unflatten(0, (images, -1)) for call in calls], 1)
            yield name, parts.sum(1).sqrt().cpu().double()


@torch.no_grad()
def prune(model: nn.Module, bias: Mapping[str, Tensor], rate: float) -> None:
    """In each measured layer, zero the share `rate` of weights with the lowest |w| / bias."""
    for name, spread in bias.items():
        weight = model.get_parameter(f"{name}.weight")
        scores = weight.abs().flatten(1) / (spread.to(weight.device)[:, None] + 1e-12)
        count = math.floor(round(rate * weight.numel(), 6))  # 0.29 × 100 is 28.999…
        lowest = scores.flatten().topk(count, largest=False, sorted=False).indices
        weight[torch.unravel_index(lowest, weight.shape)] = 0
