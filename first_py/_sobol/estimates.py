"""The types and the normalization that all index estimators share."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from first_py._model.hyperparameters import DETECTABLE_CHI_SQUARE

type IndexKind = Literal["total", "first_order", "shapley"]

# The 97.5% quantile of the standard normal distribution.
Z_95 = 1.959963984540054
# With this standard error, the 95% interval of any index contains all of [0, 1].
UNINFORMATIVE_STD_ERROR = 1 / Z_95
# An output has signal if its row count times its signal-to-noise ratio exceeds this. Below it, the
# output's indices would be ratios of estimation errors.
_MIN_SIGNAL_CHI_SQUARE = DETECTABLE_CHI_SQUARE / 4


class Estimates(NamedTuple):
    """Point estimates and their standard errors, of equal shape."""

    values: NDArray[np.float64]
    std_errors: NDArray[np.float64]


def normalize_by_output(
    variances: NDArray, signal_variances: NDArray, row_count: int
) -> NDArray[np.float64]:
    """Divide `variances` of shape (factors, outputs) by `signal_variances` of shape (outputs,).

    Both are fractions of each output's variance. The result has shape (outputs, factors), and is 0
    for an output whose signal is not significant on `row_count` rows.
    """
    has_signal = signal_variances * row_count > (1 - signal_variances) * _MIN_SIGNAL_CHI_SQUARE
    return (variances * has_signal / np.maximum(signal_variances, 1e-300)).T
