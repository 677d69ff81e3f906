"""The `refit` stage: one head-scope iteration for a pack of runs."""

from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from fairsweep.methods.decouple import decoupled
from fairsweep.methods.recipe import Recipe
from fairsweep.methods.refit import HeadRun, refit_heads
from fairsweep.models.device import best_device
from fairsweep.stages.context import Context
from fairsweep.stages.examples import examples_of
from fairsweep.stages.failure import Failure
from fairsweep.stages.node import Node
from fairsweep.stages.round import make_loss
from fairsweep.stages.weights import extended_curves, load_model
from fairsweep.store.keys import Key


def run(nodes: Sequence[Node], context: Context) -> None:
    store, shared, job = context.store, nodes[0].inputs, nodes[0].job

    @cache
    def arrays(key: Key) -> dict[str, Tensor]:
        return {name: torch.from_numpy(array) for name, array in store.read(key).arrays.items()}

    @cache
    def base_head() -> dict[str, Tensor]:
        model = load_model(store, shared["weights"])
        assert model.head is not None
        weight, bias = (p.detach().diff(dim=0)[0] for p in (model.head.weight, model.head.bias))
        return {"weight": weight * model.mask, "bias": bias, "mask": model.mask}

    def start_of(node: Node) -> HeadRun:
        inputs, loss = node.inputs, node.inputs["loss"]
        head = arrays(inputs["previous"]) if inputs["previous"] else base_head()
        mask = head["mask"]
        if inputs["index"]:
            mask = decoupled(mask, arrays(inputs["index"])["index"], inputs["channels"])
        aligned = (loss["lambda"], make_loss(loss)) if loss else ()
        return HeadRun(head["weight"], head["bias"], mask, *aligned)

    features = store.read(job["features"]).arrays["values"]
    examples = examples_of(context.table(job["table"]), features, job["groups"])
    recipe, seed = Recipe.parse(shared["recipe"]), (shared["seed"], shared["iteration"])
    starts = list(map(start_of, nodes))
    fitted = refit_heads(examples, starts, recipe, seed, best_device(), context.report)
    for node, head in zip(nodes, fitted, strict=True):
        if not (head.weight.isfinite().all() and head.bias.isfinite()):
            reason = "refit: training diverged; try a lower `align.lr`"
            context.failures[node.key] = Failure("point", reason)
            continue
        curves = extended_curves(store, node.inputs["previous"], "align", head.curves)
        kept = {"weight": head.weight, "bias": head.bias, "mask": head.mask}
        context.keep(
            node, {name: value.numpy() for name, value in kept.items()}, {"curves": curves}
        )
