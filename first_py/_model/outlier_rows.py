"""The few rows whose residuals would dominate the noise variance."""

import numpy as np
from numpy.typing import NDArray

from first_py._data.target import MIN_ROWS_FOR_OUTLIER_CHECK
from first_py._model.hyperparameters import MAX_OUTLIER_COUNT


def find_outlier_rows(residuals: NDArray, response: NDArray) -> NDArray[np.int64]:
    """Return the few rows, if any, whose squared `residuals` each exceed those of all the rest.

    They would inflate the noise variance so much that no factor could be significant.
    """
    row_count, limit = residuals.shape[1], MAX_OUTLIER_COUNT
    squares = np.square(residuals).sum(axis=0)
    if row_count < MIN_ROWS_FOR_OUTLIER_CHECK or squares.max() * 2 * limit < squares.sum():
        return np.empty(0, np.int64)
    order = np.argsort(squares, kind="stable")
    sorted_squares = squares[order]
    is_dominant = sorted_squares[-limit:] > np.cumsum(sorted_squares)[-limit - 1 : -1]
    count = limit - int(is_dominant.argmax()) if is_dominant.any() else 0
    if not np.ptp(response[:, order[: row_count - count]], axis=1).any():
        count = 0  # The other rows are constant, so these are the whole signal.
    return order[row_count - count :]
