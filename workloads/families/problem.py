"""The record that every family returns, and random problem sizes."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd


@dataclass
class Problem:
    """A selection problem. A selected column outside `active` is a false positive."""

    X: np.ndarray | pd.DataFrame
    y: np.ndarray
    active: set[int]
    # The active columns whose conditional effect is large at this size. Recall counts only these.
    detectable: set[int]
    options: dict = field(default_factory=dict)  # `groups` or `time`, which a user could pass
    importance: np.ndarray | None = None  # total indices of the active columns, where known


def draw_log_uniform(rng, low, high):
    """Return an integer that is log-uniform between `low` and `high`."""
    return round(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_sizes(rng, rows=(300, 3000), columns=(10, 60), active=(2, 6)):
    """Return counts of rows, columns and active columns, each within its (low, high)."""
    return tuple(draw_log_uniform(rng, *bounds) for bounds in (rows, columns, active))
