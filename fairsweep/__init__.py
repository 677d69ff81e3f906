"""Sweep a deepfake detector's fairness against its AUC."""

import importlib
from typing import TYPE_CHECKING, Any

from fairsweep.errors import InputError as InputError
from fairsweep.privacy import stay_offline
from fairsweep.threads import wait_without_spinning

__version__ = "0.1.0"

# Several libraries read their switch once, as they are imported.
stay_offline()
wait_without_spinning()

if TYPE_CHECKING:
    from fairsweep.api.cleaning import clean as clean
    from fairsweep.api.doctor import doctor as doctor
    from fairsweep.api.exporting import export as export
    from fairsweep.api.extracting import extract as extract
    from fairsweep.api.launching import debug as debug
    from fairsweep.api.launching import launch as launch
    from fairsweep.api.launching import plan as plan
    from fairsweep.api.predicting import load_model as load_model
    from fairsweep.api.predicting import predict as predict
    from fairsweep.api.reading import front as front
    from fairsweep.api.reading import results as results
    from fairsweep.api.reading import scores as scores
    from fairsweep.api.reporting import report as report
    from fairsweep.api.scoring import compare as compare
    from fairsweep.api.scoring import score as score
    from fairsweep.api.setup import init as init
    from fairsweep.api.watching import status as status
    from fairsweep.api.watching import stop as stop

_MODULES = {
    "cleaning": ("clean",),
    "doctor": ("doctor",),
    "exporting": ("export",),
    "extracting": ("extract",),
    "launching": ("debug", "launch", "plan"),
    "predicting": ("load_model", "predict"),
    "reading": ("front", "results", "scores"),
    "reporting": ("report",),
    "scoring": ("compare", "score"),
    "setup": ("init",),
    "watching": ("status", "stop"),
}
_VERBS = {verb: module for module, verbs in _MODULES.items() for verb in verbs}

# Three verbs share their names with packages. Python binds a package to its parent only as it
# first imports it, so that is done now, and undone.
for _name in ("export", "report", "results"):
    importlib.import_module(f"fairsweep.{_name}")
    del globals()[_name]


def __getattr__(name: str) -> Any:
    """Import each verb on first use, so that none pays for another's libraries."""
    if name not in _VERBS:
        raise AttributeError(f"module 'fairsweep' has no attribute {name!r}")
    return getattr(importlib.import_module(f"fairsweep.api.{_VERBS[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_VERBS]
