"""Everything that a plugin imports. See docs/plugins.md."""

from fairsweep.config.settings import Settings
from fairsweep.data.images import Pixels
from fairsweep.data.perturb import PERTURBATIONS, Perturbation
from fairsweep.methods.align import ALIGN_LOSSES, AlignLoss, PackedBatch
from fairsweep.methods.builtin import METHODS
from fairsweep.methods.method import Census, Method
from fairsweep.metrics.catalog import METRICS, Metric, Outcome
from fairsweep.models.detector import DETECTORS, Batch, Detector, Extracted, Output
from fairsweep.models.spec import Needs

__all__ = [
    "ALIGN_LOSSES",
    "DETECTORS",
    "METHODS",
    "METRICS",
    "PERTURBATIONS",
    "AlignLoss",
    "Batch",
    "Census",
    "Detector",
    "Extracted",
    "Method",
    "Metric",
    "Needs",
    "Outcome",
    "Output",
    "PackedBatch",
    "Perturbation",
    "Pixels",
    "Settings",
]
