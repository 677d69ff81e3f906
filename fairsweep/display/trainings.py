"""A running training, in one line."""

from collections.abc import Mapping
from typing import Any

FIGURES = {
    "loss": "loss {:.4g}",
    "val_auc": "validation AUC {:.1%}",
    "images_per_second": "{:,.0f} images/s",
}


def training_line(row: Mapping[str, Any]) -> str:
    known = (form.format(row[name]) for name, form in FIGURES.items() if row[name] is not None)
    return ", ".join(["{title}: {stage}, epoch {epoch}/{epochs}".format(**row), *known])
