"""The optimiser that a recipe describes."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, OneCycleLR

from fairsweep.methods.recipe import Recipe

STEP_DECAY, STEP_EPOCHS = 0.9, 60


def make_optimizer(
    parameters: Iterable[Tensor], recipe: Recipe, steps_per_epoch: int
) -> tuple[torch.optim.Optimizer, LRScheduler]:
    """Return the optimiser and its schedule, which steps with it."""
    optimizer: torch.optim.Optimizer
    lr, decay = recipe.lr, recipe.weight_decay
    if recipe.optimizer == "sgd":
        # Not fused: that kernel fails on a parameter that gets its first gradient after step 1.
        optimizer = torch.optim.SGD(parameters, lr, recipe.momentum, weight_decay=decay)
    else:
        adam = torch.optim.AdamW if recipe.optimizer == "adamw" else torch.optim.Adam
        amsgrad = recipe.optimizer == "amsgrad"
        optimizer = adam(parameters, lr, weight_decay=decay, amsgrad=amsgrad, fused=True)
    steps = max(2, recipe.epochs * steps_per_epoch)  # one cycle's last step has almost no rate
    if recipe.schedule == "one_cycle":
        cycle_momentum = recipe.optimizer != "sgd"  # SGD's momentum is the user's setting
        return optimizer, OneCycleLR(optimizer, lr, steps, cycle_momentum=cycle_momentum)
    factors = {
        "constant": lambda step: 1.0,
        "cosine": lambda step: (1 + math.cos(math.pi * step / steps)) / 2,
        "step": lambda step: STEP_DECAY ** (step // (STEP_EPOCHS * steps_per_epoch)),
    }
    return optimizer, LambdaLR(optimizer, factors[recipe.schedule])
