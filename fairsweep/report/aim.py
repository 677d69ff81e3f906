"""What a sweep means by fairer: which result row, in which direction, and on which images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from fairsweep.config.experiment import INTERSECTION
from fairsweep.metrics.arrays import Values
from fairsweep.results.block import MATCHED, RowKey, Scored
from fairsweep.results.front import criterion_places
from fairsweep.results.places import Place
from fairsweep.results.scores import Scores
from fairsweep.store.record import Criterion


@dataclass(frozen=True)
class Aim:
    """With several `places`, each seed counts at its worst, as it does on the front."""

    key: RowKey
    higher_is_better: bool
    places: Sequence[Place]
    is_objective: bool = True

    @property
    def sign(self) -> int:
        """Turns a value into a cost."""
        return -1 if self.higher_is_better else 1

    def values(self, contender: Scores) -> Values:
        return self.sign * self._costs(contender).max(axis=0)

    def worst_place(self, contender: Scores) -> Place:
        return self.places[int(self._costs(contender).mean(axis=1).argmax())]

    def scored(self, contender: Scores) -> Scored:
        """Return each seed's scores in its worst place. The places share their images."""
        worst = self._costs(contender).argmax(axis=0)
        blocks = {number: contender.scored(self.places[number]) for number in set(worst)}
        scores = [blocks[number].scores[seed] for seed, number in enumerate(worst)]
        return replace(blocks[worst[0]], scores=np.stack(scores))

    def _costs(self, contender: Scores) -> NDArray[np.float64]:
        return self.sign * np.array([contender.values(place, self.key) for place in self.places])


def aim_of(objectives: Sequence[Criterion], contender: Scores) -> Aim | None:
    """Return the first objective that names an attribute; only with none, F_FPR at home."""
    for each in objectives:
        if each.attribute:
            return Aim(RowKey.of(each), each.higher_is_better, _places(each, contender))
    home = contender.home
    attributes = [INTERSECTION, *contender.attributes(home)]
    usual = (RowKey(attribute, None, MATCHED, "f_fpr") for attribute in attributes)
    found = (Aim(key, False, [home], False) for key in usual if key in contender.keys(home))
    return next(found, None)


def _places(objective: Criterion, contender: Scores) -> list[Place]:
    """Return the objective's conditions on test, or on validation if test lacks any of them."""
    dataset = objective.dataset or contender.train_on
    val, test = (criterion_places(objective, contender, split) for split in ("val", "test"))
    if not objective.dataset and val == [Place(dataset, "val")]:
        return [contender.home]
    return test if len(test) >= len(val) > 0 else val or [Place(dataset)]
