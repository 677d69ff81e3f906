"""Entropic optimal transport between samples on a line, many problems at once."""

import math

import torch
from torch import Tensor

# No tolerance: stopping early would tie a problem's answer to its pack-mates'.
ITERATIONS = 100


def transport_cost(x: Tensor, z: Tensor, epsilon: Tensor) -> Tensor:
    """Return OT_ε between the rows of x (problems, n) and z (problems, m), under squared distance.

    The value is min over plans π of Σ π·C + ε·Σ π·log(n·m·π); it is not debiased. Each problem
    has its own ε, and its answer does not depend on the others.
    """
    x, z = x.sort().values, z.sort().values
    n, m, epsilon = x.shape[1], z.shape[1], epsilon[:, None]
    with torch.no_grad():
        reduced, of_rows, of_columns = _reduced_cost(x, z)
        # Denormal numbers are slow, and weigh nothing.
        kernel = reduced.div_(-epsilon[:, None]).clamp_(min=-80).exp_()
        kernel = torch.threshold_(kernel, 1e-30, 0)
        transposed = kernel.mT.contiguous().mul_(n / m)
        # The plan is f_i·K_ij·g_j / m. Its columns sum to 1/m exactly, and its rows to `mass`.
        g = torch.ones_like(z)[:, None]
        for _ in range(ITERATIONS):
            f = torch.bmm(g, transposed).reciprocal_()
            g = torch.bmm(f, kernel).reciprocal_()
        mass = (f * torch.bmm(g, transposed))[:, 0] / n
        pull_x = 2 * (mass * x - (f * torch.bmm(g * z[:, None], transposed))[:, 0] / n)
        pull_z = 2 * (z - (g * torch.bmm(f * x[:, None], kernel))[:, 0]) / m
        value = (mass * (of_rows + epsilon * (f[:, 0].log() + math.log(n)))).sum(1)
        value += (of_columns + epsilon * g[:, 0].log()).mean(1)
    # The gradient is that of Σ π·C with the plan held fixed.
    return value + ((x - x.detach()) * pull_x).sum(1) + ((z - z.detach()) * pull_z).sum(1)


def _reduced_cost(x: Tensor, z: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the cost less the potentials of the unregularised problem, and those potentials.

    Sorting solves that problem. What is left is zero along its path and has the same entropic
    plan, so Sinkhorn converges in tens of steps where a cold start at small ε needs thousands.
    """
    n, m = x.shape[1], z.shape[1]
    row = torch.arange(1, n, device=x.device)
    # A row takes over from the one before in this column, or between two if the division is exact.
    handover = z[:, row * m // n] + z[:, (row * m - 1) // n]
    rises = (x[:, 1:] - x[:, :-1]) * (x[:, 1:] + x[:, :-1] - handover)
    of_rows = torch.nn.functional.pad(rises.cumsum(1), (1, 0))
    cost = (x[:, :, None] - z[:, None]).square_().sub_(of_rows[:, :, None])
    of_columns = cost.amin(1)
    return cost.sub_(of_columns[:, None]), of_rows, of_columns
