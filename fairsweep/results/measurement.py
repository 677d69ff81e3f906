"""One run as the store keeps it: its result rows, its scores and its weights, all as arrays."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fairsweep.results.block import RowKey
from fairsweep.store.entries import Arrays, Entry, Store
from fairsweep.store.keys import Key, output_key

# For each split, the column of each row key.
Layout = tuple[dict[RowKey, int], ...]


@dataclass(frozen=True)
class Measurement:
    """`values[i]` belongs to the suite's split i, and has a row for each of its conditions.

    `threshold` is the matched one, as a logit margin, and `is_on_target` says whether it reaches
    its FPR. `degenerate` says why, if it is so.
    """

    layout: Layout
    values: Sequence[NDArray[np.float64]]
    threshold: float
    degenerate: str | None
    is_on_target: bool = True

    @classmethod
    def of(cls, entry: Entry) -> "Measurement":
        layout = _parse_layout(entry.arrays["layout"].tobytes())
        values = [entry.arrays[str(i)] for i in range(len(layout))]
        return cls(layout, values, entry.info["threshold"], entry.info["degenerate"])

    def ladder(self, split: int, key: RowKey) -> NDArray[np.float64]:
        """Return one row's value under each condition; NaN if the split has no such row."""
        column = self.layout[split].get(key)
        values = self.values[split]
        return np.full(len(values), np.nan) if column is None else values[:, column]


def pack_layout(keys: Sequence[Sequence[RowKey]]) -> NDArray[np.uint8]:
    return np.frombuffer(zlib.compress(json.dumps(keys).encode()), np.uint8)


def pack_values(layout: NDArray[np.uint8], values: Sequence[NDArray[Any]]) -> Arrays:
    return {"layout": layout, **{str(i): block for i, block in enumerate(values)}}


@lru_cache(maxsize=64)
def _parse_layout(packed: bytes) -> Layout:
    splits = json.loads(zlib.decompress(packed))
    return tuple({RowKey(*key): column for column, key in enumerate(keys)} for keys in splits)


class Heads(NamedTuple):
    """Refitted heads as margins: weights (runs, channels), zero where masked, and biases."""

    weight: NDArray[np.float64]
    bias: NDArray[np.float64]

    @classmethod
    def read(cls, store: Store, keys: Sequence[Key]) -> "Heads":
        heads = [store.read(key).arrays for key in keys]
        return cls(np.stack([h["weight"] for h in heads]), np.stack([h["bias"] for h in heads]))


# A few heads want their features in the cache; many want a large product.
FEWEST_ROWS_PER_PRODUCT, MOST_ROWS_PER_PRODUCT = 16, 512
# Looking a float16 up is seven times as fast as NumPy's conversion.
_WIDENED = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float64)


def read_scores(store: Store, outputs: Key, view: str, heads: Heads | None) -> NDArray[np.float32]:
    """Return logit margins (runs, images): stored ones, or heads applied to stored features."""
    values = store.read(output_key(outputs, view)).arrays["values"]
    if heads is None:
        return values[None]
    scores = np.empty((len(heads.bias), len(values)), np.float32)
    step = min(MOST_ROWS_PER_PRODUCT, FEWEST_ROWS_PER_PRODUCT * len(scores))
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        # In float64, so that the size of the pack cannot reorder two close scores.
        scores[:, rows] = (
            heads.weight @ _WIDENED.take(values[rows].view(np.uint16)).T + heads.bias[:, None]
        )
    return scores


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
