"""Near duplicates: images of one class that are re-encoded or resized copies of each other."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.traits import Traits

# A copy changes about 5 of 256 signs. Among 2,800 different faces no two differ in under 64.
MOST_SIGNS = 32
# In mean grey levels. Drawings can share every outline, and differ in colour alone.
MOST_COLOUR = 1.5
ORDERS, NEIGHBOURS = 24, 3


def copy_sets(traits: Traits, labels: pd.Series) -> pd.Series:
    """Give the rows that show one picture the same number. Any other row gets none.

    A fake may differ from its original in a few pixels, so only rows of one class are compared.
    """
    sets = np.full(len(labels), np.nan)
    for label in (0, 1):
        rows = np.flatnonzero(traits["has_detail"] & (labels.to_numpy() == label))
        found = _linked(traits["signs"][rows], traits["colours"][rows])
        has_copy = np.bincount(found)[found] > 1
        sets[rows[has_copy]] = 2 * found[has_copy] + label
    return pd.Series(sets, labels.index)


def _linked(signs: NDArray[np.uint8], colours: NDArray[np.uint8]) -> NDArray[np.int64]:
    """Number the connected sets of like signatures, in O(n log n) (Charikar, 2002).

    They are sorted by 32 signs drawn at random, and each is compared with the next few. A copy
    shares a long run of signs with its original in at least one of the orders.
    """
    sets, words = np.arange(len(signs)), np.ascontiguousarray(signs).view(np.uint64).T.copy()
    positions, random = sets.astype(np.uint64), np.random.default_rng(0)
    for _ in range(ORDERS):
        chosen = signs[:, random.permutation(signs.shape[1])[:4]]
        keys = np.ascontiguousarray(chosen).view("<u4")[:, 0].astype(np.uint64)
        order = (np.sort(keys << 32 | positions) & 0xFFFFFFFF).astype(np.int64)
        ordered, ordered_sets, links = words.take(order, axis=1), sets[order], []
        for step in range(1, NEIGHBOURS + 1):
            differing = np.bitwise_count(ordered[:, step:] ^ ordered[:, :-step])
            is_near = differing.sum(axis=0, dtype=np.uint16) <= MOST_SIGNS
            near = np.flatnonzero(is_near & (ordered_sets[step:] != ordered_sets[:-step]))
            pairs = np.array([order[near], order[near + step]])
            gaps = np.abs(colours[pairs[0]].astype(np.int16) - colours[pairs[1]]).mean(axis=1)
            links.append(sets[pairs[:, gaps <= MOST_COLOUR]])
        if (edges := np.concatenate(links, axis=1)).size:
            sets = connected(edges, len(sets))[sets]
    return sets


def connected(edges: NDArray[np.int64], size: int) -> NDArray[np.int64]:
    """Number the connected sets of `size` points, given edges in the shape (2, edges)."""
    # Importing SciPy's routine would take longer than the whole search.
    roots = np.arange(size)
    while (edges := roots[edges[:, edges[0] != edges[1]]]).size:
        np.minimum.at(roots, edges.max(axis=0), edges.min(axis=0))
        while ((above := roots[roots]) != roots).any():
            roots = above
    return roots
