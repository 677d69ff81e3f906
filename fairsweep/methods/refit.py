"""Refitting many heads on the same features, as one batched computation."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from fairsweep.methods.align import AlignLoss, PackedBatch
from fairsweep.methods.feed import Examples
from fairsweep.methods.loop import Curves
from fairsweep.methods.optimizer import make_optimizer
from fairsweep.methods.recipe import Recipe
from fairsweep.methods.sampling import GroupSampler, epoch_batches
from fairsweep.models.transfer import upload

# Standardising would blow up a nearly constant channel's rounding noise; this share of the
# average spread is added to every channel's.
SPREAD_FLOOR = 0.1
ROWS_PER_SUM = 8192


@dataclass(frozen=True)
class HeadRun:
    """One run's head as a margin, weight·features + bias, with its mask and its λ·loss."""

    weight: Tensor
    bias: Tensor
    mask: Tensor
    lambda_: float = 0
    loss: AlignLoss | None = None
    curves: Curves = dataclasses.field(default_factory=dict)


def refit_heads(
    examples: Examples,
    runs: Sequence[HeadRun],
    recipe: Recipe,
    seed: tuple[int, ...],
    device: torch.device,
    report: Callable[[float], None] = lambda share: None,
) -> list[HeadRun]:
    """Train each head on cross-entropy + λ·loss. All see the same batches; none affects another.

    The optimiser works on standardised features, so that one learning rate suits every backbone.
    A newly masked channel is replaced by its mean, which the bias absorbs.
    """
    # The features stay on the host: they may be larger than the card, and a batch is little.
    mean, spread = _moments(examples.inputs, device)
    masks = torch.stack([run.mask for run in runs]).to(device, torch.float64)
    raw = torch.stack([run.weight for run in runs]).to(device, torch.float64)
    biases = torch.stack([run.bias for run in runs]).to(device, torch.float64) + raw @ mean
    weights = (raw * spread * masks).requires_grad_()
    biases.requires_grad_()
    lambdas = weights.new_tensor([run.lambda_ for run in runs])
    by_loss: dict[type[AlignLoss], dict[int, AlignLoss]] = defaultdict(dict)
    for number, run in enumerate(runs):
        if run.loss is not None:
            by_loss[type(run.loss)][number] = run.loss
    places = {kind: upload(np.array(list(own)), device) for kind, own in by_loss.items()}

    def terms(rows: np.ndarray, main_rows: int) -> Tensor:
        batch, labels = upload(examples.inputs[rows], device).double(), examples.labels[rows]
        truth, groups = upload(np.stack([labels, examples.groups[rows]]), device)
        # Float64 products round alike at any pack size once they are cut to float32.
        margins = ((weights * masks) @ ((batch - mean) / spread).T + biases[:, None]).float()
        signs = 1 - 2 * truth[:main_rows]
        classification = F.softplus(margins[:, :main_rows] * signs).mean(1)
        alignment = torch.zeros_like(classification)
        for kind, losses in by_loss.items():
            members = list(losses)
            packed = PackedBatch(
                margins[places[kind]],
                lambda run, members=members: (batch * masks[members[run]]).float(),  # type: ignore[misc]
                truth,
                groups,
                main_rows,
                labels,
            )
            alignment[places[kind]] = kind.packed(list(losses.values()), packed)
        return torch.stack([classification, lambdas * alignment])

    plans = [
        _plan(examples, recipe, (*seed, epoch), bool(by_loss)) for epoch in range(recipe.epochs)
    ]
    optimizer, schedule = make_optimizer([weights, biases], recipe, len(plans[0]) if plans else 1)
    history = weights.new_zeros(len(plans), 2, len(runs))
    for epoch, plan in enumerate(plans):
        for step, (rows, main_rows) in enumerate(plan):
            report((epoch + step / len(plan)) / len(plans))
            losses = terms(rows, main_rows)
            optimizer.zero_grad()
            losses.sum().backward()
            optimizer.step()
            schedule.step()
            history[epoch] += losses.detach() / len(plan)
    raw = weights.detach() * masks / spread
    fitted = zip(
        runs, raw.cpu(), (biases.detach() - raw @ mean).cpu(), history.cpu().unbind(2), strict=True
    )
    return [
        dataclasses.replace(run, weight=weight, bias=bias, curves=_curves(run, means))
        for run, weight, bias, means in fitted
    ]


def _moments(features: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    def parts() -> Iterator[Tensor]:
        for start in range(0, len(features), ROWS_PER_SUM):
            yield upload(features[start : start + ROWS_PER_SUM], device).double()

    mean = torch.stack([part.sum(0) for part in parts()]).sum(0) / len(features)
    squares = torch.stack([(part - mean).square().sum(0) for part in parts()]).sum(0)
    std = (squares / len(features)).sqrt()
    return mean, (std + SPREAD_FLOOR * std.mean()).clamp(min=1e-12)


def _plan(
    examples: Examples, recipe: Recipe, seed: tuple[int, ...], with_group: bool
) -> list[tuple[np.ndarray, int]]:
    """Return each step's rows, and how many of them are the main batch."""
    labels, groups, size = examples.labels, examples.groups, recipe.batch_size
    main, extra = np.random.default_rng(seed).spawn(2)
    one_group = GroupSampler(labels, groups, size) if with_group else None
    return [
        (np.concatenate([rows, one_group(extra)]) if one_group else rows, len(rows))
        for rows in epoch_batches(recipe.sampler, labels, groups, size, main)
    ]


def _curves(run: HeadRun, means: Tensor) -> Curves:
    curves = {"classification": means[:, 0].tolist(), "total": means.sum(1).tolist()}
    return curves | ({"alignment": means[:, 1].tolist()} if run.loss else {})
