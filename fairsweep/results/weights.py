"""A run's weights as arrays, for which no model need be built."""

import numpy as np

from fairsweep.store.entries import Entry, Store
from fairsweep.store.keys import Key


def stored_weights(store: Store, weights: Key, head: Key | None = None) -> Entry:
    """Return stored weights. A refitted margin is split evenly over the head's two logits."""
    entry = store.read(weights)
    if head is None:
        return entry
    refitted = store.read(head).arrays
    halves = {
        f"head.{name}": np.stack([-refitted[name], refitted[name]]) / 2
        for name in ("weight", "bias")
    }
    own = {name: value.astype(np.float32) for name, value in halves.items()}
    return Entry(entry.header, {**entry.arrays, **own, "mask": refitted["mask"]})
