"""What a search may draw: its ranges, and the grid's keys and the variants as choices."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairsweep.config.points import VARIANT, Point, Sweep
from fairsweep.config.sweep import MOST_RUNS, Range
from fairsweep.errors import InputError

# A number for each key. A choice is given by its position, since its value may be a list.
Draw = dict[str, float]
# Other values would not mend a mistake in these, and some take long to check.
SAME_FOR_ALL = ("datasets", "objectives", "constraints", "plugins", "store")


@dataclass(frozen=True)
class Space:
    ranges: Mapping[str, Range]

    @classmethod
    def of(cls, sweep: Sweep) -> "Space":
        assert sweep.spec.search is not None
        ranges = {key: Range(choice=values) for key, values in sweep.choices.items()}
        for key, span in sweep.spec.search.space.items():
            if key in ranges:
                cause = "this key is also in the grid."
                raise InputError(cause, "Keep one.", sweep.file, f"search.space.{key}")
            ranges[key] = Range(choice=span.extremes[:1]) if sweep.is_fixed(key) else span
        return cls(ranges)

    def values(self, draw: Draw) -> dict[str, Any]:
        """Return the config values that a draw stands for."""
        return {
            key: span.choice[int(draw[key])] if span.choice else draw[key]
            for key, span in self.ranges.items()
        }

    def shuffled(self, random: np.random.Generator) -> Iterator[Draw] | None:
        """Yield every draw once, in a random order; None if there are too many to list."""
        axes = [_listed(span) for span in self.ranges.values()]
        sizes = [len(axis) for axis in axes]
        if not 0 < math.prod(sizes) <= MOST_RUNS:
            return None
        places = (np.unravel_index(n, sizes) for n in random.permutation(math.prod(sizes)))
        return (
            {key: axis[i] for key, axis, i in zip(self.ranges, axes, place, strict=True)}
            for place in places
        )


def probes(sweep: Sweep, check: Callable[[list[Point]], None]) -> list[Point]:
    """Return valid points that try each choice, and the ends of each range.

    A choice that is valid beside no other values is a mistake. A corner of the space that is not
    valid is none: the search skips its draws.
    """
    assert sweep.spec.search is not None
    spans = sweep.spec.search.space
    axes = sweep.choices | {key: span.extremes for key, span in spans.items()}
    corners = [{key: values[end] for key, values in axes.items()} for end in (-1, 0)]
    settings = [{key: value} for key, values in axes.items() for value in values] or [{}]
    contexts = [*corners, *(corner | setting for corner in corners for setting in settings)]
    valid, refusals = [], []
    for setting in settings:
        own: list[InputError] = []
        for context in contexts:
            try:
                check([sweep.point(context | setting)])
                valid.append(context | setting)
                break
            except InputError as error:
                if error.key.startswith(SAME_FOR_ALL):
                    raise
                own.append(error)
        else:
            if all(key not in spans or spans[key].choice for key in setting):
                raise own[0]
            refusals += own
    if not valid:
        raise refusals[0]
    return sweep.distinct(valid)


def training_set_key(sweep: Sweep, space: Space) -> str | None:
    """Return the choice that decides the training set, if the objectives follow that set."""
    if all(objective.dataset for objective in sweep.spec.objectives):
        return None
    if "train_on" in space.ranges:
        return "train_on"
    named = {layer.leaves.get(("train_on",)) for layer in sweep.variants.values()}
    return VARIANT if len(named) > 1 else None


def _listed(span: Range) -> Sequence[float]:
    """Return the numbers that can be drawn; none for a continuous or a very long range."""
    if span.choice:
        return range(len(span.choice))
    low, high = span.extremes
    if span.integer and high - low < MOST_RUNS:
        return range(low, high + 1)
    return [low] if low == high else []
