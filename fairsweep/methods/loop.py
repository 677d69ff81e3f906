"""The one training loop, for base models and for full-scope rounds."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from fairsweep.data.pixels import ahead
from fairsweep.methods.feed import Examples, Feed, Loaded
from fairsweep.methods.method import Method
from fairsweep.methods.optimizer import make_optimizer
from fairsweep.methods.recipe import Recipe
from fairsweep.methods.sampling import GroupSampler, Indices, epoch_batches
from fairsweep.models.detector import Batch, Output
from fairsweep.models.device import Runner

Curves = dict[str, list[float]]
# From the main batch and its output, and the one-group batch and its output: λ·L_fair.
AlignmentTerm = Callable[[Batch, Output, Batch, Output], Tensor]
Step = tuple[Loaded, Loaded | None]
# BatchNorm needs two images, and a loss over pairs needs two pairs.
SMALLEST_MICRO_BATCH = 4


class Diverged(ArithmeticError):
    """Training reached values that are not finite."""


class History(NamedTuple):
    """The epochs done. `curves` repeat from run to run; `usage`, such as the speed, does not."""

    epoch: int
    curves: Curves
    usage: Curves


class Checkpoints(Protocol):
    """Where the loop keeps its state between epochs."""

    def load(self) -> dict[str, Any] | None: ...

    def save(self, state: dict[str, Any]) -> None: ...


@dataclass
class Trainer:
    """Trains `runner.model` in place.

    Each epoch is seeded afresh from `seed`, so a resumed training equals an unbroken one.
    `validate` returns the validation AUC; with `keep_best`, the best epoch's weights are kept.
    `resumes_method` says that the base training is over, so the method does not warm up again.
    `after_epoch` is called with the number of epochs done, and the model in eval mode.
    `report` is given the history as training begins or resumes, and once each epoch is saved.
    `gauges` returns further figures of an epoch's usage.
    """

    runner: Runner
    method: Method
    examples: Examples
    recipe: Recipe
    seed: tuple[int, ...]
    alignment: AlignmentTerm | None = None
    validate: Callable[[], float] | None = None
    keep_best: bool = False
    checkpoints: Checkpoints | None = None
    after_epoch: Callable[[int], None] | None = None
    resumes_method: bool = False
    report: Callable[[History], None] = lambda history: None
    gauges: Callable[[], dict[str, float]] = dict

    def fit(self) -> Curves:
        """Train, leave the model in eval mode, and return each loss term's mean by epoch."""
        model = self.runner.model
        self.method.to(self.runner.device)
        self._feed, self._parts = Feed(self.examples, self.recipe, self.runner), 1
        self._parameters = [
            p for p in (*model.parameters(), *self.method.parameters()) if p.requires_grad
        ]
        steps = math.ceil(len(self._plan(0)) / self.recipe.accumulate)
        self._optimizer, self._schedule = make_optimizer(self._parameters, self.recipe, steps)
        parts: dict[str, Any] = {
            "model": model,
            "method": self.method,
            "optimizer": self._optimizer,
            "schedule": self._schedule,
        }
        state: dict[str, Any] = {"epoch": 0, "curves": {}, "usage": {}}
        state |= {"best": None, "best_auc": -math.inf}
        if self.checkpoints and (saved := self.checkpoints.load()):
            for name, part in parts.items():
                part.load_state_dict(saved.pop(name))
            state |= saved
        self._report(state)
        images = sum(len(rows) for rows, _, _ in self._plan(0))
        while not self._is_over(state):
            began = time.perf_counter()
            means = self._train_epoch(state["epoch"])
            usage = {"images_per_second": images / (time.perf_counter() - began), **self.gauges()}
            state["epoch"] += 1
            model.eval()
            if self.validate:
                means["val_auc"] = self.validate()
                if self.keep_best and means["val_auc"] > state["best_auc"]:
                    best = {k: v.to("cpu", copy=True) for k, v in model.state_dict().items()}
                    state |= {"best": best, "best_auc": means["val_auc"]}
            state["curves"] = _extended(state["curves"], means, state["epoch"])
            state["usage"] = _extended(state["usage"], usage, state["epoch"])
            if self.after_epoch:
                self.after_epoch(state["epoch"])
            if self.checkpoints and not self._is_over(state):
                self.checkpoints.save(state | {n: part.state_dict() for n, part in parts.items()})
            self._report(state)
        if state["best"] is not None:
            model.load_state_dict(state["best"])
        model.eval()
        return state["curves"]

    def _report(self, state: dict[str, Any]) -> None:
        self.report(History(state["epoch"], state["curves"], state["usage"]))

    def _is_over(self, state: dict[str, Any]) -> bool:
        aucs, patience = state["curves"].get("val_auc"), self.recipe.patience
        if patience and aucs and len(aucs) - 1 - np.argmax(aucs) >= patience:
            return True
        return state["epoch"] >= self.recipe.epochs

    def _plan(self, epoch: int) -> list[tuple[Indices, Indices | None, int]]:
        """Return each step's rows, one-group rows and augmentation seed."""
        labels, groups, size = self.examples.labels, self.examples.groups, self.recipe.batch_size
        main, extra, augmentation = np.random.default_rng([*self.seed, epoch]).spawn(3)
        one_group = GroupSampler(labels, groups, size) if self.alignment else None
        return [
            (rows, one_group(extra) if one_group else None, int(augmentation.integers(2**62)))
            for rows in epoch_batches(self.recipe.sampler, labels, groups, size, main)
        ]

    def _train_epoch(self, epoch: int) -> dict[str, float]:
        torch.manual_seed(int(np.random.SeedSequence([*self.seed, epoch]).generate_state(1)[0]))
        self.runner.model.train()
        self.method.train()

        def load(planned: tuple[Indices, Indices | None, int]) -> Step:
            rows, group_rows, seed = planned
            main = self._feed.load(np.tile(rows, self.recipe.views), seed)
            return main, None if group_rows is None else self._feed.load(group_rows, seed + 1)

        plan = self._plan(epoch)
        sums: dict[str, Any] = defaultdict(float)
        waiting: list[Step] = []
        for number, step in enumerate(ahead(load, plan, self.runner.loader_threads()), 1):
            waiting.append(step)
            if len(waiting) == self.recipe.accumulate or number == len(plan):
                done = (epoch + number / len(plan)) / self.recipe.epochs
                self.method.progress = 1 if self.resumes_method else done
                for name, value in self._update(waiting).items():
                    sums[name] += value
                waiting.clear()
        means = {name: float(total) / len(plan) for name, total in sums.items()}
        finite = torch.stack([p.isfinite().all() for p in self._parameters]).all()
        if not (finite and math.isfinite(means["total"])):
            raise Diverged(f"training diverged in epoch {epoch + 1}; try a lower learning rate")
        return means

    def _update(self, steps: Sequence[Step]) -> dict[str, Tensor]:
        """Take one optimiser step on the mean gradient; return the loss terms' sums."""
        sums = self._backward(steps)
        if self.recipe.sam_rho:
            with self._at_worst_neighbour():
                self._backward(steps)
        self._optimizer.step()
        self._schedule.step()
        return sums

    def _backward(self, steps: Sequence[Step]) -> dict[str, Tensor]:
        """Compute the gradient. If the card lacks memory, go on with smaller micro-batches."""
        size = self.recipe.batch_size
        while True:
            try:
                return self._accumulate(steps)
            except torch.OutOfMemoryError:
                if size // (2 * self._parts) < SMALLEST_MICRO_BATCH:
                    raise
            self._parts *= 2
            self.runner.note(
                f"The GPU ran out of memory; each batch of {size} now runs in {self._parts} parts. "
                "Their gradients are added up, but BatchNorm and the losses see one part at a time."
            )

    def _accumulate(self, steps: Sequence[Step]) -> dict[str, Tensor]:
        self._optimizer.zero_grad()
        sums: dict[str, Any] = defaultdict(float)
        normalised = self._feed.normalised
        for share, (main, one_group) in chain.from_iterable(map(self._micro_batches, steps)):
            terms = self._losses(normalised(main), normalised(one_group) if one_group else None)
            total = torch.stack([term.float() for term in terms.values()]).sum()
            (total / (len(steps) / share)).backward()
            for name, term in (terms | {"total": total}).items():
                sums[name] += share * term.detach().float()
        return sums

    def _micro_batches(self, step: Step) -> Iterator[tuple[float, Step]]:
        """Yield a step's parts, with their shares. Each has all views, and whole pairs."""
        main, one_group = step
        size, views = len(main.inputs), self.recipe.views
        blocks = np.arange(size).reshape(views * (1 if self.recipe.sampler == "shuffle" else 2), -1)
        parts = min(self._parts, blocks.shape[1] // 2)
        if parts < 2:
            yield 1, step
            return
        for number in range(parts):
            rows, group_part = blocks[:, number::parts].ravel(), one_group
            if one_group and len(one_group.inputs) >= parts:
                group_part = one_group.part(np.arange(number, len(one_group.inputs), parts))
            yield len(rows) / size, (main.part(rows), group_part)

    def _losses(self, batch: Batch, one_group: Batch | None) -> dict[str, Tensor]:
        model = self.runner.model
        with self.runner.autocast(training=True):
            output = model(batch.images)
            terms = self.method.losses(model, output, batch)
            if self.alignment is None or one_group is None:
                return terms
            dropouts = [m for m in model.modules() if m.training and isinstance(m, nn.Dropout)]
            # In training mode BatchNorm would learn from this one group, and would also
            # normalise away the very shift that alignment is meant to see.
            model.eval()
            # Dropout stays on, or its noise on one side would pass for a gap between groups.
            for module in dropouts:
                module.train()
            try:
                group_output = model(one_group.images)
            finally:
                model.train()
        return terms | {"alignment": self.alignment(batch, output, one_group, group_output)}

    @contextmanager
    def _at_worst_neighbour(self) -> Iterator[None]:
        """SAM (Foret et al., 2021): step up the gradient, with running statistics held."""
        moved = [p for p in self._parameters if p.grad is not None]
        gradients = [p.grad for p in moved if p.grad is not None]
        norms = [m for m in self.runner.model.modules() if getattr(m, "track_running_stats", False)]
        with torch.no_grad():
            originals = [p.clone() for p in moved]
            scale = self.recipe.sam_rho / (nn.utils.get_total_norm(gradients) + 1e-12)
            torch._foreach_add_(moved, torch._foreach_mul(gradients, scale))
        self._track_statistics(norms, False)
        yield
        self._track_statistics(norms, True)
        with torch.no_grad():
            torch._foreach_copy_(moved, originals)

    def _track_statistics(self, norms: Sequence[Any], on: bool) -> None:
        self.method.train(on)
        for norm in norms:
            norm.track_running_stats = on


def _extended(curves: Curves, values: dict[str, float], epoch: int) -> Curves:
    """Return new curves, since another thread may read the old. A late one starts with NaNs."""
    unknown = [math.nan] * (epoch - 1)
    return curves | {name: [*curves.get(name, unknown), value] for name, value in values.items()}
