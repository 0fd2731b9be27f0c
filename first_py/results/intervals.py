"""Confidence intervals from standard errors."""

from numbers import Real
from statistics import NormalDist

import numpy as np

from first_py.results.base import FloatArray


def compute_normal_interval(
    values: FloatArray, std_error: FloatArray, level: float, *, clip_at_zero: bool = True
) -> tuple[FloatArray, FloatArray]:
    """Return the lower and upper bounds of normal intervals around `values`, at confidence `level`.

    With `clip_at_zero`, the lower bound of a non-negative value is at least 0.
    """
    if not isinstance(level, Real):
        raise TypeError(f"level must be a number such as 0.95, not {level!r}.")
    if not 0 < level < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, such as 0.95; got {level!r}.")
    margin = -NormalDist().inv_cdf((1 - float(level)) / 2) * std_error
    low = values - margin
    if clip_at_zero:
        low = np.where(values >= 0, np.maximum(low, 0.0), low)
    return low, values + margin
