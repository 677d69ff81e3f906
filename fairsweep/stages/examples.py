"""A stored table as the arrays that training reads."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fairsweep.data.attributes import has_attribute, partition
from fairsweep.data.pixels import decoded
from fairsweep.methods.feed import Examples
from fairsweep.models.spec import Preprocessing
from fairsweep.stages.context import Context
from fairsweep.stages.inputs import DataInputs
from fairsweep.stages.stage import Rows


def inputs_of(context: Context, rows: Rows, steps: Preprocessing | None) -> NDArray[Any]:
    """Return the rows' stored features if they have any, and otherwise their pixels."""
    if rows.encoded:
        return context.store.read(rows.encoded).arrays["values"]
    assert steps is not None
    table, cache = context.table(rows.table), context.store.cache
    return decoded(table, steps.image_size, steps.interpolation, cache, context.threads)


def examples_of(
    context: Context, rows: Rows, data: DataInputs, steps: Preprocessing | None = None
) -> Examples:
    """Groups and forgery methods are read only if `data` has them, and so the stage's key."""
    table = context.table(rows.table)
    labels = table["label"].to_numpy(np.int64, copy=True)
    groups = np.full(len(table), -1)
    if data.groups and has_attribute(table, data.groups[0]):
        groups = partition(table, data.groups[0]).codes.astype(np.int64)
    methods = labels.copy()
    if data.forgeries and "forgery" in table:
        of_fakes = table["forgery"][labels == 1]
        methods[labels == 1] += pd.factorize(of_fakes, sort=True, use_na_sentinel=False)[0]
    return Examples(inputs_of(context, rows, steps), labels, groups, methods)
