"""The report's sections. Each yields the tables, figures and remarks that a study allows."""

from collections.abc import Callable, Iterator

from fairsweep.display.table import Table
from fairsweep.report.figures import Plot
from fairsweep.report.sections import (
    axes,
    counts,
    decoupling,
    faces,
    features,
    front,
    losses,
    methods,
    robustness,
    subgroups,
)
from fairsweep.report.study import Study

SECTIONS: tuple[tuple[str, str, Callable[[Study], Iterator[Table | Plot | str]]], ...] = (
    ("front", "The front", front.build),
    ("axes", "Along each axis", axes.build),
    ("decoupling", "Decoupling ratio × iteration", decoupling.build),
    ("robustness", "Robustness", robustness.build),
    ("methods", "Methods × data sets", methods.comparison),
    ("stability", "Stability over seeds", methods.stability),
    ("fairfd", "FairFD's metrics", methods.fairfd),
    ("subgroups", "Subgroups", subgroups.build),
    ("losses", "Training loss", losses.build),
    ("features", "Features by group", features.build),
    ("maps", "Feature maps", faces.maps),
    ("counts", "The data", counts.build),
)
