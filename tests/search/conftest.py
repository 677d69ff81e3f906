import numpy as np
import pytest

from fairsweep.config.sweep import Objective
from fairsweep.planning.criteria import settle
from fairsweep.results.front import Standing


@pytest.fixture(scope="session")
def criteria():
    """Objectives from metrics' names, or from their keys."""

    def make(*objectives):
        keys = [{"metric": o} if isinstance(o, str) else o for o in objectives]
        return [settle(Objective(**each), {}, "") for each in keys]

    return make


@pytest.fixture(scope="session")
def made_up():
    """A point's standing from its validation values, (seeds, objectives) or one seed's."""

    def make(val, *, point="p", test=None, train_on="a", violations=(), flaw=None):
        val = np.atleast_2d(np.array(val, float))
        test = val if test is None else np.atleast_2d(np.array(test, float))
        fpr = np.full((len(val), 2), 0.1)
        return Standing(point, {}, train_on, val, test, fpr, np.array(violations, float), flaw)

    return make
