"""The `measure` stage: result rows for a pack of runs, from scores or from heads and features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from fairsweep.data.attributes import samples_of
from fairsweep.data.pixels import ahead
from fairsweep.metrics.catalog import METRICS
from fairsweep.results.block import measure_block
from fairsweep.results.measurement import Heads, pack_layout, pack_values, read_scores
from fairsweep.results.thresholds import degeneracy, matched_threshold
from fairsweep.stages.context import Context
from fairsweep.stages.node import Node
from fairsweep.store.record import Condition, Suite


def run(nodes: Sequence[Node], context: Context) -> None:
    store, suite = context.store, Suite.model_validate(nodes[0].job["suite"])
    # A pack is either heads on one model's features, or models that each have their own scores.
    keys = [node.inputs["head"] for node in nodes]
    heads = Heads.read(store, keys) if keys[0] else None
    sources = [node.inputs["outputs"] for node in (nodes[:1] if heads else nodes)]
    extra = {
        part["name"]: METRICS[part["name"]](METRICS[part["name"]].Config.parse(part["settings"]))
        for part in nodes[0].inputs["evaluation"]["metrics"]
    }

    def scores_of(condition: Condition) -> NDArray[np.float32]:
        return np.concatenate([read_scores(store, key, condition.view, heads) for key in sources])

    samples = [samples_of(context.table(split.table), split.attributes) for split in suite.splits]
    val = suite.index(suite.train_on, "val")
    assert val is not None
    clean = scores_of(suite.splits[val].conditions[0])
    matched = matched_threshold(clean, samples[val].is_fake, suite.target_fpr)
    flaws = degeneracy(clean, samples[val], suite.target_fpr)
    layouts, values = [], []
    for split, truth in zip(suite.splits, samples, strict=True):
        blocks = list(
            ahead(
                lambda condition, truth=truth: measure_block(  # type: ignore[misc]
                    scores_of(condition),
                    truth,
                    matched=matched,
                    target_fpr=suite.target_fpr,
                    min_group_size=suite.min_group_size,
                    extra=extra,
                ),
                split.conditions,
                context.threads,
            )
        )
        layouts.append(blocks[0][0])
        values.append(np.stack([block for _, block in blocks], axis=1))
        context.report(len(values) / (len(samples) + 1))
    layout = pack_layout(layouts)
    for number, node in enumerate(nodes):
        arrays = pack_values(layout, [of_split[number] for of_split in values])
        # Entries with no edition judged chance without its interval, and are judged on reading.
        info = {"threshold": float(matched[number]), "degenerate": flaws[number], "edition": 2}
        context.keep(node, arrays, info)
