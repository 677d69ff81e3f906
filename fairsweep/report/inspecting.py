"""Looking inside a method's first seed. torch is imported only where a model must run."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.images import Pixels, UnreadableImage
from fairsweep.data.pixels import read_unchanged
from fairsweep.report.contenders import Trained
from fairsweep.report.study import Lineup, Study
from fairsweep.stages.embed import Embed
from fairsweep.stages.inputs import DamageInputs
from fairsweep.stages.train import reconstructions_key
from fairsweep.store.entries import MissingEntry
from fairsweep.store.keys import output_key

if TYPE_CHECKING:
    from fairsweep.models.device import Runner

MOST_MODELS, MOST_EPOCHS = 5, 6
# A report is often made where the images, or the weights, no longer are.
UNREADABLE = (OSError, UnreadableImage, MissingEntry)
Rows = Sequence[int] | NDArray[np.intp]


def unreadable_remark(error: Exception) -> str:
    reason = error.cause if isinstance(error, MissingEntry) else f"{error}."
    return f"Left out, since it needs the images and the weights: {reason}"


def featured(study: Study, lineup: Lineup) -> list[Trained]:
    """Return a few methods to look inside: the baseline, then those with most to show."""
    first, *rest = (method for method in lineup.methods if isinstance(method, Trained))
    chosen = {choice.point.models for sweep in study.sweeps for choice in sweep.choices}
    rest = [method for method in rest if method.home == first.home]
    redrawing = [m for m in rest if m.results.store.header(reconstructions_key(m.runs[0].base, 1))]
    by_detector = {Inspector(m).spec.get("architecture"): m for m in reversed(redrawing)}
    rest.sort(key=lambda method: (method not in by_detector.values(), method.models not in chosen))
    return [first, *rest][:MOST_MODELS]


class Inspector:
    """Rows are those of `table`, the method's home split."""

    def __init__(self, method: Trained) -> None:
        self.method, self._run, self._store = method, method.runs[0], method.results.store
        self._split = self._split_of(*method.home[:2])
        self.table: pd.DataFrame = method.results.table(self._split.table)

    @property
    def spec(self) -> dict[str, Any]:
        header = self._store.header(self._run.weights)
        return header.info["spec"] if header else {}

    def originals(self, rows: Rows, table: pd.DataFrame | None = None) -> list[Pixels]:
        chosen = (self.table if table is None else table).iloc[rows]
        return list(map(read_unchanged, chosen["path"], chosen["digest"]))

    def damaged(self, row: int) -> dict[str, dict[int, Pixels]]:
        """Return one image by kind of damage and level, as evaluation made it."""
        self.method.load_plugins()
        (image,), digest = self.originals([row]), self.table["digest"].iloc[row]
        ladders: dict[str, dict[int, Pixels]] = {}
        for name, level, view in self._split.conditions[1:]:
            stored = self._store.required_header(output_key(self._run.outputs, view)).inputs
            damage = DamageInputs(**stored["damage"]).damage()
            ladders.setdefault(name, {0: image})[level] = damage(image, digest)
        return ladders

    def features(self, rows: Rows) -> dict[str, NDArray[np.float32]]:
        """Return the masked features under "", and those of its group maps under a suffix."""
        run = self._run
        outputs = run.outputs if run.head else Embed.key_of(run.weights)
        stored = output_key(outputs, self._split.conditions[0].view)
        # Only a detector that learns the groups has maps of them, and those are not stored.
        if self._store.header(stored) and not self.spec.get("groups"):
            mask = self._store.read(run.head).arrays["mask"] if run.head else 1
            return {"": (self._store.read(stored).arrays["values"][rows] * mask).astype(np.float32)}
        import torch

        runner, model = self._runner, self._runner.model
        batches = np.array_split(np.asarray(rows), -(-len(rows) // runner.batch_size))
        found: dict[str, list[Any]] = {}
        with torch.no_grad():
            for pixels in map(self._pixels, batches):
                found.setdefault("", []).append(runner.infer(pixels).features)
                for kind, values in model.group_maps(runner.inputs(pixels)).items():
                    found.setdefault(f", {kind}", []).append(values.mean((2, 3)))
        return {kind: torch.cat(parts).float().cpu().numpy() for kind, parts in found.items()}

    def heat_maps(self, rows: Rows) -> dict[str, NDArray[np.float32]]:
        """Return maps (images, height, width) by kind; none if the model has no real map."""
        import torch

        model, inputs = self._runner.model, self._runner.inputs(self._pixels(rows))
        with torch.no_grad():
            output = model(inputs)
            if output.map is None or min(output.map.shape[2:]) < 2:
                return {}
            maps = {kind: values.norm(dim=1) for kind, values in model.group_maps(inputs).items()}
        # The features are the map's mean, so a channel's gradient is its feature's.
        # There is no ReLU, which would leave a blank map wherever the evidence says real.
        features = output.features.clone().requires_grad_()
        logits = model.classify(features * model.mask)
        (weights,) = torch.autograd.grad((logits[:, 1] - logits[:, 0]).sum(), features)
        maps = {"forgery": (weights[..., None, None] * output.map).sum(1), **maps}
        return {kind: values.float().cpu().numpy() for kind, values in maps.items()}

    def reconstructions(self) -> tuple[dict[str, Sequence[Pixels]], list[str]] | None:
        """Return the input and what some epochs drew of it, and the images' digests."""
        epochs = self.method.point.config["train"]["epochs"]
        shown = np.unique(np.geomspace(1, max(epochs, 1), MOST_EPOCHS).round().astype(int))
        keys = {f"Epoch {epoch}": reconstructions_key(self._run.base, epoch) for epoch in shown}
        stages: dict[str, Any] = {
            name: self._store.read(key).arrays["pixels"]
            for name, key in keys.items()
            if self._store.header(key)
        }
        if not stages:
            return None
        rows = range(len(next(iter(stages.values()))))
        table = self.method.results.table(self._split_of(self.method.suite.train_on, "val").table)
        return {"Input": self.originals(rows, table), **stages}, table["digest"].iloc[rows].tolist()

    def _split_of(self, dataset: str, split: str) -> Any:
        return next(s for s in self.method.suite.splits if (s.dataset, s.split) == (dataset, split))

    @cached_property
    def _runner(self) -> "Runner":
        from fairsweep.stages.weights import load_runner

        self.method.load_plugins()
        return load_runner(self._store, self._run.weights, self._run.head)

    def _pixels(self, rows: Rows) -> Pixels:
        return self._runner.model.spec.preprocessing.resized(self.originals(rows))
