"""Multiple-testing corrections. P-values are logarithms, so that tiny ones keep their order."""

import numpy as np
from numpy.typing import NDArray


def apply_holm(log_p: NDArray) -> NDArray[np.float64]:
    """Adjust `log_p` to control the family-wise error rate (Holm, 1979)."""
    order, adjusted = np.argsort(log_p, kind="stable"), np.empty(len(log_p))
    adjusted[order] = np.maximum.accumulate(log_p[order] + np.log(np.arange(len(order), 0, -1)))
    return adjusted


def apply_benjamini_hochberg(log_p: NDArray, level: float) -> NDArray[np.bool_]:
    """Return the rejections at false discovery rate `level` (Benjamini and Hochberg, 1995)."""
    ordered = np.sort(log_p)
    passing = ordered[ordered <= np.log(level * np.arange(1, len(log_p) + 1) / len(log_p))]
    return log_p <= passing.max(initial=-np.inf)
